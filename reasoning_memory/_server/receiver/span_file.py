"""The SQLite file in which spans wait for the rest of their trace.

The store always has the runs that these spans make, finished or not. So the file is never the only place where a run
shows, and a run that has gone from the store tells which spans to erase.
"""

import json
import time
from collections.abc import Collection, Sequence
from datetime import datetime
from sqlite3 import Connection
from typing import Self
from uuid import UUID

from ..._ingest.spans.assembler import SHORT_TRACE, Assembler, KeptRun, KeptSpan
from ..._ingest.spans.storing import Write
from ..._model.records import from_micros, to_micros
from ..._model.values import valid_text
from ...backend.sqlite_file import IN_LIST, FileFormat, SqliteFile, list_parameter
from ...formats._spans import Event, Span
from ...formats._spans.resources import resource_facts
from .cleaning import owner_of
from .limits import Limits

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
# A digest, by which another user's spans are kept out of a run whose own are gone.
_ADD_USER_OF_RUN = ("ALTER TABLE runs ADD COLUMN user TEXT",)
_FORMAT = FileFormat("file of waiting spans", 0x524D5350, [_TABLES, _ADD_USER_OF_RUN])
_LOCK_TIMEOUT = 30
_TRACES_AT_A_TIME = 20
# About how many bytes a span takes in memory, beside its content.
_SIZE_OF_OUTLINE = 1000


class SpanFile:
    """Each method is one transaction. The `delete` command uses the file too, from its own process."""

    def __init__(self, file: SqliteFile, limits: Limits) -> None:
        self._file, self._limits = file, limits
        #: The long traces that were written last, the oldest first, each with its size.
        self._in_memory: dict[str, tuple[Assembler, int]] = {}
        self._data_version = None

    @classmethod
    async def open(cls, path: str, limits: Limits) -> Self:
        """Creates the file if there is none."""
        return cls(await SqliteFile(path, _FORMAT, _LOCK_TIMEOUT).open(), limits)

    async def aclose(self) -> None:
        """Closes the file."""
        await self._file.close()

    async def read_some(self, trace_ids: Sequence[str]) -> list[Assembler]:
        """The first of the traces, and as many more as may be in memory at once. An unknown one is empty."""

        def read(db: Connection) -> list[Assembler]:
            (version,) = db.execute("PRAGMA data_version").fetchone()
            if version != self._data_version:  # Another process has written.
                self._in_memory, self._data_version = {}, version
            traces, size = [], 0
            for id in trace_ids:
                # It is put back by `apply`, so one that fails on the way there is read from the file again.
                trace = self._in_memory.pop(id)[0] if id in self._in_memory else _read_trace(db, id)
                traces.append(trace)
                if (size := size + _size_of(trace)) > self._limits.trace_size:
                    break
            return traces

        return await self._file.read(read)

    async def mark_unsure(self, writes: list[Write]) -> None:
        """Comes before runs are added and pieces deleted, so that a crash does not leave them looking deleted."""
        added = [(write.assembler.trace_id, write.change.run) for write in writes if write.change.run.state == "unsure"]
        pieces = [piece.id for write in writes for piece in write.change.pieces]

        def mark(db: Connection) -> None:
            for trace_id, run in added:
                _hear(db, trace_id)
                _put_run(db, trace_id, run)
            query = f"UPDATE runs SET state = 'unsure' WHERE state != 'deleted' AND id {IN_LIST}"
            db.execute(query, list_parameter(pieces))

        if added or pieces:
            await self._file.write(mark)

    async def apply(self, traces: Sequence[Assembler]) -> list[UUID]:
        """Comes after the store was written. Gives the runs that the `delete` command has marked in the meantime."""
        limits = self._limits

        def write(db: Connection) -> list[UUID]:
            written = {
                run.id: run.replaced_by or run.id
                for trace in traces
                for run in trace.changed_runs
                if run.state != "deleted"
            }
            deleted = _ids(db, f"SELECT id FROM runs WHERE state = 'deleted' AND id {IN_LIST}", list_parameter(written))
            for trace in traces:
                _save(db, trace)
                if sum(trace.sizes.values()) > limits.trace_size or len(trace.sizes) > limits.trace_spans:
                    trace.close()
                trace.keep_newest(limits.trace_ids)
                _save(db, trace)
                if len(trace.spans) > SHORT_TRACE:
                    self._in_memory[trace.trace_id] = trace, _size_of(trace)
            while sum(size for _, size in self._in_memory.values()) > limits.size_in_memory:
                del self._in_memory[next(iter(self._in_memory))]
            self._limit_file(db)
            return [written[id] for id in deleted]

        try:
            return await self._file.write(write)
        except BaseException:
            self._in_memory = {}
            raise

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
                self._in_memory.pop(trace_id, None)
                _erase_finished_with(db, trace_id)
                db.execute("DELETE FROM spans WHERE trace = ? AND user = ? AND run IS NULL", (trace_id, user))
                # While another run is open, it needs the spans around it.
                if not db.execute("SELECT 1 FROM runs WHERE trace = ? AND state = 'open'", (trace_id,)).fetchone():
                    self._close_trace(db, trace_id)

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
                self._close_trace(db, trace_id)
            (closed,) = db.execute("SELECT count(*) FROM traces WHERE is_open = 0").fetchone()
            _drop_closed(db, heard_before=now - limits.run_timeout - limits.id_lifetime, count=closed)
            _drop_closed(db, heard_before=now, count=max(0, closed - limits.closed_traces))
            return bool(quiet)

        if await self._file.write(expire):
            await self._file.empty_log()

    def _limit_file(self, db: Connection) -> None:
        used = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        while db.execute(used).fetchone()[0] > self._limits.file_size:
            if oldest := db.execute("SELECT id FROM traces WHERE is_open = 1 ORDER BY heard_at LIMIT 1").fetchone():
                self._close_trace(db, oldest[0])
            elif not _drop_closed(db, heard_before=time.time(), count=_TRACES_AT_A_TIME):
                return

    def _close_trace(self, db: Connection, trace_id: str) -> None:
        """Leaves only ids, and nothing at all of a trace that had no run."""
        self._in_memory.pop(trace_id, None)
        db.execute("UPDATE runs SET state = 'closed' WHERE trace = ? AND state = 'open'", (trace_id,))
        _erase_finished_with(db, trace_id)
        db.execute("DELETE FROM spans WHERE trace = ? AND body IS NOT NULL", (trace_id,))
        db.execute("DELETE FROM runs WHERE trace = ? AND state = 'unsure'", (trace_id,))
        db.execute("UPDATE traces SET is_open = 0 WHERE id = ?", (trace_id,))
        db.execute(
            "DELETE FROM traces WHERE id = ? AND NOT EXISTS (SELECT 1 FROM runs WHERE trace = traces.id)", (trace_id,)
        )


