"""How a run ended. The outermost span's status does not tell: some frameworks leave it OK whatever happens inside."""

from typing import Any

from ..._model.records import ReasoningStep, ToolCall, ToolCallStatus
from ..._model.turns import TurnData
from ..._model.values import as_text, to_json, within_limit
from .._endings import Ending, ending_if_cut_off, ending_with, kind_named_in
from .._messages import finish_reason_in
from .errors import CANCELLED
from .operation import Operation
from .payloads import is_cut, messages_in
from .runs import FoundRun

# A model gives its answer by calling one of these, in pydantic-ai and in smolagents.
_ANSWER_TOOLS = ("final_result", "final_answer")


def ending_of(run: FoundRun, step_of: dict[Operation, ReasoningStep]) -> Ending:
    """It also settles the last step's calls, whose status only the ending shows."""
    if not run.has_ended:
        return Ending()
    last_top = max(run.tops, key=lambda top: top.end)
    own_models = [model for model in step_of if model.caller is last_top.caller]
    last_model = max(reversed(own_models), key=lambda model: model.end, default=None)
    last_step = step_of[last_model] if last_model else None
    if failed := _failed_operation(run, last_top):
        settle_cancelled_calls(last_step)
        return Ending(False, failed.error, _error_kind(failed, last_model))
    if any(member.is_paused for member in run.members) or _waits_for_a_person(last_top):
        return Ending()
    if last_model and (cut_off := ending_if_cut_off(_finish_reason(last_model))):
        return cut_off
    if (answer := _answer(last_top, last_step)) is not None:
        return ending_with(as_text(within_limit(answer)))
    if interrupted := settle_cancelled_calls(last_step):
        return interrupted
    # The OpenAI Agents SDK stops for approval with a span for the tool, which is OK and has no output.
    for call in last_step.tool_calls if last_step else []:
        if call.status == ToolCallStatus.SUCCESS and call.result is None:
            call.status, call.duration_ms = ToolCallStatus.PENDING, None
    return Ending()


def settle_cancelled_calls(last_step: ReasoningStep | None) -> Ending | None:
    """Marks the calls that were cancelled with their run, and gives that ending if there are any.

    Some frameworks leave the run's own span OK. A call of an earlier step that was cancelled had merely timed out.
    """
    cancelled = [call for call in (last_step.tool_calls if last_step else []) if call.error == CANCELLED]
    for call in cancelled:
        call.status = ToolCallStatus.CANCELLED
    return Ending(False, CANCELLED, "interrupted") if cancelled else None


def _failed_operation(run: FoundRun, last_top: Operation) -> Operation | None:
    """Follows the last thing that each operation did, for as long as none has an answer to show for it."""
    groups = [outer for outer in run.around() if outer.kind == "group" and outer.parts[-1].end <= last_top.end]
    operation = last_top
    while not operation.error and operation.answer is None:
        last = max(reversed(operation.parts), key=lambda part: part.end, default=None)
        if last is None or last.kind in ("tool", None):
            break
        operation = last
    return next((found for found in (operation, run.frame, *groups) if found and found.error), None)


def _error_kind(failed: Operation, last_model: Operation | None) -> str:
    exception = failed.raised.type if failed.raised else None
    # Many instrumentors only repeat the exception's class there.
    if (given := failed.span.attributes.get("error.type")) and str(given).rpartition(".")[2] != exception:
        return str(given)
    if kind := kind_named_in(f"{exception} {failed.error}"):
        return kind
    return "provider_error" if last_model and last_model.error else exception or "error"


def _waits_for_a_person(top: Operation) -> bool:
    return isinstance(top.output, dict) and bool(top.output.get("__interrupt__"))


def _finish_reason(model: Operation) -> Any:
    given = model.facts.finish_reason or finish_reason_in(model.output)
    return given[0] if isinstance(given, list | tuple) and given else given


def _answer(top: Operation, last_step: ReasoningStep | None) -> Any:
    calls = last_step.tool_calls if last_step else []
    through_call = next((call for call in calls if call.tool_name.startswith(_ANSWER_TOOLS) and not call.error), None)
    if through_call:
        through_call.status = ToolCallStatus.SUCCESS
    holders = _holders(top)
    if through_call and not any(isinstance(holder.output, str) for holder in holders):
        return _answer_through(through_call)
    if (stated := next((holder.answer for holder in holders if holder.answer is not None), None)) is not None:
        return stated
    if any(call.status == ToolCallStatus.PENDING for call in calls):
        return None
    if last_step and not calls and TurnData(last_step).content:
        return TurnData(last_step).content
    return next(filter(None, map(_whole_output, holders)), None)


def _holders(top: Operation) -> list[Operation]:
    """The run's span and those that it merely wraps. Any of them may hold the answer."""
    holders = []
    while top.kind in ("group", "agent", "chain"):
        holders.append(top)
        if len(top.parts) != 1:
            break
        top = top.parts[0]
    return holders


def _answer_through(call: ToolCall) -> Any:
    if call.arguments.keys() in ({"answer"}, {"response"}):
        return next(iter(call.arguments.values()))
    return to_json(call.arguments)


def _whole_output(holder: Operation) -> Any:
    if is_cut(holder.facts.output) or isinstance(holder.output, str):
        return None
    if messages := messages_in(holder.output):
        # A tool may end the run, with its result for the answer.
        results = messages[-1].results
        return results[-1].content if results and results[-1].status is None else None
    if isinstance(holder.output, dict) and not _adds_an_answer(holder.output, holder.input):
        return None
    return holder.output


def _adds_an_answer(state: dict[str, Any], given: Any) -> bool:
    """A graph gives back its whole state, even if it filled in nothing, or only an error."""
    given = given if isinstance(given, dict) else {}
    added = {name for name, value in state.items() if value not in (None, "", [], {}, given.get(name))}
    return bool(added - {"error"})
