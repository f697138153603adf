"""The SQLite file in which spans wait for the rest of their trace.

The store always has the runs that these spans make, finished or not. So the file is never the only place where a run
shows, and a run that has gone from the store tells which spans to erase.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from sqlite3 import Connection
from typing import NamedTuple, Self
from uuid import UUID

from ..._model.records import from_micros, to_micros
from ...backend.sqlite_file import IN_LIST, FileFormat, SqliteFile, list_parameter
from .limits import Limits
from .records import KeptSpan, KeptTrace, RunState

_TABLES = (
    # `is_open` is true while any of the trace's spans may have a body.
    "CREATE TABLE traces (id TEXT PRIMARY KEY, is_open INTEGER NOT NULL, heard_at REAL NOT NULL) WITHOUT ROWID",
    "CREATE INDEX traces_by_age ON traces (is_open, heard_at)",
    # `running_until` is null once a run has ended. Before that, it is the end of the run's latest span.
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, trace TEXT NOT NULL REFERENCES traces ON DELETE CASCADE,
        state TEXT NOT NULL, heard_at REAL NOT NULL, running_until INTEGER
    ) WITHOUT ROWID""",
    "CREATE INDEX runs_by_trace ON runs (trace)",
    "CREATE INDEX open_runs ON runs (state) WHERE state = 'open'",
    "CREATE INDEX running_runs ON runs (heard_at) WHERE running_until IS NOT NULL",
    """CREATE TABLE spans (
        trace TEXT NOT NULL REFERENCES traces ON DELETE CASCADE, id TEXT NOT NULL, parent TEXT,
        run TEXT, begins_run INTEGER NOT NULL, user TEXT, body BLOB, UNIQUE (trace, id)
    )""",
)
_FORMAT = FileFormat("file of waiting spans", 0x524D5350, [_TABLES])
_LOCK_TIMEOUT = 30
_TRACES_AT_A_TIME = 20


class RunRow(NamedTuple):
    """A run that was just written. `running_until` is None if it has ended."""

    id: UUID
    state: RunState
    running_until: datetime | None


@dataclass
class Change:
    """What a lot of spans does to one trace."""

    trace_id: str
    added: list[KeptSpan] = field(default_factory=list)
    #: Earlier spans that are now in another run.
    moved: list[KeptSpan] = field(default_factory=list)
    runs: list[RunRow] = field(default_factory=list)
    #: Runs that have proved to be parts of others.
    outdated: set[UUID] = field(default_factory=set)


