"""An integration's store is locked, slow, silent or unusable. The agent answers, and one warning says so."""

import asyncio
import socket
import sqlite3
from contextlib import closing

import pytest

from reasoning_backends.sqlite._backend import SqliteBackend
from reasoning_memory import UnavailableError, connect_sync
from reasoning_memory._ingest import outbox
from reasoning_memory._ingest.loop import lookups
from tests.frameworks.integrated import FRAMEWORKS, PydanticAI
from tests.frameworks.model_server import calling

pytestmark = pytest.mark.xdist_group("frameworks")
on_frameworks = pytest.mark.parametrize("face", FRAMEWORKS)


@pytest.fixture
def short_waits(monkeypatch):
    """While its context lasts, a run gives the store a tenth of a second."""
    with monkeypatch.context() as patch:
        for module in (lookups, outbox):
            patch.setattr(module, "SECONDS_TO_WAIT", 0.1)
        yield patch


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
async def test_runs_wait_for_a_locked_file_while_the_agent_goes_on(face, integrate, answer, short_waits, caplog):
    announced = []
    with connect_sync("runs.db", embedder=None) as store:
        framework = integrate(face, store=store, on_trace=announced.append)
        with closing(sqlite3.connect("runs.db")) as other_program:
            other_program.execute("BEGIN IMMEDIATE")
            await answer(framework, 3)
            assert announced == []
        short_waits.undo()
        framework.close()
        assert [trace.outcome for trace in store.iter_traces()] == ["I cannot tell."] * 3 and len(announced) == 3
    (warning,) = warnings(caplog)
    assert "down or slow" in warning


@on_frameworks
async def test_a_server_that_never_answers(face, integrate, answer, short_waits, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        framework = integrate(face, store=f"bolt://neo4j:hunter2@127.0.0.1:{silent.getsockname()[1]}")
        await answer(framework, 3)
        (warning,) = warnings(caplog)
        framework.close()
    assert "down or slow" in warning and "hunter2" not in caplog.text
    assert warnings(caplog)[1:] == ["3 runs were lost, since the store was away."]


@on_frameworks
async def test_a_file_that_is_no_store(face, integrate, answer, tmp_path, caplog):
    (notes := tmp_path / "notes.db").write_text("These are my notes. " * 100)
    await answer(integrate(face, store=notes), 2)
    (warning,) = warnings(caplog)
    assert "are not stored" in warning and notes.read_text() == "These are my notes. " * 100


async def test_a_store_that_is_always_slow_is_one_warning(integrate, answer, short_waits, monkeypatch, caplog):
    async def put_slowly(*arguments):
        await asyncio.sleep(0.2)
        await put_traces(*arguments)

    put_traces, announced, loop = SqliteBackend.put_traces, asyncio.Queue(), asyncio.get_running_loop()
    monkeypatch.setattr(SqliteBackend, "put_traces", put_slowly)
    framework = integrate(PydanticAI, on_trace=lambda trace: loop.call_soon_threadsafe(announced.put_nowait, trace))
    for _ in range(2):
        await answer(framework, 1)
        await announced.get()
    assert len(warnings(caplog)) == 1


async def test_only_so_many_runs_wait_and_the_rest_are_counted(integrate, answer, store, monkeypatch, caplog):
    async def refuse(*arguments):
        raise UnavailableError("It is away.")

    monkeypatch.setattr(outbox, "MAX_WAITING", 2)
    framework = integrate(PydanticAI)
    with monkeypatch.context() as outage:
        outage.setattr(SqliteBackend, "put_traces", refuse)
        await answer(framework, 3)
    framework.close()
    assert len(store.list_traces()) == 2 and warnings(caplog)[-1] == "1 run was lost, since the store was away."
