"""The contract for making vectors."""

import asyncio
from collections.abc import Sequence
from typing import Any

import pytest

from .._model.errors import EmbedderError, EmbedderMismatchError
from .._model.records import Capability, ReasoningStep, ReasoningTrace
from .._store.store import Store
from ._support import AngleEmbedder, Clients, Fixtures, cannot_use_own_embedder, made, read, refuses, tasks


async def _raise(texts: Sequence[str]) -> None:
    raise RuntimeError("out of order")


class EmbeddingContract(Fixtures):
    async def test_the_embedder_gets_real_texts_only(self, client: Store, angles: AngleEmbedder, session: str) -> None:
        trace = await client.start_trace(session, "the task")
        await client.start_trace(session, "unwanted", generate_embedding=False)
        await client.add_step(trace.id, thought="t", observation="o")
        await client.add_step(trace.id)
        late = await client.add_step(trace.id, action="late", generate_embedding=False)
        await client.record_tool_call(late.id, "tool", {}, result="seen", auto_observation=True)
        await client.flush()
        if await cannot_use_own_embedder(client):
            assert angles.texts == []
            return
        assert sorted(angles.texts) == ["Thought: t Observation: o", "the task"]
        await client.complete_trace(trace.id, generate_step_embeddings=True)
        await client.flush()
        assert angles.texts[2:] == ["Action: late Observation: seen"]

    async def test_a_repeated_text_is_embedded_once(self, client: Store, angles: AngleEmbedder, session: str) -> None:
        if await cannot_use_own_embedder(client):
            return
        for minute in range(2):
            await client.put_traces([made(session, "@0", minute)])
            await client.flush()
        assert sorted(angles.texts) == ["@0", "Thought: @0"]
        assert len(await client.search_steps("@0")) == 2

    async def test_a_search_that_does_not_wait_says_what_it_left_out(
        self, clients: Clients, angles: AngleEmbedder, session: str, caplog: pytest.LogCaptureFixture
    ) -> None:
        bare = await clients.open(None)
        if (
            await cannot_use_own_embedder(await clients.open(AngleEmbedder()))
            or Capability.LIST not in bare.capabilities
        ):
            return
        steps = [ReasoningStep(step_number=number, thought=f"@90 part {number}") for number in range(1, 261)]
        await bare.put_traces([made(session, "@0 chore", steps=steps)])
        client = await clients.open(angles)
        assert [hit.trace.task for hit in await client.find("by meaning @1", wait=False)] == ["@0 chore"]
        # A backend that cannot list tasks apart embeds everything before the query, and has nothing to say.
        left_steps_out = angles.texts.index("by meaning @1") < 260
        assert ("260 steps and later turns have no vector yet" in caplog.text) == left_steps_out
        async with asyncio.timeout(60):
            while len(angles.texts) < 262:  # The background task catches up.
                await asyncio.sleep(0.02)
        assert [hit.score > 0.45 for hit in await client.find("by meaning @91")] == [True]

    async def test_a_write_does_not_wait_for_the_embedder(
        self, client: Store, angles: AngleEmbedder, session: str
    ) -> None:
        if await cannot_use_own_embedder(client):
            return
        began, release = asyncio.Event(), asyncio.Event()

        async def stall(texts: Sequence[str]) -> None:
            began.set()
            await release.wait()

        angles.fault = stall
        try:
            await client.put_traces([trace := made(session, "@0")])
            await asyncio.wait_for(began.wait(), 30)
            # The text changes while its old form is being embedded, and the new one must win.
            await client.update_step(trace.steps[0].id, thought="@90")
        finally:
            release.set()
        assert [hit.similarity for hit in await client.search_steps("@90")] == [1]
        await client.update_step(trace.steps[0].id, thought="")
        assert await client.search_steps("@90", threshold=0) == []

    async def test_a_failing_embedder_costs_no_row(self, client: Store, angles: AngleEmbedder, session: str) -> None:
        angles.fault = _raise
        trace = await client.start_trace(session, "task")
        await client.add_step(trace.id, thought=(thought := "@0 " + "long " * 40_000))
        assert (await read(client, trace)).steps[0].thought == thought
        if await cannot_use_own_embedder(client):
            return
        for waiting in (client.flush(), client.search_steps("@0")):
            with pytest.raises(EmbedderError, match="out of order"):
                await waiting
        angles.fault = None
        assert len(await client.search_steps("@0", success_only=False)) == 1
        assert max(map(len, angles.texts)) < 10_000

    async def test_a_misbehaving_embedder_is_caught(self, client: Store, angles: AngleEmbedder, session: str) -> None:
        if await cannot_use_own_embedder(client):
            return
        answers: list[Any] = [[], [[1.0] * 3], [[0.0] * 8], [[float("nan")] * 8], [["a"] * 8], [[1.0] * 8] * 2]

        async def misbehave(texts: Sequence[str]) -> Any:
            return answers[0] if answers else None

        angles.fault = misbehave
        await client.put_traces([made(session, "@0", steps=[])])
        while answers:
            with pytest.raises(EmbedderError):
                await client.flush()
            del answers[0]
        assert tasks(await client.get_similar_traces("@0")) == ["@0"]

    @pytest.mark.parametrize("fault", ["refuses", "gives NaN", "hangs"])
    async def test_a_bad_text_is_set_aside_and_stops_no_search(
        self, clients: Clients, session: str, fault: str, caplog: pytest.LogCaptureFixture
    ) -> None:
        async def picky(texts: Sequence[str]) -> Any:
            if not any("bad" in text for text in texts):
                return None
            if fault == "hangs":
                await asyncio.Event().wait()
            if fault == "refuses":
                raise ValueError("not that one")
            return [[float("nan") if "bad" in text else 1.0] * 8 for text in texts]

        client = await clients.open(embedder := AngleEmbedder(), timeout=0.4 if fault == "hangs" else 30)
        if await cannot_use_own_embedder(client):
            return
        embedder.fault = picky
        traces = [made(session, f"@{n} {'bad' if n in (3, 17) else 'fine'}", steps=[]) for n in range(20)]
        await client.put_traces(traces)
        assert len(await client.get_similar_traces("@0", limit=50)) == 18
        assert [trace.task for trace in traces if str(trace.id) in caplog.text] == ["@3 bad", "@17 bad"]
        other = await clients.open(healthy := AngleEmbedder())
        assert len(await other.get_similar_traces("@0", limit=50)) == 18 and healthy.texts == ["@0"]
        await other.reindex()
        assert len(await other.get_similar_traces("@0", limit=50)) == 20

    async def test_an_embedder_that_never_answers_is_an_error(self, clients: Clients, session: str) -> None:
        client = await clients.open(embedder := AngleEmbedder(), timeout=0.1)
        if await cannot_use_own_embedder(client):
            return
        embedder.fault = lambda texts: asyncio.Event().wait()
        await client.put_traces([made(session, "@0")])
        with pytest.raises(EmbedderError, match="no answer in"):
            await client.get_similar_traces("@0")
        assert tasks(await (await clients.open(AngleEmbedder())).get_similar_traces("@0")) == ["@0"]

    async def test_a_private_text_never_reaches_the_embedder(
        self, client: Store, angles: AngleEmbedder, session: str
    ) -> None:
        if await cannot_use_own_embedder(client) or Capability.DELETE not in client.capabilities:
            return
        trace = await client.start_trace(session, "private task", generate_embedding=False)
        await client.add_step(trace.id, thought="private thought", generate_embedding=False)
        await client.add_step(trace.id, thought="open thought")
        whole = await read(client, trace)
        await client.put_traces([ReasoningTrace.model_validate_json(whole.model_dump_json())])
        await client.flush()
        await client.put_traces([made(session, "private task, made anew", id=trace.id, steps=whole.steps)])
        await client.reindex()
        assert "Thought: open thought" in angles.texts and "private" not in " ".join(angles.texts)

    async def test_rows_wait_for_a_client_with_an_embedder(self, clients: Clients, session: str) -> None:
        bare = await clients.open(None)
        await bare.put_traces([made(session, "@0", steps=[])])
        await bare.flush()
        if await cannot_use_own_embedder(await clients.open(AngleEmbedder())):
            return
        with pytest.raises(EmbedderError, match="no embedder"):
            await bare.get_similar_traces("@0")
        writer = await clients.open(first := AngleEmbedder())
        await writer.put_traces([made(session, "@1", steps=[])])
        await writer.close()
        assert first.texts == ["@1"]
        assert tasks(await (await clients.open(second := AngleEmbedder())).get_similar_traces("@0.1")) == ["@0", "@1"]
        assert second.texts == ["@0", "@0.1"]

    @pytest.mark.parametrize("dimensions", [8, 16])
    async def test_another_embedder_is_refused_until_reindex(
        self, client: Store, clients: Clients, session: str, dimensions: int
    ) -> None:
        if await refuses(client, Capability.SEARCH, "reindex") or await cannot_use_own_embedder(client):
            return
        await client.put_traces([made(session, "@0")])
        await client.flush()
        other = await clients.open(newcomer := AngleEmbedder("newcomer", dimensions))
        with pytest.raises(EmbedderMismatchError, match=r"angles.*newcomer.*reindex"):
            await other.get_similar_traces("@0")
        await other.put_traces([made(session, "@1")])
        with pytest.raises(EmbedderMismatchError):
            await other.flush()
        newcomer.fault = _raise
        with pytest.raises(EmbedderError):
            await other.reindex()
        assert tasks(await client.get_similar_traces("@0")) == ["@0", "@1"]
        newcomer.fault = None
        assert await other.reindex() == 4
        assert [hit.parent_task for hit in await other.search_steps("@0")] == ["@0", "@1"]
        with pytest.raises(EmbedderMismatchError):
            await client.search_steps("@0")
