"""A huge run is indexed in bounded memory, and only by the lookups that need it."""

import tracemalloc
from contextlib import contextmanager

import pytest

from reasoning_memory import ReasoningStep, connect_sync
from reasoning_memory.backend import RunEntry
from reasoning_memory.testing._support import made

MEGABYTE = 10**6


def log_lines(start, count):
    return "".join(f"line {number} went well\n" for number in range(start, start + count))


@pytest.fixture(params=["sqlite", "postgres", "bolt"])
def store(request):
    with connect_sync(request.getfixturevalue(f"{request.param}_url"), embedder=None) as store:
        store.put_traces([made("s", "book a flight", user_identifier=user, tools=["book"]) for user in ("ann", "bob")])
        yield store


@contextmanager
def memory_under(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


def look_up(store, user):
    assert "book a flight" in store.recall("book a flight", user_identifier=user, wait=False).text
    return [pitfall.pattern for pitfall in store.get_pitfalls(user_identifier=user)]


@pytest.mark.parametrize("results", [1, 40])
def test_a_large_run_is_read_only_once_it_ends_and_only_for_its_user(store, results):
    look_up(store, "bob")  # Loads what the first lookup needs.
    trace = store.start_trace("s", "read the logs", user_identifier="ann")
    step = store.add_step(trace.id)
    for _ in range(results):
        store.record_tool_call(step.id, "read", {}, result="a long line " * (250_000 // results))
    store.record_tool_call(step.id, "read", {}, status="error", error="The disk is busy")
    for user in ("bob", "ann", None):
        store.add_step(trace.id, thought="one more")
        with memory_under(2 * MEGABYTE):
            assert look_up(store, user) == []
    store.complete_trace(trace.id, success=True)
    with memory_under(2 * MEGABYTE):
        assert look_up(store, "bob") == []
    assert look_up(store, "ann") == ["The disk is busy"]
    assert store.recall("read the logs", user_identifier="ann", wait=False).trace_ids == [trace.id]


@pytest.mark.long
def test_all_of_a_huge_text_can_be_found_while_its_run_goes_on(store):
    trace = store.start_trace("s", "read the logs")
    result = f"opening {log_lines(0, 30_000)} buried K1NW8N C:\\logs\\a7 {log_lines(30_000, 30_000)} closing"
    store.record_tool_call(store.add_step(trace.id).id, "read", {}, result=result)
    store.put_traces([small := made("s", "look for K1NW8N")])
    assert [hit.trace.id for hit in store.find("k1nw8n")] == [trace.id, small.id]
    for query in ("C:\\logs\\a7", "59999", "opening words", "closing words"):
        assert [(hit.trace.id, hit.step_number) for hit in store.find(query)] == [(trace.id, 1)]
    assert [found.id for found in store.list_traces(contains="buried K1")] == [trace.id]
    assert store.summarize()[0].runs == 4


@pytest.mark.parametrize("texts", [1, 300])
def test_an_entry_is_bounded_however_the_text_is_spread(texts):
    each = 300_000 // texts
    steps = [ReasoningStep(observation=log_lines(number * each, each)) for number in range(texts)]
    words = RunEntry.of(made("s", "read the logs", steps=steps)).words
    assert 30_000 < len(set(words.tokens().split())) < 60_000  # Of 300,000 numbers.
