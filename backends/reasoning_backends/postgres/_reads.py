"""Queries that turn rows into models."""

from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter, itemgetter
from typing import Any
from uuid import UUID

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall
from reasoning_memory.backend import (
    CallInRun,
    TraceQuery,
    attach_calls,
    attach_steps,
    from_micros,
    read_call,
    read_step,
    read_trace,
)
from reasoning_memory.backend._rows import CHANGING_STEP_FIELDS, CHANGING_TRACE_FIELDS, FIXED_TRACE_FIELDS

from ._filters import selection
from ._session import Session

#: A trace's place in a scan.
Position = tuple[datetime, UUID]

TRACE_COLUMNS = ("id", *FIXED_TRACE_FIELDS, *CHANGING_TRACE_FIELDS, "generate_embedding")
STEP_COLUMNS = ("id", "trace_id", "step_number", "created_at", *CHANGING_STEP_FIELDS, "generate_embedding")
CALL_COLUMNS = tuple(ToolCall.model_fields)
_PAGE = 100
# The joins match nothing, so each row has the columns of a trace, a step or a call, and nulls for the others.
_WHOLE_TRACES = f"""WITH s AS (SELECT {", ".join(STEP_COLUMNS)} FROM $store.steps WHERE trace_id = ANY (%(ids)s))
    SELECT * FROM (SELECT {", ".join(TRACE_COLUMNS)} FROM $store.traces WHERE id = ANY (%(ids)s)) t
    FULL JOIN s ON false
    FULL JOIN (SELECT call_number, {", ".join(CALL_COLUMNS)} FROM $store.calls
        WHERE step_id = ANY (ARRAY(SELECT id FROM s))) c ON false"""
_STEP_AT, _CALL_AT = len(TRACE_COLUMNS), len(TRACE_COLUMNS) + len(STEP_COLUMNS)


async def traces(db: Session, clause: str, with_steps: bool, /, **parameters: Any) -> list[ReasoningTrace]:
    """In the order that `clause` gives. Without steps, it is one statement."""
    rows = await db.rows(f"SELECT {', '.join(TRACE_COLUMNS)} FROM $store.traces t {clause}", **parameters)
    found = [read_trace(dict(zip(TRACE_COLUMNS, row, strict=True))) for row in rows]
    if with_steps and found:
        attach_steps(found, await steps(db, "trace_id", [trace.id for trace in found]))
    return found


async def traces_by_id(db: Session, ids: list[UUID], with_steps: bool) -> list[ReasoningTrace]:
    """In no order. It is one statement, also with steps."""
    if not with_steps:
        return await traces(db, "WHERE id = ANY (%(ids)s)", False, ids=ids)
    found, their_steps, their_calls = [], [], []
    for row in await db.rows(_WHOLE_TRACES, ids=ids):
        if row[0] is not None:
            found.append(read_trace(dict(zip(TRACE_COLUMNS, row[:_STEP_AT], strict=True))))
        elif row[_STEP_AT] is not None:
            their_steps.append(read_step(dict(zip(STEP_COLUMNS, row[_STEP_AT:_CALL_AT], strict=True))))
        else:
            their_calls.append(row[_CALL_AT:])
    their_calls.sort(key=itemgetter(0))
    attach_calls(their_steps, (read_call(dict(zip(CALL_COLUMNS, row[1:], strict=True))) for row in their_calls))
    attach_steps(found, sorted(their_steps, key=attrgetter("step_number")))
    return found


async def steps(db: Session, column: str, ids: list[UUID]) -> list[ReasoningStep]:
    """The steps whose `column` is one of the ids, in order and with their calls."""
    rows = await db.rows(
        f"SELECT {', '.join(STEP_COLUMNS)} FROM $store.steps WHERE {column} = ANY (%(ids)s) ORDER BY step_number",
        ids=ids,
    )
    found = [read_step(dict(zip(STEP_COLUMNS, row, strict=True))) for row in rows]
    if found:
        attach_calls(found, await calls(db, "step_id", [step.id for step in found]))
    return found


async def calls(db: Session, column: str, ids: list[UUID]) -> list[ToolCall]:
    """The calls whose `column` is one of the ids, in the order in which they were made."""
    rows = await db.rows(
        f"SELECT {', '.join(CALL_COLUMNS)} FROM $store.calls WHERE {column} = ANY (%(ids)s) ORDER BY call_number",
        ids=ids,
    )
    return [read_call(dict(zip(CALL_COLUMNS, row, strict=True))) for row in rows]


async def find_traces(db: Session, query: TraceQuery, with_steps: bool) -> list[ReasoningTrace]:
    where, parameters = selection(query)
    direction = "DESC" if query.descending else "ASC"
    order = f"started_at {direction}" if query.order_by == "started_at" else f"completed_at {direction} NULLS LAST"
    clause = f"WHERE {where} ORDER BY {order}, id {direction} LIMIT %(limit)s OFFSET %(offset)s"
    return await traces(db, clause, with_steps, **parameters, limit=query.limit, offset=query.offset)


async def calls_to_tools(db: Session, queries: Sequence[TraceQuery]) -> list[list[CallInRun]]:
    """One statement for all of the queries, which differ only in their tool."""
    selects, parameters = [], selection(queries[0]).parameters
    for number, query in enumerate(queries):
        parameters |= {f"tool{number}": query.tool or query.failed_tool}
        # `OFFSET 0` makes the planner start from the few runs, and not from all calls.
        selects.append(
            f"""SELECT {number} AS query, t.id AS trace_id, t.started_at, c.*
            FROM (SELECT id, started_at FROM $store.traces t WHERE {selection(query).where}
                ORDER BY started_at DESC, id DESC LIMIT {query.limit:d}) t,
            LATERAL (SELECT step_number, call_number, c.{", c.".join(CALL_COLUMNS)}
                FROM $store.steps s, LATERAL (SELECT * FROM $store.calls WHERE step_id = s.id OFFSET 0) c
                WHERE s.trace_id = t.id AND tool_name = %(tool{number})s OFFSET 0) c"""
        )
    found: list[list[CallInRun]] = [[] for _ in queries]
    for number, id, start, _, _, *call in await db.rows(
        f"{' UNION ALL '.join(selects)} ORDER BY step_number, call_number", **parameters
    ):
        found[number].append(CallInRun(id, from_micros(start), read_call(dict(zip(CALL_COLUMNS, call, strict=True)))))
    return found


async def traces_after(
    db: Session, after: Position | None, session_id: str | None
) -> tuple[list[ReasoningTrace], Position | None]:
    """The next page of a scan, and where it ends."""
    where, parameters = selection(TraceQuery(session_id=session_id))
    if after:
        where += " AND (started_at, id) > (%(start)s, %(id)s)"
        parameters |= {"start": after[0], "id": after[1]}
    page = await traces(db, f"WHERE {where} ORDER BY started_at, id LIMIT {_PAGE}", True, **parameters)
    return page, (page[-1].started_at, page[-1].id) if page else None


async def held_ids(db: Session, ids: list[UUID]) -> set[UUID]:
    return set(await db.column("SELECT id FROM $store.traces WHERE id = ANY (%(ids)s)", ids=ids))
