"""Statements that change traces, steps and calls. Each function is one transaction, and is safe to run twice."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from uuid import UUID

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall
from reasoning_memory.backend import (
    CHANGING_CALL_FIELDS,
    CHANGING_STEP_FIELDS,
    Merge,
    MergePlan,
    Row,
    Vector,
    VectorPlan,
    call_row,
    needs_new_vector,
    read_trace,
    step_row,
    trace_row,
)
from reasoning_memory.backend._merging import StepChange, TraceChange, replaced_by
from reasoning_memory.backend._rows import CHANGING_TRACE_FIELDS

from . import _reads as reads
from . import _shared_vectors as shared_vectors
from ._entries import delete_passages
from ._reads import CALL_COLUMNS, STEP_COLUMNS, TRACE_COLUMNS
from ._session import Session
from ._values import as_parameters


def _update(table: str, columns: Sequence[str]) -> str:
    return f"UPDATE $store.{table} SET {', '.join(f'{name} = %({name})s' for name in columns)} WHERE id = %(id)s"


def _places(count: int) -> str:
    return ", ".join(f"${number}" for number in range(1, count + 1))


_ADD_TRACE = f"""WITH added AS (
        INSERT INTO $store.traces ({", ".join(TRACE_COLUMNS)}, mark)
        VALUES ({_places(len(TRACE_COLUMNS) + 1)})
        ON CONFLICT (id) DO NOTHING RETURNING id)
    INSERT INTO $store.unindexed SELECT id FROM added"""
_trace_arguments = itemgetter(*TRACE_COLUMNS)
_ADD_STEP, _ADD_CALL = f"SELECT $store.add_step({_places(8)})", f"SELECT $store.add_call({_places(14)})"
# The arguments of the functions `add_step` and `add_call`, as far as they come from a row.
_step_arguments = itemgetter("id", "trace_id", "created_at", "mark", "thought", "action", "observation", "metadata")
_call_arguments = itemgetter(
    *("id", "step_id", "created_at", "duration_ms", "tool_name", "status", "message_id", "error"),
    *("arguments", "result", "touched_entities", "metadata"),
)
_UPDATE_TRACE = _update("traces", CHANGING_TRACE_FIELDS)
# `xmin` names the transaction that last wrote a row. The update locks the trace, as `begin_change` would.
_READ_TRACE_AND_VERSION = f"SELECT xmin::text, {', '.join(TRACE_COLUMNS)} FROM $store.traces WHERE id = $1"
_changing_arguments = itemgetter(*CHANGING_TRACE_FIELDS)
_SET_CHANGING = ", ".join(f"{name} = ${number}" for number, name in enumerate(CHANGING_TRACE_FIELDS, 3))
_UPDATE_SAME_VERSION = f"""WITH updated AS (
        UPDATE $store.traces SET {_SET_CHANGING} WHERE id = $1 AND xmin = $2::xid RETURNING id)
    INSERT INTO $store.unindexed SELECT id FROM updated
    ON CONFLICT (trace_id) DO UPDATE SET change = excluded.change RETURNING true"""
_UPDATE_STEP = _update("steps", CHANGING_STEP_FIELDS)
_UPDATE_CALL = _update("calls", CHANGING_CALL_FIELDS)


async def add_trace(db: Session, trace: ReasoningTrace, mark: str | None) -> None:
    row = as_parameters(trace_row(trace)) | {"generate_embedding": mark is not None}
    await db.repeated(_ADD_TRACE, *_trace_arguments(row), mark)


async def add_step(db: Session, step: ReasoningStep, mark: str | None) -> ReasoningStep | None:
    ((number,),) = await db.repeated(_ADD_STEP, *_step_arguments(as_parameters(step_row(step)) | {"mark": mark}))
    if number is None:
        return None
    step.step_number = number
    return step


async def add_call(db: Session, call: ToolCall, observation: str | None, mark: str) -> ToolCall | None:
    ((added,),) = await db.repeated(_ADD_CALL, *_call_arguments(as_parameters(call_row(call))), observation, mark)
    return call if added else None


async def try_to_update_trace(db: Session, trace_id: UUID, change: TraceChange) -> ReasoningTrace | None:
    """The usual case of `update_trace`, in two round trips and with no lock held between them.

    It writes nothing and gives None if the trace is gone, another write came between, or passages would have to go.
    """
    if not (rows := await db.repeated(_READ_TRACE_AND_VERSION, trace_id)):
        return None
    version, *row = rows[0]
    before = read_trace(dict(zip(TRACE_COLUMNS, row, strict=True)))
    trace = change(before)
    if _replaces_a_text(before, trace):
        return None
    changed = _changing_arguments(as_parameters(trace_row(trace)))
    return trace if await db.repeated(_UPDATE_SAME_VERSION, trace_id, version, *changed) else None


async def update_trace(
    db: Session, trace_id: UUID, change: TraceChange, step_mark: str | None
) -> ReasoningTrace | None:
    if await db.column("SELECT $store.begin_change(%(id)s)", id=trace_id) != [True]:
        return None
    (before,) = await reads.traces(db, "WHERE id = %(id)s", False, id=trace_id)
    trace = change(before)
    await db.rows(_UPDATE_TRACE, **as_parameters(trace_row(trace)))
    if step_mark:
        await db.rows(
            """UPDATE $store.steps SET generate_embedding = true, mark = %(mark)s
            WHERE trace_id = %(id)s AND NOT generate_embedding""",
            id=trace_id,
            mark=step_mark,
        )
    if _replaces_a_text(before, trace):
        await delete_passages(db, "trace_id = %(id)s AND step_number IS NULL", id=trace_id)
    return trace


def _replaces_a_text(before: ReasoningTrace, after: ReasoningTrace) -> bool:
    """A passage is a copy of a text, so it must go as soon as that text is replaced."""
    return before.outcome not in (None, after.outcome) or before.lesson not in (None, after.lesson)


async def update_step(db: Session, step_id: UUID, change: StepChange, mark: str) -> ReasoningStep | None:
    locked = await db.column("SELECT $store.begin_change(trace_id) FROM $store.steps WHERE id = %(id)s", id=step_id)
    if locked != [True] or not (found := await reads.steps(db, "id", [step_id])):
        return None
    before = found[0]
    step = change(before)
    await db.rows(_UPDATE_STEP, **as_parameters(step_row(step)))
    if needs_new_vector(before, step) and before.generate_embedding:
        await db.rows(_update("steps", ["mark"]), id=step_id, mark=mark)
    if before.metadata not in ({}, step.metadata):
        await delete_passages(
            db, "trace_id = %(id)s AND step_number = %(number)s", id=step.trace_id, number=step.step_number
        )
    return step


async def update_call(db: Session, call_id: UUID, change: Callable[[ToolCall], ToolCall]) -> ToolCall | None:
    locked = await db.column(
        """SELECT $store.begin_change(trace_id) FROM $store.calls c JOIN $store.steps s ON s.id = c.step_id
        WHERE c.id = %(id)s""",
        id=call_id,
    )
    if locked != [True] or not (found := await reads.calls(db, "id", [call_id])):
        return None
    call = change(found[0])
    await db.rows(_UPDATE_CALL, **as_parameters(call_row(call)))
    return call


async def merge_traces(db: Session, merges: Sequence[Merge], mark: str) -> None:
    (held,) = await db.column("SELECT $store.lock_traces(%(ids)s)", ids=MergePlan.ids_to_read(merges))
    plan = MergePlan(merges, await reads.traces_by_id(db, held, with_steps=True) if held else [])
    # A trace that another client has added since is not replaced. Its key clashes, and the merge is tried again.
    if plan.traces:
        await put_traces(db, plan.traces, mark, plan.vectors, [trace.id for trace in plan.traces if trace.id in held])
    await delete_traces(db, plan.outdated)


async def extend_trace(
    db: Session, trace_id: UUID, change: TraceChange, steps: Sequence[ReasoningStep], mark: str
) -> ReasoningTrace | None:
    if (trace := await update_trace(db, trace_id, change, None)) is None:
        return None
    ids = [step.id for step in steps]
    held = await db.column("SELECT id FROM $store.steps WHERE id = ANY (%(ids)s)", ids=ids) if steps else []
    for step in steps:
        if step.id in held:
            await update_step(db, step.id, replaced_by(step), mark)
            await db.rows("DELETE FROM $store.calls WHERE step_id = %(id)s", id=step.id)
        else:
            await add_step(db, step.model_copy(), mark if step.generate_embedding else None)
        for call in step.tool_calls:
            await add_call(db, call, None, mark)
    return trace


async def put_traces(
    db: Session,
    traces: Sequence[ReasoningTrace],
    mark: str,
    vectors: Mapping[UUID, Vector | None],
    replaceable: list[UUID] | None = None,
) -> None:
    """With `replaceable`, only the stored traces of those ids are replaced."""
    traces = sorted(traces, key=lambda trace: trace.id)  # Two clients then wait for each other in one order.
    steps = [step for trace in traces for step in trace.steps]
    plan = VectorPlan(traces, mark, vectors)
    texts: dict[str, dict[UUID, tuple[str | None, ...]]] = {
        "trace": {trace.id: (trace.task,) for trace in traces},
        "step": {step.id: (step.thought, step.action, step.observation) for step in steps},
    }
    vector_ids = {kind: await shared_vectors.add(db, kind, texts[kind], plan.ready_vectors(kind)) for kind in texts}

    def with_vector(kind: str, id: UUID, row: Row) -> Row:
        vector = {"mark": plan.mark_of(id), "vector_id": vector_ids[kind].get(id)}
        return as_parameters(row) | vector | {"generate_embedding": not plan.never_embedded(id)}

    _, unlinked = await _delete(db, [trace.id for trace in traces] if replaceable is None else replaceable)
    await db.copy(
        "traces", (*TRACE_COLUMNS, "mark", "vector_id"), (with_vector("trace", t.id, trace_row(t)) for t in traces)
    )
    await db.copy(
        "steps", (*STEP_COLUMNS, "mark", "vector_id"), (with_vector("step", s.id, step_row(s)) for s in steps)
    )
    calls = [(number, call) for step in steps for number, call in enumerate(step.tool_calls, 1)]
    await db.copy(
        "calls",
        (*CALL_COLUMNS, "call_number"),
        (as_parameters(call_row(call)) | {"call_number": number} for number, call in calls),
    )
    await db.copy("unindexed", ["trace_id"], ({"trace_id": trace.id} for trace in traces))
    for kind in shared_vectors.KINDS:
        await shared_vectors.settle(db, kind, vector_ids.get(kind, {}).values(), unlinked.get(kind, ()))


async def delete_traces(db: Session, ids: list[UUID]) -> list[UUID]:
    """Gives those that existed."""
    deleted, unlinked = await _delete(db, ids)
    for kind, vector_ids in unlinked.items():
        await shared_vectors.settle(db, kind, (), vector_ids)
    return deleted


async def _delete(db: Session, ids: list[UUID]) -> tuple[list[UUID], dict[str, list[UUID]]]:
    """Gives the traces that existed, and for each kind of row the vectors that they used."""
    (held,) = await db.column("SELECT $store.lock_traces(%(ids)s)", ids=ids) if ids else [[]]
    if not held:
        return [], {}
    used = {
        kind: await db.column(
            f"""SELECT vector_id FROM $store.{kind}s
            WHERE {table.trace_id} = ANY (%(ids)s) AND vector_id IS NOT NULL""",
            ids=held,
        )
        for kind, table in shared_vectors.KINDS.items()
    }
    for batch in db.in_batches(held):
        await db.rows("DELETE FROM $store.traces WHERE id = ANY (%(ids)s)", ids=batch)
    return held, used
