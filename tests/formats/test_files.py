import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reasoning_memory import InvalidInputError, connect, connect_sync
from reasoning_memory._model.records import calls_of
from reasoning_memory._runtime.threads import block
from reasoning_memory.formats import atif, export_traces, import_files, jsonl
from tests.support.examples import command, everything, fill, rich_trace
from tests.support.strategies import damaged

from ..test_otel import OTLP_BATCH
from .test_chat import MESSAGES, calling

RECORDS = [{"messages": MESSAGES, "success": verdict, "timestamp": 1} for verdict in (True, False)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
SAVED_RUN = {
    "task": "Sum.",
    "final_answer": "3",
    "created_at": "2026-01-01T00:00:00",
    "steps": [
        {
            "reasoning": "Add.",
            "tool_calls": [{"id": "1", "function": {"name": "add", "arguments": '{"a": 3}'}}],
            "tool_results": [{"role": "tool", "tool_call_id": "1", "content": "3"}],
        }
    ],
}


async def imported(content):
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    async with connect(":memory:", embedder=None) as store:
        return await import_files(store, "file"), [trace async for trace in store.iter_traces()]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + LINES,
        "\r\n" + LINES.replace("\n", "\r\n\r\n"),
        LINES.replace("\n", "\r").rstrip(),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2, sort_keys=True),
        "[\n" + ",\n".join(LINES.splitlines()) + "\n]",
        "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    ],
    ids=["mark", "blank lines", "CR", "array", "indented", "array of lines", "indented values"],
)
async def test_ways_of_saving_give_the_same_traces(content):
    assert await imported(content) == await imported(LINES)


@pytest.mark.parametrize(
    "content", [json.dumps(MESSAGES, indent=1), "\n".join(map(json.dumps, MESSAGES))], ids=["list", "lines"]
)
async def test_bare_messages_are_one_conversation(content):
    assert [len(trace.steps) for trace in (await imported(content))[1]] == [4]


@pytest.mark.parametrize(
    ("content", "count", "problem"),
    [
        ('{"messages": [\n' + LINES, 2, "file:1: Not valid JSON"),
        (LINES + '{"messages": [{"content": "x"}]}', 2, "file:3: Invalid chat log: the field 'role' is missing"),
        (LINES.encode() + b'{"messages": [{"role": "user", "content": "\xe9"}]}', 2, "file:3: The text is not UTF-8"),
        (LINES.encode("utf-16"), 0, "file:1: The text is not UTF-8"),
        (
            "[\n" + LINES.replace("\n", ",\n") + '{"what": 1}\n]',
            2,
            "file:4: The record is an object with the keys ['what']",
        ),
        (LINES + json.dumps(jsonl.write(rich_trace(0)) | {"version": 3}), 2, "file:3: The record has format version 3"),
        (LINES + '{"schema_version": "ATIF-v2.0", "steps": []}', 2, "file:3: 'ATIF-v2.0' is not supported"),
        ("\n", 0, "file: The file has no records"),
    ],
    ids=range(8),
)
async def test_a_bad_record_is_located_and_the_rest_imported(content, count, problem):
    report, traces = await imported(content)
    assert len(traces) == count and len(report.problems) == 1 and report.problems[0].startswith(problem)


def test_folders_and_standard_input_and_no_regrade_undone():
    Path("logs/old").mkdir(parents=True)
    Path("logs/old/run.json").write_text(json.dumps(SAVED_RUN))
    Path("logs/notes.txt").write_text("not a log")
    done = command("import", "logs", "-", "missing.json", "--embedder", "none", input=LINES, status=1)
    assert "Imported 3 traces" in done.stdout and "missing.json: No such file" in done.stderr
    with connect_sync(embedder=None) as store:
        (saved,) = store.list_traces(contains="Sum.")
        assert saved.success is None
        store.complete_trace(saved.id, success=True)
        assert "skipped 1 already" in command("import", "logs", "--embedder", "none").stdout
        assert store.get_trace(saved.id).success


async def test_export_takes_filters_and_jsonl_loses_nothing():
    await fill("reasoning.db", traces := [rich_trace(number) for number in range(7)])
    command("export", "--output", "all.jsonl")
    assert (await imported(Path("all.jsonl").read_bytes()))[1] == traces == await everything("reasoning.db")
    chosen = command("export", "--format", "chat", "--success", "--limit", 2, "--contains", "task").stdout
    assert [json.loads(line)["messages"][0]["content"] for line in chosen.splitlines()] == ["@3 task", "@6 task"]


async def test_atif_keeps_outcomes_steps_and_statuses():
    trace = rich_trace(1)
    await export_traces([trace], "out/", format="atif")
    document = json.loads(Path("out", f"{trace.id}.json").read_text())
    assert (document["schema_version"], [step["step_id"] for step in document["steps"]]) == ("ATIF-v1.8", [1, 2, 3])
    assert all({"source", "message"} <= step.keys() for step in document["steps"])
    back, child = atif.read(document | {"subagent_trajectories": [document | {"trajectory_id": "child"}]})
    fields = {"id": True, "task": True, "success": True, "outcome": True, "completed_at": True}
    fields["steps"] = {"__all__": {"thought", "action", "observation", "created_at"}}
    assert back.model_dump(include=fields) == trace.model_dump(include=fields) and child.id != back.id
    assert [(c.arguments, c.status, c.duration_ms) for c in calls_of(back)] == [
        (c.arguments, c.status, c.duration_ms) for c in calls_of(trace)
    ]


async def test_a_failed_export_keeps_the_old_file():
    Path("out").write_text("good")
    with pytest.raises(InvalidInputError):
        await export_traces([rich_trace(0), "not a trace"], "out")
    assert (os.listdir(), Path("out").read_text()) == (["out"], "good")


VALID = [RECORDS[0], SAVED_RUN, OTLP_BATCH, jsonl.write(rich_trace(0)), atif.write(rich_trace(0))]


@pytest.mark.slow
@pytest.mark.parametrize("record", VALID, ids=["chat", "run", "otlp", "jsonl", "atif"])
@given(data=st.data())
def test_a_damaged_record_is_imported_or_reported(record, data):
    content = json.dumps(data.draw(damaged(record))).encode()
    if data.draw(st.integers(0, 4)) == 0:
        at = data.draw(st.integers(0, len(content)))
        content = content[:at] + data.draw(st.binary(max_size=3)) + content[at + 1 :]
    report, traces = block(imported(content))
    assert report.problems or traces


async def test_a_secret_cut_short_in_a_summary_is_redacted_too():
    padded = json.dumps({"pad": "x" * 272, "key": "sk-" + "SECRET" * 5})
    Path("log.json").write_text(json.dumps([{"role": "user", "content": "hi"}, calling(("1", "login", padded))]))
    command("import", "log.json", "--redact", "--embedder", "none")
    assert "SECRET" not in repr(await everything("reasoning.db"))
