"""Filtered nearest-neighbour search. Similarities always come from the full vectors.

Many Python builds cannot load SQLite extensions, so search is numpy. A client holds each vector's code and the traces'
filters in arrays, and catches up from append-only logs, so no write forces a reload. Full vectors are read as
needed into a bounded cache.

If few rows pass the filter, all are scored. Otherwise the closest codes are scored first. The worst result so far
bounds how different a better row's code can plausibly be, and every row within that bound is then scored. So data with
no close neighbours makes the search slower, and not less accurate. Tool suggestions, `find` and `recall` use a
tighter bound, since the last of their many neighbours hardly counts.
"""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from reasoning_memory import EmbedderMismatchError, ReasoningStepWithContext, ReasoningTrace
from reasoning_memory.backend import Closeness, SimilarRun, TraceQuery, Vector, VectorQuery
from reasoning_memory.backend.sqlite_file import IN_LIST, list_parameter

from . import _codes as codes
from . import _reads as reads
from ._index import VectorIndex
from ._passing import TraceFilters
from ._postings import WordRanker
from ._subsets import Positions, Subset

# Up to this many rows that pass the filter, all are scored. Beyond it, the codes pick those worth scoring.
_SCORE_ALL_UP_TO = 20_000
_FIRST_ROUND = 200
# How far past the last place a search looks, in standard deviations of the codes' distance. With the wide margin, a row
# at the very edge is missed once in 1,000 searches. The last of many neighbours hardly counts in a ranking.
_WIDE_MARGIN = 3.1
_NARROW_MARGIN = 1.0
_SAMPLE_STRIDE = 7
_ROUNDING_MARGIN = 1e-5
_TIES_WORTH_SORTING = 100
# A search reads a few hundred rows from all over the file. Only a client that keeps searching gets this memory.
_LARGER_CACHE = "PRAGMA cache_size = -96000"
_KINDS = ("trace", "step", "passage")
#: Each gives a trace's id, a step's number and a vector's `seq`, from indexes alone where it can.
_VECTORS_OF_RUNS = {
    "trace": f"SELECT id, NULL, seq FROM traces CROSS JOIN trace_vectors ON owner = key WHERE id {IN_LIST}",
    **{
        kind: f"""SELECT t.id, r.step_number, v.seq FROM traces t CROSS JOIN {kind}s r ON r.trace = t.key
            CROSS JOIN {kind}_vectors v ON v.owner = r.key WHERE t.id {IN_LIST}"""
        for kind in ("step", "passage")
    },
}


class _Hit(NamedTuple):
    """A row that was found: its similarity, and the id of its trace as it is stored."""

    similarity: float
    trace_id: str


