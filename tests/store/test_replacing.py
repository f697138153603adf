from uuid import UUID

import pytest

from reasoning_memory import connect
from reasoning_memory._store.engine_access import engine_of
from reasoning_memory._store.merging import SeenRun, store_runs
from reasoning_memory.formats import chat
from tests.support.examples import made

ID, OTHER_ID = UUID(int=1), UUID(int=2)


def view(*replies, id=ID, **fields):
    messages = [{"role": "user", "content": "Go."}, *({"role": "assistant", "content": text} for text in replies)]
    return chat.read({"id": str(id), "messages": messages, **fields})[0]


async def see(store, *traces, piece_ids=()):
    engine = engine_of(store)
    return await store_runs(
        engine, [SeenRun(engine.intake.whole_trace(trace), piece_ids=piece_ids) for trace in traces]
    )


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
        result = await see(store, view("a", "b"), view("a", id=OTHER_ID))
        assert "cannot replace" in str(result.refused[ID]) and [trace.id for trace in result.added] == [OTHER_ID]
        result = await see(store, view("a", "b", id=UUID(int=3)), piece_ids=[ID])
        assert "cannot replace" in str(result.refused[UUID(int=3)])
        assert await ending(store) == (None, "a")


async def test_a_run_that_is_seen_again_keeps_its_lesson_and_who_graded_it():
    async with connect(":memory:", embedder=None) as store:
        engine, first = engine_of(store), made("s", "task")
        await store_runs(engine, [SeenRun(engine.intake.whole_trace(first))])
        graded = await store.grade(first.id, True, lesson="Ask first.", metadata={"by": "ann"})
        again = made("s", "task", tools=["more"], id=first.id, success=False)
        assert (await store_runs(engine, [SeenRun(engine.intake.whole_trace(again))])).replaced
        kept = await store.get_trace(first.id)
    assert (kept.success, kept.lesson, kept.graded_at, kept.metadata["by"]) == (
        True,
        "Ask first.",
        graded.graded_at,
        "ann",
    )
