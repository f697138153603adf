"""A server that refuses writes for a while."""

import asyncio

import pytest

from reasoning_memory import UnavailableError, connect
from tests.conftest import own_postgres
from tests.support.examples import AngleEmbedder, fill, made
from tests.support.postgres_server import sql


def set_read_only(postgres, database, read_only):
    """A session keeps the setting that it began with. Those that could write are ended, as in a failover."""
    name = database.rpartition("/")[2]
    sql(postgres.url, f"ALTER DATABASE {name} SET default_transaction_read_only = {read_only}")
    if read_only:
        sql(postgres.url, f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{name}'")


async def test_writes_resume_after_the_database_was_read_only(postgres, database):
    async with connect(database, embedder=None) as patient, connect(database, embedder=None, timeout=2) as hasty:
        trace = await patient.start_trace("s", "apples")
        set_read_only(postgres, database, True)
        waiting = asyncio.create_task(patient.add_step(trace.id, thought="waited"))
        with pytest.raises(UnavailableError, match="itself read-only"):
            await hasty.grade(trace.id, True)
        assert len(await hasty.find("apples")) == 1 and not waiting.done()
        set_read_only(postgres, database, False)
        await waiting
        await hasty.add_step(trace.id, thought="later")
        assert [step.thought for step in (await hasty.get_trace_with_steps(trace.id)).steps] == ["waited", "later"]


async def test_clients_that_connect_meanwhile_write_and_embed_afterwards(postgres, database):
    await fill(database, [trace := made("s", "@1")])
    set_read_only(postgres, database, True)
    with pytest.raises(UnavailableError, match="holds no store"):
        await connect(f"{database}?schema=new")
    async with connect(database, embedder=None) as writer, connect(database, embedder=AngleEmbedder()) as searcher:
        with pytest.raises(UnavailableError, match="itself read-only"):
            await writer.add_step(trace.id)
        assert await searcher.get_similar_traces("@1") == []
        set_read_only(postgres, database, False)
        assert (await writer.add_step(trace.id)).step_number == 2
        async with asyncio.timeout(60):
            while not await searcher.get_similar_traces("@1"):
                await asyncio.sleep(0.2)


async def test_a_client_of_a_replica_writes_once_that_is_promoted():
    with own_postgres(fsync="off") as primary:
        await fill(primary.url, [trace := made("s", "task")])
        with own_postgres(replica_of=primary.url, fsync="off") as replica:
            async with connect(replica.url, embedder=None) as store:
                with pytest.raises(UnavailableError, match="itself read-only"):
                    await store.add_step(trace.id)
                assert sql(replica.url, "SELECT pg_promote()") == [(True,)]
                assert (await store.add_step(trace.id)).step_number == 2


async def test_a_full_disk_is_waited_for(postgres_url):
    async with connect(postgres_url, embedder=None) as store, connect(postgres_url, embedder=None, timeout=0) as hasty:
        sql(
            postgres_url,
            """CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
            CREATE TRIGGER no_room BEFORE INSERT ON traces EXECUTE FUNCTION no_room()""",
        )
        waiting = asyncio.create_task(store.start_trace("s", "waited"))
        with pytest.raises(UnavailableError, match="no room left"):
            await hasty.start_trace("s", "refused")
        await asyncio.wait([waiting], timeout=0.3)
        sql(postgres_url, "DROP TRIGGER no_room ON traces")
        await waiting
        assert [trace.task for trace in await hasty.list_traces()] == ["waited"]
