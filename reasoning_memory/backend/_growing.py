"""The defaults of `Backend.merge_traces` and `Backend.extend_trace`, made of the seam's older methods.

A run that has only grown is changed in place. Each of those writes is atomic and finds no deleted trace, so neither a
grade nor a deletion is lost. Any other change replaces the trace just after reading it, which is not atomic.
"""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

from .._model.errors import InvalidInputError
from .._model.records import UNTIMED_KEY, Capability, Model, ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus
from .._model.turns import TurnData
from ._merging import Merge, MergePlan, TraceChange, kept_from_embedder, replaced_by
from ._rows import CHANGING_CALL_FIELDS, CHANGING_STEP_FIELDS, CHANGING_TRACE_FIELDS

if TYPE_CHECKING:
    from ._backend import Backend

M = TypeVar("M", bound=Model)

_FIXED_CALL_FIELDS = ("tool_name", "arguments", "message_id", "touched_entities", "metadata")


async def merge_traces(backend: "Backend", merges: Sequence[Merge], mark: str) -> None:
    """Stores the new runs together, and then each of the others just after reading it."""
    held = await backend.held_ids(MergePlan.ids_to_read(merges))
    known = {merge.trace_id for merge in merges if held & {merge.trace_id, *merge.piece_ids}}
    new = MergePlan([merge for merge in merges if merge.trace_id not in known], [])
    if new.traces:
        await backend.put_traces(new.traces, mark, new.vectors)
    for merge in merges:
        if merge.trace_id in known:
            await _merge_one(backend, merge, mark)


async def extend_trace(
    backend: "Backend", stored: ReasoningTrace, change: TraceChange, steps: Sequence[ReasoningStep], mark: str
) -> ReasoningTrace | None:
    """`stored` is the trace with its steps, as it was just read."""
    all_steps = list(stored.steps)
    # A service may have given the steps ids of its own, so a step is also known by its number and time.
    places: dict[object, int] = {(step.step_number, step.created_at): at for at, step in enumerate(all_steps)}
    places |= {step.id: at for at, step in enumerate(all_steps)}
    for step in steps:
        at = places.get(step.id, places.get((step.step_number, step.created_at), len(all_steps)))
        if at < len(all_steps):
            all_steps[at] = replaced_by(step)(all_steps[at])
        else:
            all_steps.append(step.model_copy(update={"step_number": at + 1}))
    return await _store(backend, stored, change(stored).model_copy(update={"steps": all_steps}), change, mark)


async def private_rows(backend: "Backend", traces: Sequence[ReasoningTrace]) -> dict[UUID, None]:
    """The rows that never get a vector: those that say so themselves, and those that replace a stored row that did."""
    ids = kept_from_embedder(traces)
    if Capability.SEARCH in backend.capabilities and (held := await backend.held_ids([trace.id for trace in traces])):
        stored = await backend.get_vectors(list(held), with_steps=True)
        ids |= {id for id, vector in stored.items() if vector is None}
    return dict.fromkeys(ids)


async def _merge_one(backend: "Backend", merge: Merge, mark: str) -> None:
    found = {trace.id: trace for trace in await backend.get_traces(MergePlan.ids_to_read([merge]), with_steps=True)}
    stored, pieces = found.pop(merge.trace_id, None), list(found.values())
    if pieces and Capability.DELETE not in backend.capabilities:
        raise InvalidInputError(
            f"Part of this run is stored as trace {pieces[0].id}, which the {backend.name} backend cannot replace. "
            "Use a store that has the `delete` capability."
        )

    def merged_again(latest: ReasoningTrace) -> ReasoningTrace:
        whole = latest.model_copy(update={"steps": stored.steps if stored else []})
        return _with_fields_of(merge.change(whole, pieces) or latest, CHANGING_TRACE_FIELDS, latest)

    if merged := merge.change(stored, pieces):
        await _store(backend, stored, merged, merged_again, mark)
    if pieces:  # Deleted last, so that a failure in between leaves a run twice rather than not at all.
        await backend.delete_traces(list(found))


async def _store(
    backend: "Backend", stored: ReasoningTrace | None, merged: ReasoningTrace, change: TraceChange, mark: str
) -> ReasoningTrace | None:
    """Gives None if the trace has been deleted meanwhile."""
    if stored is None or not _has_only_grown(stored, merged, Capability.UPDATE in backend.capabilities):
        await backend.put_traces([merged], mark, await private_rows(backend, [merged]))
        return merged
    for before, step in zip_longest(stored.steps, merged.steps):
        await _grow_step(backend, before, step, mark)
    return await backend.update_trace(stored.id, change, None)


async def _grow_step(backend: "Backend", before: ReasoningStep | None, step: ReasoningStep, mark: str) -> None:
    if before is None:
        bare = step.model_copy(update={"tool_calls": []})
        before = await backend.add_step(bare, mark if step.generate_embedding else None)
    elif not _agree(before, step, CHANGING_STEP_FIELDS):
        await backend.update_step(before.id, partial(_with_fields_of, step, CHANGING_STEP_FIELDS), mark)
    if before is None:
        return
    for earlier, call in list(zip_longest(before.tool_calls, step.tool_calls)):
        if earlier is None:
            await backend.add_call(call.model_copy(update={"step_id": before.id}), None, mark)
        elif not _agree(earlier, call, CHANGING_CALL_FIELDS):
            await backend.update_call(earlier.id, partial(_with_fields_of, call, CHANGING_CALL_FIELDS))


def _has_only_grown(stored: ReasoningTrace, merged: ReasoningTrace, can_update: bool) -> bool:
    """Whether adding steps and calls, finishing a reply and ending pending calls makes one of the other."""
    # A log with no times gets new ones at each reading.
    start = () if merged.metadata.get(UNTIMED_KEY) else ("started_at",)
    return _agree(stored, merged, ("session_id", "user_identifier", "task", *start)) and all(
        step is not None and _step_has_only_grown(before, step, can_update)
        for before, step in zip_longest(stored.steps, merged.steps[: len(stored.steps)])
    )


def _step_has_only_grown(before: ReasoningStep, step: ReasoningStep, can_update: bool) -> bool:
    def keeps(earlier: ToolCall, call: ToolCall) -> bool:
        may_end = can_update and earlier.status == ToolCallStatus.PENDING
        return _agree(earlier, call, _FIXED_CALL_FIELDS) and (may_end or _agree(earlier, call, CHANGING_CALL_FIELDS))

    return (
        (can_update or _agree(before, step, CHANGING_STEP_FIELDS))
        and (step.thought or "").startswith(before.thought or "")
        and TurnData(step).reply.startswith(TurnData(before).reply)
        and len(step.tool_calls) >= len(before.tool_calls)
        and all(map(keeps, before.tool_calls, step.tool_calls))
    )


def _agree(one: Model, other: Model, fields: Sequence[str]) -> bool:
    return all(getattr(one, name) == getattr(other, name) for name in fields)


def _with_fields_of(source: Any, fields: Sequence[str], row: M) -> M:
    return row.model_copy(update={name: getattr(source, name) for name in fields})
