"""OpenAI chat logs: a list of messages, or a record that holds one under `messages` or `traj`."""

from typing import Any

from .._model.records import ReasoningStep, ReasoningTrace
from .._model.turns import TurnData, closing_messages, result_text, without_empty
from .._model.values import to_json
from . import _conversation

__all__ = ["read", "write"]


def read(record: Any) -> list[ReasoningTrace]:
    """The outcome is `success`, or `reward` above 0, or else unknown. Other fields are kept as metadata.

    Raises:
        InvalidInputError: The record is malformed, or has no message from the user.
    """
    return [run.trace for run in _conversation.read(record)]


def write(trace: ReasoningTrace) -> dict[str, Any]:
    """The whole conversation as `{"messages": [...]}`. Thoughts go in `reasoning_content`."""
    turns = [_turn(step) for step in trace.steps]
    attachments = trace.metadata.get("attachments")
    task = [{"type": "text", "text": trace.task}, *attachments] if isinstance(attachments, list) else trace.task
    before_task = trace.metadata.get("steps_before_task")
    turns.insert(before_task if isinstance(before_task, int) else 0, [{"role": "user", "content": task}])
    system = [{"role": "system", "content": prompt}] if (prompt := trace.metadata.get("system_prompt")) else []
    messages = [*system, *(message for turn in turns for message in turn)]
    # A trace recorded through the store's methods has its answer only as the outcome.
    if (
        trace.outcome
        and trace.success is not False
        and not any(TurnData(step).content is not None for step in trace.steps)
    ):
        messages.append({"role": "assistant", "content": trace.outcome})
    return {"messages": messages + closing_messages(trace)}


def _turn(step: ReasoningStep) -> list[dict[str, Any]]:
    reply: dict[str, Any] = {"role": "assistant", "content": TurnData(step).content}
    results = []
    for call in step.tool_calls:
        call_id = call.metadata.get("call_id") or f"call_{call.id.hex[:24]}"
        function = {"name": call.tool_name, "arguments": to_json(call.arguments)}
        reply.setdefault("tool_calls", []).append({"id": call_id, "type": "function", "function": function})
        results.append({"role": "tool", "tool_call_id": call_id, "content": result_text(call)})
    if not step.tool_calls:
        reply["content"] = reply["content"] or step.action or ""
        results = [{"role": "user", "content": f"Observation: {step.observation}"}] if step.observation else []
    return [*TurnData(step).messages_before, reply | without_empty(reasoning_content=step.thought), *results]
