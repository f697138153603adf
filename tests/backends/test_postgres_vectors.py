"""Search through the index, and sharing out the rows that wait for a vector."""

import asyncio
import subprocess
from contextlib import AsyncExitStack
from functools import partial

import numpy as np
import pytest

from reasoning_backends.postgres import _search
from reasoning_backends.postgres._backend import PostgresBackend
from reasoning_memory import EmbedderMismatchError, ReasoningStep, UnavailableError, connect, migrate
from reasoning_memory._store.engine_access import engine_of
from tests.conftest import LONG
from tests.support.examples import AngleEmbedder, fill, made, python
from tests.support.postgres_server import sql


class Clusters:
    """A text is the number of its vector. As with a real model, the last digits differ from one call to the next."""

    name = "clusters"

    def __init__(self, count, dimensions):
        self.dimensions, self._random = dimensions, np.random.default_rng(0)
        centres = self._random.standard_normal((40, dimensions))
        vectors = centres[np.arange(count) % 40] + 0.7 * self._random.standard_normal((count, dimensions))
        self.vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    async def embed(self, texts):
        vectors = self.vectors[[int(text) for text in texts]]
        return vectors + 1e-7 * self._random.standard_normal(vectors.shape)


@pytest.fixture
def indexed_searches(monkeypatch):
    """Has even a small store use its index, and notes for each search whether the index gave the answer."""
    answered, through_index = [], _search._through_index

    async def noting(*arguments):
        answered.append(bool(rows := await through_index(*arguments)))
        return rows

    monkeypatch.setattr(_search, "_nearest", partial(_search._nearest, score_all_up_to=20))
    monkeypatch.setattr(_search, "_through_index", noting)
    return answered


async def test_recall_with_filters_and_thousands_of_equal_texts(postgres_url, indexed_searches):
    count = 30_000 if LONG else 3000
    embedder = Clusters(count + 20, 32)

    def user_of(number):
        # All of the last one's rows lie together, and far from most queries.
        return "rare" if number % 100 == 1 else "apart" if number % 40 == 2 else "common"

    traces = [made("s", str(n), steps=[], success=n % 2 == 0, user_identifier=user_of(n)) for n in range(count)]
    equal = [made("s", "0", minute, steps=[], success=False, user_identifier="common") for minute in range(1, 2001)]
    async with connect(postgres_url, embedder=embedder) as store:
        await store.put_traces(traces + equal)
        await store.flush()
        sql(postgres_url, "ANALYZE traces, trace_vectors")
        for success_only, user in ((False, None), (True, None), (False, "rare"), (False, "apart")):
            passing = [t for t in traces + equal if user in (None, t.user_identifier) and t.success >= success_only]
            vectors, hits = embedder.vectors[[int(trace.task) for trace in passing]], 0
            for query in range(count, count + 20):
                options = {"success_only": success_only, "user_identifier": user}
                found = await store.get_similar_traces(str(query), limit=10, threshold=0, **options)
                cosines = dict(zip((trace.id for trace in passing), vectors @ embedder.vectors[query], strict=True))
                tenth = sorted(cosines.values())[-10]
                hits += sum(cosines[trace.id] >= tenth - 1e-5 for trace in found)
            assert hits >= 0.99 * 200, (success_only, user)
        assert indexed_searches[:40] == [True] * 40
        newest = await store.get_similar_traces("0", limit=3, success_only=False)
        assert [trace.id for trace in newest] == [trace.id for trace in equal[:-4:-1]]
    assert sql(postgres_url, "SELECT count(*) FROM trace_vectors") == [(count,)]


@pytest.mark.parametrize(("dimensions", "indexes"), [(3072, 3), (4096, 0)])
async def test_long_vectors(postgres_url, indexed_searches, dimensions, indexes):
    async with connect(postgres_url, embedder=AngleEmbedder(dimensions=dimensions)) as store:
        await store.put_traces([made("s", f"@{angle}") for angle in range(50)])
        assert [hit.parent_task for hit in await store.search_steps("@9.2", limit=3)] == ["@9", "@10", "@8"]
    assert indexed_searches == ([True] if indexes else [])
    counted = "SELECT count(*) FROM pg_indexes WHERE schemaname = current_schema() AND indexdef ~ 'hnsw'"
    assert sql(postgres_url, counted) == [(indexes,)]


def stalled(embedder):
    """Events for: it has been given texts, and it may answer."""
    began, release = asyncio.Event(), asyncio.Event()

    async def stall(texts):
        began.set()
        await release.wait()

    embedder.fault = stall
    return began, release


async def test_eight_searchers_embed_each_row_about_once_and_see_all(pgbouncer_url):
    await fill(pgbouncer_url, [made("s", f"@{number / 10}", steps=[]) for number in range(600)])
    embedders = [AngleEmbedder() for _ in range(8)]
    async with AsyncExitStack() as stack:
        stores = [await stack.enter_async_context(connect(pgbouncer_url, embedder=each)) for each in embedders]
        found = await asyncio.gather(*(store.get_similar_traces("@0", limit=1000) for store in stores))
    assert [len(traces) for traces in found] == [600] * 8
    assert sum(len(embedder.texts) for embedder in embedders) < 2 * 600


