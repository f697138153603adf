import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from reasoning_memory import ReasoningTrace, connect_sync
from tests.support.examples import command, made, program, rich_trace

HOSTILE = "\x1b]0;owned\x07\x1b[2J[bold red]x[/nope]\x9b\u202e"


@pytest.fixture
def traces():
    traces = [rich_trace(number) for number in range(4)]
    with connect_sync(embedder=None) as store:
        store.put_traces(traces)
    return traces


def listed(*options):
    return [trace["task"][1] for trace in json.loads(command("list", "--json", *options).stdout)]


@pytest.mark.slow
def test_list_takes_the_methods_filters(traces):
    assert listed() == list("3210")
    assert listed("--success", "--limit", 1, "--offset", 1) == ["0"]
    assert listed("--failed", "--session", "session 1", "--user", "user") == ["1"]
    assert listed("--since", "2026-01-01T00:02", "--until", "2026-01-01", "--order-dir", "asc") == list("23")
    assert listed("--contains", "@2 th") == ["2"]
    assert str(traces[0].id)[:8] in command("list").stdout


@pytest.mark.slow
def test_show_grade_and_stats(traces):
    prefix = str(traces[1].id)[:6]
    assert ReasoningTrace.model_validate_json(command("show", prefix, "--json").stdout) == traces[1]
    assert all(part in command("show", prefix).stdout for part in ("@1 think", "book [error]", "it broke", "failed"))
    command("grade", prefix, "--success")
    assert listed("--success") == list("310")
    assert [(tool["name"], tool["failed_calls"]) for tool in json.loads(command("stats", "--json").stdout)] == [
        ("book", 4),
        ("search", 0),
    ]


@pytest.mark.slow
def test_delete_asks_first(traces):
    assert "Nothing was deleted" in command("delete", "--session", "session 1", status=1).stderr
    assert "Delete 2 traces" in command("delete", "--session", "session 1", input="y\n").stderr
    command("delete", "--user", "user", "--before", "2026-01-01T00:02:00.123456", "--yes")
    assert listed() == ["2"]
    command("delete", str(traces[2].id)[:8], "-y")
    assert listed() == []


@pytest.mark.slow
def test_search_suggest_and_reindex():
    refund = made("s", "Cancel my flight and refund it", tools=["cancel"])
    with connect_sync(embedder=None) as store:
        store.put_traces(
            [refund, made("s", "Cancel the booking, with a refund", success=None), made("s", "Plot revenue")]
        )
    found = command("search", "call off my trip and get my money back", "--json")
    assert [trace["id"] for trace in json.loads(found.stdout)] == [str(refund.id)]
    assert "1 of the closest matches have an unknown outcome" in found.stderr
    assert "1. Plot revenue" in command("search", "chart the income", "--steps").stdout
    assert json.loads(command("suggest", "I want a refund for my flight", "--json").stdout)[0]["name"] == "cancel"
    assert "6 traces and steps" in command("reindex").stdout


@pytest.mark.parametrize(
    ("arguments", "cause", "status"),
    [
        (["show", "zzz"], "no trace", 1),
        (["list", "--since", "soon"], "--since", 1),
        (["list", "--limit", "-1"], "--limit", 2),
        (["search", "x", "--embedder", "none"], "no embedder", 1),
        (["delete", "--yes"], "Give either", 1),
        (["delete", "--yes", "--user", ""], "empty", 1),
        (["list", "--store", "."], "folder", 1),
        (["export", "--store", "typo.db"], "does not exist", 1),
        (["export", "--output", "reasoning.db"], "the store itself", 1),
        (["migrate", "reasoning.db", "./reasoning.db"], "same store", 1),
    ],
)
@pytest.mark.slow
def test_an_error_is_one_line(traces, arguments, cause, status):
    done = command(*arguments, status=status)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1) and cause in done.stderr


def test_an_ambiguous_prefix_is_refused():
    with connect_sync(embedder=None) as store:
        store.put_traces([made("s", "t", id=f"abcd{number:028}") for number in range(2)])
    assert "ambiguous" in command("delete", "abcd", "--yes", status=1).stderr


def test_looking_at_a_missing_file_says_so_and_creates_none():
    assert "typo.db does not exist" in command("list", "--store", "typo.db").stderr
    assert os.listdir() == []


def on_a_terminal(*arguments, columns=160):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        arguments, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm-256color", "COLUMNS": str(columns)}
    ):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while data := terminal.read(4096):
                shown += data
    return shown.decode()


@pytest.mark.slow
def test_stored_text_cannot_act_on_a_terminal():
    with connect_sync(embedder=None) as store:
        store.put_traces([trace := made("s", HOSTILE, tools=[HOSTILE])])
    for arguments in (["list"], ["show", str(trace.id)], ["stats"], ["list", "--json"], ["export"]):
        shown = on_a_terminal(program("reasoning-memory"), *arguments)
        assert "[bold red]x" in shown and not any(part in shown for part in ("\x1b]", "\x1b[2J", "\x9b", "\u202e"))


def test_import_shows_a_progress_bar_on_a_terminal(tmp_path):
    (tmp_path / "log.json").write_text('[{"role": "user", "content": "hi"}]')
    assert "Importing" in on_a_terminal(program("reasoning-memory"), "import", "log.json", "--embedder", "none")
