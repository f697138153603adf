"""The contract for search."""

from typing import Any

import pytest

from .._model.records import Capability, ReasoningStep, ToolCall, ToolCallStatus
from .._store.store import Store
from ._support import AngleEmbedder, Clients, Fixtures, cannot_search, cannot_use_own_embedder, made, refuses, tasks


class SearchingContract(Fixtures):
    async def test_with_any_embedder_a_text_is_closest_to_itself(
        self, client: Store, clients: Clients, session: str
    ) -> None:
        if await cannot_search(client):
            return
        train, soup, other = "book the night train", "cook a lentil soup", await clients.open(AngleEmbedder())
        old, new = made(session, train, 0, ["book"]), made(session, train, 1, ["book"], outcome="booked")
        theirs = made(session, soup, 2, ["stir"], user_identifier="ann")
        private = made(session, train, 3, steps=[], generate_embedding=False)
        await other.put_traces([old, new, theirs, private, made(session, train, 4, success=False)])

        found = await client.get_similar_traces(train, threshold=0)
        assert [trace.id for trace in found] == [new.id, old.id, theirs.id]
        assert found[0].metadata["similarity"] == pytest.approx(1, abs=0.01) != found[2].metadata["similarity"]
        assert tasks(await client.get_similar_traces(train, limit=1, threshold=0, user_identifier="ann")) == [soup]
        assert [hit.parent_task for hit in await client.search_steps(f"Thought: {soup}", limit=1)] == [soup]
        assert "booked" in await client.get_context(train)
        assert [tool.name for tool in await client.suggest_tools(soup, limit=1)] == ["stir"]

        await other.complete_trace(new.id, success=False)
        assert await other.reindex() == 8
        assert [trace.id for trace in await client.get_similar_traces(train, threshold=0)] == [old.id, theirs.id]

    async def test_similarity_is_one_plus_cosine_over_two(self, client: Store, session: str) -> None:
        if await cannot_use_own_embedder(client):
            return
        assert await client.get_similar_traces("@0") == []
        # 53.13 degrees is a cosine of 0.6.
        await client.put_traces([made(session, f"@{angle}", metadata={"own": 1}) for angle in (180, 0, 90, 53.130102)])
        traces = await client.get_similar_traces("@0", threshold=0)
        assert [trace.metadata for trace in traces] == [{"own": 1, "similarity": value} for value in (1, 0.8, 0.5, 0)]
        assert [hit.similarity for hit in await client.search_steps("@0", threshold=0)] == [1, 0.8, 0.5, 0]
        for threshold, count in ((0.79, 2), (0.81, 1), (1, 1)):
            assert len(await client.get_similar_traces("@0", threshold=threshold)) == count
            assert len(await client.search_steps("@0", threshold=threshold)) == count

    @pytest.mark.parametrize("crowd", [200, 1500])
    async def test_filters_come_before_ranking(self, client: Store, session: str, crowd: int) -> None:
        if await cannot_use_own_embedder(client):
            return
        near = [made(session, f"@{n / 100}", user_identifier="a", success=False) for n in range(crowd)]
        far = [made(session, f"@{angle}", user_identifier="b") for angle in (40, 41, 42)]
        await client.put_traces(near + far)
        filters: list[dict[str, Any]] = [{"success_only": False, "user_identifier": "b"}, {"success_only": True}]
        for options in filters:
            assert tasks(await client.get_similar_traces("@0", limit=3, **options)) == tasks(far)
            assert [hit.parent_task for hit in await client.search_steps("@0", limit=3, **options)] == tasks(far)
        assert len(await client.get_similar_traces("@0", limit=70, success_only=False)) == 70
        for nobody in ("", "c"):
            assert await client.get_similar_traces("@0", success_only=False, user_identifier=nobody) == []

    async def test_equal_matches_come_newest_first(self, client: Store, session: str) -> None:
        if await cannot_use_own_embedder(client):
            return
        await client.put_traces([made(session, f"@7 {minute}", minute) for minute in (2, 4, 1, 3)])
        assert tasks(await client.get_similar_traces("@0", limit=2)) == ["@7 4", "@7 3"]

    async def test_steps_come_with_their_calls_and_parent(self, client: Store, session: str) -> None:
        if await cannot_search(client):
            return
        await client.put_traces([trace := made(session, "@0", tools=["b", "a"], outcome="done")])
        (hit,) = await client.search_steps("Thought: @0")
        assert (hit.parent_task, hit.parent_outcome, hit.parent_success) == ("@0", "done", True)
        assert (hit.step.trace_id, [call.tool_name for call in hit.step.tool_calls]) == (trace.id, ["b", "a"])

    async def test_search_sees_another_clients_changes(self, client: Store, clients: Clients, session: str) -> None:
        if await cannot_use_own_embedder(client):
            return
        other = await clients.open(AngleEmbedder())
        first, second, third = (made(session, f"@{angle}") for angle in (1, 2, 3))
        await other.put_traces([first, third])
        assert tasks(await client.get_similar_traces("@0", limit=2)) == ["@1", "@3"]
        await other.put_traces([second])
        assert tasks(await client.get_similar_traces("@0", limit=2)) == ["@1", "@2"]
        await other.complete_trace(first.id, success=False)
        assert tasks(await client.get_similar_traces("@0", limit=1)) == ["@2"]
        await other.put_traces([made(session, "@4", id=second.id)])
        assert tasks(await client.get_similar_traces("@0", limit=1)) == ["@3"]
        if Capability.DELETE in other.capabilities:
            await other.delete_trace(third.id)
            assert tasks(await client.get_similar_traces("@0", limit=1)) == ["@4"]
            assert [hit.parent_task for hit in await client.search_steps("@0")] == ["@4"]

    async def test_context_is_bounded_prompt_text(self, client: Store, session: str) -> None:
        await client.put_traces([made(session, "@0 book\n### it " + "x" * 50_000, tools=["search"], outcome="booked")])
        if Capability.SEARCH not in client.capabilities:
            assert await client.get_context("@0") == ""
        if await cannot_use_own_embedder(client):
            return
        context = await client.get_context("@0")
        assert all(part in context for part in ("@0 book ### it", "search", "booked")) and len(context) < 2000
        assert await client.get_context("@170") == await client.get_context("@0", user_identifier="other") == ""

    async def test_suggestions_are_the_tools_that_worked(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.SEARCH, "suggest_tools", "task") or await cannot_use_own_embedder(client):
            return
        descriptions = {"far": "@100", "close": "@5"}
        assert await client.suggest_tools("@0") == []
        assert [tool.name for tool in await client.suggest_tools("@0", descriptions=descriptions)] == ["close", "far"]
        failing = [ToolCall(tool_name=name, status=ToolCallStatus.ERROR) for name in ("flaky", "broken")]
        good = made(session, "@1", tools=["flaky", "solid"])
        await client.put_traces(
            [
                good,
                made(session, "@2", steps=[ReasoningStep(tool_calls=failing)], success=False),
                made(session, "@3", tools=["useless"], success=False),
                made(session, "@170", tools=["unrelated"]),
            ]
        )
        solid, flaky = await client.suggest_tools("@0")
        assert (solid.name, solid.trace_ids, flaky.name) == ("solid", [good.id], "flaky")
        assert solid.score > flaky.score > 0
        assert await client.suggest_tools("@0", user_identifier="other") == []
        best = await client.suggest_tools("@0", limit=1, descriptions={"solid": "@80", "far": "@70"})
        assert [tool.name for tool in best] == ["solid"]
        assert [tool.score for tool in await client.suggest_tools("?", descriptions={"+": ""})] == [1]  # No words.
