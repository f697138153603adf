"""OpenAI's chat completions messages, which most other servers speak too."""

from typing import Any

from ..._model.errors import InvalidInputError
from .._fields import objects_in, split_content, time_in
from . import anthropic
from .form import Call, Message, Result, add_content, error_if, role_named
from .usage import read_whole_usage


def recognises(item: dict[str, Any]) -> bool:
    return "role" in item


def read(item: dict[str, Any]) -> list[Message]:
    message = Message(role_named(item["role"]), at=time_in(item))
    content = item.get("content")
    if "content" not in item and (other := next(filter(item.get, ("text", "value", "message", "body")), None)):
        raise InvalidInputError(f"A message has `{other}` and no `content`, which is not a form that we read.")
    if message.role == "tool":
        failed = item.get("is_error") is True or item.get("status") == "error"
        message.results.append(Result(content, item.get("tool_call_id"), item.get("name"), error_if(failed)))
        return [message]
    message.add_thought(split_content(item.get("reasoning_content") or item.get("reasoning"))[0])
    add_content(message, content or item.get("refusal"), _add_part, anthropic.add_part)
    message.set_calls([read_call(call) for call in objects_in(item.get("tool_calls"), "tool_calls")])
    if legacy := item.get("function_call"):
        message.calls.append(read_call(legacy))
    message.usage = read_whole_usage(item.get("usage") or item.get("usage_metadata"))
    return [message]


def read_call(call: dict[str, Any]) -> Call:
    """Many logs leave out the `function` wrapper."""
    function = call.get("function") or call.get("custom") or call
    arguments = next((function[key] for key in ("arguments", "input", "args") if key in function), None)
    return Call(function["name"], arguments, call.get("id"))


def _add_part(message: Message, part: dict[str, Any]) -> bool:
    if part.get("type") != "reasoning":
        return False
    message.add_thought(part.get("text"))
    return True
