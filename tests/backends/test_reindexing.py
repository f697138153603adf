"""An index that an earlier release made holds other kinds of error and fewer facets, so it is never believed."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import timedelta
from uuid import NAMESPACE_URL, uuid5

import pytest

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall, connect
from reasoning_memory._store.engine_access import engine_of
from tests.backends.test_upgrades import KILL_AT_A_STATEMENT
from tests.support.examples import START, AngleEmbedder, everything, python
from tests.support.neo4j_server import cypher
from tests.support.postgres_server import program, sql
from tests.test_promises import GRADED, SAMPLES, assert_index_opens_whole, load_graph

OLD_KINDS = "UPDATE run_failures SET pattern = 'an old kind'; UPDATE failure_totals SET pattern = 'an old kind'"


def mended_run(number):
    """The newest samples hold two of these, so it must not change."""
    id, at = uuid5(NAMESPACE_URL, f"mended {number}"), START + timedelta(days=number)
    error = (
        "Exit code 1\nsrc/a.py:3: in <module>\nModuleNotFoundError: No module named 'boto3'\nmake: *** [all] Error 1"
    )
    steps = []
    for position, (command, failure) in enumerate([("make", error), ("pip install boto3", None), ("make", None)], 1):
        step = ReasoningStep(id=uuid5(id, str(position)), trace_id=id, step_number=position, created_at=at)
        call = ToolCall(
            id=uuid5(step.id, "call"),
            step_id=step.id,
            tool_name="sh",
            arguments={"command": command},
            created_at=at,
            error=failure,
            status="error" if failure else "success",
        )
        steps.append(step.model_copy(update={"tool_calls": [call]}))
    fields = {"session_id": "s", "task": "@1 build", "user_identifier": "ann", "metadata": {"scope": "shop"}}
    return ReasoningTrace(id=id, started_at=at, steps=steps, **fields)


def load_dump(database, name):
    psql = [program("psql"), database, "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"]
    subprocess.run([*psql, "--file", SAMPLES / name], check=True, stdout=subprocess.DEVNULL)
    return f"{database}?schema=graded"


def old_file():
    path = shutil.copy(SAMPLES / "sqlite-2.db", ".")
    with closing(sqlite3.connect(path)) as db:
        db.executescript(OLD_KINDS)
    return path


@pytest.fixture(params=["sqlite", "bolt", "postgres"])
def old_store(request):
    """A released sample, with its kinds changed to what the present rules would not give."""
    if request.param == "sqlite":
        return old_file()
    if request.param == "bolt":
        url = load_graph(request.getfixturevalue("bolt_url"), "graph-2.cypher")
        cypher(url, "MATCH (f:ReasoningFailure) SET f.pattern = 'an old kind'")
    else:
        sql(url := load_dump(request.getfixturevalue("database"), "postgres-1.sql"), OLD_KINDS)
    return url


async def assert_is_not_stale(url, **options):
    async with connect(url, embedder=None, **options) as store:
        for among in ({}, {"scope": ""}):
            assert [(each.pattern, each.count) for each in await store.get_pitfalls(**among)] == [("it broke", 2)]
        assert len(await store.list_traces(scope="")) == 2


async def test_an_old_index_is_made_again_and_its_vectors_are_kept(old_store):
    await assert_is_not_stale(old_store, read_only=True)
    await (await connect(old_store, embedder=None)).close()  # Upgraded, and not yet indexed.
    await assert_is_not_stale(old_store, read_only=True)
    await assert_is_not_stale(old_store)
    await assert_is_not_stale(old_store, read_only=True)
    await assert_index_opens_whole(old_store)


@pytest.mark.parametrize("statement", ["DROP TABLE failure_totals", "INSERT INTO run_failures"])
async def test_indexing_again_resumes_after_a_kill(statement):
    code = KILL_AT_A_STATEMENT + 'rm.connect_sync("sqlite-2.db", embedder=None).get_pitfalls()'
    path = old_file()
    assert subprocess.run(python(code, statement)).returncode == -9
    await assert_is_not_stale(path)
    await assert_index_opens_whole(path)


async def test_an_older_backends_own_kinds_are_not_used(indexed_url):
    async with connect(indexed_url, embedder=None) as store:
        await store.put_traces(GRADED)
        await store.summarize()
        entries = engine_of(store).backend.run_index.data.entries
        for entry in entries.values():
            entry.failures[:] = [("book", "an old kind", False, 1, 0)]
        assert [each.pattern for each in await store.get_pitfalls("book", scope="")] == ["it broke"]


@pytest.mark.parametrize("backend", ["sqlite", "bolt", "postgres"])
async def test_the_newest_samples_hold_what_the_rules_give(backend, request):
    """If this fails after a change to the rules, stores need a migration that indexes them again."""
    if backend == "sqlite":
        url = shutil.copy(SAMPLES / "sqlite-3.db", ".")
    elif backend == "bolt":
        url = load_graph(request.getfixturevalue("bolt_url"), "graph-3.cypher")
    else:
        url = load_dump(request.getfixturevalue("database"), "postgres-2.sql")
    assert await everything(url) == [*GRADED, mended_run(1), mended_run(2)]
    async with connect(url, embedder=(embedder := AngleEmbedder())) as store:
        assert [hit.excerpt for hit in await store.find("ask first", metadata={"model": "m"})][:1] == ["Ask first."]
        assert embedder.texts == ["ask first"]
        await store.put_traces([mended_run(3)])
        (pitfall,) = await store.get_pitfalls("sh", user_identifier="ann", scope="shop")
        assert (pitfall.pattern, pitfall.recovered) == ("ModuleNotFoundError: No module named 'boto3'", 3)
        assert "Confirmed by 3 runs" in pitfall.fix
