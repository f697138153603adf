"""Filtered nearest-neighbour search on the vector indexes, widened or replaced by a scan when it comes up short.

Candidates are scored again from their full vectors, since the index's are quantized. The in-index filters of 2026
releases are not used: they need a second vector index beside the shared one, and steps do not carry their trace's
outcome.
"""

from typing import Any
from uuid import UUID

from reasoning_memory import ReasoningStepWithContext, ReasoningTrace
from reasoning_memory.backend import TraceQuery, VectorQuery, read_trace

from ._filters import conditions
from ._graph import KINDS, STEP, STEPS, TRACE, TRACES, Kind, step_from
from ._server import Server

# Up to this many nodes a scan is about as quick as the index, and exact.
_SCAN_UP_TO = 1000
_CANDIDATES_PER_RESULT = 4
_MIN_CANDIDATES = 40
_WIDENING = 10
# The index scores quantized vectors.
_INDEX_ERROR = 0.02


class Searcher:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._large: set[Kind] = set()

    async def traces(self, query: VectorQuery) -> list[tuple[ReasoningTrace, float]]:
        hits = await self._nearest(TRACES, query, _filters_of(query), TRACE)
        return [(read_trace(trace), similarity) for similarity, trace in hits]

    async def steps(self, query: VectorQuery) -> list[ReasoningStepWithContext]:
        hits = await self._nearest(STEPS, query, _filters_of(query), f"{STEP}, t.task, t.outcome, t.success")
        return [
            ReasoningStepWithContext(
                step=step_from(step),
                similarity=similarity,
                parent_task=task,
                parent_outcome=outcome,
                parent_success=success,
            )
            for similarity, step, task, outcome, success in hits
        ]

    async def runs(self, nearest: VectorQuery, query: TraceQuery) -> list[UUID]:
        """The trace of each of the nearest nodes of each kind."""
        return [UUID(id) for kind in KINDS for _, id in await self._nearest(kind, nearest, query, "t.id")]

    async def _nearest(self, kind: Kind, query: VectorQuery, passing: TraceQuery, columns: str) -> list[Any]:
        filters, parameters = conditions(passing)
        parameters |= {"vector": query.vector.tolist(), "threshold": query.threshold, "limit": query.limit}
        node = "t" if kind is TRACES else "s"
        # Scored again from the full vectors, so that similarities match the other stores'.
        ranked = f"""MATCH {kind.path} WHERE {" AND ".join(filters) or "true"}
            WITH *, {node}.{kind.vector} AS vector
            WITH *, CASE size(vector) WHEN size($vector) THEN round(vector.similarity.cosine(vector, $vector), 6) END
                AS similarity WHERE similarity >= $threshold
            WITH {"t" if kind is TRACES else "t, s"}, similarity
            ORDER BY similarity DESC, {node}.{kind.time} DESC, {node}.id DESC LIMIT $limit
            RETURN [similarity, {columns}] AS hit"""
        candidates = max(_MIN_CANDIDATES, _CANDIDATES_PER_RESULT * query.limit)
        if candidates < 10 * _SCAN_UP_TO and await self._is_large(kind):
            from_index = f"""CALL db.index.vector.queryNodes('{kind.index_name}', $candidates, $vector)
                YIELD node, score
                WITH collect(node) AS nodes, min(score) AS lowest
                CALL (nodes) {{ CALL (nodes) {{ UNWIND nodes AS {node} {ranked} }} RETURN collect(hit) AS hits }}
                RETURN hits, lowest"""
            for widened in (False, True):
                size = candidates * (_WIDENING if widened else 1)
                if widened and await self._scan_is_shorter(kind, passing, size):
                    break
                hits, lowest = (await self._server.run(from_index, candidates=size, **parameters))[0]
                if lowest is None:  # No node of this kind has a vector.
                    return []
                if len(hits) == query.limit or (widened and lowest < query.threshold - _INDEX_ERROR):
                    return list(hits)
        scan = f"CALL () {{ {_start_of_scan(passing)} {ranked} }} RETURN collect(hit)"
        return list((await self._server.run(scan, **parameters))[0][0])

    async def _scan_is_shorter(self, kind: Kind, passing: TraceQuery, candidates: int) -> bool:
        """Whether a scan is known to visit no more nodes than so many candidates from the index."""
        if not (start := _start_of_scan(passing)):
            return False
        beyond = f"{start} MATCH {kind.path} RETURN true SKIP $candidates LIMIT 1"
        return not await self._server.run(beyond, candidates=candidates, **conditions(passing)[1])

    async def _is_large(self, kind: Kind) -> bool:
        count = f"MATCH (n:{kind.label}) RETURN count(n)"
        if kind not in self._large and (await self._server.run(count))[0][0] > _SCAN_UP_TO:
            self._large.add(kind)
        return kind in self._large


def _start_of_scan(passing: TraceQuery) -> str:
    """A trace's list of facets is in no index, so without a better filter the traces are found by a facet's nodes."""
    if not passing.facets() or passing.session_id or passing.user_identifier:
        return ""
    return """MATCH (f:ReasoningFacet) USING INDEX f:ReasoningFacet(key, started_at)
        WHERE f.key = $facets[0] AND f.started_at IS NOT NULL
        MATCH (t)-[:INDEXED_AS]->(f) WITH DISTINCT t"""


def _filters_of(query: VectorQuery) -> TraceQuery:
    return TraceQuery(success=query.success, user_identifier=query.user_identifier)
