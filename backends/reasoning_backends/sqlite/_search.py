"""Filtered nearest-neighbour search. Similarities always come from the full vectors.

Many Python builds cannot load SQLite extensions, so search is numpy. A client holds each vector's code and each trace's
outcome and user in arrays, and catches up from append-only logs, so no write forces a reload. Full vectors are read as
needed into a bounded cache.

If few rows pass the filter, all are scored. Otherwise the closest codes are scored first. The worst result so far
bounds how different a better row's code can plausibly be, and every row within that bound is then scored. So data with
no close neighbours makes the search slower, and not less accurate. Tool suggestions, `find` and `recall` use a
tighter bound, since the last of their many neighbours hardly counts.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from sqlite3 import Connection
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from reasoning_memory import EmbedderMismatchError, ReasoningStepWithContext, ReasoningTrace
from reasoning_memory.backend import SimilarRun, TraceQuery, Vector, VectorQuery
from reasoning_memory.backend.sqlite_file import IN_LIST, list_parameter

from . import _codes as codes
from . import _reads as reads
from ._filters import selection
from ._index import TraceFilters, VectorIndex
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
_TIES_AT_ONCE = 256
_KINDS = ("trace", "step", "passage")
_WIDENING = 3


class Searcher:
    """Belongs to one connection's thread, and runs inside its read transactions."""

    def __init__(self) -> None:
        self._filters = TraceFilters()
        self._indexes: dict[str, VectorIndex] = {}
        self._generation = -1

    def traces(self, db: Connection, query: VectorQuery) -> list[tuple[ReasoningTrace, float]]:
        hits = self._nearest(db, "trace", query)
        found = reads.traces(db, f"WHERE key {IN_LIST}", list_parameter(hits), with_steps=False)
        return [(found[key], similarity) for key, similarity in hits.items()]

    def similar_runs(self, db: Connection, query: VectorQuery) -> list[SimilarRun]:
        hits = self._nearest(db, "trace", query, margin=_NARROW_MARGIN)
        keys = list_parameter(hits)
        runs = {
            key: SimilarRun(UUID(id), task, np.frombuffer(vector, "<f4"), hits[key], [])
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
        hits = self._nearest(db, "step", query)
        found = reads.steps(db, f"s.key {IN_LIST}", list_parameter(hits))
        rows = db.execute(
            f"SELECT s.key, task, outcome, success FROM steps s JOIN traces t ON t.key = s.trace WHERE s.key {IN_LIST}",
            list_parameter(hits),
        )
        results = {
            key: ReasoningStepWithContext(
                step=found[key], similarity=hits[key], parent_task=task, parent_outcome=outcome, parent_success=success
            )
            for key, task, outcome, success in rows
        }
        return [results[key] for key in hits]

    def runs(self, db: Connection, nearest: VectorQuery, query: TraceQuery) -> list[UUID]:
        """The trace of each of the nearest rows of each kind."""
        nearest = replace(nearest, success=query.success, user_identifier=query.user_identifier)
        near = partial(self._nearest, db, margin=_NARROW_MARGIN)
        in_memory = TraceQuery(success=query.success, user_identifier=query.user_identifier)
        if query == in_memory:
            return [id for kind in _KINDS for id in _owners(db, kind, near(kind, nearest), query)]
        # An agent always filters by scope and session, which most runs pass. To list those runs takes far longer than
        # to look at a few more neighbours, so that is tried first.
        most_may_pass = replace(query, scope=None, exclude_session=None) == in_memory
        wider = replace(nearest, limit=_WIDENING * nearest.limit)
        keys: list[int] | None = None
        owners = []
        for kind in _KINDS:
            if most_may_pass and keys is None:
                hits = near(kind, wider)
                passing = _owners(db, kind, hits, query)
                if len(passing) >= nearest.limit or len(hits) < wider.limit:
                    owners += passing[: nearest.limit]
                    continue
            keys = _keys_of(db, query) if keys is None else keys
            owners += _owners(db, kind, near(kind, nearest, keys), query)
        return owners

    def _nearest(
        self,
        db: Connection,
        kind: str,
        query: VectorQuery,
        trace_keys: Sequence[int] | None = None,
        margin: float = _WIDE_MARGIN,
    ) -> dict[int, float]:
        """Similarities by row key, best first. `trace_keys` takes the place of the query's filters."""
        dimensions, generation = db.execute("SELECT dimensions, generation FROM embedder").fetchone()
        if dimensions is None:
            return {}
        if dimensions != len(query.vector):
            raise EmbedderMismatchError("Another client reindexed this store with another embedder during the search.")
        if generation != self._generation:
            self._indexes, self._generation = {}, generation
        if (index := self._indexes.get(kind)) is None:
            index = self._indexes[kind] = VectorIndex(kind, dimensions)
        self._filters.catch_up(db)
        index.catch_up(db)
        if not len(index):
            return {}
        while True:
            subset = index.passing(self._filters, query) if trace_keys is None else index.of_traces(trace_keys)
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
        first = positions[distances <= near]
        cosines = index.cosines(db, first, query.vector)
        far = codes.max_distance(_cosine_to_beat(cosines, query), margin)
        if far <= near:
            return first, cosines
        second = positions[(distances <= far) & (distances > near)]
        return np.concatenate([first, second]), np.concatenate([cosines, index.cosines(db, second, query.vector)])


def _keys_of(db: Connection, query: TraceQuery) -> list[int]:
    chosen = selection(query)
    return [key for (key,) in db.execute(f"SELECT t.key FROM {chosen.tables} WHERE {chosen.where}", chosen.parameters)]


def _owners(db: Connection, kind: str, hits: dict[int, float], query: TraceQuery) -> list[UUID]:
    """The trace of each hit, in their order, if it passes the query."""
    if not hits:
        return []
    chosen = selection(query, may_lead=False)
    rows = db.execute(
        f"""SELECT v.owner, t.id FROM {kind}_vectors v CROSS JOIN traces t ON t.key = v.trace
        WHERE v.owner IN (SELECT value FROM json_each(:hits)) AND {chosen.where}""",
        chosen.parameters | {"hits": list_parameter(hits)[0]},
    )
    trace_of = dict(rows)
    return [UUID(trace_of[key]) for key in hits if key in trace_of]


def _cosine_to_beat(cosines: Vector, query: VectorQuery) -> float:
    last_place = float(np.partition(cosines, -query.limit)[-query.limit]) if len(cosines) > query.limit else -1
    return max(last_place, 2 * query.threshold - 1) - _ROUNDING_MARGIN


def _rank(db: Connection, index: VectorIndex, best: Positions, query: VectorQuery) -> dict[int, float] | None:
    """None if one of the rows has been deleted."""
    time = index.time_column
    if len(best) > query.limit + _TIES_WORTH_SORTING:
        best = _without_beaten_ties(db, index, best, query)
    rows = db.execute(
        f"""SELECT v.vector, r.{time}, r.id, r.key FROM {index.kind}_vectors v JOIN {index.kind}s r ON r.key = v.owner
        WHERE v.seq {IN_LIST}""",
        list_parameter(index.seqs(best)),
    ).fetchall()
    if len(rows) < len(best):
        return None
    vectors = np.frombuffer(b"".join([row[0] for row in rows]), "<f4").reshape(-1, len(query.vector))
    similarities = _similarities(vectors, query).tolist()
    ranked = sorted(((score, *row[1:]) for score, row in zip(similarities, rows, strict=True)), reverse=True)
    return {key: score for score, _, _, key in ranked[: query.limit] if score >= query.threshold}


def _without_beaten_ties(db: Connection, index: VectorIndex, tied: Positions, query: VectorQuery) -> Positions:
    """Thousands of equal texts are ranked from memory, so that only the winners are read from the file."""
    tied = tied[index.newest_first(db, tied)]
    chunks = np.array_split(tied, 1 + len(tied) // _TIES_AT_ONCE)
    similarities = np.concatenate([_similarities(index.vectors(db, chunk), query) for chunk in chunks])
    return tied[np.argsort(-similarities, kind="stable")[: query.limit]]


def _similarities(vectors: Vector, query: VectorQuery) -> NDArray[np.float64]:
    # Double precision, so that equal vectors tie wherever they stand in the matrix.
    cosines: NDArray[np.float64] = np.vecdot(vectors, query.vector.astype(np.float64))
    return np.round((1 + cosines) / 2, 6).clip(0, 1)
