"""The index of a backend that has none, or whose own is out of date and cannot be written."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from uuid import UUID

from .._embedding.queue import VectorQueue
from .._embedding.sifting import Sifter
from .._index.facets import canonical, group_key
from .._index.run_entry import counts_of, may_be_embedded
from .._model.records import ReasoningTrace, duration_ms_of
from ..backend import (
    Backend,
    Closeness,
    GroupSums,
    RunEntry,
    RunIndex,
    RunWords,
    TraceQuery,
    Vector,
    VectorQuery,
)
from .filters import passes

_RUNS_AT_ONCE = 200


@dataclass(frozen=True)
class ScanSource:
    """What all the scans of one store share."""

    backend: Backend
    vectors: VectorQueue
    #: Yields the whole traces that pass a query, newest first.
    traces: Callable[[TraceQuery], AsyncIterator[ReasoningTrace]]
    #: The vectors of passages, by passage id. There is nowhere to store them, so the client keeps them.
    passage_vectors: dict[UUID, Vector | None]


class ScanningIndex(RunIndex):
    """Answers the questions of one lookup by reading traces. `queries` are those that the lookup will search with.

    The methods come in the order in which the core calls them: `count_runs` reads what the searches then use.
    A search offers every passing run, for the core to rank.
    """

    def __init__(self, source: ScanSource, queries: Sequence[TraceQuery]) -> None:
        self._source = source
        self._queries = queries
        self._entries: dict[UUID, RunEntry] = {}
        #: The trace and the step number of each row that may have a vector.
        self._places: dict[UUID, tuple[UUID, int | None]] = {}

    async def waiting_runs(self) -> list[UUID]:
        return []

    async def update(self, ids: Sequence[UUID]) -> None:
        """Does nothing, since no entry outlasts the lookup."""

    async def count_runs(self, tokens: Sequence[str]) -> tuple[int, dict[str, int]]:
        runs, runs_with = 0, Counter[str]()
        async for trace in self._source.backend.scan_traces(None):
            entry = RunEntry.of(trace)
            runs += 1
            runs_with.update(token for token in tokens if any(entry.words.occurrences(token)))
            if any(passes(trace, query) for query in self._queries):
                self._entries[trace.id] = entry
                self._places[trace.id] = trace.id, None
                self._places |= {step.id: (trace.id, step.step_number) for step in trace.steps}
        return runs, runs_with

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
            stored = await self._source.backend.get_vectors(batch, with_steps=True)
            rows = [(*self._places[id], row) for id, row in stored.items() if id in self._places]
            # The backend knows best which rows must be kept from the embedder.
            private: dict[UUID, set[int | None]] = {id: set() for id in batch}
            for trace_id, number, row in rows:
                if row is None:
                    private[trace_id].add(number)
            rows += await self._passage_rows(private)
            found += [Closeness(id, number, float(row @ vector)) for id, number, row in rows if row is not None]
        return found

    async def totals(self, by: str | None, query: TraceQuery) -> list[GroupSums]:
        groups: dict[str, GroupSums] = {}
        async for trace in self._source.traces(query):
            add_totals(groups, _totals_of(trace, by))
        return list(groups.values())

    async def _passage_rows(self, private: dict[UUID, set[int | None]]) -> list[tuple[UUID, int | None, Vector | None]]:
        """The trace, step number and vector of each passage of these runs. A read-only client embeds none."""
        if self._source.backend.read_only:
            return []
        known = self._source.passage_vectors
        passages = [
            (id, passage) for id in private for passage in may_be_embedded(self._entries[id].passages, private[id])
        ]
        new = [passage for _, passage in passages if passage.id not in known]
        sifter = Sifter(self._source.vectors.require_embedder())
        await sifter.embed(list({passage.text for passage in new}))
        known.update({passage.id: sifter.vectors.get(passage.text) for passage in new})
        return [(id, passage.step_number, known[passage.id]) for id, passage in passages]


def add_totals(groups: dict[str, GroupSums], row: GroupSums) -> None:
    """Adds the row to the group that has an equal key. `groups` is keyed by the canonical text of the keys."""
    key = canonical(row.key)
    if earlier := groups.get(key):
        row = GroupSums._make([earlier.key, *map(sum, zip(earlier[1:], row[1:], strict=True))])
    groups[key] = row


def _totals_of(trace: ReasoningTrace, by: str | None) -> GroupSums:
    counts, duration_ms = counts_of(trace), duration_ms_of(trace)
    tokens = counts.prompt_tokens + counts.completion_tokens
    return GroupSums(
        group_key(trace, by),
        1,
        int(trace.success is True),
        int(trace.success is False),
        *counts,
        timed_runs=int(duration_ms is not None),
        total_duration_ms=duration_ms or 0,
        runs_with_tokens=int(tokens > 0),
        squared_tool_calls=counts.tool_calls**2,
        squared_tokens=tokens**2,
        squared_duration_ms=(duration_ms or 0) ** 2,
    )
