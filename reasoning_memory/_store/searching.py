"""The store's methods that search by meaning, and look after the vectors that this takes."""

from collections.abc import Mapping

from .._embedding.queue import Texts
from .._model import checks as check
from .._model.protocol import ReasoningStore
from .._model.records import Capability, ReasoningStepWithContext, ReasoningTrace, ToolSuggestion
from .._redaction.intake import without_steps
from .._runtime.progress import Progress
from .._search.context import context_text
from .engine import Engine


class SearchingMethods(ReasoningStore):
    """A search first waits for the vectors that it needs, so it sees every write that has returned."""

    _engine: Engine

    async def get_similar_traces(
        self,
        task: str,
        *,
        limit: int = 5,
        success_only: bool = True,
        threshold: float = 0.7,
        user_identifier: str | None = None,
    ) -> list[ReasoningTrace]:
        """Gives the traces whose task is closest in meaning, best first and without their steps.

        Each has its similarity, (1 + cosine) / 2, in `metadata["similarity"]`.

        Args:
            task: The text to compare with.
            limit: The most traces to give.
            success_only: False includes failed and ungraded traces.
            threshold: The lowest similarity to accept, from 0 to 1.
            user_identifier: Only this user's traces, or with "" those that have no user.

        Raises:
            InvalidInputError: The text is empty, or a number is out of range.
            EmbedderError: The embedder is absent or failed, or is not the one that made the store's vectors.
            NotSupportedError: The store lacks the `search` capability.
        """
        backend = self._engine.require(Capability.SEARCH, "get_similar_traces")
        query = await self._engine.similarity.query(
            task, limit, True if success_only else None, threshold, user_identifier
        )
        hits = await backend.nearest_traces(query) if query.limit else []
        for trace, similarity in hits:
            trace.metadata["similarity"] = similarity
        return [without_steps(trace) for trace, _ in hits]

    async def search_steps(
        self,
        query: str,
        *,
        limit: int = 10,
        success_only: bool = True,
        threshold: float = 0.7,
        user_identifier: str | None = None,
    ) -> list[ReasoningStepWithContext]:
        """Gives the steps that are closest in meaning to `query`, best first, with their calls and their trace's task.

        It takes the keywords of `get_similar_traces`, and raises the same errors.
        """
        backend = self._engine.require(Capability.SEARCH, "search_steps")
        nearest = await self._engine.similarity.query(
            query, limit, True if success_only else None, threshold, user_identifier, Texts.STEPS
        )
        return await backend.nearest_steps(nearest) if nearest.limit else []

    async def get_context(self, query: str, *, max_traces: int = 3, user_identifier: str | None = None) -> str:
        """Gives up to `max_traces` similar successful traces as text for a prompt, in at most 8,000 characters.

        The text is "" if there are none, or if the store lacks the `search` capability. `user_identifier` and the
        other errors are those of `get_similar_traces`.
        """
        if Capability.SEARCH not in self._engine.require().capabilities:
            return ""
        limit = check.count(max_traces, "max_traces")
        return context_text(await self._engine.similarity.successful_examples(query, limit, user_identifier))

    async def suggest_tools(
        self,
        task: str,
        *,
        limit: int = 5,
        descriptions: Mapping[str, str] | None = None,
        user_identifier: str | None = None,
    ) -> list[ToolSuggestion]:
        """Gives the tools that worked on similar tasks, best first. The scores of all candidates add up to 1.

        It learns from the 150 most similar successful runs, and failed calls on similar tasks count against a tool.

        Args:
            task: The task at hand.
            limit: The most tools to give.
            descriptions: Each candidate's name and description. With it, only these tools are ranked.
            user_identifier: Learn only from this user's traces, or with "" from those that have no user.

        It raises the errors of `get_similar_traces`.
        """
        self._engine.require(Capability.SEARCH, "suggest_tools")
        return await self._engine.suggester.suggest(task, check.count(limit, "limit"), descriptions, user_identifier)

    async def reindex(self, *, progress: Progress | None = None) -> int:
        """Makes every vector again with this client's embedder, and gives the number of traces and steps.

        `progress` is that of `flush`.

        Raises:
            EmbedderError: The embedder is absent or failed. If it fails at once, the old vectors stay.
            NotSupportedError: The store lacks the `search` capability.
        """
        self._engine.require(Capability.SEARCH, "reindex")
        count = await self._engine.vectors.reindex(progress)
        await self._engine.lessons.embed(again=True)
        return count

    async def flush(self, *, progress: Progress | None = None) -> None:
        """Waits until every row that wants a vector has one. With no embedder it returns at once.

        `progress(done, total)` is called as the work goes on. It runs on the store's loop, so it must not block.

        Raises:
            EmbedderError: The embedder failed, or is not the one that made the store's vectors.
            StorageError: Rows wait, and the store is read-only.
        """
        self._engine.require()
        await self._engine.flush(progress)
