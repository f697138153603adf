"""A SQLite client that keeps searching holds words, filters and failures in memory. They must follow every write."""

import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import fields
from datetime import timedelta

import pytest

from reasoning_backends.sqlite import _filters, _passing
from reasoning_memory import connect
from reasoning_memory._index.run_words import token_for
from reasoning_memory._store.engine_access import engine_of
from reasoning_memory.backend import TraceQuery
from tests.backends.test_reindexing import mended_run
from tests.support.examples import START, AngleEmbedder, made

WORDS = [f"w{number}" for number in range(40)]
FILTERS = [
    TraceQuery(),
    TraceQuery(success=True, scope="a", exclude_session="s1"),
    TraceQuery(has_lesson=True, user_identifier=""),
    TraceQuery(status="unknown"),
    TraceQuery(tool="look", since=START + timedelta(minutes=500)),
    TraceQuery(session_id="s2", user_identifier="ann"),
]


def random_run(chance, minute, **fields):
    # Some have over 127 tokens, a length that the full-text table stores in two bytes.
    words = chance.choices(WORDS, weights=range(1, 41), k=chance.choice([1, 3, 8, 90]))
    defaults = {
        "success": chance.choice([True, False, None]),
        "completed_at": START,
        "user_identifier": chance.choice([None, "ann"]),
        "metadata": {"scope": chance.choice("ab")},
    }
    return made(f"s{minute % 5}", " ".join(words), minute, chance.choice([[], ["look"]]), **defaults | fields)


async def change_something(store, chance, ids, minute):
    id = chance.choice(ids)
    match chance.randrange(6):
        case 0:
            await store.grade(id, chance.random() < 0.5, lesson=chance.choice(WORDS))
        case 1:
            await store.add_step(id, thought=" ".join(chance.choices(WORDS, k=5)))
        case 2:
            await store.put_traces([random_run(chance, minute, id=id)])
        case 3:
            ids.remove(id)
            await store.delete_trace(id)
        case _:
            await store.put_traces([run := random_run(chance, minute)])
            ids.append(run.id)


async def ranked(store, words):
    index = await engine_of(store).catalogue.current_index()
    await index.count_runs([])
    return [await index.best_by_words(list(map(token_for, words)), query, 15) for query in FILTERS]


async def test_words_are_ranked_in_memory_as_a_new_client_ranks_them_in_sql(sqlite_url):
    chance, minutes = random.Random(0), iter(range(1100, 9999))
    async with connect(sqlite_url, embedder=None) as reader, connect(sqlite_url, embedder=None) as writer:
        await writer.put_traces(runs := [random_run(chance, minute) for minute in range(1100)])
        ids = [run.id for run in runs]
        for changes in [0, 0, 0, 1, 1, 2, 1, 5, 30, 1, 1, 100, 1, 3]:
            for _ in range(changes):
                await change_something(writer, chance, ids, next(minutes))
            words = [*chance.sample(WORDS[:6], 2), "absent", WORDS[-1]]
            async with connect(sqlite_url, embedder=None) as new:
                expected = await ranked(new, words)
                assert engine_of(new).backend._searcher.value is None
            assert await ranked(reader, words) == expected and all(expected[:2])
        assert engine_of(reader).backend._searcher.value is not None


@pytest.mark.parametrize("filters", [{"scope": "a"}, {"metadata": {"seen": True}}, {"status": "failed"}], ids=str)
async def test_a_search_by_meaning_follows_a_run_into_a_filter_and_out_of_it(sqlite_url, filters):
    async def found():
        return [hit.trace.id for hit in await reader.find("near to @0", **filters)]

    inside = {"metadata": {"scope": "a", "seen": True}, "success": False}
    async with (
        connect(sqlite_url, embedder=AngleEmbedder()) as reader,
        connect(sqlite_url, embedder=AngleEmbedder()) as writer,
    ):
        await writer.put_traces([far := made("s", "@40", **inside), near := made("s", "@10")])
        assert await found() == [far.id]
        await writer.put_traces([near.model_copy(update=inside), far.model_copy(update={"metadata": {}})])
        await writer.grade(far.id, True)
        assert await found() == [near.id]


