"""Stores of version 1, which the first release wrote, as this one meets them."""

import itertools
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from reasoning_memory import StorageError, connect, migrate
from tests.support.examples import AngleEmbedder, command, everything, made, python
from tests.support.neo4j_server import cypher, wipe
from tests.test_promises import SAMPLES, TRACES

KILL_AT_A_STATEMENT = """import os, signal, sqlite3, reasoning_memory as rm
def connect(*arguments, real=sqlite3.connect, **options):
    db = real(*arguments, **options)
    db.set_trace_callback(lambda sql: sql.startswith(sys.argv[1]) and os.kill(os.getpid(), signal.SIGKILL))
    return db
sqlite3.connect = connect
"""


def version_of(path):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return db.execute("PRAGMA user_version").fetchone()[0]


def graph_version_1(url):
    wipe(url, schema=True)
    cypher(url, (SAMPLES / "graph-1.cypher").read_text("utf-8"))
    return url


async def assert_finds_and_counts(store):
    assert [hit.trace for hit in await store.find("中文", status="failed")] == [
        TRACES[1].model_copy(update={"steps": []})
    ]
    assert len(await store.find("it broke")) == len(await store.list_traces(failed_tool="book")) == 3
    assert [(row.key, row.runs, row.tool_calls) for row in await store.summarize("metadata.model")] == [("m", 3, 6)]


@pytest.mark.parametrize("backend", ["sqlite", "bolt"])
async def test_an_old_store_is_found_counted_and_graded(backend, request):
    url = (
        shutil.copy(SAMPLES / "sqlite-1.db", ".")
        if backend == "sqlite"
        else graph_version_1(request.getfixturevalue("bolt_url"))
    )
    async with connect(url, embedder=AngleEmbedder()) as store:
        await assert_finds_and_counts(store)
        await store.grade(TRACES[0].id, False, lesson="Ask for the date.")
    assert [trace.lesson for trace in await everything(url)] == ["Ask for the date.", None, None]


async def test_a_read_only_old_file_is_read_as_it_is():
    path = Path(shutil.copy(SAMPLES / "sqlite-1.db", "."))
    async with connect(path, embedder=AngleEmbedder(), read_only=True) as store:
        assert [trace async for trace in store.iter_traces()] == TRACES
        assert len(await store.get_similar_traces("@0", success_only=False)) == 2  # The third waits for its vector.
        await assert_finds_and_counts(store)
        with pytest.raises(StorageError, match="read-only"):
            await store.grade(TRACES[0].id, True)
    await migrate(path, "migrated.db", embedder=None)
    command("export", "--store", path, "--tool", "book", "--output", "export.jsonl")
    command("backup", "backup.db", "--store", path)
    assert path.read_bytes() == (SAMPLES / "sqlite-1.db").read_bytes()
    assert await everything("migrated.db") == await everything("backup.db") == TRACES


async def test_copying_from_a_graph_adds_nothing_to_it(bolt_url):
    def shape():
        nodes = cypher(bolt_url, "MATCH (n) RETURN labels(n), keys(n), n.format ORDER BY elementId(n)")
        return nodes, cypher(bolt_url, "SHOW INDEXES YIELD name")

    graph_version_1(bolt_url)
    before = shape()
    await migrate(bolt_url, "migrated.db", embedder=None)
    assert command("export", "--store", bolt_url, "--metadata", "model=m").stdout.count("\n") == 3
    assert (shape(), await everything("migrated.db")) == (before, TRACES)


@pytest.mark.parametrize("statement", ["ALTER TABLE traces ADD COLUMN graded_at", "CREATE TABLE passages", "COMMIT"])
async def test_a_kill_in_mid_upgrade_loses_nothing(statement):
    code = KILL_AT_A_STATEMENT + 'rm.connect_sync("sqlite-1.db")'
    path = shutil.copy(SAMPLES / "sqlite-1.db", ".")
    assert subprocess.run(python(code, statement)).returncode == -9
    assert (version_of(path), await everything(path), version_of(path)) == (1, TRACES, 3)


async def test_long_indexing_says_how_far_it_is(monkeypatch, caplog):
    a_minute_later_each_time = SimpleNamespace(monotonic=itertools.count(step=60).__next__)
    monkeypatch.setattr("reasoning_memory._runtime.progress.time", a_minute_later_each_time)
    async with connect("runs.db", embedder=None) as store:
        await store.put_traces([made("s", "task") for _ in range(450)])
        assert (await store.summarize())[0].runs == 450
    assert "400 of 450" in caplog.text
