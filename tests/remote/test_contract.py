"""The shipped contract over a socket: against `serve` as a user runs it, and with the suite's embedders on servers."""

import asyncio
from contextlib import AsyncExitStack, chdir
from functools import partial

import pytest

from reasoning_memory import Store, connect, connect_sync
from reasoning_memory._store.remote.operations import METHODS
from reasoning_memory.testing import StoreContract
from reasoning_memory.testing._support import ServerClients
from tests.remote.support import OnThisLoop
from tests.server.support import TOKEN, serve_command


class AgainstServe(StoreContract):
    """One process for the class, which is emptied for each test."""

    embedder = "local"

    @pytest.fixture(scope="class")
    @classmethod
    def url(cls, tmp_path_factory):
        with chdir(tmp_path_factory.mktemp("serve")), serve_command("--embedder", cls.embedder, token=TOKEN) as started:
            yield f"memory+{started[1]}"

    @pytest.fixture
    async def store(self, url):
        async with connect(url, token=TOKEN) as store:
            await store.delete_traces([trace.id async for trace in store.iter_traces(with_steps=False)])
            for lesson in await store.list_lessons(retired=None):
                await store.delete_lesson(lesson.id)
            yield store


@pytest.mark.slow
@pytest.mark.xdist_group("serve")
class TestServe(AgainstServe):
    pass


@pytest.mark.long
class TestServeWithNoEmbedder(AgainstServe):
    embedder = "none"


class ServedClients:
    """Gives each client a server of its own in this process, which has the embedder that the suite asked for."""

    def __init__(self, servers, start, stack):
        self._servers, self._start, self._stack = servers, start, stack

    async def open(self, embedder, redact=None, timeout=30):
        started = self._start(embedder=embedder and OnThisLoop(embedder), embedder_timeout=timeout)
        url = await asyncio.wrap_future(started)
        client = await connect(url, token=TOKEN, redact=redact)
        close_client = client.close

        async def close_both():
            await close_client()
            await asyncio.wrap_future(self._servers.stop(url))

        client.close = close_both
        return await self._stack.enter_async_context(client)

    async def open_blocking(self):
        return connect_sync(await asyncio.wrap_future(self._start()), token=TOKEN)


class OverHttp(StoreContract):
    @pytest.fixture
    def url(self, sqlite_url):
        return sqlite_url

    @pytest.fixture
    async def clients(self, servers, url):
        with servers.for_one_test() as start:
            async with AsyncExitStack() as stack:
                yield ServedClients(servers, partial(start, url), stack)

    @pytest.fixture
    async def store(self, clients):
        return await clients.open(None)


@pytest.mark.long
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


class BlockingClients(ServerClients):
    async def open(self, embedder, redact=None, timeout=30):
        return await self._stack.enter_async_context(Awaited(connect_sync(self._url, redact=redact, **self._options)))


@pytest.mark.long
class TestServeBlocking(AgainstServe):
    @pytest.fixture
    async def clients(self, store, caplog):
        async with AsyncExitStack() as stack:
            yield BlockingClients(store._engine, stack, caplog)

    # These three use what only the async face has: its own loop, and itself as a hook's store.

    async def test_a_merged_run_keeps_its_grade_and_its_deletion(self, store, session):
        await super().test_a_merged_run_keeps_its_grade_and_its_deletion(store, session)

    async def test_another_loop_is_sent_to_connect_sync(self, store, session):
        await super().test_another_loop_is_sent_to_connect_sync(store, session)

    async def test_a_failing_hook_is_logged(self, store, session, caplog):
        await super().test_a_failing_hook_is_logged(store, session, caplog)
