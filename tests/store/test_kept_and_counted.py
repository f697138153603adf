"""What a writer must leave in place, and must say when it cannot write."""

import asyncio

import pytest

from reasoning_memory import ReasoningStep, ReasoningTrace, connect, connect_sync
from reasoning_memory._ingest.outbox import Job, Outbox
from reasoning_memory._ingest.recorder import Recorder
from reasoning_memory._store.handle import StoreHandle

from .test_merging import ID, OTHER_ID, see, view


async def test_a_piece_hands_its_grade_to_a_stored_run_that_is_fuller_than_the_view():
    async with connect(":memory:", embedder=None) as store:
        await see(store, view("a", "b", "c", success=True), view("a", id=OTHER_ID))
        await store.grade(OTHER_ID, False, lesson="Ask first.")
        await see(store, view("a", "b"), piece_ids=[OTHER_ID])
        (run,) = [trace async for trace in store.iter_traces()]
    assert (run.id, len(run.steps), run.outcome, run.success, run.lesson) == (ID, 3, "c", False, "Ask first.")


async def test_a_resumed_run_stays_linked_to_its_message():
    with connect_sync(":memory:", embedder=None) as store:
        outbox, trace = Outbox(StoreHandle(store, None, None)), ReasoningTrace(session_id="s", task="Pay.")
        assert await Recorder(outbox, trace).write()
        store.link_trace_to_message(trace.id, "message-1")
        resumed = Recorder(outbox, trace, store.get_trace_with_steps(trace.id))
        resumed.set_ending(True, "Paid.", None)
        assert await resumed.write()
        stored = store.get_trace(trace.id)
    assert (stored.outcome, stored.triggered_by_message_id) == ("Paid.", "message-1")


async def test_a_run_that_was_refused_while_under_way_is_reported_when_it_ends(caplog):
    outbox = Outbox(StoreHandle(":memory:", None, lambda text: 1 / 0))
    recorder = Recorder(outbox, ReasoningTrace(session_id="s", task="Pay."))
    recorder.put_step(1, ReasoningStep(thought="Hm."))
    assert not await recorder.write() and not caplog.text
    recorder.set_ending(True, "Paid.", None)
    assert not await recorder.write(counts_if_lost=True)
    assert "1 agent run has been lost. The store refused a run. The redact function raised" in caplog.text
    outbox.close()


@pytest.mark.slow
def test_a_write_that_is_cancelled_with_the_stores_loop_is_counted(caplog):
    async def main():
        async def never_ends(store):
            began.set()
            await asyncio.Event().wait()

        began = asyncio.Event()
        async with connect(":memory:", embedder=None) as store:
            outbox = Outbox(StoreHandle(store, None, None), seconds_to_wait=0)
            outbox.send(Job(lambda: outbox.handle.use(never_ends)))
            await began.wait()
        return outbox

    outbox = asyncio.run(main())
    assert outbox.flush(30)
    outbox.close()
    assert "1 agent run has been lost" in caplog.text
