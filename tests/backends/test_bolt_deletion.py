"""Neo4j lets a write that waited for a node's lock go on, though the holder has deleted the node."""

import asyncio
import json
from pathlib import Path

import pytest

from reasoning_memory import NotFoundError, ReasoningStep, ToolCall, connect
from reasoning_memory._store.engine_access import engine_of
from reasoning_memory.formats import import_files
from tests.support.neo4j_server import cypher, open_transaction

DELETE_ALL = "MATCH (n) WHERE n:ReasoningTrace OR n:ReasoningStep OR n:ToolCall DETACH DELETE n"
BLOCKED = "SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked' RETURN status"


async def behind_a_deletion(url, work):
    async with open_transaction(url, DELETE_ALL):
        waiting = asyncio.create_task(work)
        while not waiting.done() and not await asyncio.to_thread(cypher, url, BLOCKED):
            await asyncio.sleep(0.01)
        assert not waiting.done()
    return await waiting


@pytest.fixture
async def store(bolt_url):
    async with connect(bolt_url, embedder=None) as store:
        yield store


@pytest.fixture
async def run(store):
    trace = await store.start_trace("s", "Look.")
    step = await store.add_step(trace.id, thought="I look.")
    await store.record_tool_call(step.id, "look", {}, status="pending")
    return await store.get_trace_with_steps(trace.id)


WRITES = {
    "grade": lambda store, run: store.grade(run.id, True),
    "complete": lambda store, run: store.complete_trace(run.id, outcome="Seen."),
    "add a step": lambda store, run: store.add_step(run.id, thought="Again."),
    "change a step": lambda store, run: store.update_step(run.steps[0].id, thought="Again."),
    "add a call": lambda store, run: store.record_tool_call(run.steps[0].id, "look", {}),
    "end a call": lambda store, run: store.complete_tool_call(run.steps[0].tool_calls[0].id, result="seen"),
}


@pytest.mark.parametrize("write", WRITES)
async def test_a_change_to_a_run_that_is_being_deleted_finds_none(bolt_url, store, run, write):
    with pytest.raises(NotFoundError):
        await behind_a_deletion(bolt_url, WRITES[write](store, run))
    assert cypher(bolt_url, "MATCH (n) WHERE n:ReasoningStep OR n:ToolCall RETURN n") == []


async def test_a_run_that_is_put_behind_its_deletion_is_stored_whole(bolt_url, store, run):
    await behind_a_deletion(bolt_url, store.put_traces([run]))
    assert await store.get_trace_with_steps(run.id) == run


async def test_a_log_that_is_imported_behind_its_deletion_is_a_new_run(bolt_url, store, run):
    messages = [{"role": "user", "content": "Look."}, {"role": "assistant", "content": "Seen."}]
    Path("log.json").write_text(json.dumps({"id": str(run.id), "messages": messages}))
    assert (await behind_a_deletion(bolt_url, import_files(store, "log.json"))).imported == 1
    assert (await store.get_trace(run.id)).outcome == "Seen."


async def test_calls_that_come_too_late_for_their_run_are_not_counted(bolt_url, store, run):
    step = ReasoningStep(trace_id=run.id, step_number=2)
    step.tool_calls = [ToolCall(step_id=step.id, tool_name="late")]
    extend = engine_of(store).require().extend_trace(run.id, lambda trace: trace, [step], "mark")
    assert await behind_a_deletion(bolt_url, extend) is None
    assert await store.get_tool_stats("late") == []


async def test_indexing_passes_over_a_run_that_is_being_deleted(bolt_url, store, run):
    assert await behind_a_deletion(bolt_url, store.find("look")) == []