async def test_the_runs_behind_a_pitfall_follow_changes_that_leave_its_counts_the_same(sqlite_url):
    async def cited():
        (pitfall,) = await reader.get_pitfalls("sh", error="ModuleNotFoundError: No module named 'boto3'")
        return pitfall.trace_ids

    first, second, third = map(mended_run, (1, 2, 3))
    async with connect(sqlite_url, embedder=None) as reader, connect(sqlite_url, embedder=None) as writer:
        await writer.put_traces([first, second])
        assert await cited() == [second.id, first.id]
        await writer.put_traces([third])
        await writer.delete_trace(first.id)
        assert await cited() == [third.id, second.id]
        await writer.delete_trace(third.id)
        assert await cited() == [second.id]


async def test_a_run_that_came_in_the_middle_of_a_lookup_is_forgotten_once_it_is_deleted(sqlite_url):
    async def totals_and_then_a_write(query):
        del index.totals
        found = await index.totals(query)
        await writer.put_traces([third])
        await writer.summarize()
        return found

    first, second, third = map(mended_run, (1, 2, 3))
    async with connect(sqlite_url, embedder=None) as reader, connect(sqlite_url, embedder=None) as writer:
        await writer.put_traces([first, second])
        index = engine_of(reader).backend.run_index.failure_index
        index.totals = totals_and_then_a_write
        await reader.get_pitfalls("sh")
        await writer.delete_trace(third.id)
        (pitfall,) = await reader.get_pitfalls("sh")
    assert pitfall.trace_ids == [second.id, first.id] and pitfall.fix


@pytest.mark.parametrize("read_only", [False, True])
async def test_users_stay_apart_after_a_backup_was_restored_under_an_open_client(read_only):
    def copy(source, target):
        with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
            one.backup(other)

    async def record(user):
        await writer.put_traces([made("s", f"@0 of {user}", user_identifier=user)])
        await writer.flush()

    async def seen_by(user):
        return [hit.trace.task for hit in await reader.find("near to @0.0", user_identifier=user)]

    async with connect("runs.db", embedder=AngleEmbedder()) as writer:
        await record("cy")
        copy("runs.db", "backup.db")
        await record("ann")
        async with connect("runs.db", embedder=AngleEmbedder(), read_only=read_only) as reader:
            assert await seen_by("ann") == ["@0 of ann"]
            copy("backup.db", "runs.db")
            await record("bob")
            assert [await seen_by("ann"), await seen_by("bob")] == [[], ["@0 of bob"]]


async def test_a_read_only_client_forgets_a_file_that_another_was_copied_over():
    for name, tasks in {"runs.db": ["@0 apple", "@80 pear"], "backup.db": ["@80 plum", "@40 fig", "@60 kiwi"]}.items():
        async with connect(name, embedder=AngleEmbedder()) as store:
            await store.put_traces([made("s", task, tools=["pick"] * len(tasks)) for task in tasks])
            await store.flush()

    async def seen(store):
        return [hit.trace.task for hit in await store.find("near to @0.0")], (await store.summarize())[0].tool_calls

    async with connect("runs.db", embedder=AngleEmbedder(), read_only=True) as reader:
        assert await seen(reader) == (["@0 apple"], 4)
        shutil.copy("backup.db", "runs.db")
        assert await seen(reader) == (["@40 fig", "@60 kiwi"], 9)


def test_each_filter_is_known_to_the_shortcuts_that_pass_sql_by():
    facets = {"failed_tool", "status", "tool", "metadata", "has_lesson", "scope", "message_id", "lesson_id"}
    others = {field.name for field in fields(TraceQuery)} - facets - {"order_by", "descending", "limit", "offset"}
    assert others == {*_passing._ONLY_IN_SQL, "spellings", "success", "user_identifier", "exclude_session"}
    assert others == {*_filters._OF_THE_ROW, "since", "until"}


async def test_the_full_text_table_is_in_one_piece_after_a_large_import():
    async with connect("runs.db", embedder=None) as store:
        await store.put_traces(made("s", f"parcel {number}", steps=[]) for number in range(1200))
        assert [hit.trace.task for hit in await store.find("1007")] == ["parcel 1007"]
    with closing(sqlite3.connect("runs.db")) as db:
        assert db.execute("SELECT count(DISTINCT segid) FROM run_text_idx").fetchone() == (1,)
