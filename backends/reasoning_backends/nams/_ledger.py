"""The local map: each known trace in full, and the service's id for every step and call that has been sent."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any
from uuid import UUID

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall
from reasoning_memory.backend import (
    attach_calls,
    call_row,
    calls_of,
    from_json,
    read_call,
    read_step,
    read_trace,
    step_row,
    to_json,
    to_micros,
    trace_row,
)
from reasoning_memory.backend._sqlite_documents import NO_DOCUMENTS, SCHEMA
from reasoning_memory.backend.sqlite_file import IN_LIST, FileFormat, list_parameter

_VERSION_1 = (
    """CREATE TABLE traces (
        id TEXT PRIMARY KEY, session_id TEXT NOT NULL, conversation TEXT, started_at INTEGER NOT NULL,
        row TEXT NOT NULL)""",
    "CREATE INDEX traces_by_session ON traces (session_id)",
    "CREATE INDEX traces_by_conversation ON traces (conversation)",
    # `remote_id` is NULL for a pending call, and for the rows of a bulk write until they are sent.
    *(
        f"""CREATE TABLE {table} (
            key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, trace TEXT NOT NULL REFERENCES traces,
            remote_id TEXT UNIQUE, row TEXT NOT NULL)"""
        for table in ("steps", "calls")
    ),
    "CREATE INDEX steps_by_trace ON steps (trace)",
    "CREATE INDEX calls_by_trace ON calls (trace)",
    # Traces whose bulk write has begun and not ended.
    "CREATE TABLE unsent (trace TEXT PRIMARY KEY REFERENCES traces)",
)

# The same tables. A row may now have `lesson`, `graded_at` and `generate_embedding`, which version 1 would refuse.
_VERSION_2 = ()

_VERSION_3 = SCHEMA

FORMAT = FileFormat(
    "reasoning-memory NAMS ledger",
    int.from_bytes(b"RMlg"),
    [_VERSION_1, _VERSION_2, _VERSION_3],
    dict.fromkeys([1, 2], (NO_DOCUMENTS,)),
)


def save_trace(db: Connection, trace: ReasoningTrace) -> None:
    db.execute(
        "INSERT INTO traces VALUES (?, ?, NULL, ?, ?) ON CONFLICT (id) DO UPDATE SET row = excluded.row",
        (str(trace.id), trace.session_id, to_micros(trace.started_at), to_json(trace_row(trace))),
    )


def add_step(db: Connection, step: ReasoningStep, remote_id: str | None) -> ReasoningStep:
    (count,) = db.execute("SELECT count(*) FROM steps WHERE trace = ?", (str(step.trace_id),)).fetchone()
    step.step_number = count + 1
    values = (str(step.id), str(step.trace_id), remote_id, to_json(step_row(step)))
    db.execute("INSERT INTO steps VALUES (NULL, ?, ?, ?, ?)", values)
    return step


def add_call(db: Connection, call: ToolCall, remote_id: str | None) -> None:
    values = (str(call.id), remote_id, to_json(call_row(call)), str(call.step_id))
    db.execute("INSERT INTO calls SELECT NULL, ?, trace, ?, ? FROM steps WHERE id = ?", values)


def add_unsent_trace(db: Connection, trace: ReasoningTrace) -> None:
    save_trace(db, trace)
    db.execute("INSERT INTO unsent VALUES (?)", (str(trace.id),))
    for step in trace.steps:
        add_step(db, step, None)
    for call in calls_of(trace):
        add_call(db, call, None)


def mark_sent(db: Connection, trace_id: UUID) -> None:
    db.execute("DELETE FROM unsent WHERE trace = ?", (str(trace_id),))


def forget(db: Connection, trace_id: UUID) -> None:
    for table, column in (("unsent", "trace"), ("calls", "trace"), ("steps", "trace"), ("traces", "id")):
        db.execute(f"DELETE FROM {table} WHERE {column} = ?", (str(trace_id),))


def save_step(db: Connection, step: ReasoningStep) -> None:
    db.execute("UPDATE steps SET row = ? WHERE id = ?", (to_json(step_row(step)), str(step.id)))


def save_call(db: Connection, call: ToolCall) -> None:
    db.execute("UPDATE calls SET row = ? WHERE id = ?", (to_json(call_row(call)), str(call.id)))


def set_remote_id(db: Connection, table: str, id: UUID, remote_id: str) -> None:
    db.execute(f"UPDATE {table} SET remote_id = ? WHERE id = ?", (remote_id, str(id)))


def set_conversation(db: Connection, trace_id: UUID, conversation: str) -> None:
    db.execute("UPDATE traces SET conversation = ? WHERE id = ?", (conversation, str(trace_id)))


def trace(db: Connection, trace_id: UUID | None, with_steps: bool) -> ReasoningTrace | None:
    if not (row := db.execute("SELECT row FROM traces WHERE id = ?", (str(trace_id),)).fetchone()):
        return None
    found = read_trace(from_json(row[0]))
    if with_steps:
        found.steps = [read_step(row) for row in _rows(db, "steps", "trace", trace_id)]
        attach_calls(found.steps, map(read_call, _rows(db, "calls", "trace", trace_id)))
    return found


def step(db: Connection, step_id: UUID | None) -> ReasoningStep | None:
    """With its calls."""
    if not (rows := _rows(db, "steps", "id", step_id)):
        return None
    found = read_step(rows[0])
    calls = _rows(db, "calls", "trace", found.trace_id)
    found.tool_calls = [read_call(call) for call in calls if call["step_id"] == rows[0]["id"]]
    return found


def call(db: Connection, call_id: UUID) -> ToolCall | None:
    return next(map(read_call, _rows(db, "calls", "id", call_id)), None)


def _rows(db: Connection, table: str, column: str, id: UUID | None) -> list[Any]:
    return [
        from_json(row) for (row,) in db.execute(f"SELECT row FROM {table} WHERE {column} = ? ORDER BY key", (str(id),))
    ]


def place_of_trace(db: Connection, trace_id: UUID | None) -> tuple[str, str | None] | None:
    """Its session and, once it has a step, its conversation."""
    return next(db.execute("SELECT session_id, conversation FROM traces WHERE id = ?", (str(trace_id),)), None)


def place_of_step(db: Connection, step_id: UUID | None) -> tuple[str, str] | None:
    """Its conversation and its id there, if it has been sent."""
    place: tuple[str, str] | None = db.execute(
        """SELECT conversation, remote_id FROM steps s JOIN traces t ON t.id = s.trace
        WHERE s.id = ? AND remote_id IS NOT NULL""",
        (str(step_id),),
    ).fetchone()
    return place


def remote_ids(db: Connection, ids: Iterable[UUID]) -> dict[UUID, str]:
    """For those of the steps and calls that have been sent."""
    values = list_parameter(ids)
    return {
        UUID(id): remote_id
        for table in ("steps", "calls")
        for id, remote_id in db.execute(f"SELECT id, remote_id FROM {table} WHERE id {IN_LIST}", values)
        if remote_id
    }


def claimed(db: Connection, remote_ids: Iterable[str]) -> set[str]:
    """Those of the service's ids that belong to a known trace."""
    values = list_parameter(remote_ids)
    select = "SELECT remote_id FROM {} WHERE remote_id " + IN_LIST
    return {id for table in ("steps", "calls") for (id,) in db.execute(select.format(table), values)}


def sent_whole(db: Connection, ids: Iterable[UUID]) -> set[UUID]:
    rows = db.execute(f"SELECT id FROM traces WHERE id {IN_LIST} AND id NOT IN unsent", list_parameter(ids))
    return {UUID(id) for (id,) in rows}


def trace_ids(db: Connection, session_id: str, conversations: Iterable[str]) -> list[UUID]:
    rows = db.execute(
        f"SELECT id FROM traces WHERE session_id = ? OR conversation {IN_LIST}",
        (session_id, *list_parameter(conversations)),
    )
    return [UUID(id) for (id,) in rows]


def session_starts(db: Connection) -> dict[str, int]:
    return dict(db.execute("SELECT session_id, min(started_at) FROM traces GROUP BY session_id"))
