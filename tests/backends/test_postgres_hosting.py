"""PostgreSQL as people host it: URLs that were written for other tools, search paths and timeouts."""

import pytest

from reasoning_memory import InvalidInputError, StorageError, UnavailableError, connect
from tests.backends.test_postgres_connecting import SECRET, shown
from tests.support.examples import AngleEmbedder, everything, fill, made
from tests.support.postgres_server import sql


async def test_a_url_that_was_written_for_another_tool_opens_the_same_store(postgres_url):
    await fill(postgres_url, [made("s", "task")])
    drivers = ("asyncpg", "pg8000", "psycopg", "psycopg2", "psycopg_async")
    endings = (
        "&pgbouncer=true&connection_limit=1&pool_timeout=0&connect_timeout=10",
        "&sslmode=prefer&supa=base-pooler.x",
        "&workaround=supabase-pooler.vercel",
        "&ssl=prefer&prepared_statement_cache_size=0",
        "&ssl=false&prepareThreshold=0",
        "&options=-csearch_path=app",
        "&options=-c+search_path%3Dapp+-c+statement_timeout%3D0",
        "\n",
    )
    for url in [
        *(postgres_url.replace("postgresql:", f"postgresql+{driver}:") for driver in drivers),
        *(postgres_url + ending for ending in endings),
    ]:
        assert [trace.task for trace in await everything(url)] == ["task"]


@pytest.mark.parametrize("option", ["ssl=true", "ssl=require"])
async def test_a_demand_for_encryption_is_not_dropped(postgres_url, option):
    with pytest.raises(StorageError, match="SSL was required"):
        await connect(f"{postgres_url}&{option}", timeout=0)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"postgresql://u:{SECRET}@127.0.0.1:1/db?colour={SECRET}", "option colour is unknown"),
        (f"postgresql+asyncpg://u:{SECRET}@127.0.0.1:1/db?sslaccept=strict", "sslaccept .* write sslmode="),
        (f"postgresql://127.0.0.1:1/db?password={SECRET}&currentSchema=app", "currentSchema .* write schema="),
        (f"postgresql://127.0.0.1:1/db?password=a&{SECRET}=b", "unknown option, which is not shown"),
        (f"postgresql://u:a?{SECRET}=b@127.0.0.1:1/db", "has the form"),
        (f"postgresql://u:a?{SECRET}=b", "has the form"),
        (f"jdbc:postgresql://127.0.0.1:1/db?password={SECRET}", "Leave 'jdbc:' out"),
    ],
)
async def test_what_cannot_be_used_is_named_without_the_password(url, message, caplog):
    with pytest.raises(InvalidInputError, match=message) as refusal:
        await connect(url)
    assert SECRET not in shown(refusal, caplog)


async def test_creating_a_store_in_public_warns(database, caplog):
    for _ in range(2):
        await fill(f"{database}?schema=public", [])
    assert caplog.text.count("schema=public") == 1


@pytest.mark.parametrize("first", ["postgres", "app", "public"])
async def test_pgvector_outlives_a_first_store_that_leads_the_search_path(database, first):
    sql(database, f'ALTER DATABASE {database.rpartition("/")[2]} SET search_path = "$user", app, public')
    await fill(f"{database}?schema={first}", [])
    await fill(second := f"{database}?schema=second", [made("s", "@1")], AngleEmbedder())
    sql(database, f"DROP SCHEMA {first} CASCADE")
    async with connect(second, embedder=AngleEmbedder()) as store:
        assert len(await store.get_similar_traces("@1")) == 1


async def test_a_store_whose_schema_already_holds_pgvector_says_how_to_move_it(database, caplog):
    sql(database, "CREATE SCHEMA app; CREATE EXTENSION vector SCHEMA app")
    await fill(url := f"{database}?schema=app", [made("s", "@1")], AngleEmbedder())
    sql(database, caplog.messages[0].rpartition(": ")[2])
    caplog.clear()
    async with connect(url, embedder=AngleEmbedder()) as store:
        assert len(await store.get_similar_traces("@1")) == 1 and not caplog.messages


def slow_down(url, seconds_a_row, change):
    sql(
        url,
        f"""CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM pg_sleep({seconds_a_row}); RETURN NULL; END $$""",
    )
    sql(url, f"CREATE TRIGGER slowly AFTER {change} FOR EACH ROW EXECUTE FUNCTION slowly()")


@pytest.mark.parametrize(
    "change", ["INSERT ON traces", "DELETE ON traces", "INSERT ON run_entries", "INSERT ON trace_vectors"]
)
async def test_batches_shrink_under_a_statement_timeout(postgres_url, change):
    await fill(postgres_url, traces := [made("s", f"@{angle} apples", steps=[]) for angle in range(40)])
    slow_down(postgres_url, 0.03, change)
    async with connect(f"{postgres_url}&options=-cstatement_timeout=1s", embedder=AngleEmbedder(), timeout=0) as store:
        await store.put_traces(traces)
        await store.flush()
        assert len(await store.find("apples", limit=50)) == 40
    assert sql(postgres_url, "SELECT count(vector_id), max(runs) FROM traces, run_totals") == [(40, 40)]


async def test_a_timeout_that_no_batch_fits_is_named_and_stores_nothing(postgres_url):
    await fill(postgres_url, [])
    slow_down(postgres_url, 60, "INSERT ON steps")
    async with connect(f"{postgres_url}&options=-cstatement_timeout=500ms", embedder=None, timeout=0) as store:
        with pytest.raises(UnavailableError, match="statement_timeout"):
            await store.put_traces([made("s", "one"), made("s", "two")])
        assert await store.list_traces() == []
