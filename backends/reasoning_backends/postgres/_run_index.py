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
from . import _search as search
from ._failure_index import PostgresFailureIndex
from ._filters import run_size, selection
from ._hashes import word_number
from ._server import Server

_GROUPS = {
    None: "NULL::text",
    "day": "to_char(t.started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD')",
    "session": "t.session_id",
    "user": "t.user_identifier",
    "error_kind": "t.error_kind",
}
_METADATA_GROUP = "(SELECT facet FROM $store.run_facets WHERE trace_id = t.id AND name = %(group)s)"
# BM25 with the textbook constants. There is one look-up for each word and weight, so no run's terms are read.
# Best first, so that the filters are tested only until enough runs have passed.
_SCORES = """SELECT e.trace_id, sum(rarity * weight / (weight + 1.2 * (0.25 + 0.75 * e.length * runs / total_length)))
        AS score
    FROM (SELECT word, total.runs::float8, total.length::float8 AS total_length,
            ln(1 + (total.runs - w.runs + 0.5)::float8 / (w.runs + 0.5)) AS rarity
        FROM $store.run_totals total, $store.word_totals w WHERE word = ANY (%(words)s::bigint[]) OFFSET 0) words,
        generate_series(1, 7) AS weight,
        LATERAL (SELECT trace_id, length::float8 FROM $store.run_entries
            WHERE terms @> ARRAY[8 * word + weight] OFFSET 0) e
    GROUP BY e.trace_id ORDER BY score DESC"""
# The planner does not know that reading a run's terms costs far more than reading its row.
_WORD_SETTINGS = ("enable_seqscan = off",)


class PostgresRunIndex(RunIndex):
    def __init__(self, server: Server) -> None:
        self._server = server
        self.failure_index = PostgresFailureIndex(server)

    async def waiting_runs(self) -> list[UUID]:
        return await self._server.read_once(lambda db: db.column("SELECT trace_id FROM $store.unindexed"))

    async def large_runs(self, ids: Sequence[UUID], size: int) -> list[UUID]:
        sql = f"SELECT id FROM $store.traces t WHERE id = ANY (%(ids)s) AND {run_size()} > %(size)s"
        return [id for (id,) in await self._rows(sql, ids=list(ids), size=size)]

    async def update(self, ids: Sequence[UUID]) -> None:
        # Most of the work is done before any trace is locked.
        if waiting := await self._server.read(lambda db: entries.waiting_traces(db, list(ids))):
            drafts = await entries.draft_entries(waiting)
            await self._server.write(lambda db: entries.store_entries(db, drafts))

    async def count_runs(self, tokens: Sequence[str]) -> tuple[int, dict[str, int]]:
        token_of = {word_number(token): token for token in tokens}
        rows = await self._rows(
            """SELECT total.runs, word, w.runs FROM $store.run_totals total
            LEFT JOIN $store.word_totals w ON word = ANY (%(words)s::bigint[])""",
            words=list(token_of),
        )
        return rows[0][0], {token_of[word]: runs for _, word, runs in rows if word is not None}

    async def best_by_words(self, tokens: Sequence[str], query: TraceQuery, limit: int) -> list[UUID]:
        where, parameters = selection(query)
        sql = f"""SELECT t.id FROM ({_SCORES}) scores JOIN $store.traces t ON t.id = trace_id
            WHERE {where} ORDER BY score DESC, t.started_at DESC LIMIT %(limit)s"""
        parameters |= {"words": list(map(word_number, tokens)), "limit": limit}
        return await self._server.read(lambda db: db.column(sql, **parameters), _WORD_SETTINGS)

    async def words_of(self, ids: Sequence[UUID]) -> dict[UUID, RunWords]:
        sql = "SELECT trace_id, words FROM $store.run_entries WHERE trace_id = ANY (%(ids)s)"
        return {id: RunWords(packed) for id, packed in await self._rows(sql, ids=list(ids))}

    async def nearest_runs(self, nearest: VectorQuery, query: TraceQuery) -> list[UUID]:
        return await self._server.read(lambda db: search.runs(db, nearest, query), search.SETTINGS)

    async def closeness(self, vector: Vector, ids: Sequence[UUID]) -> list[Closeness]:
        return await self._server.read_once(lambda db: search.closeness(db, vector, list(ids)))

    async def totals(self, by: str | None, query: TraceQuery) -> list[GroupSums]:
        where, parameters = selection(query)
        sql = f"""SELECT (SELECT metadata FROM $store.traces WHERE id = first::uuid), groups.* FROM (
            SELECT {"NULL" if by in _GROUPS else "min(t.id::text)"} AS first, {_GROUPS.get(by, _METADATA_GROUP)},
                count(*), count(*) FILTER (WHERE t.success), count(*) FILTER (WHERE NOT t.success),
                sum(e.tool_calls)::bigint, sum(e.prompt_tokens)::bigint, sum(e.completion_tokens)::bigint,
                count(nullif(t.completed_at, t.started_at)),
                coalesce(1000 * sum(extract(epoch FROM t.completed_at - t.started_at)), 0)::float8,
                count(*) FILTER (WHERE e.prompt_tokens + e.completion_tokens > 0),
                sum(e.tool_calls::float8 ^ 2), sum((e.prompt_tokens + e.completion_tokens)::float8 ^ 2),
                coalesce(sum((1000 * date_part('epoch', t.completed_at - t.started_at)) ^ 2), 0)
            FROM $store.traces t JOIN $store.run_entries e ON e.trace_id = t.id WHERE {where} GROUP BY 2) groups"""
        rows = await self._server.read(lambda db: db.rows(sql, **parameters, group=Facet.of(by or "", None).name))
        return [
            GroupSums(shared if by is None or by in _GROUPS else metadata_group_key(by, metadata), *sums)
            for metadata, _, shared, *sums in rows
        ]

    async def _rows(self, sql: str, /, **parameters: Any) -> list[Any]:
        return await self._server.read_once(lambda db: db.rows(sql, **parameters))
