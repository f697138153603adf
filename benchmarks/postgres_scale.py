"""PostgreSQL's everyday calls in a store of 100,000 traces, beside one of 10,000 on the same server."""

from reasoning_memory import connect
from tests.support.postgres_server import PostgresServer, sql

from .growth import LARGE, SMALL, add_traces, compare_by_turns


async def run(data, scratch):
    with PostgresServer(shared_buffers="1GB", max_wal_size="4GB") as server:
        async with (
            connect(f"{server.url}?schema=small", embedder=None) as small,
            connect(f"{server.url}?schema=large", embedder=None) as large,
        ):
            ids = [await add_traces(small, range(SMALL)), await add_traces(large, range(LARGE))]
            sql(server.url, "VACUUM ANALYZE")  # Or autovacuum would do it during the measurement.
            return await compare_by_turns("PostgreSQL", (small, large), ids)
