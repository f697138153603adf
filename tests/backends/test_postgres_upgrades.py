"""Stores of the first released format, and databases that publish their changes."""

import asyncio
import subprocess

import pytest

from reasoning_memory import StorageError, StorageFormatError, connect, migrate
from tests.backends.test_postgres import contents
from tests.support.examples import AngleEmbedder, everything, rich_trace
from tests.support.postgres_server import program, sql
from tests.test_promises import GRADED, SAMPLES, assert_index_opens_whole, assert_opens_whole

PUBLISH = "CREATE PUBLICATION everything FOR ALL TABLES"


@pytest.fixture
def released(database):
    """A store of format 1. The schema `plain` beside it holds another."""
    psql = [program("psql"), database, "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"]
    subprocess.run([*psql, "--file", SAMPLES / "postgres-1.sql"], check=True, stdout=subprocess.DEVNULL)
    return f"{database}?schema=graded"


def version(url):
    return sql(url, "SELECT version FROM store_format")[0][0]


async def assert_every_table_can_change(url):
    async with connect(url, embedder=AngleEmbedder()) as store:
        await store.put_traces([trace := rich_trace(7)])
        assert trace.id in [hit.trace.id for hit in await store.find("it broke")]
        assert await store.reindex() and await store.delete_trace(trace.id)
    unidentified = """SELECT relname FROM pg_class c
        WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r' AND relreplident <> 'f'
            AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""
    assert sql(url, unidentified) == []


async def test_a_new_store_works_under_a_publication_of_all_tables(database):
    sql(database, PUBLISH)
    await assert_every_table_can_change(f"{database}?schema=new")


async def test_a_released_store_is_upgraded_under_a_publication_of_all_tables(database, released):
    sql(database, PUBLISH)
    await assert_opens_whole(f"{database}?schema=plain")
    await assert_index_opens_whole(released)
    await assert_every_table_can_change(released)


async def test_many_clients_upgrade_a_store_at_once(released):
    assert await asyncio.gather(*(everything(released) for _ in range(6))) == [GRADED] * 6
    assert version(released) == 2
    await assert_index_opens_whole(released)


async def test_a_read_only_client_reads_a_released_store_and_leaves_it(released):
    before = contents(released)
    async with connect(released, embedder=AngleEmbedder(), read_only=True) as store:
        assert [hit.excerpt for hit in await store.find("ask first", metadata={"model": "m"})][:1] == ["Ask first."]
        assert [(row.runs, row.tool_calls) for row in await store.summarize(failed_tool="book")] == [(2, 4)]
        assert len(await store.list_traces(failed_tool="book")) == 2
        assert [trace.id for trace in await store.get_similar_traces("@0", success_only=False)] == [GRADED[0].id]
        assert await store.get_pitfalls()
    await migrate(released, "copy.db", embedder=None)
    assert await everything("copy.db") == GRADED and contents(released) == before


async def test_a_role_that_cannot_upgrade_is_told_who_can(released, as_new_role):
    url = as_new_role(released)
    sql(released, "GRANT USAGE ON SCHEMA graded TO PUBLIC; GRANT ALL ON ALL TABLES IN SCHEMA graded TO PUBLIC")
    with pytest.raises(StorageError, match=r"older format 1.*the role that owns its tables.*read_only=True"):
        await connect(url)
    async with connect(url, embedder=None, read_only=True) as store:
        assert len(await store.list_traces()) == 2
    assert version(released) == 1
    assert await everything(released) == GRADED
    await assert_index_opens_whole(url)


@pytest.mark.parametrize("read_only", [False, True])
async def test_a_newer_format_is_refused_and_left(released, read_only):
    sql(released, "UPDATE store_format SET version = 99")
    before = contents(released)
    with pytest.raises(StorageFormatError, match="has format 99"):
        await connect(released, read_only=read_only)
    assert contents(released) == before
