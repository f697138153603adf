"""The reasoning object that `Agent` gives, made from a stored trace."""

from dataclasses import asdict, dataclass, field
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter, ValidationError

from reasoning_memory import ReasoningTrace, ToolCall, ToolCallStatus
from reasoning_memory._model import checks
from reasoning_memory._model.turns import TurnData, result_text


@dataclass
class ToolData:
    """One call, with its arguments as `inputs`. `result` is the tool's value, or "Error: …"."""

    name: str
    inputs: dict[str, Any] = field(default_factory=dict)
    result: Any = None


@dataclass
class ReasoningStep:
    """One model turn. `timestamp` is in Unix seconds."""

    step_number: int
    timestamp: float = 0.0
    thinking: str = ""
    tools: list[ToolData] = field(default_factory=list)


@dataclass
class Reasoning:
    """All that happened in one run. The timestamps are Unix seconds."""

    session_id: str | None = None
    query: str | None = None
    steps: list[ReasoningStep] = field(default_factory=list)
    total_steps: int = 0
    final_thinking: str | None = None
    final_response: str | None = None
    start_timestamp: float = 0.0
    end_timestamp: float = 0.0
    trace_id: UUID | None = None
    success: bool | None = None
    error_kind: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Ready for `json.dumps`."""
        return asdict(self) | {"trace_id": self.trace_id and str(self.trace_id)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Reasoning":
        """Reads what `to_dict` gave. Raises `InvalidInputError` for anything else."""
        try:
            return TypeAdapter(cls).validate_python(data)
        except ValidationError as error:
            raise checks.invalid(error) from None


def reasoning_of(trace: ReasoningTrace) -> Reasoning:
    steps = [
        ReasoningStep(
            step.step_number, step.created_at.timestamp(), step.thought or "", list(map(_tool, step.tool_calls))
        )
        for step in trace.steps
    ]
    closing = trace.steps[-1] if trace.steps and not trace.steps[-1].tool_calls else None
    end = trace.completed_at or (trace.steps[-1].created_at if trace.steps else trace.started_at)
    return Reasoning(
        session_id=trace.session_id,
        query=trace.task,
        steps=steps,
        total_steps=len(steps),
        final_thinking=closing.thought if closing else None,
        final_response=_answer(trace, TurnData(closing).content) if closing else "",
        start_timestamp=trace.started_at.timestamp(),
        end_timestamp=end.timestamp(),
        trace_id=trace.id,
        success=trace.success,
        error_kind=trace.error_kind,
    )


def _answer(trace: ReasoningTrace, content: str | None) -> str:
    """What the closing step said, unless that is only the start of an answer."""
    if trace.error_kind in ("cut_off", "empty_reply"):
        return ""
    # A run can also break off after its answer, while it is judged. The answer is then its outcome.
    if trace.error_kind in ("provider_error", "interrupted", "error") and content != trace.outcome:
        return ""
    return content or trace.outcome or ""


def _tool(call: ToolCall) -> ToolData:
    worked = call.status == ToolCallStatus.SUCCESS
    return ToolData(call.tool_name, call.arguments, call.result if worked else result_text(call))