class Searcher:
    """Belongs to one connection's thread, and runs inside its read transactions."""

    def __init__(self) -> None:
        self._filters = TraceFilters()
        self._indexes: dict[str, VectorIndex] = {}
        self._generation = -1
        self._words = WordRanker()

    def traces(self, db: Connection, query: VectorQuery) -> list[tuple[ReasoningTrace, float]]:
        hits = self._nearest(db, "trace", query, _filter_of(query))
        found = reads.traces(db, f"WHERE key {IN_LIST}", list_parameter(hits), with_steps=False)
        return [(found[key], hit.similarity) for key, hit in hits.items()]

    def similar_runs(self, db: Connection, query: VectorQuery) -> list[SimilarRun]:
        hits = self._nearest(db, "trace", query, _filter_of(query), _NARROW_MARGIN)
        keys = list_parameter(hits)
        runs = {
            key: SimilarRun(UUID(id), task, np.frombuffer(vector, "<f4"), hits[key].similarity, [])
            for key, id, task, vector in db.execute(
                f"SELECT key, id, task, vector FROM traces JOIN trace_vectors ON owner = key WHERE key {IN_LIST}", keys
            )
        }
        for key, tool, status in db.execute(
            f"SELECT s.trace, tool_name, status FROM steps s JOIN calls c ON c.step = s.key WHERE s.trace {IN_LIST}",
            keys,
        ):
            runs[key].calls.append((tool, status))
        return [runs[key] for key in hits]

    def steps(self, db: Connection, query: VectorQuery) -> list[ReasoningStepWithContext]:
        hits = self._nearest(db, "step", query, _filter_of(query))
        found = reads.steps(db, f"s.key {IN_LIST}", list_parameter(hits))
        rows = db.execute(
            f"SELECT s.key, task, outcome, success FROM steps s JOIN traces t ON t.key = s.trace WHERE s.key {IN_LIST}",
            list_parameter(hits),
        )
        results = {
            key: ReasoningStepWithContext(
                step=found[key],
                similarity=hits[key].similarity,
                parent_task=task,
                parent_outcome=outcome,
                parent_success=success,
            )
            for key, task, outcome, success in rows
        }
        return [results[key] for key in hits]

    def runs(self, db: Connection, nearest: VectorQuery, query: TraceQuery) -> list[UUID]:
        """The trace of each of the nearest rows of each kind."""
        return [
            reads.uuid_of(hit.trace_id)
            for kind in _KINDS
            for hit in self._nearest(db, kind, nearest, query, _NARROW_MARGIN).values()
        ]

    def best_by_words(self, db: Connection, tokens: Sequence[str], query: TraceQuery, limit: int) -> list[UUID]:
        db.execute(_LARGER_CACHE)
        self._filters.catch_up(db)
        return self._words.best(db, tokens, self._filters.passing(db, query), limit)

    def closeness(self, db: Connection, vector: Vector, trace_ids: Sequence[UUID]) -> list[Closeness]:
        ids = reads.ids_parameter(trace_ids)
        found = []
        for kind in _KINDS:
            index = self._index_of(db, kind)
            # Another client may have reindexed with another size since the query was embedded.
            if index and index.dimensions == len(vector):
                rows = db.execute(_VECTORS_OF_RUNS[kind], ids).fetchall()
                cosines = index.exact_cosines(db, index.positions_of([seq for _, _, seq in rows]), vector).tolist()
                found += [
                    Closeness(reads.uuid_of(id), number, cosine)
                    for (id, number, _), cosine in zip(rows, cosines, strict=True)
                ]
        return found

    def _index_of(self, db: Connection, kind: str) -> VectorIndex | None:
        """Brought up to date. None if it has no vectors."""
        dimensions, generation = db.execute("SELECT dimensions, generation FROM embedder").fetchone()
        if dimensions is None:
            return None
        if generation != self._generation:
            self._indexes, self._generation = {}, generation
        if (index := self._indexes.get(kind)) is None:
            index = self._indexes[kind] = VectorIndex(kind, dimensions)
        index.catch_up(db)
        return index if len(index) else None

    def _nearest(
        self, db: Connection, kind: str, query: VectorQuery, filters: TraceQuery, margin: float = _WIDE_MARGIN
    ) -> dict[int, _Hit]:
        """By row key, best first. `filters` take the place of the query's own."""
        if db.execute("SELECT dimensions FROM embedder").fetchone()[0] not in (None, len(query.vector)):
            raise EmbedderMismatchError("Another client reindexed this store with another embedder during the search.")
        if (index := self._index_of(db, kind)) is None:
            return {}
        self._filters.catch_up(db)
        while True:
            subset = index.passing(db, self._filters, filters)
            positions, cosines = self._score(db, index, subset, query, margin)
            best = positions[cosines >= _cosine_to_beat(cosines, query)]
            if (hits := _rank(db, index, best, query)) is not None:
                return hits
            index.forget_deleted(db, positions)

    def _score(
        self, db: Connection, index: VectorIndex, subset: Subset, query: VectorQuery, margin: float
    ) -> tuple[Positions, Vector]:
        """The rows that could be among the best, and their cosines."""
        positions = subset.positions
        if len(positions) <= max(_SCORE_ALL_UP_TO, query.limit):
            return positions, index.cosines(db, positions, query.vector)
        distances = subset.distances(query.vector)
        # The closest codes show how good the results are, and that bounds how far to look.
        closer_than = _SAMPLE_STRIDE * np.bincount(distances[::_SAMPLE_STRIDE], minlength=codes.BITS).cumsum()
        near = min(int(np.searchsorted(closer_than, _FIRST_ROUND + 4 * query.limit)), codes.BITS)
        first = positions[np.flatnonzero(distances <= near)]
        cosines = index.cosines(db, first, query.vector)
        far = codes.max_distance(_cosine_to_beat(cosines, query), margin)
        if far <= near:
            return first, cosines
        within = np.flatnonzero(distances <= far)
        second = positions[within[distances[within] > near]]
        return np.concatenate([first, second]), np.concatenate([cosines, index.cosines(db, second, query.vector)])


def _filter_of(query: VectorQuery) -> TraceQuery:
    return TraceQuery(success=query.success, user_identifier=query.user_identifier)


def _cosine_to_beat(cosines: Vector, query: VectorQuery) -> float:
    last_place = float(np.partition(cosines, -query.limit)[-query.limit]) if len(cosines) > query.limit else -1
    return max(last_place, 2 * query.threshold - 1) - _ROUNDING_MARGIN


def _rank(db: Connection, index: VectorIndex, best: Positions, query: VectorQuery) -> dict[int, _Hit] | None:
    """None if one of the rows has been deleted."""
    if len(best) > query.limit + _TIES_WORTH_SORTING:
        best = _without_beaten_ties(db, index, best, query)
    rows = db.execute(
        f"""SELECT v.seq, r.{index.time_column}, r.id, r.key, t.id FROM {index.kind}_vectors v
        CROSS JOIN {index.kind}s r ON r.key = v.owner CROSS JOIN traces t ON t.key = v.trace WHERE v.seq {IN_LIST}""",
        list_parameter(index.seqs(best)),
    ).fetchall()
    if len(rows) < len(best):
        return None
    similarities = _similarities(db, index, index.positions_of([row[0] for row in rows]), query).tolist()
    ranked = sorted(((score, *row[1:]) for score, row in zip(similarities, rows, strict=True)), reverse=True)
    return {key: _Hit(score, id) for score, _, _, key, id in ranked[: query.limit] if score >= query.threshold}


def _without_beaten_ties(db: Connection, index: VectorIndex, tied: Positions, query: VectorQuery) -> Positions:
    """Thousands of equal texts are ranked from memory, so that only the winners are read from the file."""
    tied = tied[index.newest_first(db, tied)]
    return tied[np.argsort(-_similarities(db, index, tied, query), kind="stable")[: query.limit]]


def _similarities(db: Connection, index: VectorIndex, rows: Positions, query: VectorQuery) -> NDArray[np.float64]:
    return np.round((1 + index.exact_cosines(db, rows, query.vector)) / 2, 6).clip(0, 1)
