import json
import random
import subprocess
import time

import pytest

from reasoning_backends.nams.testing import FakeNams
from reasoning_memory import InvalidInputError, connect, connect_sync, migrate
from reasoning_memory._model.records import calls_of
from tests.conftest import LONG
from tests.support.examples import AngleEmbedder, command, everything, fill, made, program, rich_trace

TRACES = [rich_trace(number) for number in range(5)]


@pytest.fixture
def target(request, url, nams):
    """A second store of the kind that is named."""
    if request.param == "bolt":
        yield request.getfixturevalue("bolt_current_url" if url.startswith("bolt") else "bolt_url")
        return
    if request.param == "postgres":
        yield request.getfixturevalue("postgres_url") + "_target"
        return
    with FakeNams() as service:
        yield "target.db" if request.param == "sqlite" else f"{service.url}?ledger=target-ledger.db"


@pytest.mark.parametrize("target", ["sqlite", "bolt", "postgres", "ledger"], indirect=True)
async def test_every_pair_of_stores(url, target):
    await fill(url, TRACES)
    dry = await migrate(url, target, dry_run=True, embedder=None)
    assert (dry.copied, await everything(target)) == (5, [])
    report = await migrate(url, target, verify=True, embedder=None)
    assert (report.copied, report.mismatched, report.lost_fields) == (5, [], [])
    again = await migrate(url, target, embedder=None)
    assert (again.copied, again.unchanged) == (0, 5)
    assert await everything(target) == await everything(url) == TRACES


async def test_only_changes_and_chosen_sessions_are_copied():
    async with connect("source.db", embedder=None) as source:
        await source.put_traces(TRACES)
        with connect_sync("target.db", embedder=None) as target:
            assert (await migrate(source, target, sessions=["session 1"])).copied == 2
            await source.complete_trace(TRACES[1].id, success=True)
            assert (await migrate(source, target, dry_run=True, verify=True)).mismatched == [
                TRACES[n].id for n in (0, 1, 2, 4)
            ]
            assert (await migrate(source, target)).unchanged == 1
            assert target.get_trace(TRACES[1].id).success
            with pytest.raises(InvalidInputError, match="no traces in the session 'typo'"):
                await migrate(source, target, sessions=["typo"])


@pytest.mark.parametrize("url", ["bolt", "postgres"], indirect=True)
async def test_vectors_are_carried_there_and_back(url):
    async with connect("source.db", embedder=AngleEmbedder()) as source:
        await source.put_traces(TRACES)
        await source.start_trace("s", "private", generate_embedding=False)
    embedder = AngleEmbedder()
    for source, target in (("source.db", url), (url, "back.db")):
        assert (await migrate(source, target, embedder=embedder)).vectors_carried == 10
        async with connect(target, embedder=embedder) as store:
            assert [trace.task for trace in await store.get_similar_traces("@2.9")] == ["@3 task", "@0 task"]
    assert embedder.texts == ["@2.9"] * 2


async def test_a_target_with_another_embedder_embeds_again():
    await fill("source.db", TRACES, AngleEmbedder())
    await fill("target.db", [made("s", "own")], other := AngleEmbedder("other", 4))
    report = await migrate("source.db", "target.db", embedder=other)
    assert report.vectors_carried == 0 and "@4 task" in other.texts


async def test_the_same_or_a_missing_source_is_refused(bolt_url, tmp_path):
    with pytest.raises(InvalidInputError, match="same store"):
        await migrate(bolt_url, bolt_url.replace("bolt://", "neo4j://"))
    with pytest.raises(InvalidInputError, match="does not exist"):
        await migrate("typo.db", "target.db")
    assert list(tmp_path.iterdir()) == []


async def test_nams_without_a_ledger_names_the_loss_and_never_doubles(nams):
    await fill("source.db", [*TRACES, made("session 0", "twin", 7, ["a"]), made("session 0", "twin", 8, ["a"])])
    refusal = command("migrate", "source.db", nams.url, status=1).stderr
    assert all(name in refusal for name in ("trace.task", "call.error", "step.metadata", "--allow-loss"))
    assert "step.thought" not in refusal and await everything(nams.url) == []
    for copied in (7, 0):
        assert (await migrate("source.db", nams.url, allow_loss=True)).copied == copied
        assert [(len(trace.steps), len(calls_of(trace))) for trace in await everything(nams.url)] == [(8, 8), (4, 4)]
    assert [(await migrate(nams.url, "back.db", embedder=None)).copied for _ in range(2)] == [2, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "url",
    ["sqlite", "ledger", "nams", *(pytest.param(server, marks=pytest.mark.long) for server in ("bolt", "postgres"))],
    indirect=True,
)
async def test_a_killed_migration_resumes(url):
    target, keeps_traces = url, not url.endswith("/v1")
    count = 60 if "nams" in target else 3000 if LONG else 1500
    await fill("source.db", traces := [rich_trace(number) for number in range(count)])
    arguments = ["migrate", "source.db", target, "--embedder", "none", "--allow-loss"]
    async with connect(target, embedder=None) as store:
        with subprocess.Popen([program("reasoning-memory"), *arguments], stderr=subprocess.DEVNULL) as process:
            while not await store.get_session_traces("session 0", limit=1):
                assert process.poll() is None
            time.sleep(random.uniform(0, 0.03))
            process.kill()
    report = json.loads(command(*arguments, "--verify", "--json").stdout)
    assert report["copied"] > 0 and report["mismatched"] == []
    copies = await everything(target)
    assert sum(len(trace.steps) + len(calls_of(trace)) for trace in copies) == 4 * count
    assert not keeps_traces or sorted(copies, key=lambda trace: trace.started_at) == traces


async def test_a_trace_that_nams_refuses_does_not_stop_the_rest(ledger_url):
    await fill("source.db", TRACES[:1])
    with pytest.raises(InvalidInputError, match=r"ledger\.db does not exist"):
        await migrate(ledger_url, "back.db")
    await migrate("source.db", ledger_url)
    await fill("source.db", [TRACES[0].model_copy(update={"success": False}), TRACES[1]])
    with pytest.raises(InvalidInputError, match=f"1 refused, first {TRACES[0].id}"):
        await migrate("source.db", ledger_url)
    assert await everything(ledger_url) == TRACES[:2]
