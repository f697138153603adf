import asyncio
import itertools
import random
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress

import pytest

from reasoning_memory import UnavailableError, connect, connect_sync
from reasoning_memory._model.records import calls_of
from reasoning_memory._store.engine_access import engine_of
from tests.conftest import LONG, own_postgres
from tests.support.examples import AngleEmbedder, output_of, python
from tests.support.neo4j_server import wipe

# Prints each row's id once its write has returned.
WRITER = """import os, reasoning_memory as rm
from tests.support.examples import AngleEmbedder
with rm.connect_sync("runs.db", embedder=AngleEmbedder()) as store:
    def done(row):
        os.write(1, f"{row.id}\\n".encode())
        return row
    for number in range(int(sys.argv[1])):
        trace = done(store.start_trace("s", f"task {os.getpid()} {number}"))
        step = done(store.add_step(trace.id, thought=trace.task * 40))
        call = done(store.record_tool_call(step.id, f"tool{number % 3}", {}, status="pending"))
        store.complete_tool_call(call.id, duration_ms=number)
        store.complete_trace(trace.id, success=True)"""


async def assert_whole(store, acknowledged):
    traces = [trace async for trace in store.iter_traces()]
    steps, calls = [s for t in traces for s in t.steps], [c for t in traces for c in calls_of(t)]
    assert acknowledged and set(acknowledged) <= {str(row.id) for row in (*traces, *steps, *calls)}
    counted = await store.get_tool_stats()
    assert {tool.name: tool.total_calls for tool in counted} == Counter(call.tool_name for call in calls)
    await store.migrate_tool_stats()
    assert await store.get_tool_stats() == counted
    await store.flush()
    vectors = await engine_of(store).backend.get_vectors([trace.id for trace in traces], with_steps=True)
    assert vectors.keys() == {row.id for row in (*traces, *steps)}
    return traces


def assert_intact():
    with closing(sqlite3.connect("runs.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []


async def test_killing_a_writer_loses_nothing():
    choice, acknowledged = random.Random(None if LONG else 0), []
    for _ in range(100 if LONG else 10):
        with subprocess.Popen(python(WRITER, 10**6), stdout=subprocess.PIPE, text=True) as writer:
            acknowledged.append(writer.stdout.readline().strip())
            time.sleep(choice.uniform(0, 0.15))
            writer.kill()
            acknowledged += writer.stdout.read().split()
    async with connect("runs.db", embedder=AngleEmbedder()) as store:
        await assert_whole(store, acknowledged)
    assert_intact()


async def test_four_writers_and_a_searcher_share_a_file():
    runs = 1000 if LONG else 150
    with ExitStack() as stack:
        logs = [stack.enter_context(open(f"{number}.log", "w+")) for number in range(4)]
        writers = [stack.enter_context(subprocess.Popen(python(WRITER, runs), stdout=log)) for log in logs]
        async with connect("runs.db", embedder=AngleEmbedder()) as store:
            while any(writer.poll() is None for writer in writers):
                await store.search_steps("task", threshold=0)
            assert [writer.returncode for writer in writers] == [0] * 4
            acknowledged = [id for log in logs if log.seek(0) == 0 for id in log.read().split()]
            assert len(await assert_whole(store, acknowledged)) == 4 * runs


async def assert_outlasts(server, stops):
    """Four writers go on while the server is stopped in each of these ways, and started again."""
    acknowledged, stopped = [], asyncio.Event()

    async def write(name):
        trace = await store.start_trace("s", name)
        for number in itertools.count():
            if stopped.is_set():
                return
            with suppress(UnavailableError):
                step = await store.add_step(trace.id, thought=f"{name} {number}")
                acknowledged.append(str(step.id))
                acknowledged.append(str((await store.record_tool_call(step.id, "tool", {})).id))

    async def more_writes():
        wanted = len(acknowledged) + random.randint(100, 300)
        while len(acknowledged) < wanted and not writers.done():
            await asyncio.sleep(0.01)

    async with connect(server.url, embedder=AngleEmbedder()) as store:
        writers = asyncio.gather(*map(write, "abcd"))
        for stop in stops * (3 if LONG else 1):
            await more_writes()
            stop()
            await asyncio.to_thread(server.start)
        await more_writes()
        stopped.set()
        await writers
        for trace in await assert_whole(store, acknowledged):
            assert [step.step_number for step in trace.steps] == list(range(1, len(trace.steps) + 1))
            assert len({step.thought for step in trace.steps}) == len(trace.steps)
            assert all(len(step.tool_calls) <= 1 for step in trace.steps)


async def test_killing_neo4j_under_load_loses_and_doubles_nothing(own_lts_server):
    wipe(own_lts_server.url)
    await assert_outlasts(own_lts_server, [own_lts_server.kill])


async def test_killing_or_restarting_postgres_under_load_loses_and_doubles_nothing():
    with own_postgres() as server:
        await assert_outlasts(server, [server.kill, lambda: server.stop(signal.SIGINT)])


@pytest.mark.parametrize(
    "limit",
    [
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, -1))",
        "block(engine_of(store).backend._writer.outside_transaction('PRAGMA max_page_count = 400'))",
    ],
    ids=["the system refuses the write", "SQLite reports a full disk"],
)
def test_a_full_disk_gives_a_clear_error_and_no_damage(limit):
    code = f"""import resource, reasoning_memory as rm
from reasoning_memory._store.engine_access import engine_of
from reasoning_memory._runtime.threads import block
store = rm.connect_sync("runs.db", embedder=None)
{limit}
for written in range(1000):
    try:
        store.start_trace("s", "x" * 100_000)
    except rm.StorageError as error:
        print(written, len(store.list_traces()), error)
        break"""
    written, readable, message = output_of(code).split(" ", 2)
    assert "full" in message and written == readable != "0"
    with connect_sync("runs.db", embedder=None) as store:
        store.start_trace("s", "there is room again")
        assert len(store.list_traces()) == int(written) + 1
    assert_intact()


def test_a_read_only_file_can_be_read_and_refuses_writes():
    code = """import os, tempfile, pathlib, reasoning_memory as rm
with tempfile.TemporaryDirectory() as folder:
    file = pathlib.Path(folder, "runs.db")
    with rm.connect_sync(file, embedder=None) as store:
        store.start_trace("s", "task")
    before, user = file.read_bytes(), os.getuid()
    file.chmod(0o444), file.parent.chmod(0o755)
    if user == 0:  # No permission stops root.
        os.setresuid(65534, 65534, 0)
    with rm.connect_sync(file, embedder=None) as store:
        try:
            store.start_trace("s", "more")
        except rm.StorageError as error:
            print(len(store.list_traces()), error)
    os.setresuid(user, user, user)
    assert file.read_bytes() == before and os.listdir(folder) == ["runs.db"]"""
    # Other users may be unable to read the installed packages, so the backend is looked up once.
    code = f"import functools, reasoning_memory._store.connect as c; c._factory = functools.cache(c._factory)\n{code}"
    shown = output_of(code)
    assert shown.startswith("1 Cannot write") and "read-only" in shown