class SpanFile:
    """Each method is one transaction. The `delete` command uses the file too, from its own process."""

    def __init__(self, file: SqliteFile, limits: Limits) -> None:
        self._file, self._limits = file, limits

    @classmethod
    async def open(cls, path: str, limits: Limits) -> Self:
        """Creates the file if there is none."""
        return cls(await SqliteFile(path, _FORMAT, _LOCK_TIMEOUT).open(), limits)

    async def aclose(self) -> None:
        """Closes the file."""
        await self._file.close()

    async def read_some(self, trace_ids: Sequence[str]) -> list[KeptTrace]:
        """The first of the traces, and as many more as may be in memory at once. An unknown one is empty."""

        def read(db: Connection) -> list[KeptTrace]:
            traces, size = [], 0
            for id in trace_ids:
                traces.append(trace := _read_trace(db, id))
                size += sum(100 + len(span.body or b"") for span in trace.spans.values())
                if size > self._limits.trace_size:
                    break
            return traces

        return await self._file.read(read)

    async def mark_unsure(self, added: Collection[tuple[str, RunRow]], outdated: Collection[UUID]) -> None:
        """Comes before these runs are added or deleted, so that a crash does not leave them looking deleted."""

        def mark(db: Connection) -> None:
            for trace_id, run in added:
                _hear(db, trace_id)
                _put_run(db, trace_id, run._replace(state="unsure"))
            db.execute(
                f"UPDATE runs SET state = 'unsure' WHERE state = 'open' AND id {IN_LIST}", list_parameter(outdated)
            )

        if added or outdated:
            await self._file.write(mark)

    async def apply(self, changes: Sequence[Change]) -> list[UUID]:
        """Comes after the store was written. Gives those of the runs that were deleted in the meantime."""

        def write(db: Connection) -> list[UUID]:
            for change in changes:
                _apply(db, change)
                self._limit_trace(db, change.trace_id)
            self._limit_file(db)
            written = list_parameter(run.id for change in changes for run in change.runs)
            return _ids(db, f"SELECT id FROM runs WHERE state = 'deleted' AND id {IN_LIST}", written)

        return await self._file.write(write)

    async def open_runs(self) -> list[UUID]:
        """The stored runs whose spans have their content."""
        return await self._file.read(lambda db: _ids(db, "SELECT id FROM runs WHERE state = 'open'"))

    async def forget(self, run_ids: Collection[UUID], user: str | None = None) -> None:
        """Erases the content of these runs' spans, and of those in no run that are in their traces or in the user's."""

        def erase(db: Connection) -> None:
            ids = list_parameter(run_ids)
            db.execute(f"UPDATE runs SET state = 'deleted', running_until = NULL WHERE id {IN_LIST}", ids)
            traces = db.execute(f"SELECT trace FROM runs WHERE id {IN_LIST}", ids).fetchall()
            if user is not None:
                traces += db.execute("SELECT trace FROM spans WHERE user = ?", (user,)).fetchall()
            for (trace_id,) in set(traces):
                _erase_finished_with(db, trace_id)
                db.execute("DELETE FROM spans WHERE trace = ? AND user = ? AND run IS NULL", (trace_id, user))
                # While another run is open, it needs the spans around it.
                if not db.execute("SELECT 1 FROM runs WHERE trace = ? AND state = 'open'", (trace_id,)).fetchone():
                    _close_trace(db, trace_id)

        await self._file.write(erase)
        await self._file.empty_log()

    async def overdue_runs(self) -> dict[UUID, datetime]:
        """The running runs that have had no span for too long, each with the time when its latest ended."""
        query = "SELECT id, running_until FROM runs WHERE running_until IS NOT NULL AND heard_at < ?"
        rows = await self._file.read(lambda db: db.execute(query, (time.time() - self._limits.run_timeout,)).fetchall())
        return {UUID(id): from_micros(until) for id, until in rows}

    async def mark_ended(self, run_id: UUID) -> None:
        """Notes that the store no longer has the run as running."""
        await self._file.write(
            lambda db: db.execute("UPDATE runs SET running_until = NULL WHERE id = ?", (str(run_id),))
        )

    async def expire(self) -> None:
        """Closes the traces that have gone quiet, and forgets the oldest of those that were closed."""

        def expire(db: Connection) -> bool:
            now, limits = time.time(), self._limits
            query = "SELECT id FROM traces WHERE is_open = 1 AND heard_at < ?"
            quiet = db.execute(query, (now - limits.run_timeout,)).fetchall()
            for (trace_id,) in quiet:
                _close_trace(db, trace_id)
            (closed,) = db.execute("SELECT count(*) FROM traces WHERE is_open = 0").fetchone()
            _drop_closed(db, heard_before=now - limits.run_timeout - limits.id_lifetime, count=closed)
            _drop_closed(db, heard_before=now, count=max(0, closed - limits.closed_traces))
            return bool(quiet)

        if await self._file.write(expire):
            await self._file.empty_log()

    def _limit_trace(self, db: Connection, trace_id: str) -> None:
        def is_too_large() -> bool:
            query = "SELECT total(length(body)), count(length(body)) FROM spans WHERE trace = ?"
            size, count = db.execute(query, (trace_id,)).fetchone()
            return bool(size > self._limits.trace_size or count > self._limits.trace_spans)

        if is_too_large():
            _close_runs(db, trace_id)
            if is_too_large():  # The spans that are in no run go last, since they may name the next run's user.
                _close_trace(db, trace_id)
        db.execute(
            """DELETE FROM spans WHERE rowid IN (
                SELECT rowid FROM spans WHERE trace = ? AND body IS NULL ORDER BY rowid DESC LIMIT -1 OFFSET ?)""",
            (trace_id, self._limits.trace_ids),
        )

    def _limit_file(self, db: Connection) -> None:
        used = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        while db.execute(used).fetchone()[0] > self._limits.file_size:
            if oldest := db.execute("SELECT id FROM traces WHERE is_open = 1 ORDER BY heard_at LIMIT 1").fetchone():
                _close_trace(db, oldest[0])
            elif not _drop_closed(db, heard_before=time.time(), count=_TRACES_AT_A_TIME):
                return


