"""What the commands tell someone who has not read the docs."""

import re
import shlex
import sys

import pytest
import typer

from reasoning_agent._cli.app import app as agent_app
from reasoning_memory import connect_sync
from reasoning_memory._cli import common
from reasoning_memory._cli.app import build_app
from tests.support.examples import AngleEmbedder, rich_trace

APPS = {"reasoning-memory": build_app(), "reasoning-agent": agent_app}
GROUPS = {name: typer.main.get_command(app) for name, app in APPS.items()}
GROUPS["reasoning-memory tokens"] = GROUPS["reasoning-memory"].commands["tokens"]
COMMANDS = [(program, name) for program, group in GROUPS.items() for name in group.commands]
PYTHON_NAME = re.compile(r"(?<![.\w])(?!error_kind)[a-z]+_[a-z_]+\b|(?<![?\w])[a-z_]+=|\w\(\)")


@pytest.mark.parametrize(("program", "name"), COMMANDS)
def test_each_help_has_an_example_that_the_command_takes(program, name):
    command = GROUPS[program].commands[name]
    words = shlex.split(command.epilog)
    start = ["Example:", *program.split(), name]
    assert words[: len(start)] == start
    command.make_context(name, words[len(start) :])  # Raises for an unknown flag or a missing argument.


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("reasoning-memory search task --threshold 2", "--threshold must"),
        ("reasoning-memory search task --embedder none", "--embedder local"),
        ("reasoning-memory search task", "`reasoning-memory reindex`"),
        ("reasoning-memory summary --by colour", "--by takes day"),
        (f"reasoning-memory list --user {'u' * 1001}", "--user is longer"),
        ("reasoning-memory list --store sqlite:///x.db?timeout=1", "takes no ?options"),
        ("reasoning-memory stats --store NAMS", "support stats."),
        ("reasoning-memory summary --store NAMS", "export --session"),
        ("reasoning-memory migrate reasoning.db NAMS", "--allow-loss"),
        ("reasoning-agent run task --base-url http://127.0.0.1:9 --holdout 0.5", "Set --recall"),
        ("reasoning-agent run task", "Set NVIDIA_API_KEY."),
        ("reasoning-agent run task --base-url http://127.0.0.1:9 --holdout 2", "--holdout must"),
        ("reasoning-agent run task --base-url http://127.0.0.1:9 --session ''", "--session must"),
    ],
    ids=lambda text: text[:50],
)
@pytest.mark.slow
def test_an_error_names_flags_and_no_python(line, expected, nams, monkeypatch, capsys):
    with connect_sync(embedder=AngleEmbedder()) as store:
        store.put_traces([rich_trace(0)])
    program, *arguments = shlex.split(line.replace("NAMS", nams.url))
    monkeypatch.setattr(sys, "argv", [program, *arguments])
    monkeypatch.setattr(common, "_take_over_process", lambda: None)
    with pytest.raises(SystemExit) as ending:
        common.run_app(APPS[program])
    error = capsys.readouterr().err
    assert ending.value.code and expected in error and not PYTHON_NAME.search(error), error
