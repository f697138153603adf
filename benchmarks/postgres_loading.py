"""`migrate` of runs with ready vectors into an empty PostgreSQL store, beside the last release on the same server."""

import time

import numpy as np

from reasoning_memory import connect
from tests.support.postgres_server import PostgresServer

from .data import Ready, blended, recall, row_of
from .releases import LAST_RELEASE, THIS, output_of, source_of
from .report import at_least, faster

COUNT, QUERIES = 40_000, 200

# Run by the release, so that both sides can read the source.
FILL = """
import sys, numpy as np
from benchmarks.data import Ready, numbered_traces
from reasoning_memory import connect_sync
vectors = np.load(sys.argv[2])
with connect_sync(sys.argv[1], embedder=Ready(vectors, None)) as store:
    store.put_traces(numbered_traces(range(len(vectors))))
    store.flush()
"""
MIGRATE = """
import asyncio, sys
from reasoning_memory import migrate
assert asyncio.run(migrate(sys.argv[1], sys.argv[2], embedder=None)).vectors_carried == int(sys.argv[3])
"""


async def run(data, scratch):
    vectors, queries = blended(await data.vectors("store"), COUNT), (await data.vectors("query"))[:QUERIES]
    release, source = source_of(LAST_RELEASE, scratch), scratch / "source.db"
    np.save(scratch / "vectors.npy", vectors)
    output_of(release, FILL, source, scratch / "vectors.npy")
    seconds = {}
    with PostgresServer(shared_buffers="1GB", max_wal_size="4GB") as server:
        for schema, code in {"ours": THIS, "released": release}.items():
            started = time.perf_counter()
            output_of(code, MIGRATE, source, f"{server.url}?schema={schema}", COUNT)
            seconds[schema] = time.perf_counter() - started
        async with connect(f"{server.url}?schema=ours", embedder=Ready(vectors, queries)) as store:
            hits = [await store.get_similar_traces(f"query {n}", limit=10, threshold=0) for n in range(QUERIES)]
    found = [[row_of(trace.task) for trace in traces] for traces in hits]

    def rate(seconds):
        return f"{COUNT / seconds:,.0f} a second"

    work = f"PostgreSQL: migrating {COUNT:,} runs with ready vectors"
    return [
        faster(work, seconds["ours"], seconds["released"], "the last release", 5, rate),
        at_least("its recall@10, half pass", recall(found, vectors, np.arange(COUNT) % 2 == 0, queries), 0.99),
    ]
