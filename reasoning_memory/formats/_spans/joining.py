"""Appends spans to a run's trace without reading its earlier spans again, which may be many or gone."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from uuid import UUID

from ..._model.own_ending import SOURCE_SUCCESS
from ..._model.records import ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus, calls_of, to_micros
from ..._model.turns import TurnData, action_text, observation_text
from ..._redaction.intake import Intake
from .._endings import Ending
from .._transcript import set_step_ids
from .ending import settle_cancelled_calls
from .operation import Operation
from .runs import FoundRun
from .traces import NO_TASK, read_run

# How many steps before its own start a tool's span looks for the model call that asked for it.
_STEPS_BACK = 20


def appended(
    id: UUID,
    parts: list[ReasoningTrace],
    run: FoundRun,
    news: list[Operation],
    intake: Intake,
    *,
    ends_now: bool,
    has_ended: bool,
) -> tuple[ReasoningTrace, list[str]]:
    """The stored `parts` of a run and its `news` as one trace, and the warnings for those. The parts stay unchanged."""
    trace = parts[0]
    for outline in (operation for operation in (*run.tops, run.frame) if operation and not operation.start):
        outline.start = outline.end = 1000 * to_micros(trace.started_at)
    later, _, warnings = read_run(replace(run, members=news), id)
    later = intake.whole_trace(later)
    # What the resource said gives way to what later spans say.
    resource = run.resource
    stand_ins = {"user_identifier": resource.user, "session_id": resource.session}
    named = {name: getattr(later, name) for name, value in stand_ins.items() if getattr(trace, name) == value}
    metadata = {key: value for key, value in trace.metadata.items() if (key, value) not in resource.metadata.items()}
    trace = trace.model_copy(update={**named, "metadata": metadata})
    for part in (*parts[1:], later):
        trace = _joined(id, trace, part)
    if ends_now:
        trace.task = later.task if run.frame is None and run.tops[0].task else trace.task
        trace.success, trace.outcome, trace.error_kind = later.success, later.outcome, later.error_kind
    if has_ended and trace.success is None and (ending := _ending_in_steps(trace)):
        trace.success, trace.outcome, trace.error_kind = ending.success, ending.outcome, ending.error_kind
    return trace, [warning for warning in warnings if warning != NO_TASK]


def span_ids_in(trace: ReasoningTrace) -> set[str | None]:
    """The spans whose steps and results the trace holds."""
    ended = (call for call in calls_of(trace) if call.status != ToolCallStatus.PENDING)
    steps = (step for step in trace.steps if _is_model_call(step))
    return {TurnData(step).span_id for step in steps} | {call.metadata.get("span_id") for call in ended}


def _joined(id: UUID, earlier: ReasoningTrace, later: ReasoningTrace) -> ReasoningTrace:
    metadata = {key: value for key, value in (later.metadata | earlier.metadata).items() if key != SOURCE_SUCCESS}
    has_own_session = earlier.session_id != earlier.metadata.get("otel_trace_id")
    fields = {
        "id": id,
        "steps": _joined_steps(id, earlier.steps, [step for step in later.steps if TurnData(step).span_id]),
        "session_id": earlier.session_id if has_own_session else later.session_id,
        "user_identifier": earlier.user_identifier or later.user_identifier,
        "metadata": metadata,
        "metrics": earlier.metrics | later.metrics,
        "started_at": min(earlier.started_at, later.started_at),
        "completed_at": max(filter(None, (earlier.completed_at, later.completed_at)), default=None),
    }
    return earlier.model_copy(update=fields)


def _joined_steps(id: UUID, earlier: list[ReasoningStep], later: list[ReasoningStep]) -> list[ReasoningStep]:
    """Only the steps near the later ones are copied and looked at."""
    # Steps with no span were read from the conversation at the run's end, and the spans tell the same better.
    if later and earlier and not TurnData(earlier[0]).span_id:
        earlier = []
    place = bisect_left(earlier, later[0].created_at, key=lambda step: step.created_at) if later else len(earlier)
    start = max(0, place - _STEPS_BACK) if earlier and earlier[0].trace_id == id else 0
    by_span = {TurnData(step).span_id or step.id: step for step in (*earlier[start:], *later)}
    steps = [
        step.model_copy(update={"tool_calls": [call.model_copy() for call in step.tool_calls]})
        for step in sorted(by_span.values(), key=lambda step: step.created_at)
    ]
    _give_calls_to_their_steps(steps)
    steps = [step for step in steps if step.tool_calls or _is_model_call(step) or not TurnData(step).span_id]
    for number, step in enumerate(steps, start + 1):
        set_step_ids(step, id, number)
        if step.tool_calls:
            step.action, step.observation = action_text(None, step.tool_calls), observation_text(step.tool_calls)
    return earlier[:start] + steps


def _give_calls_to_their_steps(steps: list[ReasoningStep]) -> None:
    """A tool that came apart from the model call that asked for it has a step of its own, until they meet here."""
    pending: defaultdict[str, list[ToolCall]] = defaultdict(list)
    for step in steps:
        strays, kept = ([], step.tool_calls) if _is_model_call(step) else (step.tool_calls, [])
        for stray in strays:
            if asked := _asked_for(stray, pending[stray.tool_name]):
                pending[stray.tool_name].remove(asked)
                asked.arguments, asked.metadata = asked.arguments or stray.arguments, asked.metadata | stray.metadata
                for name in ("result", "status", "error", "duration_ms", "created_at"):
                    setattr(asked, name, getattr(stray, name))
            else:
                kept.append(stray)
        step.tool_calls = kept
        for call in kept:
            if call.status == ToolCallStatus.PENDING:
                pending[call.tool_name].append(call)


def _asked_for(stray: ToolCall, pending: list[ToolCall]) -> ToolCall | None:
    for name in ("span_id", "call_id"):
        for call in reversed(pending):
            if name in stray.metadata and call.metadata.get(name) == stray.metadata[name]:
                return call
    not_started = [call for call in pending if "span_id" not in call.metadata]
    return next((call for call in not_started if call.arguments == stray.arguments), next(iter(not_started), None))


def _is_model_call(step: ReasoningStep) -> bool:
    return TurnData(step).duration_ms is not None


def _ending_in_steps(trace: ReasoningTrace) -> Ending | None:
    """The answer or the cancellation, where it came in another piece than the run's own span."""
    last = next((step for step in reversed(trace.steps) if not TurnData(step).called_by), None)
    if last is None or last.tool_calls:
        return settle_cancelled_calls(last)
    is_waiting = any(call.status == ToolCallStatus.PENDING for call in calls_of(trace))
    answer = TurnData(last).content
    return Ending(True, answer) if answer and not is_waiting else None
