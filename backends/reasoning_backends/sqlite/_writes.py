"""Statements that change traces, steps and calls. Each function runs inside one transaction."""

from collections.abc import Callable, Mapping, Sequence
from sqlite3 import Connection
from uuid import UUID

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall
from reasoning_memory.backend import (
    CHANGING_CALL_FIELDS,
    CHANGING_STEP_FIELDS,
    Merge,
    MergePlan,
    Vector,
    VectorPlan,
    call_row,
    calls_of,
    needs_new_vector,
    step_row,
    trace_row,
)
from reasoning_memory.backend._merging import StepChange, TraceChange, replaced_by
from reasoning_memory.backend._rows import CHANGING_TRACE_FIELDS
from reasoning_memory.backend.sqlite_file import IN_LIST, list_parameter

from . import _reads as reads
from ._entries import forget_words
from ._reads import CALL_COLUMNS, STEP_COLUMNS, TRACE_COLUMNS
from ._vector_rows import store_vectors


def _insert(table: str, columns: Sequence[str], source: str = "", **expressions: str) -> str:
    values = {column: f":{column}" for column in columns} | expressions
    return f"INSERT INTO {table} ({', '.join(values)}) SELECT {', '.join(values.values())} {source}"


def _update(table: str, *columns: str) -> str:
    return f"UPDATE {table} SET {', '.join(f'{column} = :{column}' for column in columns)} WHERE id = :id"


_INSERT_TRACE = _insert("traces", (*TRACE_COLUMNS, "embed", "mark"))
_INSERT_STEP = _insert(
    "steps",
    (*STEP_COLUMNS, "embed", "mark"),
    "FROM traces t WHERE t.id = :trace_id",
    trace="t.key",
    step_number="(SELECT coalesce(max(step_number), 0) + 1 FROM steps WHERE trace = t.key)",
)
_INSERT_CALL = _insert("calls", CALL_COLUMNS, "FROM steps s WHERE s.id = :step_id", step="s.key")
_UPDATE_TRACE = _update("traces", *CHANGING_TRACE_FIELDS)
_UPDATE_STEP = _update("steps", *CHANGING_STEP_FIELDS)
_UPDATE_CALL = _update("calls", *CHANGING_CALL_FIELDS)
_MARK_STEP = "UPDATE steps SET mark = ? WHERE id = ? AND embed"


def add_trace(db: Connection, trace: ReasoningTrace, mark: str | None) -> None:
    db.execute(_INSERT_TRACE, {**trace_row(trace), "embed": mark is not None, "mark": mark})


def add_step(db: Connection, step: ReasoningStep, mark: str | None) -> ReasoningStep | None:
    cursor = db.execute(_INSERT_STEP, {**step_row(step), "embed": mark is not None, "mark": mark})
    if not cursor.rowcount:
        return None
    (step.step_number,) = db.execute("SELECT step_number FROM steps WHERE key = ?", (cursor.lastrowid,)).fetchone()
    return step


def add_call(db: Connection, call: ToolCall, observation: str | None, mark: str) -> ToolCall | None:
    if not db.execute(_INSERT_CALL, call_row(call)).rowcount:
        return None
    if observation is not None:
        db.execute("UPDATE steps SET observation = ? WHERE id = ?", (observation, str(call.step_id)))
        db.execute(_MARK_STEP, (mark, str(call.step_id)))
    return call


def update_trace(db: Connection, trace_id: UUID, change: TraceChange, step_mark: str | None) -> ReasoningTrace | None:
    found = reads.traces(db, "WHERE id = ?", (str(trace_id),), with_steps=False)
    if not found:
        return None
    key, before = found.popitem()
    trace = change(before)
    db.execute(_UPDATE_TRACE, trace_row(trace))
    if step_mark:
        db.execute("UPDATE steps SET embed = 1, mark = ? WHERE trace = ? AND NOT embed", (step_mark, key))
    return trace


def update_step(db: Connection, step_id: UUID, change: StepChange, mark: str) -> ReasoningStep | None:
    found = reads.steps(db, "s.id = ?", (str(step_id),))
    if not found:
        return None
    _, before = found.popitem()
    step = change(before)
    db.execute(_UPDATE_STEP, step_row(step))
    if needs_new_vector(before, step):
        db.execute(_MARK_STEP, (mark, str(step_id)))
    return step


def update_call(db: Connection, call_id: UUID, change: Callable[[ToolCall], ToolCall]) -> ToolCall | None:
    found = reads.calls(db, "c.id = ?", (str(call_id),))
    if not found:
        return None
    call = change(found[0])
    db.execute(_UPDATE_CALL, call_row(call))
    return call


def put_traces(
    db: Connection, traces: Sequence[ReasoningTrace], mark: str, vectors: Mapping[UUID, Vector | None]
) -> int:
    """Gives how many it replaced."""
    plan = VectorPlan(traces, mark, vectors)

    def marking(id: UUID) -> dict[str, object]:
        return {"embed": not plan.never_embedded(id), "mark": plan.mark_of(id)}

    steps = [step for trace in traces for step in trace.steps]
    replaced = delete_traces(db, [trace.id for trace in traces])
    db.executemany(_INSERT_TRACE, (trace_row(trace) | marking(trace.id) for trace in traces))
    db.executemany(_INSERT_STEP, (step_row(step) | marking(step.id) for step in steps))
    db.executemany(_INSERT_CALL, (call_row(call) for trace in traces for call in calls_of(trace)))
    store_vectors(db, "trace", plan.ready_vectors("trace"))
    store_vectors(db, "step", plan.ready_vectors("step"))
    return replaced


def merge_traces(db: Connection, merges: Sequence[Merge], mark: str) -> int:
    """Gives how many traces it replaced or deleted."""
    stored = reads.traces(db, f"WHERE id {IN_LIST}", list_parameter(MergePlan.ids_to_read(merges)), with_steps=True)
    plan = MergePlan(merges, stored.values())
    return put_traces(db, plan.traces, mark, plan.vectors) + (delete_traces(db, plan.outdated) if plan.outdated else 0)


def extend_trace(
    db: Connection, trace_id: UUID, change: TraceChange, steps: Sequence[ReasoningStep], mark: str
) -> ReasoningTrace | None:
    if (trace := update_trace(db, trace_id, change, None)) is None:
        return None
    for step in steps:
        if update_step(db, step.id, replaced_by(step), mark):
            db.execute("DELETE FROM calls WHERE step = (SELECT key FROM steps WHERE id = ?)", (str(step.id),))
        else:
            add_step(db, step.model_copy(), mark if step.generate_embedding else None)
        db.executemany(_INSERT_CALL, map(call_row, step.tool_calls))
    return trace


def delete_traces(db: Connection, ids: Sequence[UUID]) -> int:
    keys = [key for (key,) in db.execute(f"SELECT key FROM traces WHERE id {IN_LIST}", list_parameter(ids))]
    forget_words(db, keys)
    return db.execute(f"DELETE FROM traces WHERE key {IN_LIST}", list_parameter(keys)).rowcount


def recount_tools(db: Connection) -> None:
    db.execute("DELETE FROM tools")
    db.execute(f"INSERT INTO tools SELECT {reads.TOOL_SUMS} FROM calls c GROUP BY c.tool_name")
