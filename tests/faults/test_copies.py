"""Copies and backups of a store, and readers that cannot write."""

import json
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from reasoning_memory import StorageError, connect, connect_sync
from reasoning_memory.formats import export_traces, import_files
from tests.faults.test_crashes import WRITER
from tests.support.examples import AngleEmbedder, command, everything, fill, made, output_of, python, rich_trace

UNCLOSED = """import atexit, multiprocessing, reasoning_memory as rm
def write():
    store = rm.connect_sync("runs.db", embedder=None)
    for number in range(300):
        store.start_trace("s", "task")
"""


def in_a_copy(path="runs.db"):
    """How many traces a copy of the file alone holds."""
    with connect_sync(shutil.copy(path, f"copy-{time.monotonic_ns()}.db"), embedder=None) as copy:
        return len(copy.list_traces(limit=1000))


@pytest.mark.parametrize(
    "program",
    [
        UNCLOSED + "write()",
        UNCLOSED + "multiprocessing.get_context('fork').Process(target=write).start()",
        # Registered before the library's own exit handler, and so run after it.
        "import atexit; atexit.register(lambda: write())\n" + UNCLOSED,
    ],
    ids=["main", "multiprocessing", "exit handler"],
)
def test_a_file_that_was_never_closed_is_whole_after_exit(program):
    output_of(program)
    assert in_a_copy() == 300


def test_a_file_that_is_open_becomes_whole_once_the_writes_pause():
    code = UNCLOSED + "write(); print(flush=True); input()"
    with subprocess.Popen(python(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        deadline = time.monotonic() + 60
        while Path("runs.db").stat().st_size < 100_000 and time.monotonic() < deadline:
            time.sleep(0.1)
        # The write lock is held for as long as the log is being moved.
        with closing(sqlite3.connect("runs.db", timeout=60)) as db:
            db.execute("BEGIN IMMEDIATE")
            assert in_a_copy() == 300
        writer.kill()


def test_the_log_stays_bounded_with_sqlites_own_checkpoints_off():
    with connect_sync("runs.db", embedder=None) as store:
        for _ in range(90):
            store.start_trace("s", "x" * 1_000_000)
        assert Path("runs.db-wal").stat().st_size < 40_000_000


async def test_a_backup_holds_every_trace_and_vector(url):
    await fill(url, traces := [rich_trace(number) for number in range(3)], AngleEmbedder())
    assert json.loads(command("backup", "new/backup.db", "--store", url, "--json").stdout)["bytes"] > 0
    assert os.listdir("new") == ["backup.db"] and Path("new/backup.db").stat().st_mode & 0o077 == 0
    assert await everything("new/backup.db") == traces
    async with connect("new/backup.db", embedder=(embedder := AngleEmbedder())) as copy:
        assert len(await copy.get_similar_traces("@0", success_only=False)) == 3
    assert url.startswith("nams") or embedder.texts == ["@0"]


async def test_a_backup_of_a_file_in_use_holds_what_was_acknowledged():
    with subprocess.Popen(python(WRITER, 10**6), stdout=subprocess.PIPE, text=True) as writer:
        acknowledged = {writer.stdout.readline().strip() for _ in range(300)}
        try:
            command("backup", "backup.db", "--store", "runs.db")
        finally:
            writer.kill()
    steps = [step for trace in await everything("backup.db") for step in trace.steps]
    ids = {str(id) for step in steps for id in (step.trace_id, step.id, *(call.id for call in step.tool_calls))}
    assert acknowledged <= ids


async def test_a_backup_replaces_nothing_unasked():
    await fill("reasoning.db", [rich_trace(0)])
    Path("notes").write_text("mine")
    with connect_sync("live.db", embedder=None):
        for arguments, cause in (
            (["notes"], "--replace"),
            (["reasoning.db", "--replace"], "the store itself"),
            (["reasoning.db-wal", "--replace"], "the store itself"),
            (["live.db", "--replace"], "in use"),
            (["notes", "--replace", "--store", "typo.db"], "does not exist"),
        ):
            assert cause in command("backup", *arguments, status=1).stderr
    assert Path("notes").read_text() == "mine"
    command("backup", "notes", "--replace")
    assert await everything("notes") == await everything("reasoning.db") == [rich_trace(0)]


async def test_a_private_text_stays_private_through_an_export(url):
    async with connect(url, embedder=None) as store:
        trace = await store.start_trace("s", "private", generate_embedding=False)
        await store.add_step(trace.id, thought="private", generate_embedding=False)
        await store.add_step(trace.id, thought="open")
        await export_traces(store.iter_traces(), "export.jsonl")
    async with connect("restored.db", embedder=(embedder := AngleEmbedder())) as restored:
        await import_files(restored, "export.jsonl")
        await restored.flush()
    assert embedder.texts == ["Thought: open"]


async def test_a_reader_that_cannot_write_sees_current_data_and_can_search(caplog):
    await fill("runs.db", traces := [made("s", f"@{number}") for number in range(5)], AngleEmbedder())
    async with connect("runs.db", embedder=AngleEmbedder(), read_only=True) as reader:
        assert len(await reader.list_traces()) == 5 and os.listdir() == ["runs.db"]
        command("delete", traces[0].id, traces[1].id, "--yes", "--store", "runs.db")
        assert len(await reader.list_traces()) == 3
        async with connect("runs.db", embedder=None) as owner:
            await owner.put_traces([made("s", "@0", steps=[])])
            assert len(await reader.list_traces()) == 4
        assert [trace.task for trace in await reader.get_similar_traces("@0")] == ["@2", "@3", "@4"]
        assert "read-only, so 1 traces and steps" in caplog.text
        with pytest.raises(StorageError, match="read-only"):
            await reader.start_trace("s", "task")


async def test_flush_fails_on_a_read_only_store_only_if_rows_wait():
    await fill("runs.db", [made("s", "@0")], AngleEmbedder())
    async with connect("runs.db", embedder=AngleEmbedder(), read_only=True) as reader:
        await reader.flush()
        async with connect("runs.db", embedder=None) as owner:
            await owner.start_trace("s", "@1")
        with pytest.raises(StorageError, match="read-only, so the rows that wait"):
            await reader.flush()


def test_another_os_user_sees_the_owners_deletes():
    code = """import functools, os, pathlib, tempfile, reasoning_memory as rm, reasoning_memory._store.connect as c
from tests.support.examples import made
c._factory = functools.cache(c._factory)  # Other users may be unable to read the installed packages.
with tempfile.TemporaryDirectory() as folder:
    file, user = pathlib.Path(folder, "runs.db"), os.getuid()
    with rm.connect_sync(file, embedder=None) as owner:
        owner.put_traces(traces := [made("s", "task") for _ in range(261)])
    file.chmod(0o444), file.parent.chmod(0o755)
    if user == 0:  # No permission stops root.
        os.setresuid(65534, 65534, 0)
    with rm.connect_sync(file, embedder=None) as reader:
        print(len(reader.list_traces(limit=999)))
        os.setresuid(user, user, user), file.chmod(0o644)
        with rm.connect_sync(file, embedder=None) as owner:
            for trace in traces[:100]:
                owner.delete_trace(trace.id)
        print(len(reader.list_traces(limit=999)))"""
    assert output_of(code).split() == ["261", "161"]
