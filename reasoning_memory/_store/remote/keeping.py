"""The writes that could erase a run, as they are for a caller who may record but not delete."""

from collections.abc import Sequence
from functools import partial

from ..._model.errors import AuthenticationError, InvalidInputError
from ..._model.labels import OTEL_TRACE_KEY
from ..._model.records import ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus
from ..._model.values import to_json
from ...backend import Merge
from ...backend._rows import same_trace
from ..batches import in_batches, without_repeats
from ..store import Store
from . import rows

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


async def require_steps_kept(store: Store, trace: ReasoningTrace) -> None:
    """The same check for a run that is only extended by these steps."""
    for step in trace.steps:
        stored = await rows.find_step(store, step.id)
        if stored and not (stored.trace_id == trace.id and _keeps_calls([stored], [step])):
            raise InvalidInputError(f"This would drop a part of the stored step {step.id}. {NEEDS_ADMIN}")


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
    if otel_trace := stored.metadata.get(OTEL_TRACE_KEY):
        return bool(otel_trace == kept.metadata.get(OTEL_TRACE_KEY))
    return (
        stored.id == kept.id
        and len(stored.steps) <= len(kept.steps)
        and (stored.session_id, stored.user_identifier) == (kept.session_id, kept.user_identifier)
        and (stored.completed_at is None or stored.task in ("", kept.task))
    )
