"""What is PostgreSQL's own: values, set-up, rights, and many clients. The contract suite has the rest."""

import asyncio
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reasoning_backends.postgres import _schema
from reasoning_memory import (
    InvalidInputError,
    NotSupportedError,
    ReasoningStep,
    StorageError,
    StorageFormatError,
    ToolCall,
    connect,
    connect_sync,
    migrate,
)
from reasoning_memory._store.engine_access import engine_of
from reasoning_memory.backend import same_trace
from tests.conftest import LONG, own_postgres
from tests.faults.test_crashes import assert_whole
from tests.support.examples import AngleEmbedder, everything, fill, made, output_of, rich_trace
from tests.support.postgres_server import sql


def remedy(refusal):
    """The SQL in an error."""
    return str(refusal.value).rpartition(": ")[2].removesuffix(" Then connect again.")


def tables(url):
    return [name for (name,) in sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")]


def contents(url):
    return {table: sorted(sql(url, f"SELECT t::text FROM {table} t")) for table in tables(url)}


def test_any_text_comes_back_equal_and_is_found(postgres_url):
    texts = st.lists(st.sampled_from(["\0", "␀", "\uffff", "\\", "u0000", "\n", '"', "%s", "$store", "a"]), min_size=1)

    @settings(max_examples=1000 if LONG else 40)
    @given(texts.map("".join))
    def round_trip(text):
        call = ToolCall(tool_name=text, arguments={"z": 1.0, text: [text], "b": 10**40}, result=text, error=text)
        hidden = made(text, "-", steps=[], metadata={"k": f"<{text}>"})
        trace = made(text, text, steps=[ReasoningStep(thought=text, tool_calls=[call])], user_identifier=text)
        store.put_traces([trace, hidden])
        (stored,) = store.get_session_traces(text, user_identifier=text)
        assert (stored.task, repr(stored.steps[0].tool_calls[0].arguments)) == (text, repr(call.arguments))
        assert stored.steps[0].tool_calls[0].result == store.get_tool_stats()[0].name == text
        assert [found.id for found in store.list_traces(contains=f"<{text}>")] == [hidden.id]
        store.delete_trace(trace.id), store.delete_trace(hidden.id)

    with connect_sync(postgres_url, embedder=None) as store:
        round_trip()


async def test_the_extremes_come_back_as_from_sqlite(postgres_url, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c timezone=Pacific/Apia -c datestyle=German -c search_path=nowhere")
    name = "".join(chr(0x20000 + number * 7919 % 40_000) for number in range(999))  # Too long for any index.
    call = ToolCall(tool_name=name, result={"z": "\0é" + "x" * 8_000_000, "a": 1}, status="error", duration_ms=10**12)
    times = {"started_at": datetime.min.replace(tzinfo=UTC), "completed_at": datetime.max.replace(tzinfo=UTC)}
    twins = [made(name + end, "task", user_identifier=name + end) for end in "ab"]
    await fill("source.db", [*twins, made("s", "t", steps=[ReasoningStep(tool_calls=[call])]).model_copy(update=times)])
    await migrate("source.db", postgres_url, embedder=None)
    pairs = zip(await everything("source.db"), await everything(postgres_url), strict=True)
    assert [same_trace(*pair) for pair in pairs] == [True] * 3
    async with connect(postgres_url, embedder=None) as store:
        for option in ("session_id", "user_identifier"):
            assert [trace.id for trace in await store.list_traces(**{option: name + "b"})] == [twins[1].id]
    # A NUL elsewhere in the document does not break a user's own query.
    assert sql(postgres_url, "SELECT result->>'a', left(result->>'z', 2) FROM calls") == [("1", "␀é")]


async def test_deleting_leaves_nothing_in_any_table(postgres_url):
    async with connect(postgres_url, embedder=AngleEmbedder()) as store:
        await store.put_traces(traces := [rich_trace(number) for number in range(2)])
        await store.grade(traces[0].id, False, lesson="@5 secret")
        assert await store.find("@5 secret") and await store.get_pitfalls()
        await store.grade(traces[0].id, False, lesson="")
        assert "secret" not in repr(contents(postgres_url))
        await store.update_step(traces[0].steps[0].id, thought="@7")
        await store.put_traces(traces[1:])
        await store.find("more words")
        for trace in traces:
            await store.delete_trace(trace.id)
    left = {table for table, rows in contents(postgres_url).items() if rows}
    assert left == {"store_format", "run_totals", "tool_counts"}
    assert sql(postgres_url, "SELECT runs, length, (SELECT sum(total_calls) FROM tool_counts) FROM run_totals") == [
        (0, 0, 0)
    ]


EIGHT_WORKERS = """import multiprocessing, os, reasoning_memory as rm, reasoning_backends.postgres
from tests.support.examples import AngleEmbedder, made
shared, replaced = made("s", "shared", steps=[]), made("s", "replaced")
forking = multiprocessing.get_context("fork")
together = forking.Barrier(8, timeout=60)
def work():
    together.wait()
    with rm.connect_sync(sys.argv[1], embedder=AngleEmbedder()) as store:
        if together.wait() == 0:
            store.put_traces([shared])
        together.wait()
        for number in range(5):
            step = store.add_step(shared.id, thought=f"@{number}")
            calls = [store.record_tool_call(step.id, tool, {}) for tool in "ab"]
            os.write(1, f"{step.id} {calls[0].id} {calls[1].id} ".encode())
            store.put_traces([made("s", f"@{number}", tools="ba", id=replaced.id)])
            store.add_step(replaced.id, thought="more")
        assert store.find("shared")[0].trace.id == shared.id
workers = [forking.Process(target=work) for _ in range(8)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
assert [worker.exitcode for worker in workers] == [0] * 8"""


async def test_eight_processes_set_up_an_empty_database_and_share_a_trace(database, postgres):
    log_before = len(postgres.output())
    acknowledged = output_of(EIGHT_WORKERS, database).split()
    async with connect(database, embedder=AngleEmbedder()) as store:
        await assert_whole(store, acknowledged)
        (shared,) = [trace async for trace in store.iter_traces() if trace.task == "shared"]
    assert [step.step_number for step in shared.steps] == [*range(1, 41)] and len(acknowledged) == 120
    assert "deadlock" not in postgres.output()[log_before:]


async def test_an_upgrade_is_whole_or_nothing_and_a_newer_format_is_refused(postgres_url, monkeypatch):
    await fill(postgres_url, [rich_trace(0)])
    before, released = contents(postgres_url), _schema.MIGRATIONS
    with monkeypatch.context() as later:
        later.setattr(_schema, "MIGRATIONS", [*released, "CREATE TABLE $store.next ()", "SELECT 1 / 0"])
        with pytest.raises(StorageError, match="division by zero"):
            await connect(postgres_url)
        assert contents(postgres_url) == before
        _schema.MIGRATIONS.pop()
        assert await everything(postgres_url) == [rich_trace(0)] and "next" in tables(postgres_url)
    with pytest.raises(StorageFormatError, match=f"has format {len(released) + 1}"):
        await connect(postgres_url)


async def test_what_is_not_a_store_is_left_alone(postgres_url, postgres):
    sql(postgres_url, f"CREATE SCHEMA {postgres_url.rpartition('=')[2]} CREATE TABLE calls (mine text)")
    with pytest.raises(StorageFormatError, match="holds something else"):
        await connect(postgres_url)
    with pytest.raises(StorageError, match="holds no store"):
        await migrate(postgres_url, "copy.db")
    assert tables(postgres_url) == ["calls"]
    sql(postgres.url, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StorageError, match="encoding LATIN1"):
        await connect(postgres.url.removesuffix("postgres") + "latin")


async def test_a_role_that_owns_only_its_schema_is_told_what_to_ask_for(database, as_new_role, caplog):
    url = as_new_role(database) + "?schema=Team-1"
    with pytest.raises(StorageError, match="CREATE SCHEMA") as refusal:
        await connect(url)
    sql(database, remedy(refusal))
    async with connect(url, embedder=(embedder := AngleEmbedder())) as store:
        assert "CREATE EXTENSION vector" in caplog.text
        private = await store.start_trace("s", "private", generate_embedding=False)
        await store.put_traces([rich_trace(0), made("s", "private", id=private.id, steps=[])])
        assert [hit.trace.task for hit in await store.find("it broke")] == ["@0 task"]
        assert await store.get_pitfalls() and (await store.summarize())[0].runs == 2
        assert (await store.recall("@0 task")).trace_ids
        with pytest.raises(NotSupportedError, match="CREATE EXTENSION vector") as refusal:
            await store.get_similar_traces("@0")
    # Hosts often keep extensions in a schema of their own.
    sql(database, f"CREATE SCHEMA extensions; SET search_path = extensions; {remedy(refusal)}")
    async with connect(url, embedder=embedder) as store:
        with pytest.raises(NotSupportedError, match="GRANT USAGE") as refusal:
            await store.search_steps("@0")
    sql(database, remedy(refusal))
    async with connect(url, embedder=embedder) as store:
        assert [trace.task for trace in await store.get_similar_traces("@0")] == ["@0 task"]
        assert await store.reindex() == 3 and "private" not in embedder.texts


async def test_a_role_that_owns_nothing_is_told_what_to_ask_for(postgres_url, as_new_role):
    await fill(postgres_url, [rich_trace(0)])
    url = as_new_role(postgres_url)
    with pytest.raises(StorageError, match="GRANT SELECT ON") as refusal:
        await connect(url, read_only=True)
    sql(postgres_url, remedy(refusal))
    async with connect(url, embedder=AngleEmbedder()) as store:
        with pytest.raises(StorageError, match="GRANT SELECT, INSERT") as refusal:
            await store.start_trace("s", "@1")
        sql(postgres_url, remedy(refusal))
        with pytest.raises(StorageError, match="only the tables' owner"):
            await store.flush()
        async with connect(postgres_url, embedder=AngleEmbedder()) as owner:
            await owner.reindex()
        await store.put_traces([made("s", "@1 words", tools="a")])
        assert len(await store.find("@1 words")) == 2


async def test_a_read_only_client_reads_everything_and_changes_nothing(postgres_url):
    await fill(postgres_url, [trace := rich_trace(0)], AngleEmbedder())
    before = contents(postgres_url)
    async with connect(postgres_url, embedder=AngleEmbedder(), read_only=True) as store:
        assert len(await store.get_similar_traces("@0")) == len(await store.find("it broke")) == 1
        for write in (
            store.start_trace("s", "task"),
            store.add_step(trace.id),
            store.record_tool_call(trace.steps[0].id, "tool", {}),
            store.grade(trace.id, False),
            store.put_traces([made("s", "task")]),
            store.delete_trace(trace.id),
            store.migrate_tool_stats(),
            store.reindex(),
        ):
            with pytest.raises(StorageError, match="read_only=True"):
                await write
    assert contents(postgres_url) == before


async def test_a_replica_is_read_only_by_itself():
    with own_postgres(fsync="off") as primary:
        async with connect(primary.url, embedder=AngleEmbedder()) as store:
            await store.put_traces([rich_trace(0)])
            hits = await store.find("it broke")
        with own_postgres(replica_of=primary.url, fsync="off") as replica:
            async with connect(replica.url, embedder=AngleEmbedder()) as store:
                assert await store.find("it broke") == hits != []
                with pytest.raises(StorageError, match="itself read-only"):
                    await store.start_trace("s", "task")


async def test_one_store_is_known_by_any_address(postgres, pgbouncer_url):
    direct = postgres.url.replace("postgresql:", "postgres:") + "?" + pgbouncer_url.partition("?")[2]
    await fill(direct, [])
    with pytest.raises(InvalidInputError, match="same store"):
        await migrate(direct, pgbouncer_url)


async def test_a_stricter_default_isolation_changes_nothing(postgres_url, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c default_transaction_isolation=serializable")
    async with connect(postgres_url, embedder=None) as store:
        trace = await store.start_trace("s", "task")
        steps = await asyncio.gather(*(store.add_step(trace.id) for _ in range(12)))
        await asyncio.gather(*(store.record_tool_call(steps[0].id, "tool", {}) for _ in range(12)))
        assert sorted(step.step_number for step in steps) == [*range(1, 13)]
        assert (await engine_of(store).backend.tool_counts(False))[0].total_calls == 12


def test_a_missing_extra_is_named_and_recording_loads_no_numpy(postgres_url):
    code = """import asyncio, reasoning_memory as rm
sys.modules["psycopg_pool"] = None
try:
    rm.connect_sync(sys.argv[1])
except rm.ReasoningMemoryError as error:
    print(error)
del sys.modules["psycopg_pool"]
async def never_closed():
    await (await rm.connect(sys.argv[1])).start_trace("s", "task")
asyncio.run(never_closed())
assert "numpy" not in sys.modules"""
    assert "pip install 'reasoning-memory[postgres]'" in output_of(code, postgres_url)
