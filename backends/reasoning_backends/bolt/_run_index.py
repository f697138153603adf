"""The index behind `find`, `summarize` and the newer filters."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from reasoning_memory.backend import (
    Closeness,
    Facet,
    GroupSums,
    RunIndex,
    RunWords,
    TraceQuery,
    Vector,
    VectorQuery,
    metadata_group_key,
)

from . import _entries as entries
from ._failure_index import BoltFailureIndex
from ._filters import conditions
from ._graph import WORD_INDEX, micros_of
from ._search import Searcher
from ._server import Server

_GROUPS = {
    None: "null",
    "day": "toString(date(datetime({datetime: t.started_at, timezone: 'Z'})))",
    "session": "t.session_id",
    "user": "t.user_identifier",
    "error_kind": "t.error_kind",
}
_METADATA_GROUP = "head([facet IN t.index_facets WHERE facet STARTS WITH $group])"


class BoltRunIndex(RunIndex):
    def __init__(self, server: Server, searcher: Searcher) -> None:
        self._server = server
        self._searcher = searcher
        self.failure_index = BoltFailureIndex(server)

    async def waiting_runs(self) -> list[UUID]:
        return await entries.waiting_runs(self._server)

    async def large_runs(self, ids: Sequence[UUID], size: int) -> list[UUID]:
        # Each node counts for 100 characters more than its texts.
        rows = await self._server.run(
            """UNWIND $ids AS id MATCH (t:ReasoningTrace {id: id})
            UNWIND [t] + [(t)-[:HAS_STEP]->(s) | s] + [(t)-[:HAS_STEP]->()-[:USES_TOOL]->(c) | c] AS n
            WITH id, sum(reduce(total = 100, key IN $texts | total + coalesce(size(toStringOrNull(n[key])), 0))) AS size
            WHERE size > $size RETURN collect(id)""",
            ids=list(map(str, ids)),
            texts=["task", "outcome", "thought", "action", "observation", "arguments", "result", "error", "metadata"],
            size=size,
        )
        return list(map(UUID, rows[0][0]))

    async def update(self, ids: Sequence[UUID]) -> None:
        await entries.update(self._server, ids)

    async def count_runs(self, tokens: Sequence[str]) -> tuple[int, dict[str, int]]:
        runs = (await self._server.run("MATCH (t:ReasoningTrace) RETURN count(t)"))[0][0]
        rows = await self._server.run(
            f"""UNWIND $tokens AS token CALL db.index.fulltext.queryNodes('{WORD_INDEX}', token) YIELD node
            WITH token, count(*) AS holders RETURN collect([token, holders])""",
            tokens=list(tokens),
        )
        return runs, dict(rows[0][0])

    async def best_by_words(self, tokens: Sequence[str], query: TraceQuery, limit: int) -> list[UUID]:
        where, parameters = conditions(query)
        rows = await self._server.run(
            f"""CALL db.index.fulltext.queryNodes('{WORD_INDEX}', $any_token) YIELD node AS t, score
            WHERE {" AND ".join(where) or "true"}
            WITH t, score ORDER BY score DESC, t.started_at DESC LIMIT $limit RETURN collect(t.id)""",
            any_token=" OR ".join(tokens),
            limit=limit,
            **parameters,
        )
        return list(map(UUID, rows[0][0]))

    async def words_of(self, ids: Sequence[UUID]) -> dict[UUID, RunWords]:
        rows = await self._server.run(
            """UNWIND $ids AS id MATCH (t:ReasoningTrace {id: id}) WHERE t.index_words IS NOT NULL
            RETURN collect([id, t.index_words])""",
            ids=list(map(str, ids)),
        )
        return {UUID(id): RunWords(bytes(packed)) for id, packed in rows[0][0]}

    async def nearest_runs(self, nearest: VectorQuery, query: TraceQuery) -> list[UUID]:
        return await self._searcher.runs(nearest, query)

    async def closeness(self, vector: Vector, ids: Sequence[UUID]) -> list[Closeness]:
        rows = await self._server.run(
            """UNWIND $ids AS id MATCH (t:ReasoningTrace {id: id})
            CALL (t) {
                UNWIND [[null, t.task_embedding]]
                    + [(t)-[:HAS_STEP|INDEXED_AS]->(n) | [n.step_number, n.embedding]] AS row
                WITH row WHERE size(row[1]) = size($vector)
                RETURN row[0] AS step_number, 2 * vector.similarity.cosine(row[1], $vector) - 1 AS cosine
                ORDER BY cosine DESC, coalesce(step_number, 0) LIMIT 1
            }
            RETURN collect([id, step_number, cosine])""",
            ids=list(map(str, ids)),
            vector=vector.tolist(),
        )
        return [Closeness(UUID(id), step_number, cosine) for id, step_number, cosine in rows[0][0]]

    async def totals(self, by: str | None, query: TraceQuery) -> list[GroupSums]:
        where, parameters = conditions(query)
        rows = await self._server.run(
            f"""MATCH (t:ReasoningTrace) WHERE {" AND ".join(["t.index_counts IS NOT NULL", *where])}
            WITH t, t.index_counts[1] + t.index_counts[2] AS tokens,
                ({micros_of("t.completed_at")} - {micros_of("t.started_at")}) / 1000.0 AS duration_ms
            WITH {_GROUPS.get(by, _METADATA_GROUP)} AS shared, min(elementId(t)) AS first, [count(*),
                count(CASE WHEN t.success THEN 1 END), count(CASE WHEN NOT t.success THEN 1 END),
                sum(t.index_counts[0]), sum(t.index_counts[1]), sum(t.index_counts[2]),
                count(CASE WHEN t.completed_at <> t.started_at THEN 1 END), sum(duration_ms),
                count(CASE WHEN tokens > 0 THEN 1 END),
                sum(t.index_counts[0] ^ 2), sum(tokens ^ 2), sum(duration_ms ^ 2)] AS sums
            MATCH (t) WHERE elementId(t) = first
            RETURN collect([shared, CASE WHEN $by_metadata THEN t.metadata END, sums])""",
            group=f"{Facet.of(by or '', None).name:x}:",
            by_metadata=by not in _GROUPS,
            **parameters,
        )
        return [GroupSums(_key(by, shared, metadata), *sums) for shared, metadata, sums in rows[0][0]]


def _key(by: str | None, shared: Any, metadata: str | None) -> Any:
    if by is None or by in _GROUPS or shared is None:
        return shared
    return metadata_group_key(by, metadata)
