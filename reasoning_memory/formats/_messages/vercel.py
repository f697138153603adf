"""The Vercel AI SDK's messages: those for the model, with `content`, and those for the UI, with `parts`."""

from typing import Any

from ..._model.records import ToolCallStatus
from .._fields import objects_in, parse_time
from .form import Call, Message, Result, add_content, error_if, part_types, role_named

_OUTPUT_STATUSES = {
    "error-text": ToolCallStatus.ERROR,
    "error-json": ToolCallStatus.ERROR,
    "execution-denied": ToolCallStatus.CANCELLED,
}


def recognises(item: dict[str, Any]) -> bool:
    if "role" not in item:
        return False
    types = part_types(item.get("parts")) | part_types(item.get("content"))
    if item.get("toolInvocations") or any(kind.startswith(("tool-", "dynamic-tool", "step-start")) for kind in types):
        return True
    # GenAI's parts have the same types, but keep their text under `content`.
    return bool(part_types(item.get("parts"))) and any(
        isinstance(part, dict) and "type" in part and "text" in part for part in item["parts"]
    )


def read(item: dict[str, Any]) -> list[Message]:
    role, at = role_named(item["role"]), parse_time(item.get("createdAt"))
    parts = item.get("parts") or item.get("content") or []
    if not isinstance(parts, list):
        parts = [parts]
    if not item.get("parts"):  # Before `parts`, the calls stood beside the text that followed them.
        invocations = objects_in(item.get("toolInvocations"), "toolInvocations")
        calls = [{"type": "tool-invocation", "toolInvocation": invocation} for invocation in invocations]
        parts = [*calls, {"type": "step-start"}, *parts] if calls else parts
    # One message for the UI holds all of a run's replies.
    steps: list[list[Any]] = [[]]
    for part in parts:
        if part_types([part]) == {"step-start"}:
            steps.append([])
        else:
            steps[-1].append(part)
    return [add_content(Message(role, at=at, id=item.get("id")), step, _add_part) for step in steps if step]


def _add_part(message: Message, part: dict[str, Any]) -> bool:
    kind = str(part.get("type"))
    if kind in ("reasoning", "redacted-reasoning"):
        message.add_thought(part.get("text", part.get("reasoning")))
    elif kind == "tool-call":
        message.calls.append(_call(part))
    elif kind == "tool-result":
        message.results.append(_result(part))
    elif kind == "tool-error":
        message.results.append(Result(part.get("error"), part["toolCallId"], status=ToolCallStatus.ERROR))
    elif kind == "tool-invocation":
        message.calls.append(_call(part["toolInvocation"]))
        if "result" in part["toolInvocation"]:
            message.results.append(_result(part["toolInvocation"]))
    elif kind.startswith("tool-approval-"):
        pass  # The call and its result have parts of their own.
    elif kind.startswith("tool-") or kind == "dynamic-tool":
        _add_ui_call(message, {"toolName": kind.removeprefix("tool-"), **part})
    else:
        return False
    return True


def _call(part: dict[str, Any]) -> Call:
    arguments = next((part[key] for key in ("input", "args", "rawInput") if part.get(key) is not None), None)
    return Call(part["toolName"], arguments, part.get("toolCallId"))


def _result(part: dict[str, Any]) -> Result:
    content, status = part.get("output", part.get("result")), error_if(part.get("isError"))
    output = part.get("output")
    if isinstance(output, dict) and output.get("type") in ("text", "json", "content", *_OUTPUT_STATUSES):
        content, status = output.get("value", output.get("reason")), _OUTPUT_STATUSES.get(output["type"])
    return Result(content, part.get("toolCallId"), part.get("toolName"), status)


def _add_ui_call(message: Message, part: dict[str, Any]) -> None:
    call = _call(part)
    message.calls.append(call)
    match part.get("state"):
        case "output-available":
            message.results.append(Result(part.get("output"), call.id, call.name))
        case "output-error":
            message.results.append(Result(part.get("errorText"), call.id, call.name, ToolCallStatus.ERROR))
        case "output-denied":
            reason = (part.get("approval") or {}).get("reason")
            message.results.append(Result(reason, call.id, call.name, ToolCallStatus.CANCELLED))
