"""The writes that could erase a run, as they are for a caller who may record but not delete."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from ..._model.errors import AuthenticationError, InvalidInputError
from ..._model.labels import OTEL_TRACE_KEY
from ..._model.records import ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus
from ..._model.values import to_json
from ...backend import Merge
from ...backend._rows import same_trace
from ..batches import in_batches, without_repeats
from ..store import Store
from . import rows

T = TypeVar("T")

_DERIVED_ID_VERSION = 5
NEEDS_ADMIN = "That amounts to deleting, so it needs a token with the role admin."


class WouldReplaceError(AuthenticationError):
    """The write would replace what is stored."""


async def put_new_traces(store: Store, traces: Sequence[ReasoningTrace]) -> int:
    """Like `put_traces`, but a stored run is never replaced by one that differs. The check is part of the write."""
    engine = store._engine
    checked = without_repeats([engine.intake.whole_trace(trace) for trace in traces])

    def if_new(trace: ReasoningTrace, stored: ReasoningTrace | None, _: object) -> ReasoningTrace | None:
        if stored and not same_trace(stored, trace):
            raise WouldReplaceError(f"Trace {trace.id} is stored already, and would be replaced. {NEEDS_ADMIN}")
        return None if stored else trace

    async for batch in in_batches(checked):
        merges = [Merge(trace.id, partial(if_new, trace)) for trace in batch]
        await engine.require().merge_traces(merges, engine.vectors.mark())
        engine.vectors.wake()
    return len(checked)


def require_nothing_lost(
    stored: ReasoningTrace | None, pieces: list[ReasoningTrace], merged: ReasoningTrace | None
) -> None:
    """Refuses a merge that would drop a call that has ended, or put another run in a stored one's place.

    A run that was read from spans may be joined with its pieces and retold as more of them arrive. Any other must also
    keep its session, user and steps, and once it has ended, its task.
    """
    kept = merged or stored
    replaced = [trace for trace in (stored, *pieces) if trace]
    if kept is None:
        is_whole = not replaced
    else:
        steps = [step for trace in replaced for step in trace.steps]
        is_whole = _keeps_calls(steps, kept.steps) and all(_is_retold_by(trace, kept) for trace in replaced)
    if not is_whole:
        raise InvalidInputError(f"This would drop a part of the stored run {replaced[0].id}. {NEEDS_ADMIN}")


async def require_extension_keeps(store: Store, trace: ReasoningTrace) -> None:
    """The same check for a run that is only extended by these steps."""
    await _require_same_origin(store, trace.id, trace.metadata)
    for step in trace.steps:
        stored = await rows.find_step(store, step.id)
        if stored and not (stored.trace_id == trace.id and _keeps_calls([stored], [step])):
            raise InvalidInputError(f"This would drop a part of the stored step {step.id}. {NEEDS_ADMIN}")


def keeping_origin(method: Callable[..., Awaitable[T]]) -> Callable[..., Awaitable[T]]:
    """A method that adds to a trace's metadata, made to refuse what `_require_same_origin` does."""

    async def checked(store: Store, trace_id: str, **arguments: Any) -> T:
        await _require_same_origin(store, trace_id, arguments.get("metadata") or {})
        return await method(store, trace_id, **arguments)

    return checked


async def _require_same_origin(store: Store, trace_id: UUID | str, metadata: Mapping[str, Any]) -> None:
    """A run that passed for a piece of some OpenTelemetry trace could be merged away."""
    stored = await store.get_trace(trace_id) if metadata.get(OTEL_TRACE_KEY) else None
    if stored and _origin(stored) != _origin(stored.model_copy(update={"metadata": metadata})):
        raise InvalidInputError(f"Only a token with the role admin can change the {OTEL_TRACE_KEY} of run {stored.id}.")


def _origin(trace: ReasoningTrace) -> Any:
    """The OpenTelemetry trace whose spans the run was read from, or None.

    Such a run has a derived id. One that an agent recorded has a random id, and may merely note the trace around it.
    """
    return trace.metadata.get(OTEL_TRACE_KEY) if trace.id.version == _DERIVED_ID_VERSION else None


def _keeps_calls(before: Sequence[ReasoningStep], after: Sequence[ReasoningStep]) -> bool:
    """A call is known by what it was given or by what it gave, since a later span may tell either better.

    Its id follows its place, which may change, and two spans may turn out to be one call.
    """
    kept = {sign for step in after for call in step.tool_calls for sign in _signs_of(call)}
    ended = (call for step in before for call in step.tool_calls if call.status != ToolCallStatus.PENDING)
    return all(kept & _signs_of(call) for call in ended)


def _signs_of(call: ToolCall) -> set[str]:
    gave = [] if call.result is None else [to_json([call.tool_name, "gave", call.result])]
    return {to_json([call.tool_name, "was given", call.arguments]), *gave}


def _is_retold_by(stored: ReasoningTrace, kept: ReasoningTrace) -> bool:
    if _origin(stored) or _origin(kept):
        return bool(_origin(stored) == _origin(kept))
    return (
        stored.id == kept.id
        and len(stored.steps) <= len(kept.steps)
        and (stored.session_id, stored.user_identifier) == (kept.session_id, kept.user_identifier)
        and (stored.completed_at is None or stored.task in ("", kept.task))
    )
