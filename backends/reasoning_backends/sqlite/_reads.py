"""Queries that turn rows into models."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from sqlite3 import Connection
from typing import Any
from uuid import UUID

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall
from reasoning_memory.backend import (
    CallInRun,
    ToolCounts,
    TraceQuery,
    attach_calls,
    attach_steps,
    from_micros,
    read_call,
    read_step,
    read_trace,
    to_micros,
)
from reasoning_memory.backend._rows import CHANGING_TRACE_FIELDS, FIXED_TRACE_FIELDS
from reasoning_memory.backend.sqlite_file import IN_LIST, list_parameter

from ._filters import selection

#: A trace's place in a scan: its start in microseconds, and its id.
Position = tuple[int, str]

TRACE_COLUMNS = ("id", *FIXED_TRACE_FIELDS, *CHANGING_TRACE_FIELDS)
STEP_COLUMNS = ("id", "step_number", "thought", "action", "observation", "created_at", "metadata")
CALL_COLUMNS = tuple(name for name in ToolCall.model_fields if name != "step_id")

#: The columns of the table `tools`, from calls that are grouped by tool.
TOOL_SUMS = """c.tool_name, count(*), sum(c.status = 'success'), sum(c.status IN ('failure', 'error', 'timeout')),
    count(c.duration_ms), coalesce(sum(c.duration_ms), 0)"""

#: A search meets each id several times. To parse it again is slow, and so is comparing two objects for one id.
uuid_of = lru_cache(maxsize=4096)(UUID)
_text_of: Callable[[UUID], str] = lru_cache(maxsize=4096)(str)

_SELECT_TRACES = f"SELECT t.key, t.embed, t.{', t.'.join(TRACE_COLUMNS)}"
_SELECT_STEPS = (
    f"SELECT s.key, t.id, s.embed, s.{', s.'.join(STEP_COLUMNS)} FROM steps s JOIN traces t ON t.key = s.trace"
)
_SELECT_CALLS = f"SELECT s.id, c.{', c.'.join(CALL_COLUMNS)} FROM steps s JOIN calls c ON c.step = s.key"

_TRACE_FIELDS = ("generate_embedding", *TRACE_COLUMNS)
_STEP_FIELDS = ("trace_id", "generate_embedding", *STEP_COLUMNS)
_CALL_FIELDS = ("step_id", *CALL_COLUMNS)


def ids_parameter(ids: Iterable[UUID]) -> tuple[str]:
    """`list_parameter` for the ids that a search has found."""
    return list_parameter(map(_text_of, ids))


def traces(
    db: Connection, clause: str, parameters: Any, with_steps: bool, tables: str = "traces t"
) -> dict[int, ReasoningTrace]:
    """By key, in the order that `clause` gives."""
    rows = db.execute(f"{_SELECT_TRACES} FROM {tables} {clause}", parameters)
    found = {row[0]: read_trace(dict(zip(_TRACE_FIELDS, row[1:], strict=True))) for row in rows}
    if with_steps and found:
        attach_steps(found.values(), steps(db, f"s.trace {IN_LIST}", list_parameter(found)).values())
    return found


def steps(db: Connection, condition: str, parameters: Sequence[Any]) -> dict[int, ReasoningStep]:
    """By key, with their calls."""
    rows = db.execute(f"{_SELECT_STEPS} WHERE {condition} ORDER BY s.trace, s.step_number", parameters)
    found = {row[0]: read_step(dict(zip(_STEP_FIELDS, row[1:], strict=True))) for row in rows}
    attach_calls(found.values(), calls(db, condition, parameters))
    return found


def calls(db: Connection, condition: str, parameters: Sequence[Any]) -> list[ToolCall]:
    """In the order in which they were made."""
    rows = db.execute(f"{_SELECT_CALLS} WHERE {condition} ORDER BY c.key", parameters)
    return list(map(_call_of, rows))


def _call_of(row: Sequence[Any]) -> ToolCall:
    return read_call(dict(zip(_CALL_FIELDS, row, strict=True)))


def find_traces(db: Connection, query: TraceQuery, with_steps: bool) -> list[ReasoningTrace]:
    chosen = selection(query)
    direction = "DESC" if query.descending else "ASC"
    order = (
        f"{chosen.start} {direction}" if query.order_by == "started_at" else f"t.completed_at {direction} NULLS LAST"
    )
    clause = f"WHERE {chosen.where} ORDER BY {order}, t.id {direction} LIMIT :limit OFFSET :offset"
    return list(traces(db, clause, chosen.parameters, with_steps, chosen.tables).values())


def calls_to_tool(db: Connection, query: TraceQuery) -> list[CallInRun]:
    chosen = selection(query)
    rows = db.execute(
        f"""SELECT t.id, t.started_at, s.id, c.{", c.".join(CALL_COLUMNS)}
        FROM (SELECT t.key, t.id, t.started_at FROM {chosen.tables} WHERE {chosen.where}
            ORDER BY {chosen.start} DESC, t.id DESC LIMIT :limit) t
        CROSS JOIN steps s ON s.trace = t.key CROSS JOIN calls c INDEXED BY calls_by_step ON c.step = s.key
        WHERE c.tool_name = ifnull(:tool, :failed_tool) ORDER BY s.step_number, c.key""",
        chosen.parameters,
    )
    return [CallInRun(uuid_of(id), from_micros(start), _call_of(row)) for id, start, *row in rows]


def traces_after(
    db: Connection, after: Position | None, session_id: str | None
) -> tuple[list[ReasoningTrace], Position | None]:
    """The next page of a scan, and where it ends."""
    in_session = "" if session_id is None else "session_id = :session AND"
    start, id = after or (-(2**63), "")
    clause = f"WHERE {in_session} (started_at, id) > (:start, :id) ORDER BY started_at, id LIMIT 100"
    page = list(traces(db, clause, {"session": session_id, "start": start, "id": id}, with_steps=True).values())
    return page, (to_micros(page[-1].started_at), str(page[-1].id)) if page else None


def last_change(db: Connection) -> int:
    """The highest `seq` in the log of changed traces. It is lower again if the trace of that row is deleted."""
    seq: int = db.execute("SELECT ifnull(max(seq), 0) FROM trace_filters").fetchone()[0]
    return seq


def held_ids(db: Connection, ids: Sequence[UUID]) -> set[UUID]:
    return {UUID(id) for (id,) in db.execute(f"SELECT id FROM traces WHERE id {IN_LIST}", list_parameter(ids))}


def tool_counts(db: Connection) -> list[ToolCounts]:
    rows = db.execute("SELECT *, (SELECT max(created_at) FROM calls WHERE tool_name = name) FROM tools")
    return [ToolCounts._make((*counts, from_micros(last_used), None)) for *counts, last_used in rows]


def tool_counts_of_user(db: Connection, user: str) -> list[ToolCounts]:
    rows = db.execute(
        f"""SELECT {TOOL_SUMS}, max(c.created_at)
        FROM traces t CROSS JOIN steps s ON s.trace = t.key CROSS JOIN calls c ON c.step = s.key
        WHERE t.user_identifier IS nullif(?, '') GROUP BY c.tool_name""",
        (user,),
    )
    return [ToolCounts._make((*counts, from_micros(last_used), None)) for *counts, last_used in rows]
