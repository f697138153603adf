"""A proxy in front of the test server plays the outages, so that the server need not restart."""

import asyncio

import pytest

from reasoning_memory import InvalidInputError, UnavailableError, connect
from tests.conftest import LONG
from tests.support.neo4j_server import free_port
from tests.support.proxy import Proxy


@pytest.fixture
async def proxy(bolt_url):
    async with Proxy(bolt_url) as proxy:
        yield proxy


async def thoughts(store, trace):
    return [step.thought for step in (await store.get_trace_with_steps(trace.id)).steps]


async def test_a_write_outlasts_a_server_that_is_away(proxy, clock):
    async with connect(proxy.url, embedder=None) as store:
        trace = await store.start_trace("s", "task")
        proxy.go_away()
        writing = asyncio.create_task(store.add_step(trace.id, thought="once"))
        async with clock.hurried(1 if LONG else 5):
            await asyncio.sleep(8)
        assert not writing.done()
        proxy.away = False
        await writing
        assert await thoughts(store, trace) == ["once"]


async def test_a_connection_that_is_slow_to_fail_does_not_use_up_the_time_limit(proxy):
    async with connect(proxy.url, embedder=None, timeout=0.2) as store:
        trace = await store.start_trace("s", "task")
        proxy.kill_connections(seconds_to_fail=5 if LONG else 0.5)
        await store.add_step(trace.id, thought="once")
        assert await thoughts(store, trace) == ["once"]


async def test_the_time_limit_ends_the_wait_and_the_store_works_again(proxy):
    async with connect(proxy.url, embedder=None, timeout=0.1) as store:
        trace = await store.start_trace("s", "task")
        proxy.go_away()
        with pytest.raises(UnavailableError, match="Cannot reach Neo4j"):
            await asyncio.wait_for(store.add_step(trace.id, thought="refused"), 15)
        proxy.away = False
        await store.add_step(trace.id, thought="stored")
        assert await thoughts(store, trace) == ["stored"]


async def test_idle_connections_that_died_in_silence_are_replaced(proxy, clock):
    async with connect(proxy.url, embedder=None, timeout=3) as store:
        trace, *_ = await asyncio.gather(*(store.start_trace("s", "task") for _ in range(8)))
        assert proxy.connections > 4
        proxy.kill_connections(seconds_to_fail=None)
        clock.advance(60)
        async with clock.hurried(1 if LONG else 3):
            await asyncio.wait_for(store.add_step(trace.id, thought="once"), 60)
        assert await thoughts(store, trace) == ["once"]


async def test_an_old_connection_is_renewed(proxy, clock):
    async with connect(proxy.url, embedder=None) as store:
        before = proxy.connections
        clock.advance(50 * 60)
        await store.start_trace("s", "task")
        assert proxy.connections > before


async def test_a_long_time_limit_does_not_delay_the_first_failure(proxy, clock):
    proxy.go_away()
    async with clock.hurried(10):
        with pytest.raises(UnavailableError):
            await asyncio.wait_for(connect(proxy.url, timeout=600), 60)


@pytest.mark.parametrize("timeout", [-1, "30", None, float("nan")])
async def test_a_time_limit_that_is_no_number_of_seconds_is_refused(timeout):
    with pytest.raises(InvalidInputError, match="timeout must be"):
        await connect(f"bolt://127.0.0.1:{free_port()}", timeout=timeout)