async def test_a_slow_embedder_keeps_its_lease_and_another_kind_is_still_refused(postgres_url):
    await fill(postgres_url, [made("s", "@1", steps=[])])
    began, release = stalled(slow := AngleEmbedder())
    other = AngleEmbedder("other")
    async with connect(postgres_url, embedder=slow) as first, connect(postgres_url, embedder=other) as second:
        flushing = asyncio.create_task(first.flush())
        await began.wait()
        searching = asyncio.create_task(second.get_similar_traces("@0"))
        await asyncio.wait([searching], timeout=3.5)  # A lease that is not renewed lasts three seconds.
        release.set()
        await flushing
        with pytest.raises(EmbedderMismatchError):
            await searching
    assert other.texts == []


async def test_a_search_does_not_wait_for_ever_on_an_embedder_that_hangs(postgres_url, clock):
    await fill(postgres_url, [made("s", "@1", steps=[])])
    began, release = stalled(hung := AngleEmbedder())
    async with (
        connect(postgres_url, embedder=hung, embedder_timeout=600) as first,
        connect(postgres_url, embedder=AngleEmbedder()) as second,
    ):
        flushing = asyncio.create_task(first.flush())
        await began.wait()
        async with clock.hurried(20):
            assert len(await second.get_similar_traces("@0")) == 1 and not flushing.done()
        release.set()
        await flushing


async def test_a_lease_ends_with_its_killed_holder(postgres_url):
    code = """import asyncio, reasoning_memory as rm
class Stuck:
    name, dimensions = "angles", 8
    async def embed(self, texts):
        print("embedding", flush=True)
        await asyncio.sleep(600)
rm.connect_sync(sys.argv[1], embedder=Stuck()).flush()"""
    await fill(postgres_url, [made("s", "@1", steps=[])])
    with subprocess.Popen(python(code, postgres_url), stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "embedding\n"
        holder.kill()
    # As it will be five seconds from now, by the server's clock.
    assert sql(postgres_url, "UPDATE leases SET expires_at = expires_at - interval '5 s' RETURNING 1") == [(1,)]
    async with connect(postgres_url, embedder=AngleEmbedder()) as store:
        assert len(await asyncio.wait_for(store.get_similar_traces("@0"), 60)) == 1
    assert sql(postgres_url, "SELECT count(*) FROM leases") == [(0,)]


def vector_indexes(url):
    return len(sql(url, "SELECT 1 FROM pg_indexes WHERE schemaname = current_schema() AND indexdef ~ 'USING hnsw'"))


async def test_a_migration_into_a_new_store_builds_the_indexes_at_its_end(postgres_url, monkeypatch, caplog):
    embedder, seen_while_loading = Clusters(60, 32), []
    put_traces = PostgresBackend.put_traces

    async def stopping_the_first_time(*arguments):
        await put_traces(*arguments)
        seen_while_loading.append(vector_indexes(postgres_url))
        if len(seen_while_loading) == 1:
            raise UnavailableError("The server went away.")

    monkeypatch.setattr(PostgresBackend, "put_traces", stopping_the_first_time)
    async with connect("source.db", embedder=embedder) as source:
        await source.put_traces([made("s", str(n), steps=[]) for n in range(50)])
        await source.flush()
        with pytest.raises(UnavailableError):
            await migrate(source, postgres_url, embedder=embedder)
        async with connect(postgres_url, embedder=embedder) as stopped:
            assert "search by meaning has no index" in caplog.text
            assert (await stopped.get_similar_traces("7", success_only=False))[0].task == "7"

        await migrate(source, postgres_url, embedder=embedder)
        assert vector_indexes(postgres_url) == 3
        options = "SELECT reloptions FROM pg_class WHERE oid = 'trace_neighbours'::regclass"
        assert sql(postgres_url, options) == [(["ef_construction=200"],)]  # For the vectors that come later.

        await source.put_traces([made("s", "55", steps=[])])
        await source.flush()
        await migrate(source, postgres_url, embedder=embedder)
    assert seen_while_loading == [0, 3]  # A store that has vectors keeps its indexes.


async def test_a_large_backlog_is_not_counted_for_each_batch_and_is_still_embedded_whole(postgres_url):
    async with connect(postgres_url, embedder=None) as writer:
        await writer.put_traces([made("s", "", steps=[ReasoningStep() for _ in range(2099)])])
        backend = engine_of(writer).backend
        assert (await backend.backlog(1, "")).total == 2100
        await writer.put_traces([made("s", "7", steps=[])])
        assert [(await backend.backlog(limit, "")).total for limit in (256, 1)] == [2100, 2101]
        async with connect(postgres_url, embedder=Clusters(60, 32)) as store:
            await store.flush()
        assert (await backend.backlog(256, "")).total == 0