def _ids(db: Connection, query: str, parameters: Sequence[object] = ()) -> list[UUID]:
    return [UUID(id) for (id,) in db.execute(query, parameters)]


def _read_trace(db: Connection, trace_id: str) -> KeptTrace:
    spans = db.execute("SELECT id, parent, user, body, run, begins_run FROM spans WHERE trace = ?", (trace_id,))
    return KeptTrace(
        trace_id,
        {
            id: KeptSpan(id, parent, user, body, run and UUID(run), bool(begins_run))
            for id, parent, user, body, run, begins_run in spans
        },
        {UUID(id): state for id, state in db.execute("SELECT id, state FROM runs WHERE trace = ?", (trace_id,))},
    )


def _hear(db: Connection, trace_id: str) -> None:
    db.execute(
        "INSERT INTO traces VALUES (?, 1, ?) ON CONFLICT (id) DO UPDATE SET is_open = 1, heard_at = excluded.heard_at",
        (trace_id, time.time()),
    )


def _put_run(db: Connection, trace_id: str, run: RunRow) -> None:
    db.execute(
        """INSERT INTO runs VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
        SET state = excluded.state, heard_at = excluded.heard_at, running_until = excluded.running_until
        WHERE state != 'deleted'""",
        (str(run.id), trace_id, run.state, time.time(), run.running_until and to_micros(run.running_until)),
    )


def _apply(db: Connection, change: Change) -> None:
    def row(span: KeptSpan) -> dict[str, object]:
        return vars(span) | {"trace": change.trace_id, "run_id": span.run_id and str(span.run_id)}

    _hear(db, change.trace_id)
    db.executemany(
        "INSERT INTO spans VALUES (:trace, :id, :parent_id, :run_id, :begins_run, :user, :body)", map(row, change.added)
    )
    db.executemany(
        "UPDATE spans SET run = :run_id, begins_run = :begins_run WHERE trace = :trace AND id = :id",
        map(row, change.moved),
    )
    for run in change.runs:
        _put_run(db, change.trace_id, run)
    db.execute(f"DELETE FROM runs WHERE id {IN_LIST}", list_parameter(change.outdated))
    _erase_finished_with(db, change.trace_id)


def _erase_finished_with(db: Connection, trace_id: str) -> None:
    """Leaves only the ids of the spans of closed and deleted runs."""
    db.execute(
        """UPDATE spans SET body = NULL, user = NULL WHERE trace = :trace AND body IS NOT NULL
        AND run IN (SELECT id FROM runs WHERE trace = :trace AND state IN ('closed', 'deleted'))""",
        {"trace": trace_id},
    )


def _close_runs(db: Connection, trace_id: str) -> None:
    db.execute("UPDATE runs SET state = 'closed' WHERE trace = ? AND state = 'open'", (trace_id,))
    _erase_finished_with(db, trace_id)


def _close_trace(db: Connection, trace_id: str) -> None:
    """Leaves only ids, and nothing at all of a trace that had no run."""
    _close_runs(db, trace_id)
    db.execute("DELETE FROM spans WHERE trace = ? AND body IS NOT NULL", (trace_id,))
    db.execute("DELETE FROM runs WHERE trace = ? AND state = 'unsure'", (trace_id,))
    db.execute("UPDATE traces SET is_open = 0 WHERE id = ?", (trace_id,))
    db.execute(
        "DELETE FROM traces WHERE id = ? AND NOT EXISTS (SELECT 1 FROM runs WHERE trace = traces.id)", (trace_id,)
    )


def _drop_closed(db: Connection, heard_before: float, count: int) -> int:
    """Forgets the oldest closed traces, but none with a run that has yet to time out. Gives how many."""
    return db.execute(
        """DELETE FROM traces WHERE id IN (
            SELECT id FROM traces t WHERE is_open = 0 AND heard_at < ?
            AND NOT EXISTS (SELECT 1 FROM runs WHERE trace = t.id AND running_until IS NOT NULL)
            ORDER BY heard_at LIMIT ?)""",
        (heard_before, count),
    ).rowcount
