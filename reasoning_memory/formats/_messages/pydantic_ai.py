"""pydantic-ai's requests and responses, as `all_messages_json()` writes them."""

from typing import Any

from ..._model.records import ToolCallStatus
from .._fields import objects_in, parse_time
from .form import Call, Message, Result, add_content
from .usage import read_usage

_OUTCOMES = {
    "failed": ToolCallStatus.ERROR,
    "retried": ToolCallStatus.ERROR,
    "skipped": ToolCallStatus.CANCELLED,
    "denied": ToolCallStatus.CANCELLED,
    "interrupted": ToolCallStatus.CANCELLED,
}
# Parts of a request that only record a change of tools, settings or instructions.
_BOOKKEEPING = ("-delta", "-digest", "-baseline")


def recognises(item: dict[str, Any]) -> bool:
    return item.get("kind") in ("request", "response") and "parts" in item


def read(item: dict[str, Any]) -> list[Message]:
    parts = objects_in(item["parts"], "parts")
    if item["kind"] == "response":
        messages = [_response(item, parts)]
    else:
        messages = [_request_part(part) for part in parts if not part["part_kind"].endswith(_BOOKKEEPING)]
        # The instructions repeat on every request. They are told once, ahead of the user's prompt.
        if item.get("instructions") and any(part["part_kind"] == "user-prompt" for part in parts):
            messages.insert(0, Message("system", item["instructions"]))
    for message in messages:
        if message.role == "user":  # Before runs had ids, the prompt's time told them apart.
            message.run_id = item.get("run_id") or (message.at.isoformat() if message.at else None)
            message.session_id = item.get("conversation_id")
    return messages


def _request_part(part: dict[str, Any]) -> Message:
    message = Message("user", at=parse_time(part.get("timestamp")))
    match part["part_kind"]:
        case "system-prompt":
            message.role, message.at = "system", None
            message.add_text(part["content"])
        case "compaction":
            message.role, message.is_summary = "system", True
            message.add_text(part.get("content"))
        case "user-prompt":
            add_content(message, part["content"], _add_text_content)
        case "retry-prompt" | "retry-feedback" if not part.get("tool_name"):  # The framework turned the answer down.
            message.role = "system"
            message.add_text(part["content"])
        case "tool-return" | "retry-prompt":
            message.role = "tool"
            message.results.append(_result(part))
        case _:
            message.role = "system"
            add_content(message, [part])
    return message


def _response(item: dict[str, Any], parts: list[dict[str, Any]]) -> Message:
    message = Message(
        "assistant",
        usage=read_usage(item.get("usage")),
        model=item.get("model_name"),
        at=parse_time(item.get("timestamp")),
        id=item.get("provider_response_id"),
    )
    return add_content(message, parts, _add_response_part)


def _add_response_part(message: Message, part: dict[str, Any]) -> bool:
    kind = part["part_kind"]
    if kind == "text":
        message.add_text(part["content"])
    elif kind == "thinking":
        message.add_thought(part["content"])
    elif kind == "compaction":
        message.is_summary = True
        return False
    elif kind.endswith("tool-call"):
        message.calls.append(Call(part["tool_name"], _arguments(part), part.get("tool_call_id")))
    elif kind.endswith("tool-return"):
        message.results.append(_result(part))
    else:
        return False
    return True


def _arguments(part: dict[str, Any]) -> Any:
    match part.get("args"):
        case {"args_json": arguments} | {"args_dict": arguments}:  # The first releases wrapped them.
            return arguments
    return part.get("args")


def _add_text_content(message: Message, part: dict[str, Any]) -> bool:
    if part.get("kind") in ("text-content", "structured-content"):
        message.add_text(part.get("content", part))
        return True
    return part.get("kind") == "cache-point"


def _result(part: dict[str, Any]) -> Result:
    status = ToolCallStatus.ERROR if part["part_kind"] == "retry-prompt" else _OUTCOMES.get(part.get("outcome", ""))
    return Result(part.get("content"), part.get("tool_call_id"), part.get("tool_name"), status)
