"""Search by meaning: turns a text into a vector query, and fetches the traces that it finds."""

from collections.abc import Callable
from typing import Any

from .._embedding.queue import Texts, VectorQueue
from .._model import checks as check
from .._model.records import ReasoningTrace
from ..backend import Backend, VectorQuery

DEFAULT_THRESHOLD = 0.7


class SimilaritySearch:
    """Prepares searches by meaning. `clean(value, what)` redacts a query as the store redacts its rows."""

    def __init__(self, backend: Backend, vectors: VectorQueue, clean: Callable[[Any, str], Any]) -> None:
        self.backend = backend
        self.vectors = vectors
        self.clean = clean

    async def query(
        self,
        text: str,
        limit: int,
        success: bool | None,
        threshold: float,
        user_identifier: str | None,
        among: Texts = Texts.TASKS,
    ) -> VectorQuery:
        """Checks the arguments, waits until the texts to search among have their vectors, and embeds the text."""
        return VectorQuery(
            limit=check.count(limit, "limit"),
            threshold=check.threshold(threshold),
            success=success,
            user_identifier=check.user_filter(user_identifier),
            vector=await self.vectors.for_search(self.clean(check.text(text, "The query"), "The query"), among),
        )

    async def successful_examples(self, task: str, limit: int, user_identifier: str | None) -> list[ReasoningTrace]:
        """Similar successful traces with their steps, best first."""
        query = await self.query(task, limit, True, DEFAULT_THRESHOLD, user_identifier)
        ids = [trace.id for trace, _ in await self.backend.nearest_traces(query)] if query.limit else []
        whole = {trace.id: trace for trace in await self.backend.get_traces(ids, with_steps=True)}
        return [whole[id] for id in ids if id in whole]
