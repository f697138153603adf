"""The index behind `find`, `summarize` and the newer filters."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from sqlite3 import Connection
from typing import TYPE_CHECKING
from uuid import UUID

from reasoning_memory import StorageError
from reasoning_memory.backend import (
    Closeness,
    Facet,
    GroupSums,
    RunIndex,
    RunWords,
    TraceQuery,
    Vector,
    VectorQuery,
)
from reasoning_memory.backend.sqlite_file import IN_LIST, SqliteFile, list_parameter

from . import _entries as entries
from ._failure_index import SqliteFailureIndex
from ._filters import run_size, selection
from ._reads import ids_parameter, uuid_of
from ._remembered import Remembered

if TYPE_CHECKING:
    from ._search import Searcher
    from ._totals import Summer

# In a large store, ranking by words in memory gives the same runs several times as fast as SQL. But it is slow to
# start, so a client that asks only a few times, as a command does, keeps to SQL.
_LARGE_STORE = 1000
_WORD_SEARCHES_IN_SQL = 12
# After so many runs were indexed in one go, the full-text table is merged. A few may still wait, such as large ones.
_LARGE_IMPORT, _FEW_WAITING = 1000, 20
_WITH_A_LESSON = "SELECT trace FROM run_facets WHERE name = {} AND value = {}".format(*Facet.of("has_lesson", True))


class SqliteRunIndex(RunIndex):
    def __init__(self, writer: SqliteFile, reader: SqliteFile, searcher: Remembered["Searcher"]) -> None:
        self._writer = writer
        self._reader = reader
        self._searcher = searcher
        self._summer = Remembered(reader, _new_summer)
        #: What `count_runs` last found. The core asks that before each search.
        self._runs = 0
        self._word_searches = 0
        self._indexed_in_a_row = 0
        self.failure_index = SqliteFailureIndex(reader)

    async def waiting_runs(self) -> list[UUID]:
        self._indexed_in_a_row = 0
        return await self._reader.read(entries.waiting_runs)

    async def large_runs(self, ids: Sequence[UUID], size: int) -> list[UUID]:
        sql = f"SELECT id FROM traces t WHERE id {IN_LIST} AND {run_size()} > ?"
        return await self._reader.read(lambda db: [UUID(id) for (id,) in db.execute(sql, (*list_parameter(ids), size))])

    async def update(self, ids: Sequence[UUID]) -> None:
        # Most of the work is done before the write lock is taken, which leaves other writers their turn.
        drafts = await self._reader.read(lambda db: entries.draft_entries(db, ids))
        await self._writer.write(lambda db: entries.store_entries(db, drafts))
        self._indexed_in_a_row += len(drafts)
        if self._indexed_in_a_row >= _LARGE_IMPORT and await self._reader.read(self._ends_a_large_import):
            self._indexed_in_a_row = 0
            with suppress(StorageError):  # The index is whole without it, so a busy or full disk fails no search.
                await self._merge_words()

    async def count_runs(self, tokens: Sequence[str]) -> tuple[int, dict[str, int]]:
        def count(db: Connection) -> tuple[int, dict[str, int]]:
            (runs,) = db.execute("SELECT count(*) FROM run_counts").fetchone()
            self._runs = runs
            return runs, dict(
                db.execute(f"SELECT term, doc FROM run_terms WHERE term {IN_LIST}", list_parameter(tokens))
            )

        return await self._reader.read(count)

    async def best_by_words(self, tokens: Sequence[str], query: TraceQuery, limit: int) -> list[UUID]:
        self._word_searches += 1
        if self._word_searches > _WORD_SEARCHES_IN_SQL and self._runs >= _LARGE_STORE:
            return await self._reader.read(lambda db: self._searcher.of(db).best_by_words(db, tokens, query, limit))
        chosen = selection(query, may_lead=False)
        # Few runs have a lesson, so to list them takes less than to read the row of each run that has a word.
        among = f"+run_text.rowid IN ({_WITH_A_LESSON})" if query.has_lesson else "1"
        sql = f"""SELECT t.id FROM run_text CROSS JOIN traces t ON t.key = run_text.rowid
            WHERE run_text MATCH :any_token AND {among} AND {chosen.where}
            ORDER BY bm25(run_text), t.started_at DESC LIMIT :limit"""
        parameters = chosen.parameters | {"any_token": " OR ".join(tokens), "limit": limit}
        return await self._reader.read(lambda db: [UUID(id) for (id,) in db.execute(sql, parameters)])

    async def words_of(self, ids: Sequence[UUID]) -> dict[UUID, RunWords]:
        sql = f"SELECT id, words FROM traces JOIN run_words ON trace = key WHERE id {IN_LIST}"
        rows = await self._reader.read(lambda db: db.execute(sql, ids_parameter(ids)).fetchall())
        return {uuid_of(id): RunWords(packed) for id, packed in rows}

    async def nearest_runs(self, nearest: VectorQuery, query: TraceQuery) -> list[UUID]:
        return await self._reader.read(lambda db: self._searcher.of(db).runs(db, nearest, query))

    async def closeness(self, vector: Vector, ids: Sequence[UUID]) -> list[Closeness]:
        return await self._reader.read(lambda db: self._searcher.of(db).closeness(db, vector, ids))

    async def totals(self, by: str | None, query: TraceQuery) -> list[GroupSums]:
        return await self._reader.read(lambda db: self._summer.of(db).totals(db, by, query))

    def _ends_a_large_import(self, db: Connection) -> bool:
        """Merging takes time in proportion to the store, so it must follow work that did too."""
        (waiting,) = db.execute("SELECT count(*) FROM (SELECT 1 FROM unindexed LIMIT ?)", (_FEW_WAITING,)).fetchone()
        if waiting == _FEW_WAITING:
            return False
        (runs,) = db.execute("SELECT count(*) FROM run_counts").fetchone()
        return bool(self._indexed_in_a_row >= runs / 5)

    async def _merge_words(self) -> None:
        """In many transactions, so that other writers get their turn."""
        is_first = True
        while await self._writer.write(partial(entries.merge_some_words, is_first=is_first)):
            is_first = False


def _new_summer() -> "Summer":
    from ._totals import Summer  # It loads numpy, which would slow every command.

    return Summer()
