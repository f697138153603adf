"""`recall` among 100,000 runs on PostgreSQL, beside the last release. Each side has a database on one server."""

from tests.support.postgres_server import PostgresServer, sql

from .releases import LAST_RELEASE, THIS, source_of
from .server_recall import catch_up, compare, fill, save_texts

VECTOR_INDEX = """CREATE INDEX trace_neighbours ON reasoning_memory.trace_vectors
    USING hnsw ((embedding::halfvec(384)) halfvec_ip_ops) WITH (ef_construction = 200)"""


async def run(data, scratch):
    release, texts = source_of(LAST_RELEASE, scratch), await save_texts(data, scratch)
    with PostgresServer(shared_buffers="3GB", maintenance_work_mem="1GB", max_wal_size="8GB") as server:
        ours, theirs = (server.url.removesuffix("postgres") + name for name in ("upgraded", "released"))
        sql(server.url, "CREATE DATABASE released")
        fill(release, theirs, texts, "reasoning_memory.trace_neighbours")
        sql(theirs, "VACUUM FULL")
        sql(theirs, VECTOR_INDEX)
        sql(server.url, "CREATE DATABASE upgraded TEMPLATE released")
        catch_up(THIS, ours, texts)
        for url in (ours, theirs):
            sql(url, "VACUUM ANALYZE")
        return await compare("PostgreSQL", data, texts, ours, release, theirs)
