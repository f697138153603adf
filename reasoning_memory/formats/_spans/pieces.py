"""Stores a run whose spans come in several lots, as when a span ends late or a run is too long to hold."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from ..._model.records import ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus, calls_of
from ..._model.turns import TurnData
from ..._store.views import SOURCE_SUCCESS
from .._endings import Ending
from .._transcript import Transcript
from .ending import settle_cancelled_calls
from .operation import Operation
from .runs import find_runs
from .span import Span
from .traces import NO_TASK, SpanRun, first_fact, is_worth_keeping, read_run, trace_id_for


@dataclass
class Piece:
    """Spans that are ready to be stored."""

    trace_id: str
    spans: list[Span]
    #: The id of the span that the run is known by. With None, the spans are searched for runs as a file's are.
    key: str | None = None
    #: True if earlier spans of the run have been handed over.
    continues: bool = False
    #: Whether the run's own span is still open, has ended with this piece, or had ended before it.
    timing: Literal["early", "last", "late"] = "last"

    @property
    def continued_id(self) -> UUID | None:
        """The stored trace that this piece adds to."""
        return trace_id_for(self.trace_id, self.key) if self.continues and self.key else None


def runs_in(piece: Piece, stored: ReasoningTrace | None) -> list[SpanRun]:
    """The piece's runs. `stored` is the trace of its `continued_id`, if the store has it."""
    runs = find_runs(piece.spans, piece.key)
    if stored is None:
        return [read_run(run) for run in runs if is_worth_keeping(run)]
    earlier = _as_recorded(stored, piece)
    if not runs:
        if piece.timing == "last" and earlier.success is None and (ending := _ending_in_steps(earlier)):
            earlier.success, earlier.outcome, earlier.error_kind = ending.success, ending.outcome, ending.error_kind
        return [SpanRun(earlier, [], [])]
    later = read_run(runs[0])
    if piece.timing == "last":
        earlier.task = runs[0].tops[0].task if runs[0].frame is None and runs[0].tops[0].task else earlier.task
        earlier.success, earlier.outcome = later.trace.success, later.trace.outcome
        earlier.error_kind = later.trace.error_kind
    trace = _joined(earlier, later.trace)
    if piece.timing != "early" and trace.success is None and (ending := _ending_in_steps(trace)):
        trace.success, trace.outcome, trace.error_kind = ending.success, ending.outcome, ending.error_kind
    return [SpanRun(trace, [], [warning for warning in later.warnings if warning != NO_TASK])]


def _as_recorded(stored: ReasoningTrace, piece: Piece) -> ReasoningTrace:
    """The trace without its grade, which the store puts back, and with the owner that later spans may name."""
    trace = stored.model_copy(deep=True)
    trace.success = trace.metadata.pop(SOURCE_SUCCESS, None)
    operations = [Operation(span) for span in piece.spans]
    trace.user_identifier = trace.user_identifier or first_fact(operations, "user")
    if trace.session_id == piece.trace_id:
        trace.session_id = first_fact(operations, "session") or first_fact(operations, "conversation") or piece.trace_id
    return trace


def _joined(earlier: ReasoningTrace, later: ReasoningTrace) -> ReasoningTrace:
    # Steps with no span were read from the conversation at the run's end, and the spans tell the same better.
    by_span = {step.metadata["span_id"]: step for step in (*earlier.steps, *later.steps) if "span_id" in step.metadata}
    steps = sorted(by_span.values(), key=lambda step: step.created_at)
    _give_calls_to_their_steps(steps)
    transcript = Transcript()
    transcript.task = earlier.task
    transcript.steps = [step for step in steps if _is_model_call(step) or step.tool_calls] or earlier.steps
    for step in transcript.steps:
        if step.tool_calls:  # These sum up the calls, and are made again.
            step.action = step.observation = None
    trace = transcript.finish(
        earlier.id,
        later.metadata | earlier.metadata,
        session_id=earlier.session_id,
        user_identifier=earlier.user_identifier,
        success=earlier.success,
        error_kind=earlier.error_kind,
        metrics=earlier.metrics | later.metrics,
        started_at=min(earlier.started_at, later.started_at),
        completed_at=max(filter(None, (earlier.completed_at, later.completed_at))),
    )
    trace.outcome = earlier.outcome
    return trace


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
    own_steps = [step for step in trace.steps if not TurnData(step).called_by]
    if not own_steps:
        return None
    if own_steps[-1].tool_calls:
        return settle_cancelled_calls(own_steps[-1])
    is_waiting = any(call.status == ToolCallStatus.PENDING for call in calls_of(trace))
    answer = TurnData(own_steps[-1]).content
    return Ending(True, answer) if answer and not is_waiting else None
