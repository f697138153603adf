import json
import tracemalloc
from pathlib import Path
from uuid import UUID

from hypothesis import given, settings
from hypothesis import strategies as st

from reasoning_memory import InvalidInputError, connect, formats
from tests.support.strategies import damaged

from .support import as_lines, calls, import_lines, stored, tokens


def user(content, **fields):
    return {"type": "user", "message": {"role": "user", "content": content}, **fields}


def reply(id, block, output_tokens=1, model="claude", **fields):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": output_tokens}
    message = {"role": "assistant", "id": id, "model": model, "content": [block], "usage": usage}
    return {"type": "assistant", "message": message, **fields}


def says(text):
    return {"type": "text", "text": text}


def uses(id):
    return {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": id}}


def result(id, text, **flags):
    return user([{"type": "tool_result", "tool_use_id": id, "content": text, **flags}])


def session(*lines, first=1):
    return [
        {
            "uuid": str(UUID(int=number)),
            "parentUuid": str(UUID(int=number - 1)),
            "sessionId": "session",
            "timestamp": f"2026-01-31T09:00:{number - first:02}Z",
            **line,
        }
        for number, line in enumerate(lines, first)
    ]


SESSION = [
    {"type": "a-type-from-the-future"},
    {"type": "summary", "summary": "Earlier work", "leafUuid": "x"},
    *session(
        user("Caveat: these messages are local.", isMeta=True),
        user("<command-name>/clear</command-name>"),
        user("<local-command-stdout></local-command-stdout>"),
        user([says("<ide_opened_file>a.py</ide_opened_file>"), says("Fix it.")]),
        reply("m1", {"type": "thinking", "thinking": "Look."}),
        reply("m1", uses("a")),
        result("a", "Error: is a line of this file"),
        reply("m1", uses("b"), output_tokens=20),
        result("b", "exit 1", is_error=True),
        {"type": "system", "subtype": "compact_boundary", "content": "Compacted", "parentUuid": None},
        user("The story so far.", isCompactSummary=True),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Be quick."}},
        reply("m2", says("Fixed.")),
        reply("m2", says("Truly."), output_tokens=5),
        user("Push it."),
        reply("m3", uses("c")),
        result("c", "The user doesn't want to proceed with this tool use.", is_error=True),
        user([says("[Request interrupted by user for tool use]")]),
        reply("m4", says("No response requested."), model="<synthetic>"),
    ),
]


def test_each_prompt_is_a_run_and_each_reply_one_step():
    fix, push = formats.read(SESSION)
    assert (fix.task, fix.outcome, fix.success, fix.session_id) == ("Fix it.", "Fixed.\nTruly.", None, "session")
    assert [call[2:] for call in calls(fix)] == [("Error: is a line of this file", "success"), ("exit 1", "error")]
    assert ([step.thought for step in fix.steps], tokens(fix)) == (["Look.", None], (200, 25))
    assert (fix.steps[1].metadata["user_message"], (fix.completed_at - fix.started_at).seconds) == ("Be quick.", 10)
    assert (push.task, push.success, push.error_kind, len(push.steps)) == ("Push it.", False, "interrupted", 1)
    assert calls(push)[0][3] == "cancelled"


def test_a_slash_command_that_the_model_answers_is_a_run():
    command = (
        "<command-message>review</command-message><command-name>/review</command-name><command-args>7</command-args>"
    )
    lines = session(
        user("Hi."),
        reply("m1", says("Hello.")),
        user(command),
        user("Review this request.", isMeta=True),
        reply("m2", uses("a")),
        result("a", "started"),
        user("<task-notification>done</task-notification>"),
        reply("m3", says("API Error: 529"), model="<synthetic>", isApiErrorMessage=True),
    )
    assert [(run.task, run.outcome, run.error_kind) for run in formats.read(lines)] == [
        ("Hi.", "Hello.", None),
        ("/review 7", "API Error: 529", "provider_error"),
    ]


def test_interleaved_subagents_are_runs_of_their_own():
    def side(line, parent):
        return line | {"isSidechain": True, "parentUuid": parent and str(UUID(int=parent))}

    lines = session(
        user("Survey."),
        reply("m1", uses("a")),
        side(user("North."), None),
        side(user("South."), None),
        side(reply("m2", says("Cold.")), 3),
        side(reply("m3", says("Warm.")), 4),
        result("a", "both"),
        reply("m4", says("Mixed.")),
    )
    assert [(run.task, run.outcome, "is_subagent" in run.metadata) for run in formats.read(lines)] == [
        ("Survey.", "Mixed.", False),
        ("North.", "Cold.", True),
        ("South.", "Warm.", True),
    ]


async def test_importing_after_every_line_ends_as_one_import_does():
    async with connect(":memory:", embedder=None) as store:
        for length in [*range(2, len(SESSION) + 1), 8, 15]:
            assert (await import_lines(store, SESSION[:length])).problems == []
        resumed = [line | {"sessionId": "resumed"} for line in SESSION]
        assert (await import_lines(store, resumed + resumed)).skipped == 2
        grown = await stored(store)
    assert [(run.id, run.session_id, run.outcome, run.steps) for run in grown] == [
        (run.id, run.session_id, run.outcome, run.steps) for run in formats.read(SESSION)
    ]


async def test_a_projects_folder_is_read_without_its_side_files():
    Path("project/one/subagents").mkdir(parents=True)
    Path("project/one.jsonl").write_text(as_lines(SESSION))
    Path("project/titles.jsonl").write_text(as_lines(SESSION[:2]))
    Path("project/one/subagents/agent-a.jsonl").write_text(as_lines(session(reply("m", says("Done.")), first=100)))
    for name in ("sessions-index.json", "one/subagents/agent-a.meta.json"):
        Path("project", name).write_text(json.dumps({"version": 1}))
    async with connect(":memory:", embedder=None) as store:
        report = await formats.import_files(store, "project")
    assert (report.imported, report.problems) == (3, [])
    no_task, no_prompt = report.warnings
    assert "agent-a.jsonl:1: A run has no task" in no_task and "titles.jsonl: The session has no prompt" in no_prompt


async def test_memory_does_not_grow_with_the_folder():
    async def peak(count):
        Path(folder := str(count)).mkdir()
        for number in range(count):
            lines = session(user("Read."), reply("m", uses("a")), result("a", "x" * 1_000_000), first=10 * number + 1)
            Path(folder, f"{number}.jsonl").write_text(as_lines(lines))
        async with connect(f"{count}.db", embedder=None) as store:
            tracemalloc.start()
            try:
                assert (await formats.import_files(store, folder)).imported == count
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    assert await peak(10) * 2 > await peak(40)


@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_a_damaged_session_is_read_or_refused(data):
    try:
        assert formats.read(data.draw(damaged(SESSION)))
    except InvalidInputError as error:
        assert str(error)


def test_an_unflagged_summary_is_no_prompt_and_a_printed_runs_limit_is_a_failure():
    summary = "This session is being continued from a previous conversation that ran out of context."
    said = [("user", "Fix it."), ("assistant", "Looking."), ("user", summary), ("assistant", "Still looking.")]
    lines = [{"type": role, "session_id": "s", "message": {"content": text}} for role, text in said]
    (trace,) = formats.read([*lines, {"type": "result", "subtype": "error_max_turns", "session_id": "s"}])
    assert (trace.task, len(trace.steps), trace.success, trace.error_kind) == ("Fix it.", 2, False, "step_limit")
