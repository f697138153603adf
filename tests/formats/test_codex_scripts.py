"""The shapes are those that Codex 0.177 wrote against a scripted model."""

import json
from datetime import UTC, datetime

import pytest

from reasoning_memory import connect, formats
from reasoning_memory._model.records import calls_of

from .support import calls, import_lines, stored
from .test_codex import event, id_at, line, prompt, said

START = datetime(2026, 1, 31, 9, tzinfo=UTC).timestamp()


def at(second, record):
    return record | {"timestamp": datetime.fromtimestamp(START + second, UTC).isoformat()}


def script(id, second, code="await tools.exec_command(next())"):
    return at(second, line("response_item", type="custom_tool_call", name="exec", call_id=id, input=code))


def printed(id, second, text="", heading="Script completed"):
    parts = [{"type": "input_text", "text": part} for part in (f"{heading}\nWall time 0.1 seconds\nOutput:\n", text)]
    return at(second, line("response_item", type="custom_tool_call_output", call_id=id, output=parts))


def made(second, kind, turn=2, **item):
    times = {"started_at_ms": int(1000 * (START + second)), "completed_at_ms": int(1000 * (START + second)) + 250}
    return event("item_completed", turn_id=id_at(turn), item={"type": kind, "id": f"exec-{second}", **item}, **times)


def ran(second, command, code=0, output="", cwd="file:///app", **more):
    ending = {"status": "failed" if code else "completed", "exit_code": code, "aggregated_output": output}
    fields = ending | {"duration": {"secs": 1, "nanos": 5_000_000}} | more
    return made(second, "CommandExecution", command=["/bin/bash", "-lc", command], cwd=cwd, **fields)


def turn(number, *work):
    opening = [event("task_started", turn_id=id_at(number)), *prompt(f"Task {number}")]
    return [*opening, *work, said("assistant", "Done."), event("task_complete")]


def rollout(*work):
    return [line("session_meta", id=id_at(1), cwd="/app"), *turn(2, *work)]


def outcomes(records):
    """For each run and each step that has calls: their commands, or else their names, with their statuses."""
    return [
        [
            [(call.arguments.get("cmd", call.tool_name), call.status) for call in step.tool_calls]
            for step in trace.steps
            if step.tool_calls
        ]
        for trace in formats.read(records)
    ]


ROLLOUT = rollout(
    *(script("a", 1), ran(2, "make", 1, "No rule\n"), printed("a", 3, "No rule\n")),
    *(script("b", 4), ran(5, "mak", 127, cwd="file:///my%20lib"), printed("b", 6)),
    *(script("c", 7), ran(8, "cat log", 0, "Error: old"), printed("c", 9, "1 line")),
)


def test_the_calls_are_the_commands_that_the_scripts_ran():
    (trace,) = formats.read(ROLLOUT)
    assert calls(trace) == [
        ("exec_command", {"cmd": "make"}, "Exit code 1\nNo rule", "error"),
        ("exec_command", {"cmd": "mak", "workdir": "/my lib"}, "Exit code 127", "error"),
        ("exec_command", {"cmd": "cat log"}, "Error: old", "success"),
    ]
    first, _, last = calls_of(trace)
    assert first.duration_ms == 1005
    assert first.metadata == {"call_id": "exec-2", "script": "await tools.exec_command(next())"}
    assert last.metadata["script_output"] == [{"type": "input_text", "text": "1 line"}]


def test_patches_and_mcp_calls_are_read_too():
    changes = {"/app/a.txt": {"type": "add", "content": "hi"}}
    refusal = {"content": [{"type": "text", "text": "No such port."}], "isError": True}
    patch = made(2, "FileChange", changes=changes, status="completed", stdout="A a.txt\n", stderr="")
    tool = made(3, "McpToolCall", server="sea", tool="tide", arguments={"port": "X"}, status="failed", result=refusal)
    (trace,) = formats.read(rollout(script("a", 1), patch, tool, printed("a", 4)))
    assert calls(trace) == [
        ("apply_patch", {"changes": changes}, "A a.txt", "success"),
        ("mcp__sea__tide", {"port": "X"}, "No such port.", "error"),
    ]
    assert calls_of(trace)[0].duration_ms == 250


FAILED = printed("a", 3, "Script error:\nReferenceError", "Script failed")


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        ([printed("a", 3, "2")], [[("exec", "success")]]),
        ([FAILED], [[("exec", "error")]]),
        ([ran(2, "ls"), FAILED], [[("ls", "success"), ("exec", "error")]]),
        ([ran(2, "rm", None, status="declined"), FAILED], [[("rm", "cancelled")]]),
        ([ran(2, "ls")], [[("ls", "success")]]),
        (
            [printed("a", 3), script("b", 4), ran(5, "ls"), ran(2, "slow", 4), printed("b", 6)],
            [[("slow", "error")], [("ls", "success")]],
        ),
        (
            [printed("a", 2, heading="Script running with cell ID 1"), ran(3, "late", 5)],
            [[("late", "error")]],
        ),
    ],
    ids=["no call", "failed", "failed later", "refused", "cut off", "outlasted", "yielded"],
)
def test_each_command_goes_to_the_script_that_started_it(work, expected):
    assert outcomes(rollout(script("a", 1), *work)) == [expected]


def test_two_scripts_of_one_reply_each_get_their_own_command():
    scripts = [script(id, 1, f"await tools.exec_command({json.dumps({'cmd': id})})") for id in ("first", "second")]
    work = [*scripts, ran(2, "second", 1), ran(3, "first"), printed("first", 4), printed("second", 4)]
    assert outcomes(rollout(*work)) == [[[("first", "success"), ("second", "error")]]]


def test_a_command_that_outlasts_its_turn_is_no_call_of_the_next():
    records = [*rollout(script("a", 1), printed("a", 3)), *turn(3, script("b", 4), ran(2, "serve", 1), printed("b", 5))]
    assert outcomes(records) == [[[("exec", "success")]], [[("exec", "success")]]]


async def test_a_run_that_was_stored_with_only_its_scripts_is_corrected_and_keeps_its_grade():
    without_commands = [record for record in ROLLOUT if record["payload"].get("type") != "item_completed"]
    async with connect("runs.db", embedder=None) as store:
        await import_lines(store, without_commands)
        (before,) = await stored(store)
        await store.grade(before.id, True)
        reports = [await import_lines(store, records) for records in (ROLLOUT, ROLLOUT, without_commands)]
        assert [(report.imported, report.updated) for report in reports] == [(0, 1), (0, 0), (0, 0)]
        (after,) = await stored(store)
        assert (after.id, after.success) == (before.id, True)
        assert [call.status for call in calls_of(after)] == ["error", "error", "success"]
        assert (await store.get_tool_stats("exec")) == []
