"""The index behind `find`, `summarize` and the newer filters."""

from collections.abc import Callable, Sequence
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any
from uuid import UUID

from reasoning_memory.backend import (
    Closeness,
    Facet,
    GroupTotals,
    RunIndex,
    RunWords,
    TraceQuery,
    Vector,
    VectorQuery,
    from_micros,
    metadata_group_key,
)
from reasoning_memory.backend.sqlite_file import IN_LIST, SqliteFile, list_parameter

from . import _entries as entries
from . import _vector_rows as vector_rows
from ._failure_index import SqliteFailureIndex
from ._filters import run_size, selection

if TYPE_CHECKING:
    from ._search import Searcher

_DAY = 86_400_000_000
_GROUPS = {
    None: "NULL",
    # The start of the day. Spelled out, since % keeps the sign of a time before 1970.
    "day": f"t.started_at - (t.started_at % {_DAY} + {_DAY}) % {_DAY}",
    "session": "+t.session_id",
    "user": "+t.user_identifier",
    "error_kind": "t.error_kind",
}
_METADATA_GROUP = "(SELECT value FROM run_facets INDEXED BY facets_by_trace WHERE trace = t.key AND name = :group)"


class SqliteRunIndex(RunIndex):
    def __init__(self, writer: SqliteFile, reader: SqliteFile, searcher: Callable[[], "Searcher"]) -> None:
        self._writer = writer
        self._reader = reader
        self._searcher = searcher
        self.failure_index = SqliteFailureIndex(reader)

    async def waiting_runs(self) -> list[UUID]:
        return await self._reader.read(entries.waiting_runs)

    async def large_runs(self, ids: Sequence[UUID], size: int) -> list[UUID]:
        sql = f"SELECT id FROM traces t WHERE id {IN_LIST} AND {run_size()} > ?"
        return await self._reader.read(lambda db: [UUID(id) for (id,) in db.execute(sql, (*list_parameter(ids), size))])

    async def update(self, ids: Sequence[UUID]) -> None:
        # Most of the work is done before the write lock is taken, which leaves other writers their turn.
        drafts = await self._reader.read(lambda db: entries.draft_entries(db, ids))
        await self._writer.write(lambda db: entries.store_entries(db, drafts))

    async def count_runs(self, tokens: Sequence[str]) -> tuple[int, dict[str, int]]:
        def count(db: Connection) -> tuple[int, dict[str, int]]:
            (runs,) = db.execute("SELECT count(*) FROM run_counts").fetchone()
            return runs, dict(
                db.execute(f"SELECT term, doc FROM run_terms WHERE term {IN_LIST}", list_parameter(tokens))
            )

        return await self._reader.read(count)

    async def best_by_words(self, tokens: Sequence[str], query: TraceQuery, limit: int) -> list[UUID]:
        chosen = selection(query, may_lead=False)
        sql = f"""SELECT t.id FROM run_text CROSS JOIN traces t ON t.key = run_text.rowid
            WHERE run_text MATCH :any_token AND {chosen.where}
            ORDER BY bm25(run_text), t.started_at DESC LIMIT :limit"""
        parameters = chosen.parameters | {"any_token": " OR ".join(tokens), "limit": limit}
        return await self._reader.read(lambda db: [UUID(id) for (id,) in db.execute(sql, parameters)])

    async def words_of(self, ids: Sequence[UUID]) -> dict[UUID, RunWords]:
        sql = f"SELECT id, words FROM traces JOIN run_words ON trace = key WHERE id {IN_LIST}"
        rows = await self._reader.read(lambda db: db.execute(sql, list_parameter(ids)).fetchall())
        return {UUID(id): RunWords(packed) for id, packed in rows}

    async def nearest_runs(self, nearest: VectorQuery, query: TraceQuery) -> list[UUID]:
        return await self._reader.read(lambda db: self._searcher().runs(db, nearest, query))

    async def closeness(self, vector: Vector, ids: Sequence[UUID]) -> list[Closeness]:
        return await self._reader.read(lambda db: vector_rows.closeness(db, vector, ids))

    async def totals(self, by: str | None, query: TraceQuery) -> list[GroupTotals]:
        return await self._reader.read(lambda db: _totals(db, by, query))


def _totals(db: Connection, by: str | None, query: TraceQuery) -> list[GroupTotals]:
    chosen = selection(query)
    # Grouping sorts the rows even if there is one group, which doubles the time. Without it, no runs still give a row.
    grouping = "" if by is None else "GROUP BY shared"
    rows = db.execute(
        f"""SELECT {_GROUPS.get(by, _METADATA_GROUP)} AS shared, min(t.key), count(*),
            count(CASE WHEN t.success THEN 1 END), count(CASE WHEN NOT t.success THEN 1 END),
            sum(n.tool_calls), sum(n.prompt_tokens), sum(n.completion_tokens),
            count(nullif(t.completed_at, t.started_at)), total(t.completed_at - t.started_at) / 1000
        FROM {chosen.tables} CROSS JOIN run_counts n ON n.trace = t.key WHERE {chosen.where} {grouping}""",
        chosen.parameters | {"group": Facet.of(by or "", None).name},
    ).fetchall()
    return [GroupTotals(_key(db, by, shared, first), *sums) for shared, first, *sums in rows if first is not None]


def _key(db: Connection, by: str | None, shared: Any, trace_key: int) -> Any:
    if by == "day":
        return from_micros(shared).date().isoformat()
    if by is None or by in _GROUPS or shared is None:
        return shared
    (metadata,) = db.execute("SELECT metadata FROM traces WHERE key = ?", (trace_key,)).fetchone()
    return metadata_group_key(by, metadata)
