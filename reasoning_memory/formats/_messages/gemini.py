"""Gemini's contents, in the API's camelCase or the Python SDK's snake_case."""

from typing import Any

from ..._model.turns import without_empty
from .._fields import snake_case
from .form import Call, Message, Result, add_content, error_if, role_named

_CODE_TOOL = "code_execution"


def recognises(item: dict[str, Any]) -> bool:
    has_parts = isinstance(item.get("parts"), list | dict | str) and not item.get("content")
    return has_parts and ("role" in item or len(item) == 1)  # The user's role may be left out.


def read(item: dict[str, Any]) -> list[Message]:
    # The history of a chat that streams has a content for each chunk.
    message = Message(role_named(item.get("role") or "user"), is_chunk=True)
    parts = item["parts"] if isinstance(item["parts"], list) else [item["parts"]]
    # The SDK's dumps have every field of a part, with null for those that it does not use.
    parts = [_used_fields(part) if isinstance(part, dict) else part for part in parts]
    return [add_content(message, parts, add_part)]


def add_part(message: Message, part: dict[str, Any]) -> bool:
    match snake_case(part):
        case {"function_call": dict(call)}:
            message.calls.append(Call(call["name"], call.get("args"), call.get("id")))
        case {"function_response": dict(reply)}:
            response = reply.get("response")
            failed = isinstance(response, dict) and response.get("error")
            message.results.append(Result(_unwrapped(response), reply.get("id"), reply.get("name"), error_if(failed)))
        case {"executable_code": dict(code)}:
            message.calls.append(Call(_CODE_TOOL, without_empty(**code)))
        case {"code_execution_result": dict(ran)}:
            failed = ran.get("outcome") not in (None, "OUTCOME_OK")
            message.results.append(Result(ran.get("output"), name=_CODE_TOOL, status=error_if(failed)))
        case {"thought": True}:
            message.add_thought(part.get("text"))
        case fields:
            return fields.keys() <= {"thought_signature"}
    return True


def _used_fields(part: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in part.items() if value is not None}


def _unwrapped(response: Any) -> Any:
    """A response must be an object, so any other value is sent under one of these keys."""
    if isinstance(response, dict) and len(response) == 1 and response.keys() <= {"result", "output", "error"}:
        return next(iter(response.values()))
    return response