def _ids(db: Connection, query: str, parameters: Sequence[object] = ()) -> list[UUID]:
    return [UUID(id) for (id,) in db.execute(query, parameters)]


def _size_of(trace: Assembler) -> int:
    return trace.total_size + _SIZE_OF_OUTLINE * len(trace.spans)


def _read_trace(db: Connection, trace_id: str) -> Assembler:
    trace = Assembler(trace_id)
    runs = db.execute("SELECT id, state, user, running_until FROM runs WHERE trace = ?", (trace_id,))
    trace.runs = {UUID(id): KeptRun(UUID(id), state, user, end and from_micros(end)) for id, state, user, end in runs}
    query = "SELECT id, parent, run, begins_run, body FROM spans WHERE trace = ? ORDER BY rowid"
    for id, parent, run, begins_run, body in db.execute(query, (trace_id,)):
        kept = KeptSpan(Span(trace_id, id, parent, "", 0, 0, {}), run and UUID(run), bool(begins_run))
        if body:
            fields = json.loads(body)
            kept.span = Span(**fields | {"events": [Event(*event) for event in fields["events"]]})
            trace.sizes[id], trace.total_size = len(body), trace.total_size + len(body)
        else:
            kept.let_go()
        trace.keep(kept)
    return trace


def _hear(db: Connection, trace_id: str) -> None:
    db.execute(
        "INSERT INTO traces VALUES (?, 1, ?) ON CONFLICT (id) DO UPDATE SET is_open = 1, heard_at = excluded.heard_at",
        (trace_id, time.time()),
    )


def _put_run(db: Connection, trace_id: str, run: KeptRun) -> None:
    db.execute(
        """INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET state = excluded.state,
        heard_at = excluded.heard_at, running_until = excluded.running_until, user = excluded.user
        WHERE state != 'deleted'""",
        (str(run.id), trace_id, run.state, time.time(), run.running_until and to_micros(run.running_until), run.user),
    )


def _save(db: Connection, trace: Assembler) -> None:
    """Writes the spans and runs that have changed."""
    if trace.changed_spans or trace.changed_runs:
        _hear(db, trace.trace_id)
    for id in trace.changed_spans:
        if (kept := trace.spans.get(id)) is None:
            db.execute("DELETE FROM spans WHERE trace = ? AND id = ?", (trace.trace_id, id))
            continue
        body = json.dumps(vars(kept.span), separators=(",", ":")).encode() if kept.has_content else None
        user = (owner_of(kept.span).user or resource_facts(kept.span.resource).user) if body else None
        if body and trace.sizes.get(id) == 0:
            trace.sizes[id], trace.total_size = len(body), trace.total_size + len(body)
        place = (trace.trace_id, id, kept.span.parent_id, kept.run_id and str(kept.run_id), kept.begins_run)
        db.execute(
            """INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (trace, id) DO UPDATE
            SET run = excluded.run, begins_run = excluded.begins_run, user = excluded.user, body = excluded.body""",
            (*place, None if user is None else valid_text(str(user)), body),
        )
    for run in sorted(trace.changed_runs, key=lambda run: run.replaced_by is None):
        if run.replaced_by:
            db.execute("DELETE FROM runs WHERE id = ?", (str(run.id),))
        else:
            _put_run(db, trace.trace_id, run)
    trace.changed_spans.clear()
    trace.changed_runs.clear()


def _erase_finished_with(db: Connection, trace_id: str) -> None:
    """Leaves only the ids of the spans of closed and deleted runs."""
    db.execute(
        """UPDATE spans SET body = NULL, user = NULL WHERE trace = :trace AND body IS NOT NULL
        AND run IN (SELECT id FROM runs WHERE trace = :trace AND state IN ('closed', 'deleted'))""",
        {"trace": trace_id},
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
