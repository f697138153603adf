"""An integration's store is locked, slow, silent or unusable. The agent answers, and one warning says so."""

import asyncio
import socket
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from reasoning_backends.sqlite._backend import SqliteBackend
from reasoning_memory import connect_sync
from reasoning_memory._runtime.threads import block
from reasoning_memory._store.engine_access import engine_of
from tests.frameworks.integrated import FRAMEWORKS, PydanticAI
from tests.frameworks.model_server import calling

pytestmark = pytest.mark.xdist_group("frameworks")
on_frameworks = pytest.mark.parametrize("face", FRAMEWORKS)


@pytest.fixture
def answer(model_server):
    async def run(framework, times):
        for _ in range(times):
            model_server.will_say(calling("tide", port="Atlantis"), "I cannot tell.")
            await framework.run(framework.agent(), "How is the tide?")
            assert len(model_server.requests) == 2

    return run


def warnings(caplog):
    return [entry.message for entry in caplog.records if entry.name == "reasoning_memory"]


@on_frameworks
async def test_runs_wait_for_a_locked_file_while_the_agent_goes_on(face, integrate, answer, caplog):
    announced = []
    with connect_sync("runs.db", embedder=None) as store:
        framework = integrate(face, store=store, on_trace=announced.append, store_timeout=0.1)
        with closing(sqlite3.connect("runs.db")) as other_program:
            other_program.execute("BEGIN IMMEDIATE")
            await answer(framework, 3)
            assert announced == []
        while len(announced) < 3:
            await asyncio.sleep(0.01)
        assert [trace.outcome for trace in store.iter_traces()] == ["I cannot tell."] * 3 and len(announced) == 3
    (warning,) = warnings(caplog)
    assert "down or slow" in warning


@pytest.mark.slow
async def test_a_server_that_never_answers(integrate, answer, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        framework = integrate(
            PydanticAI, store=f"bolt://neo4j:hunter2@127.0.0.1:{silent.getsockname()[1]}", store_timeout=0.1
        )
        await answer(framework, 3)
        (warning,) = warnings(caplog)
        framework.close()
    assert "down or slow" in warning and "hunter2" not in caplog.text
    (loss,) = warnings(caplog)[1:]
    assert loss.startswith("3 agent runs have been lost.")


@on_frameworks
async def test_a_file_that_is_no_store(face, integrate, answer, tmp_path, caplog):
    (notes := tmp_path / "notes.db").write_text("These are my notes. " * 100)
    await answer(integrate(face, store=notes), 2)
    (warning,) = warnings(caplog)
    assert "are not stored" in warning and notes.read_text() == "These are my notes. " * 100


async def test_a_store_that_is_always_slow_is_one_warning(integrate, answer, monkeypatch, caplog):
    async def merge_slowly(*arguments):
        await asyncio.sleep(0.2)
        await merge_traces(*arguments)

    async def extend_slowly(*arguments):
        await asyncio.sleep(0.2)
        return await extend_trace(*arguments)

    extend_trace = SqliteBackend.extend_trace
    merge_traces, announced, loop = SqliteBackend.merge_traces, asyncio.Queue(), asyncio.get_running_loop()
    monkeypatch.setattr(SqliteBackend, "merge_traces", merge_slowly)
    monkeypatch.setattr(SqliteBackend, "extend_trace", extend_slowly)
    on_trace = partial(loop.call_soon_threadsafe, announced.put_nowait)
    framework = integrate(PydanticAI, on_trace=on_trace, store_timeout=0.1)
    for _ in range(2):
        await answer(framework, 1)
        await announced.get()
    assert len(warnings(caplog)) == 1


@on_frameworks
async def test_runs_that_meet_a_full_disk_are_tried_again(face, integrate, answer, caplog):
    def limit_pages(count):
        block(engine_of(store).backend._writer.outside_transaction(f"PRAGMA max_page_count = {count}"))

    with connect_sync("runs.db", embedder=None) as store:
        framework = integrate(face, store=store, metadata={"padding": "x" * 20_000})
        limit_pages(1)
        await answer(framework, 3)
        assert store.list_traces() == []
        limit_pages(10**6)
        framework.close()
        assert [trace.outcome for trace in store.iter_traces()] == ["I cannot tell."] * 3
    assert "disk is full" in caplog.text and "lost" not in caplog.text
