import asyncio
import random
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks.data import Ready, numbered_traces, recall, row_of
from reasoning_backends.sqlite import _backend, _index, _search
from reasoning_memory import StorageError, StorageFormatError, UnavailableError, connect, connect_sync
from reasoning_memory._runtime.threads import block
from reasoning_memory._store.engine_access import engine_of
from reasoning_memory.backend import RunEntry
from tests.support.examples import AngleEmbedder, command, everything, fill, made, output_of, rich_trace


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir() if not path.name.endswith("-shm")}


@pytest.mark.parametrize("kind", ["text", "one byte", "database", "logged", "newer"])
def test_a_file_that_is_not_ours_is_left_untouched(kind):
    if kind in ("text", "one byte"):
        Path("file").write_text("x" if kind == "one byte" else "notes\n" * 100)
    elif kind == "database":
        sql("file", "CREATE TABLE traces (x)")
    elif kind == "logged":
        with closing(sqlite3.connect("live")) as db:
            db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)")
            for suffix in ("", "-wal"):
                shutil.copy(f"live{suffix}", f"file{suffix}")
    else:
        connect_sync("file").close()
        sql("file", "PRAGMA user_version = 99")
    before = folder()
    with pytest.raises(StorageFormatError, match="version 99" if kind == "newer" else "not a reasoning-memory"):
        connect_sync("file")
    assert folder() == before


async def test_an_upgrade_is_all_or_nothing(monkeypatch):
    await fill("runs.db", traces := [rich_trace(0)])
    released = _backend.FORMAT

    def next_release(*statements):
        monkeypatch.setattr(_backend, "FORMAT", replace(released, migrations=[*released.migrations, statements]))

    next_release("CREATE TABLE added (x)", "not sql")
    with pytest.raises(StorageError):
        await everything("runs.db")
    next_release("CREATE TABLE added (x)")
    assert await everything("runs.db") == await everything("runs.db") == traces


async def test_a_locked_file_blocks_neither_the_loop_nor_readers():
    async with connect("runs.db", embedder=None, timeout=0.5) as store:
        with closing(sqlite3.connect("runs.db", isolation_level=None)) as rival:
            rival.execute("BEGIN IMMEDIATE")
            write = asyncio.create_task(store.start_trace("s", "task"))
            await asyncio.sleep(0)
            assert await store.list_traces() == [] and not write.done()
            with pytest.raises(UnavailableError, match="locked"):
                await write


@pytest.mark.parametrize("by_command", [False, True])
@pytest.mark.slow
async def test_deleted_text_leaves_the_file(by_command):
    choice = random.Random(0)
    async with connect("runs.db", embedder=AngleEmbedder()) as store:
        doomed = []
        for number in range(300):
            word = "DOOMED" if number % 3 == 0 else "spared"
            trace = await store.start_trace(word, word * choice.randint(1, 200), user_identifier=word)
            step = await store.add_step(trace.id, thought=word * choice.randint(1, 2000))
            await store.record_tool_call(step.id, word, {word: word}, result=word, auto_observation=True)
            await store.complete_trace(trace.id, outcome=word * choice.randint(1, 50), success=True)
            doomed += [trace.id] * (word == "DOOMED")
            await store.grade(trace.id, True, lesson=word)
        assert len(await store.find("DOOMED", limit=300)) == 100
        await store.flush()
        if by_command:
            command("delete", "--user", "DOOMED", "--yes", "--store", "runs.db")
        for id in [] if by_command else doomed:
            await store.delete_trace(id)
        assert {hit.task[:6] for hit in await store.get_similar_traces("DOOMED", threshold=0, limit=300)} == {"spared"}
        # By another process: closing a descriptor of the file here would drop SQLite's locks on it.
        assert (
            output_of(
                "import glob; print(sum(open(f, 'rb').read().upper().count(b'DOOMED') for f in glob.glob('*.db*')))"
            )
            == "0\n"
        )


