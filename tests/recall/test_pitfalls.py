import json

import pytest

from reasoning_memory import ReasoningStep, ToolCall, connect, connect_sync
from reasoning_memory._index.failures.patterns import kinds_in
from reasoning_memory._model.records import calls_of
from reasoning_memory.formats import chat
from tests.support.examples import command, made

TRACEBACK = 'Traceback (most recent call last):\n  File "{}.py", line 3, in main\n    {}()\nValueError: bad date'


def pattern_of(error):
    (kind,) = kinds_in(error)
    return kind.pattern


@pytest.mark.parametrize(
    "errors",
    [
        (
            "Order 17 not found",
            "Error: Order ord_9f3-b not found",
            "Order 5b8a6f5e-0c1d-4e0e-9a6b-0123456789ab not found",
        ),
        ("Closed since 2026-01-31T09:00:00+01:00.", "Closed since March 3, 2025.", "Closed since Mon, 4 May 2026."),
        ("Short by $1,200.50", "Short by -3"),
        ("[Errno 2] No such file: '/tmp/a/b.txt'", "[Errno 2] No such file: './notes.md'"),
        ("Cannot fetch https://a.example/x?q=b, giving up", "Cannot fetch http://b.example/, giving up"),
        ("ann@example.org is taken", "bob.b@mail.example is taken"),
        ("Unknown seats: ['1A', '2B', '3C']", "Unknown seats: ['9F']"),
        ("订单123不存在", "订单A77不存在"),
        (TRACEBACK.format("a", "one"), TRACEBACK.format("b", "two"), "\x1b[31mValueError: bad\n date\x1b[0m"),
    ],
)
def test_errors_that_differ_only_in_their_values_are_of_one_kind(errors):
    assert len(set(map(pattern_of, errors))) == 1


@pytest.mark.parametrize(
    "errors",
    [
        ("HTTP 404", "HTTP 500"),
        ("exit code 1", "exit code 127"),
        ("KeyError: 'name'", "KeyError: 'date'"),
        ("open failed: ENOENT", "open failed: EACCES"),
        ("Flight A1 is full", "Flight A1 is late"),
        ("订单123不存在", "订单123已取消"),
        ("log line\n" * 900 + "disk full", "log line\n" * 900 + "no permission"),
    ],
)
def test_different_causes_are_not_merged(errors):
    assert len(set(map(pattern_of, errors))) == len(errors)


@pytest.mark.slow
def test_a_fix_names_nested_changes_and_the_commands_print_it():
    before = {"legs": [{"day": 1}], "note": "x"}
    calls = [
        ToolCall(tool_name="book", arguments=before, status="failure", result={"error": "No seat 4A\x1b]0;x\x07"}),
        ToolCall(tool_name="book", arguments={"legs": [{"day": 2}], "bags": 0}),
    ]
    with connect_sync(embedder=None) as store:
        store.put_traces(
            [trace := made("s", "book a seat", steps=[ReasoningStep(tool_calls=[call]) for call in calls])]
        )
    shown = command("pitfalls", "book").stdout
    assert "fix: Changed legs[0].day from 1 to 2, left out note, added bags=0." in shown and "\x1b" not in shown
    assert json.loads(command("pitfalls", "--error", "Never seen", "--json").stdout) == []
    assert json.loads(command("recall", "book a seat", "--embedder", "none", "--json").stdout)["trace_ids"] == [
        str(trace.id)
    ]
    assert "Nothing is recalled" in command("recall", "plot sales", "--embedder", "none").stderr


async def test_recall_goes_by_meaning_and_leaves_out_what_is_unrelated():
    async with connect(":memory:") as store:
        tasks = ["Cancel my flight and refund the ticket", "What is the revenue of the last quarter?"]
        await store.put_traces(traces := [made("s", task, tools=["tool"]) for task in tasks])
        assert (await store.recall("call off my trip, I want my money back")).trace_ids == [traces[0].id]
        assert (await store.recall("What is the name of the last Mughal emperor?")).text == ""


async def test_the_airline_errors_fall_into_their_real_kinds(sample_data):
    traces = [
        chat.read(record)[0] for record in json.loads((sample_data / "tau-bench/gpt-4o-airline.json").read_bytes())
    ]
    async with connect(":memory:", embedder=None) as store:
        await store.put_traces(traces)
        pitfalls = await store.get_pitfalls(limit=100)
        assert (len(pitfalls), sum(pitfall.count for pitfall in pitfalls), pitfalls[0].count) == (10, 73, 24)
        for call in (call for trace in traces for call in calls_of(trace) if call.error):
            assert len(await store.get_pitfalls(call.tool_name, error=call.error)) == 1
