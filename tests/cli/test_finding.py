import json

import pytest

from reasoning_memory import InvalidInputError, ReasoningStep, ToolCall, connect_sync
from tests.cli.test_commands import on_a_terminal
from tests.support.examples import command, made, program


@pytest.fixture
def traces():
    failing = ToolCall(tool_name="pay", status="error", error="No fare for K1NW8N")
    traces = [
        made("s", "0 book", 0, ["search"], metadata={"prompt": "v1", "size": 7, "build": "12"}),
        made("s", "1 pay", 1, steps=[ReasoningStep(tool_calls=[failing])], success=False, metadata={"prompt": "v1"}),
        made("s", "2 cancel k1nw8n", 2, ["pay"], metadata={"prompt": "v2"}),
        made("s", "3 wait", 3, success=None),
    ]
    with connect_sync(embedder=None) as store:
        store.put_traces(traces)
    return traces


def answer(*arguments):
    return json.loads(command(*arguments, "--json", "--embedder", "none").stdout)


@pytest.mark.slow
def test_which_runs_mention_a_code(traces):
    assert [(hit["trace"]["task"], hit["step_number"]) for hit in answer("find", "K1NW8N")] == [
        ("2 cancel k1nw8n", None),
        ("1 pay", 1),
    ]
    assert "1.00   failed   1     No fare for K1NW8N" in command("find", "k1nw8n", "--failed").stdout
    assert "These are the first 1" in command("find", "K1NW8N", "--limit", 1).stderr
    assert "No run matches" in command("find", "K1NW8M").stderr


def test_which_prompt_did_better(traces):
    rows = answer("summary", "--by", "metadata.prompt")
    assert [(row["key"], row["success_rate"]) for row in rows] == [("v1", 0.5), ("v2", 1), (None, None)]
    assert command("summary", "--tool", "pay").stdout.split("\n")[1].split()[:5] == ["2", "1", "1", "50.0%", "2"]


@pytest.mark.slow
def test_list_export_and_delete_take_the_same_filters(traces):
    for flags, expected in (
        (["--failed-tool", "pay"], "1"),
        (["--tool", "pay", "--status", "success"], "2"),
        (["--status", "running"], "3"),
        (["--metadata", "size=7", "--metadata", "build=12"], "0"),
        (["--metadata", 'size="7"'], ""),
    ):
        ids = [str(traces[int(number)].id) for number in expected]
        assert [trace["id"] for trace in answer("list", *flags)] == ids
        assert [json.loads(line)["trace"]["id"] for line in command("export", *flags).stdout.splitlines()] == ids
        assert answer("delete", "--dry-run", *flags)["ids"] == ids
    assert "Would delete 2 traces" in command("delete", "--tool", "pay", "--dry-run").stdout
    assert answer("delete", "--metadata", "prompt=v1", "--yes") == {"deleted": 2}


@pytest.mark.slow
def test_a_lesson_is_given_shown_exported_and_imported(traces):
    id = str(traces[1].id)[:8]
    graded = answer("grade", id, "--lesson", "Ask for the fare class.", "--metadata", "by=ann")
    assert (graded["success"], graded["metadata"]["by"], graded["completed_at"]) == (False, "ann", None)
    assert "Ask for the fare class." in command("show", id).stdout
    command("export", "--output", "export.jsonl")
    command("import", "export.jsonl", "--store", "copy.db", "--embedder", "none")
    assert [hit["trace"] for hit in answer("find", "fare class", "--store", "copy.db")] == [graded]
    undone = answer("grade", id, "--unknown", "--lesson", "")
    assert (undone["success"], undone["lesson"]) == (None, None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["summary", "--by", "prompt"], "metadata.KEY"),
        (["list", "--metadata", "prompt"], "KEY=VALUE"),
        (["find", "x", "--failed", "--status", "success"], "contradicts"),
        (["delete", "--yes", "--tool", ""], "--tool"),
        (["delete", "abc", "--failed"], "Give either"),
        (["grade", "abc"], "--lesson"),
    ],
)
@pytest.mark.slow
def test_a_mistake_names_its_flag(traces, arguments, cause):
    assert cause in command(*arguments, status=1).stderr


@pytest.mark.slow
def test_a_number_and_its_text_are_told_apart():
    with connect_sync(embedder=None) as store:
        store.put_traces([made("s", repr(value), metadata={"r": value}) for value in (1.1, "1.10", 2, "2")])
    assert [trace["task"] for trace in answer("list", "--metadata", "r=1.10")] == ["'1.10'"]
    assert """'r="2"' takes those""" in command("list", "--metadata", "r=2").stderr
    assert {"2", '"2"'} <= set(command("summary", "--by", "metadata.r").stdout.split())


def test_the_answers_can_be_read_in_eighty_columns():
    usage = {"usage": {"prompt_tokens": 28_147_000, "completion_tokens": 912_345}}
    steps = [ReasoningStep(thought="filler " * 30 + "K1NW8N" + " filler" * 30, metadata=usage)]
    with connect_sync(embedder=None) as store:
        store.put_traces([made("s", "task", steps=steps, metadata={"prompt_version": "support-agent-2026-01-31-b"})])
    summary = on_a_terminal(program("reasoning-memory"), "summary", "--by", "metadata.prompt_version", columns=80)
    assert "100.0%" in summary and "28.1M/912k" in summary and "-b" in summary and "…" not in summary
    assert "K1NW8N" in on_a_terminal(program("reasoning-memory"), "find", "k1nw8n", columns=80)


def test_imported_runs_with_no_session_do_not_lose_their_verdicts_together():
    with connect_sync(embedder=None) as store:
        store.put_traces([made("imported", "Book"), made("imported", "Pay", 1, success=None)])
        assert "1 of these 2 would lose" in command("grade", "--session", "imported", "--failed", status=1).stderr
        with pytest.raises(InvalidInputError, match="no conversation"):
            store.grade_session("imported", False)
        assert [trace.success for trace in store.iter_traces()] == [True, None]
        assert [trace["success"] for trace in answer("grade", "--session", "imported", "--success")] == [True, True]


def test_recall_says_when_its_flags_leave_no_run(traces):
    def recalled(*flags):
        return command("recall", "0 book", "--embedder", "none", *flags)

    assert "0 book" in recalled().stdout and "0 book" in recalled("--strict").stdout
    assert "no run passes these flags" in recalled("--user", "nobody").stderr
    assert "no run passes" not in recalled("--exclude-session", "other", "--max-chars", 1).stderr
    assert not command("recall", "book a table for two tonight", "--embedder", "none", "--strict").stdout


def test_pitfalls_says_which_fixes_no_model_is_shown():
    def mended(tool, error, **changed):
        failed = ToolCall(tool_name=tool, arguments={"id": "A11", "timeout": 5}, status="error", error=error)
        calls = failed, ToolCall(tool_name=tool, arguments=failed.arguments | changed)
        return made("s", "Pay", steps=[ReasoningStep(tool_calls=[call]) for call in calls])

    with connect_sync(embedder=None) as store:
        store.put_traces([mended("pay", "No such order A11", id="A12"), mended("export", "Timed out", timeout=60)])
    assert "fix, not shown to a model: Changed id" in command("pitfalls", "pay").stdout
    assert "fix: Changed timeout" in command("pitfalls", "export").stdout
