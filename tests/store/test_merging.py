import asyncio
from datetime import UTC, datetime
from uuid import UUID

import pytest

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall, connect
from reasoning_memory._redaction.intake import Intake
from reasoning_memory._store.engine_access import engine_of
from reasoning_memory._store.merging import merge_runs
from reasoning_memory._store.views import RunView, Source
from reasoning_memory.formats import chat
from tests.support.examples import made

ID, OTHER_ID = UUID(int=1), UUID(int=2)
START = datetime(2026, 1, 1, tzinfo=UTC)


def view(*replies, id=ID, **fields):
    messages = [{"role": "user", "content": "Go."}, *({"role": "assistant", "content": text} for text in replies)]
    return chat.read({"id": str(id), "messages": messages, **fields})[0]


async def see(store, *traces, piece_ids=()):
    engine = engine_of(store)
    return await merge_runs(store, [RunView(engine.intake.whole_trace(trace), piece_ids=piece_ids) for trace in traces])


async def ending(store):
    trace = await store.get_trace(ID)
    return trace.success, trace.outcome


@pytest.fixture(params=["sqlite", "postgres", "bolt"])
def url(request):
    return "runs.db" if request.param == "sqlite" else request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
async def store(url):
    async with connect(url, embedder=None) as store:
        yield store


async def test_a_fuller_or_changed_view_replaces_and_no_other(store):
    assert len((await see(store, view("a"), view("a", "b", success=True), view("a"))).added) == 1
    for stale in (view("a", "b", success=True), view("a", "b"), view("a")):
        assert (await see(store, stale)).replaced == []
    assert await ending(store) == (True, "b")
    assert len((await see(store, view("a", "c", success=True))).replaced) == 1
    assert await ending(store) == (True, "c")


async def test_the_log_may_change_its_verdict_but_not_a_grade(store):
    await see(store, view("a", success=True))
    await see(store, view("a", success=False, outcome="It broke."))
    assert await ending(store) == (False, "It broke.")
    await store.complete_trace(ID, success=True, outcome="It was fine.")
    assert (await see(store, view("a", success=False, outcome="It broke."))).replaced == []
    assert len((await see(store, view("a", "b", success=False))).replaced) == 1
    assert await ending(store) == (True, "It was fine.")


async def test_a_piece_under_another_id_gives_way_with_its_grade(store):
    await see(store, view("a", id=OTHER_ID))
    await store.complete_trace(OTHER_ID, success=False)
    assert len((await see(store, view("a", "b", success=True), piece_ids=[OTHER_ID])).replaced) == 1
    assert (await ending(store), await store.get_trace(OTHER_ID)) == ((False, "b"), None)


async def test_reading_again_can_take_a_secret_out_but_not_put_it_back():
    for redact in (None, "secrets", None):
        async with connect("runs.db", embedder=None, redact=redact) as store:
            await see(store, view("password=hunter22"))
            seen = await ending(store)
    assert seen == (None, "password=[REDACTED]")


async def test_a_store_that_cannot_replace_says_so_and_takes_the_rest(ledger_url):
    async with connect(ledger_url, embedder=None) as store:
        await see(store, view("a"))
        assert (await see(store, view("a"))).refused == {}
        result = await see(store, view("c", "b"), view("a", id=OTHER_ID))
        assert "cannot replace" in str(result.refused[ID]) and [trace.id for trace in result.added] == [OTHER_ID]
        result = await see(store, view("a", "b", id=UUID(int=3)), piece_ids=[ID])
        assert "cannot replace" in str(result.refused[UUID(int=3)])
        assert await ending(store) == (None, "a")


async def test_a_run_that_is_seen_again_keeps_its_lesson_and_who_graded_it():
    async with connect(":memory:", embedder=None) as store:
        engine, first = engine_of(store), made("s", "task")
        await merge_runs(store, [RunView(engine.intake.whole_trace(first))])
        graded = await store.grade(first.id, True, lesson="Ask first.", metadata={"by": "ann"})
        again = made("s", "task", tools=["more"], id=first.id, success=False)
        assert (await merge_runs(store, [RunView(engine.intake.whole_trace(again))])).replaced
        kept = await store.get_trace(first.id)
    assert (kept.success, kept.lesson, kept.graded_at, kept.metadata["by"]) == (
        True,
        "Ask first.",
        graded.graded_at,
        "ann",
    )


@pytest.mark.parametrize("backend", ["sqlite", "postgres", "bolt", "ledger", "frozen", "indexed"])
async def test_a_run_is_extended_step_by_step_and_keeps_what_others_set(backend, request):
    def step(number, *statuses):
        calls = [ToolCall(id=UUID(int=100 * number + at), tool_name="look", status=s) for at, s in enumerate(statuses)]
        for call in calls:
            call.created_at, call.result = START, None if call.status == "pending" else "seen"
        return ReasoningStep(id=UUID(int=10 + number), step_number=number, created_at=START, tool_calls=calls)

    async def write(*steps, **fields):
        nonlocal earlier
        trace = ReasoningTrace(id=ID, session_id="s", task="Go.", started_at=START, steps=list(steps), **fields)
        view = RunView(Intake(None).whole_trace(trace), Source.RECORDER, earlier=earlier)
        earlier = view.trace
        return await merge_runs(store, [view])

    earlier = None
    async with connect(request.getfixturevalue(f"{backend}_url"), embedder=None) as store:
        await write(metadata={"paused": True, "prompt": "v1"}, completed_at=START)
        await write(step(1, "pending"), metadata={"prompt": "v1"})
        assert (await store.get_trace(ID)).completed_at is None
        await store.grade(ID, False, lesson="Look first.", metadata={"prompt": "v2"})
        await store.update_step((await store.get_trace_with_steps(ID)).steps[0].id, metadata={"checked": True})
        await write(step(1, "success", "error"), step(2, "pending"), metadata={"prompt": "v1"})
        steps = step(1, "success", "error"), step(2, "success"), step(3)
        await write(*steps, metadata={"prompt": "v1"}, success=True, outcome="Done.", completed_at=START)
        trace = await store.get_trace_with_steps(ID)
        assert (trace.success, trace.lesson, trace.outcome) == (False, "Look first.", "Done.")
        assert (trace.metadata, trace.completed_at) == ({"prompt": "v2"}, START)
        assert trace.steps[0].metadata == {"checked": True}
        statuses = [[call.status for call in step.tool_calls] for step in trace.steps]
        assert statuses == [["success", "error"], ["success"], []]
        if "delete" in store.capabilities:
            assert [(tool.total_calls, tool.failed_calls) for tool in await store.get_tool_stats()] == [(3, 1)]
            await store.delete_trace(ID)
            assert (await write(*steps, step(4))).deleted == {ID}
            assert (await write(step(1))).deleted == {ID}  # It has shrunk, and so is merged whole.
            assert await store.list_traces() == []


async def test_two_clients_that_add_one_run_at_once_lose_no_grade(url):
    async def add_and_grade(store, id):
        await see(store, view("a", id=id))
        await store.grade(id, False, lesson="Keep this.")

    async with connect(url, embedder=None) as one, connect(url, embedder=None) as other:
        ids = [UUID(int=number) for number in range(1, 21)]
        await asyncio.gather(
            see(other, *(view("a", "b", id=id) for id in ids)), *(add_and_grade(one, id) for id in ids)
        )
        assert [(trace.lesson, len(trace.steps)) async for trace in one.iter_traces()] == [("Keep this.", 2)] * 20
