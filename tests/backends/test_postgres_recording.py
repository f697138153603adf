"""The short ways that recording takes on PostgreSQL."""

import pytest

from reasoning_memory import connect, connect_sync
from reasoning_memory._store.engine_access import engine_of
from tests.support.examples import fill, made
from tests.support.postgres_server import sql
from tests.support.proxy import Proxy


@pytest.mark.parametrize("between", ["a grade", "a replacement", "a deletion"])
async def test_an_update_does_not_undo_a_write_that_came_after_its_read(postgres_url, between):
    await fill(postgres_url, [trace := made("s", "task")])
    writes = {
        "a grade": lambda other: other.grade(trace.id, False, metadata={"theirs": 1}),
        "a replacement": lambda other: other.put_traces([trace.model_copy(update={"metadata": {"theirs": 1}})]),
        "a deletion": lambda other: other.delete_trace(trace.id),
    }
    waiting = [writes[between]]

    def change(stored):
        if waiting:
            waiting.pop()(other)
        return stored.model_copy(update={"metadata": stored.metadata | {"ours": 2}})

    async with connect(postgres_url, embedder=None) as store:
        with connect_sync(postgres_url, embedder=None) as other:
            updated = await engine_of(store).backend.update_trace(trace.id, change, None)
        if between == "a deletion":
            assert updated is None and await store.list_traces() == []
        else:
            (stored,) = await store.list_traces(metadata={"ours": 2, "theirs": 1})
            assert stored.metadata == updated.metadata


async def test_an_ending_whose_reply_is_lost_is_stored_and_indexed(postgres_url):
    async with Proxy(postgres_url) as proxy, connect(proxy.url, embedder=None) as store:
        trace = await store.start_trace("s", "task")
        assert await store.find("pears") == []
        proxy.lose_reply = b"INSERT"
        ended = await store.complete_trace(trace.id, outcome="pears", success=True)
        assert proxy.lose_reply is None and await store.get_trace(trace.id) == ended
        assert [hit.trace.id for hit in await store.find("pears")] == [trace.id]


async def test_a_lone_writer_uses_one_connection(postgres_url):
    async with Proxy(postgres_url) as proxy, connect(proxy.url, embedder=None) as store:
        trace = await store.start_trace("s", "task")
        for _ in range(3):
            await store.record_tool_call((await store.add_step(trace.id)).id, "tool", {})
        await store.complete_trace(trace.id, success=True)
        assert proxy.connections == 1
    assert sql(postgres_url, "SELECT step_number FROM steps ORDER BY 1") == [(1,), (2,), (3,)]


@pytest.mark.parametrize(("server", "prepared"), [("postgres", 3), ("pgbouncer", 0)])
async def test_recording_prepares_its_statements_only_with_no_pooler_between(server, prepared, request):
    async with connect(request.getfixturevalue(f"{server}_url"), embedder=None, connections=1) as store:
        for _ in range(2):
            trace = await store.start_trace("s", "task")
            await store.record_tool_call((await store.add_step(trace.id)).id, "tool", {})
        ask = engine_of(store).backend._server.read_once
        assert await ask(lambda db: db.column("SELECT count(*) FROM pg_prepared_statements")) == [prepared]