@pytest.mark.slow
@pytest.mark.long
async def test_search_among_50_000_vectors_is_full_and_right(monkeypatch):
    # A cache that is small enough to fill and start over.
    monkeypatch.setattr(_search, "VectorIndex", partial(_index.VectorIndex, cache_bytes=2**23))
    noise = np.random.default_rng(0)
    # All in one corner of the space, as some embedders' vectors are: the hardest case for short codes.
    points = (
        0.5 + noise.standard_normal((500, 384))[noise.integers(500, size=50_020)] + noise.standard_normal((50_020, 384))
    )
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    vectors, queries, numbers = points[:50_000], points[50_000:], np.arange(50_000)
    traces = list(numbered_traces(range(50_000)))
    for trace in traces[::1000]:
        trace.user_identifier = "one in a thousand"
    async with connect("runs.db", embedder=Ready(vectors, queries)) as store:
        await store.put_traces(traces)

        async def search(user):
            options = {"limit": 10, "threshold": 0, "user_identifier": user}
            return [
                [row_of(t.task) for t in await store.get_similar_traces(f"query {n}", **options)] for n in range(20)
            ]

        assert recall(await search("one in a thousand"), vectors, numbers % 1000 == 0, queries) == 1
        found = await search(None)
        assert recall(found, vectors, numbers % 2 == 0, queries) >= 0.99
        index = engine_of(store).backend._searcher.value._indexes["trace"]
        for row in found[0]:
            await store.delete_trace(traces[row].id)
        await store.put_traces([made("s", "query 1", steps=[])])
        assert (await store.get_similar_traces("query 1"))[0].metadata["similarity"] == 1
        after = await store.get_similar_traces("query 0", limit=10, threshold=0)
        assert len(after) == 10 and not {row_of(trace.task) for trace in after} & set(found[0])
        assert engine_of(store).backend._searcher.value._indexes["trace"] is index


def test_deleting_does_not_wait_for_a_reader_and_empties_the_log_after_it(caplog):
    statements = []
    count = "import glob; print(sum(open(f, 'rb').read().upper().count(b'DOOMED') for f in glob.glob('*.db*')))"
    with connect_sync("runs.db", embedder=None) as store, closing(sqlite3.connect("runs.db")) as reader:
        store.put_traces(traces := [made("s", "DOOMED") for _ in range(3)])
        block(engine_of(store).backend._writer.read(lambda db: db.set_trace_callback(statements.append)))
        reader.execute("BEGIN").execute("SELECT count(*) FROM traces").fetchall()
        assert all(store.delete_trace(trace.id) for trace in traces)
        # Only a passive checkpoint never waits.
        assert {sql for sql in statements if "checkpoint" in sql} == {"PRAGMA wal_checkpoint(PASSIVE)"}
        assert caplog.text.count("deleted text stays in its log") == 1
        reader.rollback()
        deadline = time.monotonic() + 60
        while output_of(count) != "0\n":
            assert time.monotonic() < deadline


async def test_among_thousands_of_equal_texts_only_the_winners_are_read():
    traces = [made("s", "@5", minute=number % 7, steps=[]) for number in range(3000)]
    async with connect("runs.db", embedder=AngleEmbedder()) as store:
        await store.put_traces([*traces, best := made("s", "@4.99", -1, steps=[])])
        newest = sorted(traces, key=lambda trace: (trace.started_at, str(trace.id)), reverse=True)
        await store.get_similar_traces("@0")
        await store.delete_trace(newest[0].id)
        await store.get_similar_traces("@0")
        statements = []
        await engine_of(store).backend._reader.read(lambda db: db.set_trace_callback(statements.append))
        assert [trace.id for trace in await store.get_similar_traces("@0")] == [t.id for t in (best, *newest[1:5])]
        assert max(map(len, statements)) < 1000  # A statement lists the rows that it reads.


def test_an_old_sqlite_is_named(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 29, 0))
    with pytest.raises(StorageError, match=r"3\.30 or later"):
        connect_sync("runs.db")


def test_not_even_the_hash_of_a_deleted_word_stays_in_the_file_or_a_backup():
    trace = made("s", "482071")
    tokens = set(RunEntry.of(trace).words.tokens().split())
    with connect_sync("runs.db", embedder=None) as store:
        store.put_traces([trace, made("s", "spared")])
        assert len(store.find("482071")) == 1
        command("backup", "before.db", "--store", "runs.db")
        store.delete_trace(trace.id)
        command("backup", "backup.db", "--store", "runs.db")
    # The table leaves out the start that a token shares with the one before it.
    files = {name: Path(name).read_bytes() for name in ("before.db", "runs.db", "backup.db")}
    holders = [[name for name, content in files.items() if token[2:].encode() in content] for token in tokens]
    assert holders == [["before.db"]] * 2  # The word, and the tag that says that the user said it.
