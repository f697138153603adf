"""The hook as a process: it is light, it exits with 0 whatever happens, and `status` can tell what did."""

import asyncio
import json
import resource
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from reasoning_memory import UnavailableError, connect_sync
from reasoning_memory.integrations._coding import state
from reasoning_memory.integrations._coding.events import Event
from reasoning_memory.integrations._coding.hook import answer
from reasoning_memory.integrations._coding.options import default_store
from reasoning_memory.integrations._coding.programs import CLAUDE
from reasoning_memory.integrations._coding.status import status_of
from tests.support.examples import command, made, output_of, program

from .support import INSTALL, MIGRATE, MISSING, Claude, Codex, clone, runs

FAILURE = {"tool_name": "Bash", "tool_input": {"command": MIGRATE}, "error": f"Exit code 2\n{MISSING}"}


@pytest.fixture
def session():
    return Claude(clone("my shop"))


def hook(session, name, *flags, **fields):
    """What the process prints. It must exit with 0, and say nothing on standard error."""
    done = command("hook", *session.options.arguments(), *flags, input=json.dumps(session.event(name, **fields)))
    assert done.stderr == ""
    return done.stdout


def status():
    return "\n".join(map(": ".join, asyncio.run(status_of(CLAUDE))))


def test_events_that_need_nothing_from_the_store_load_nothing_of_it(session):
    codex = Codex(session.folder)
    id = codex.script(type="CommandExecution", command=["ls"], exit_code=0, aggregated_output="")
    events = [codex.event("PostToolUse", tool_name="Bash", tool_use_id=id), codex.event("Stop")]
    events += [codex.event("UserPromptSubmit", prompt=text) for text in ("continue", "yes, please go ahead")]
    code = """import json, sys
from reasoning_memory._cli import entry
from reasoning_memory.integrations._coding import events, hook, options
for fields in json.loads(sys.argv[2]):
    hook.answer(options.parse(["codex"]), events.Event(fields))
print({"asyncio", "dataclasses", "numpy", "pydantic", "typer"} & sys.modules.keys())"""
    assert output_of(code, "hook", json.dumps(events)) == "set()\n"


@pytest.mark.parametrize(
    ("arguments", "input", "cause"),
    [
        ([], "", "takes claude or codex"),
        (["claude", "--stor", "postgresql://ann:hunter2@db"], "", "takes claude or codex"),
        (["claude", "--holdout", "half"], "", "take a number"),
        (["claude", "--store", "postgres:runs"], "", "no '://'"),
        (["claude"], "{not json", "not a JSON object"),
        (
            ["claude"],
            '{"hook_event_name": "UserPromptSubmit", "session_id": "../..", "prompt": "Fix the cart"}',
            "not exist",
        ),
    ],
)
def test_bad_arguments_and_input_block_nothing(arguments, input, cause):
    assert command("hook", *arguments, input=input).stdout == ""
    assert cause in status() and "hunter2" not in status()


@pytest.mark.slow
def test_sessions_at_once_are_recorded_behind_the_hook_and_each_is_told_once(session):
    (session.folder / "json.py").write_text("raise SystemExit('A module of the project was imported.')")
    sessions = [session, Claude(session.folder)]
    for each in sessions:
        each.prompt("Migrate")
        for text, output in ((MIGRATE, MISSING), (INSTALL, ""), (MIGRATE, "")):
            each.call("Bash", {"command": text}, output, failed=bool(output))
    assert at_once(sessions, "Stop") == ["", ""]
    deadline = time.monotonic() + 120
    while not all(state.SessionState.of(each.options, each.id).every(state.PROGRESS) for each in sessions):
        assert time.monotonic() < deadline, status()
        time.sleep(0.05)
    later = Claude(session.folder)
    later.start()
    silent, told = sorted(at_once([later, later], "PostToolUseFailure", **FAILURE))
    context = json.loads(told)["hookSpecificOutput"]
    assert silent == "" and context["hookEventName"] == "PostToolUseFailure" and INSTALL in context["additionalContext"]
    assert len(runs()) == 2


def at_once(sessions, name, **fields):
    processes = []
    for session in sessions:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": session.folder}
        processes.append(subprocess.Popen([program("reasoning-memory"), "hook", *session.options.arguments()], **pipes))
        with processes[-1].stdin as event:
            json.dump(session.event(name, **fields), event)
    printed = []
    for process in processes:
        with process:
            printed.append(process.stdout.read())
        assert process.returncode == 0
    return printed


def test_input_that_never_ends_is_left_behind():
    with subprocess.Popen(
        [program("reasoning-memory"), "hook", "claude", "--timeout=0.2"], stdin=subprocess.PIPE
    ) as process:
        assert process.wait(60) == 0
    assert "no answer within 0.2 s" in status()


def test_a_lookup_waits_for_no_lock_and_no_index(session):
    Claude(session.folder).get_past_the_error()
    with closing(sqlite3.connect(default_store(), isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert INSTALL in session.run(MIGRATE, MISSING)  # A writer keeps no reader out.
        other.execute("ROLLBACK")
        with connect_sync(default_store(), embedder=None) as store:
            store.put_traces([made("s", "Not indexed yet")])
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(UnavailableError, match="lock"):
            session.run(MIGRATE, MISSING)
        assert "lock" in status()
    with connect_sync(default_store(), embedder=None) as store:
        store.put_traces([made("s", "Imported") for _ in range(101)])
    with pytest.raises(UnavailableError, match="in the background"):
        session.run(MIGRATE, MISSING)
    later = Claude(session.folder)
    later.start()
    assert INSTALL in later.run(MIGRATE, MISSING)


def test_with_no_model_a_prompt_is_matched_by_its_words_and_nothing_is_downloaded(session, home):
    session.get_past_the_error("Migrate the orders database")
    assert MIGRATE in Claude(session.folder, "--embedder", "local").prompt("Migrate the orders database")
    assert not (home / ".cache").exists() and "not downloaded" in status()


def test_a_disk_that_takes_nothing_more_is_noted(session):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    session.get_past_the_error()
    event = json.dumps(Claude(session.folder).event("PostToolUseFailure", **FAILURE))
    assert command("hook", *session.options.arguments(), input=event, preexec_fn=no_room).stdout == ""
    assert "PostToolUseFailure: " in state.latest(CLAUDE, state.ERROR).text


def test_a_state_folder_that_cannot_be_made_is_found_by_status(session, home):
    (home / ".local").mkdir()
    (home / ".local/state").write_text("")
    assert hook(session, "Stop") == ""
    assert "Nothing can be written" in str(asyncio.run(status_of(CLAUDE, default_store())))


def test_advice_that_came_too_late_does_not_count_as_shown(session):
    Claude(session.folder).get_past_the_error()
    assert answer(session.options, Event(session.event("PostToolUseFailure", **FAILURE)), lambda: False) == ""
    assert INSTALL in session.run(MIGRATE, MISSING)


def test_what_a_library_prints_does_not_reach_the_program(session):
    Claude(session.folder).get_past_the_error()
    code = """import sys
from reasoning_memory.integrations._coding import hook
sys.addaudithook(lambda name, _: name == "sqlite3.connect" and print("Connecting", flush=True))
hook.main(sys.argv[1:])"""
    event = json.dumps(session.event("PostToolUseFailure", **FAILURE))
    printed = subprocess.check_output([sys.executable, "-c", code, *session.options.arguments()], input=event.encode())
    assert INSTALL in json.loads(printed)["hookSpecificOutput"]["additionalContext"]
