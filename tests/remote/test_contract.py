"""The shipped contract, over a socket. The suite's embedders belong to servers, so each client gets a server."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial

import pytest

from reasoning_memory import Store, connect, connect_sync
from reasoning_memory._store.remote.operations import METHODS
from reasoning_memory.testing import StoreContract
from tests.remote.support import OnThisLoop
from tests.server.support import TOKEN


class ServedClients:
    def __init__(self, servers, start, stack, connect):
        self._servers, self._start, self._stack, self._connect = servers, start, stack, connect

    async def open(self, embedder, redact=None, timeout=30):
        started = self._start(embedder=embedder and OnThisLoop(embedder), embedder_timeout=timeout)
        url = await asyncio.wrap_future(started)
        client = await self._connect(url, token=TOKEN, redact=redact)
        close_client = client.close

        async def close_both():
            await close_client()
            await asyncio.wrap_future(self._servers.stop(url))

        client.close = close_both
        return await self._stack.enter_async_context(client)

    async def open_blocking(self):
        return connect_sync(await asyncio.wrap_future(self._start()), token=TOKEN)


class OverHttp(StoreContract):
    connect = staticmethod(connect)

    @pytest.fixture
    def url(self, sqlite_url):
        return sqlite_url

    @pytest.fixture
    async def clients(self, servers, url):
        with servers.for_one_test() as start:
            async with AsyncExitStack() as stack:
                yield ServedClients(servers, partial(start, url), stack, self.connect)

    @pytest.fixture
    async def store(self, clients):
        return await clients.open(None)


@pytest.mark.slow
class TestSqliteOverHttp(OverHttp):
    pass


@pytest.mark.long
class TestPostgresOverHttp(OverHttp):
    @pytest.fixture
    def url(self, postgres_url):
        return postgres_url


class Awaited(Store):
    """Lets the suite await a `SyncReasoningStore`: each call blocks a thread of its own."""

    def __init__(self, blocking):
        super().__init__(blocking._store._engine)
        self.blocking = blocking
        for name in {"close", "get_tool_usage_stats", *(operation.name for operation in METHODS)} - {"iter_traces"}:
            setattr(self, name, partial(asyncio.to_thread, getattr(blocking, name)))

    async def iter_traces(self, **filters):
        traces = self.blocking.iter_traces(**filters)
        while trace := await asyncio.to_thread(next, traces, None):
            yield trace


@pytest.mark.long
class TestBlockingOverHttp(OverHttp):
    @staticmethod
    async def connect(url, **options):
        return Awaited(connect_sync(url, **options))

    @pytest.fixture
    async def awaited(self, servers, url):
        with servers.for_one_test() as start:
            async with connect(await asyncio.wrap_future(start(url)), token=TOKEN) as store:
                yield store

    # These three use what only the async face has: its own loop, and itself as a hook's store.

    async def test_a_merged_run_keeps_its_grade_and_its_deletion(self, awaited, session):
        await super().test_a_merged_run_keeps_its_grade_and_its_deletion(awaited, session)

    async def test_another_loop_is_sent_to_connect_sync(self, awaited, session):
        await super().test_another_loop_is_sent_to_connect_sync(awaited, session)

    async def test_a_failing_hook_is_logged(self, awaited, session, caplog):
        await super().test_a_failing_hook_is_logged(awaited, session, caplog)
