"""Grading and deleting against each way in. `test_model.py` runs the same races at random moments."""

import asyncio
from pathlib import Path
from uuid import UUID

import pytest

from reasoning_memory import connect, connect_sync
from reasoning_memory.formats import import_files
from tests.support.ways_in import WAYS_IN, chat_log, race


@pytest.fixture(params=["sqlite", "bolt", "postgres", "frozen", "indexed"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.mark.parametrize("way_in", WAYS_IN)
def test_a_grade_or_deletion_in_mid_run_stands(url, way_in):
    with connect_sync(url, embedder=None) as store, connect_sync(url, embedder=None) as other:
        for deletes in (False, True):
            race(way_in, store, other, url, deletes, head_start=None)


async def test_no_lesson_is_lost_while_grown_runs_are_imported(url):
    ids = [UUID(int=number) for number in range(1, 61)]
    for is_whole in (False, True):
        Path(f"{is_whole}.jsonl").write_text("\n".join(chat_log(id, "s", is_whole) for id in ids))
    async with connect(url, embedder=None) as store, connect(url, embedder=None) as other:
        await import_files(store, "False.jsonl")
        importing, taught = asyncio.create_task(import_files(store, "True.jsonl")), set()
        for id in ids:
            if not importing.done():
                taught.add((await other.grade(id, False, lesson="Look once.")).id)
        assert (await importing).updated == len(ids)
        runs = [run async for run in other.iter_traces()]
    assert taught and {run.id for run in runs if run.lesson} == taught and {len(run.steps) for run in runs} == {2}
