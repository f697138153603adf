"""Clients that stop, or are slow, while they hold locks."""

import asyncio
import os
import signal
import subprocess
import time

import psycopg
import pytest

from reasoning_memory import connect
from reasoning_memory._store.engine_access import engine_of
from tests.support.examples import fill, made, python
from tests.support.postgres_server import PgBouncer, sql

# It stops itself, once, just after a call to the driver whose text holds the given words.
STOPPING_CLIENT = """import os, signal, psycopg, reasoning_memory as rm
url, work, words = sys.argv[1:]
def stop_if_named(statement):
    global words
    if words and words in statement:
        words = None
        os.kill(os.getpid(), signal.SIGSTOP)
execute, write_row = psycopg.AsyncConnection.execute, psycopg.AsyncCopy.write_row
async def executing(self, statement, *arguments, **options):
    cursor = await execute(self, statement, *arguments, **options)
    stop_if_named(statement)
    return cursor
async def copying(self, row):
    await write_row(self, row)
    stop_if_named("a copied row")
psycopg.AsyncConnection.execute, psycopg.AsyncCopy.write_row = executing, copying
with rm.connect_sync(url, embedder=None, timeout=0) as store:
    if work == "find":
        assert store.find("apples")
    else:
        store.complete_trace(store.list_traces()[0].id, success=False, generate_step_embeddings=True)"""


@pytest.fixture
def pooled_url(postgres, pgbouncer, postgres_url):
    """With room for the stopped client, the one that waits, and its look for stopped clients."""
    with PgBouncer(postgres, pool_size=3) as pooler:
        yield postgres_url.replace(postgres.url, pooler.url)


@pytest.mark.parametrize(
    ("route", "work", "words"),
    [
        ("postgres", "find", "passages WHERE"),
        ("postgres", "find", "a copied row"),
        ("pooled", "find", "a copied row"),
        ("pooled", "complete", "begin_change"),
    ],
)
@pytest.mark.postgres
async def test_others_go_on_while_a_client_is_stopped_and_it_recovers(route, work, words, request):
    url = request.getfixturevalue(f"{route}_url")
    await fill(url, [trace := made("s", "apples", tools=["pick"])])
    with subprocess.Popen(python(STOPPING_CLIENT, url, work, words)) as client:
        try:
            assert os.WIFSTOPPED(os.waitpid(client.pid, os.WUNTRACED)[1])
            async with asyncio.timeout(60), connect(url, embedder=None, connections=1) as store:
                await store.add_step(trace.id, thought="pears")
                assert [hit.trace.id for hit in await store.find("pears")] == [trace.id]
                assert [(row.runs, row.tool_calls) for row in await store.summarize()] == [(1, 1)]
        finally:
            client.send_signal(signal.SIGCONT)
    assert client.returncode == 0
    assert sql(url, "SELECT success, runs FROM traces, run_totals") == [(work == "find", 1)]


@pytest.mark.long
async def test_a_client_that_is_always_slow_gets_through(postgres_url):
    await fill(postgres_url, [trace := made("s", "task")])
    attempts = []

    def slow_change(stored):
        attempts.append(stored.id)
        time.sleep(6)
        return stored.model_copy(update={"outcome": "late"})

    async with connect(postgres_url, embedder=None, timeout=0) as store:
        await engine_of(store).backend.update_trace(trace.id, slow_change, "a mark, so that a lock is held")
        assert (await store.get_trace(trace.id)).outcome == "late" and len(attempts) > 1


async def test_a_session_that_is_not_ours_is_waited_for_whatever_the_limits(postgres_url, monkeypatch):
    await fill(postgres_url, [trace := made("s", "task")])
    address, _, schema = postgres_url.partition("?schema=")
    with psycopg.connect(address) as other:
        other.execute(f"SELECT FROM {schema}.traces FOR UPDATE; CREATE TEMP TABLE mine (n int)")
        monkeypatch.setenv("PGOPTIONS", "-c lock_timeout=1s")
        async with connect(postgres_url, embedder=None) as store:
            with other.cursor().copy("COPY mine FROM STDIN"):
                writing = asyncio.create_task(store.add_step(trace.id))
                await asyncio.wait([writing], timeout=9)
                assert not writing.done()
            other.commit()
            assert (await writing).step_number == 2


async def test_a_task_that_is_cancelled_just_as_it_gets_a_connection_ends(postgres_url):
    """A lease's renewals are ended in this way, and a flush waits for that."""
    async with connect(postgres_url, embedder=None) as store:
        backend = engine_of(store).backend

        async def read_for_ever():
            while True:
                await backend.held_ids([])

        readers = [asyncio.create_task(read_for_ever()) for _ in range(6)]
        await backend.held_ids([])  # Few connections are open so far, so this one is handed on to a reader.
        for reader in readers:
            reader.cancel()
        await asyncio.wait(readers, timeout=10)
        assert all(reader.cancelled() for reader in readers)
