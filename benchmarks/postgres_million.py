"""The stores of `sqlite_million`, migrated into PostgreSQL: how long that takes, their size, and their speed by turns.

RECALL_SCALE_POSTGRES may name a server that keeps them, in the schemas `large` and `small`.
"""

import os
import time
from contextlib import AsyncExitStack, nullcontext
from statistics import median

import numpy as np

from reasoning_memory import ReasoningTrace, connect
from reasoning_memory._store.migration import Migration
from tests.support.postgres_server import PostgresServer, sql

from .asking import asking, in_turns, median_seconds, saved
from .data import recall
from .recall_speed import tasks_and_embedder
from .releases import THIS
from .report import Figure, at_least, at_most, by_turns, duration, megabytes, timed
from .sqlite_million import RUNS, large_and_small

SETTINGS = {"shared_buffers": "4GB", "maintenance_work_mem": "3GB", "max_wal_size": "8GB"}
PARTS = {
    "traces, steps and calls": ("traces", "steps", "calls"),
    "the index behind find": ("run_entries", "run_facets", "run_failures", "word_totals", "passages"),
    "vectors": ("trace_vectors", "step_vectors", "passage_vectors"),
}


def rate(work, count, seconds):
    return Figure(work, duration(seconds), f"{count / seconds:,.0f} a second")


async def fill(source, url, embedder):
    """Migrates the store and indexes it. Gives the figures of that."""
    batches_ended = []
    async with AsyncExitStack() as stack:
        migration = await Migration.between(stack, source, url, None, None, dry_run=False)
        started = time.perf_counter()
        await migration.copy(False, lambda runs: batches_ended.append(time.perf_counter()))
        ended, runs = time.perf_counter(), migration.report.copied
    async with connect(url, embedder=embedder) as store:
        indexing, _ = await timed(store.summarize())
        await store.flush()
    sql(url.partition("?")[0], "VACUUM ANALYZE")
    return [
        rate(f"PostgreSQL: migrating {runs:,} runs with their vectors", runs, batches_ended[-1] - started),
        rate("building their vector index", runs, ended - batches_ended[-1]),
        rate("indexing them for find", runs, indexing),
    ]


def sizes(url):
    def size_of(*relations):
        return megabytes(sum(sql(url, f"SELECT pg_total_relation_size('{name}')")[0][0] for name in relations))

    return [
        *(Figure(f"the size of {part}", size_of(*tables)) for part, tables in PARTS.items()),
        Figure("of that, the tasks' HNSW index", size_of("trace_neighbours")),
    ]


async def similar_runs(stores, questions, tasks, embedder):
    calls = [lambda text, store=store: store.get_similar_traces(text, limit=10, threshold=0) for store in stores]
    (small, _), (large, hits) = await by_turns(calls, questions)
    found = [[int(trace.task.rpartition("(")[2][:-1]) for trace in traces] for traces in hits]
    vectors, queries = await embedder.embed(tasks), await embedder.embed(questions)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    accuracy = recall(found, vectors, np.arange(len(tasks)) % 2 == 0, queries)
    return [
        at_most("get_similar_traces", median(large), median(small), f"among {RUNS // 10:,}", 3),
        at_least("its recall@10", accuracy, 0.99),
    ]


async def adding_vectors(store, texts):
    """To an index that is full. The runs are deleted again."""
    await store.put_traces(runs := [ReasoningTrace(session_id="added", task=text) for text in texts])
    seconds, _ = await timed(store.flush())
    await store.delete_traces([run.id for run in runs])
    return rate("adding vectors one batch at a time", len(runs), seconds)


async def run(data, scratch):
    tasks, embedder = await tasks_and_embedder(data, RUNS)
    files = await large_and_small(tasks, embedder, scratch)
    questions = [text for text, _ in data.metatool("query")]
    ready = await saved(scratch, "questions", questions, embedder)
    kept, figures = os.environ.get("RECALL_SCALE_POSTGRES"), []
    with nullcontext() if kept else PostgresServer(**SETTINGS) as server:
        large, small = (f"{kept or server.url}?schema={name}" for name in ("large", "small"))
        for source, url in zip(files, (large, small), strict=True):
            if not sql(url, "SELECT to_regclass('trace_neighbours')")[0][0]:
                figures += await fill(source, url, embedder)
        figures += sizes(large)
        with asking(THIS, large, *ready) as ask_large, asking(THIS, small, *ready) as ask_small:
            for method in ("find", "recall"):
                answers = in_turns({"large": ask_large, "small": ask_small}, method, questions)
                figures.append(at_most(method, *map(median_seconds, answers.values()), f"among {RUNS // 10:,}", 3))
        async with connect(small, embedder=embedder) as of_small, connect(large, embedder=embedder) as of_large:
            figures += await similar_runs((of_small, of_large), questions[::10], tasks, embedder)
            figures.append(Figure("summarize", duration((await timed(of_large.summarize()))[0])))
            figures.append(await adding_vectors(of_large, questions))
    return figures
