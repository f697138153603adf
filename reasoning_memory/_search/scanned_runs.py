"""Stands in for a backend's index during one search, by reading every trace."""

from collections import Counter
from collections.abc import Sequence
from typing import Self
from uuid import UUID

from .._embedding.queue import VectorQueue
from .._embedding.sifting import Sifter
from .._index.run_entry import may_be_embedded
from ..backend import Backend, Closeness, RunEntry, RunWords, TraceQuery, Vector, VectorQuery
from .filters import passes

_RUNS_AT_ONCE = 200


class ScannedRuns:
    """Has the methods of `RunIndex` that `find` uses. It offers every run that passes, and leaves ranking to `find`."""

    def __init__(self, backend: Backend, vectors: VectorQueue, passage_vectors: dict[UUID, Vector | None]) -> None:
        self._backend = backend
        self._vectors = vectors
        self._passage_vectors = passage_vectors
        self._runs = 0
        self._runs_with = Counter[str]()
        self._entries: dict[UUID, RunEntry] = {}
        #: The trace and the step number of each row that may have a vector.
        self._places: dict[UUID, tuple[UUID, int | None]] = {}

    async def scan(self, tokens: Sequence[str], queries: Sequence[TraceQuery]) -> Self:
        """Counts the tokens over all runs, and keeps the entries of those that pass any of the queries."""
        async for trace in self._backend.scan_traces(None):
            entry = RunEntry.of(trace)
            self._runs += 1
            self._runs_with.update(token for token in tokens if any(entry.words.occurrences(token)))
            if any(passes(trace, query) for query in queries):
                self._entries[trace.id] = entry
                self._places[trace.id] = trace.id, None
                self._places |= {step.id: (trace.id, step.step_number) for step in trace.steps}
        return self

    async def count_runs(self, tokens: Sequence[str]) -> tuple[int, dict[str, int]]:
        return self._runs, self._runs_with

    async def best_by_words(self, tokens: Sequence[str], query: TraceQuery, limit: int) -> list[UUID]:
        return list(self._entries)

    async def words_of(self, ids: Sequence[UUID]) -> dict[UUID, RunWords]:
        return {id: self._entries[id].words for id in ids}

    async def nearest_runs(self, nearest: VectorQuery, query: TraceQuery) -> list[UUID]:
        return list(self._entries)

    async def closeness(self, vector: Vector, ids: Sequence[UUID]) -> list[Closeness]:
        found = []
        for start in range(0, len(ids), _RUNS_AT_ONCE):
            batch = ids[start : start + _RUNS_AT_ONCE]
            stored = await self._backend.get_vectors(batch, with_steps=True)
            rows = [(*self._places[id], row) for id, row in stored.items() if id in self._places]
            # The backend knows best which rows must be kept from the embedder.
            private: dict[UUID, set[int | None]] = {id: set() for id in batch}
            for trace_id, number, row in rows:
                if row is None:
                    private[trace_id].add(number)
            rows += await self._passage_rows(private)
            found += [Closeness(id, number, float(row @ vector)) for id, number, row in rows if row is not None]
        return found

    async def _passage_rows(self, private: dict[UUID, set[int | None]]) -> list[tuple[UUID, int | None, Vector | None]]:
        """There is nowhere to store these vectors, so the client keeps them. A read-only one does without."""
        if self._backend.read_only:
            return []
        passages = [
            (id, passage) for id in private for passage in may_be_embedded(self._entries[id].passages, private[id])
        ]
        new = [passage for _, passage in passages if passage.id not in self._passage_vectors]
        sifter = Sifter(self._vectors.require_embedder())
        await sifter.embed(list({passage.text for passage in new}))
        self._passage_vectors.update({passage.id: sifter.vectors.get(passage.text) for passage in new})
        return [(id, passage.step_number, self._passage_vectors[passage.id]) for id, passage in passages]
