"""What a recall asks of a server, where each question costs a round trip."""

import pytest

from reasoning_memory import connect
from tests.support.examples import AngleEmbedder, made
from tests.support.proxy import Proxy


@pytest.mark.parametrize("server", ["postgres", "bolt"])
async def test_a_recall_takes_few_round_trips_and_the_next_sees_a_new_run(server, request):
    url = request.getfixturevalue(f"{server}_url")
    async with Proxy(url) as proxy, connect(proxy.url, embedder=AngleEmbedder()) as store:
        await store.put_traces([old := made("s", "pick apples @10", tools=["pick"], lesson="Use a ladder.")])
        await store.recall("pick apples @0", wait=True)
        before = proxy.round_trips
        assert (await store.recall("pick apples @0")).trace_ids == [old.id]
        assert proxy.round_trips - before <= 32
        await store.put_traces([new := made("s", "press apples @0", 1, tools=["press"])])
        assert new.id in (await store.recall("press apples @0")).trace_ids


@pytest.mark.long
@pytest.mark.parametrize("server", ["postgres", "bolt"])
async def test_a_rare_filter_finds_its_runs_behind_thousands_of_nearer_ones(server, request):
    url = request.getfixturevalue(f"{server}_url")
    crowd = [made("s", f"@{number / 100}") for number in range(2100)]
    for run in crowd:
        run.steps[0].generate_embedding = False
    rare = [made("s", f"@{angle}", steps=[], metadata={"team": "rare"}) for angle in (40, 30, 50)]
    async with connect(url, embedder=AngleEmbedder()) as store:
        await store.put_traces(crowd + rare)
        hits = await store.find("near to @0.0", metadata={"team": "rare"}, wait=True)
        assert [hit.trace.task for hit in hits] == ["@30", "@40", "@50"]
        assert await store.search_steps("@0") == []
