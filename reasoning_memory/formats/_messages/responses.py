"""The items of OpenAI's Responses API, where a reply is a run of reasoning, message and call items."""

from typing import Any

from ..._model.records import ToolCallStatus
from .._fields import objects_in, split_content
from . import openai_chat
from .form import Call, Message, Result, error_if, part_types

# Bookkeeping, in which the model neither says nor does anything.
_SILENT = {
    "additional_tools",
    "compaction",
    "compaction_trigger",
    "configuration_update",
    "current_time_reminder",
    "item_reference",
    "mcp_approval_request",
    "mcp_approval_response",
    "mcp_list_tools",
    "reasoning_deadline",
}
# The provider runs these tools itself, and the call's item holds whatever is told of the result.
_HOSTED = {
    "code_interpreter_call",
    "file_search_call",
    "hosted_tool_call",
    "image_generation_call",
    "mcp_call",
    "web_search_call",
}
_RESULT_KEYS = ("output", "outputs", "results", "result", "tools")
# What is left of a built-in tool's item without these is its arguments.
_NOT_ARGUMENTS = {"type", "id", "call_id", "status", "error", "caller", "created_by", "fingerprint", *_RESULT_KEYS}


def recognises(item: dict[str, Any]) -> bool:
    kind = str(item.get("type"))
    if "role" in item and kind not in _SILENT:
        return bool(part_types(item.get("content")) & {"input_text", "output_text", "input_image", "input_file"})
    return kind == "reasoning" or kind in _SILENT or _is_call(kind) or _is_output(kind)


def read(item: dict[str, Any]) -> list[Message]:
    if str(item.get("type")) in _SILENT:
        return []
    if "role" in item:
        (message,) = openai_chat.read(item)  # Only the types of the parts differ.
        message.id = item.get("id")
        return [message]
    if _is_output(item["type"]):
        return [Message("tool", results=[_result(item)])]
    message = Message("assistant", id=item.get("id"), is_fragment=True)
    add_part(message, item)
    return [message]


def add_part(message: Message, item: dict[str, Any]) -> bool:
    """Adds a reasoning or call item. LangChain keeps these as parts of a message."""
    kind = str(item.get("type"))
    if kind == "reasoning":
        message.add_thought(split_content(item.get("content"))[0] or split_content(item.get("summary"))[0])
    elif _is_call(kind):
        is_users_tool = kind in ("function_call", "custom_tool_call", "tool_call")
        name = item["name"] if is_users_tool else item.get("name") or kind.removesuffix("_call")
        call = Call(name, _arguments(item), _call_id(item))
        message.calls.append(call)
        if kind in _HOSTED and item.get("status") in (None, "completed", "failed"):
            result = _result(item)
            result.name, result.status = call.name, result.status or ToolCallStatus.SUCCESS
            message.results.append(result)
    else:
        return False
    return True


def _is_call(kind: str) -> bool:
    return kind.endswith("_call") or kind == "program"


def _is_output(kind: str) -> bool:
    return kind.endswith(("_call_output", "_call_result")) or kind in ("tool_search_output", "program_output")


def _call_id(item: dict[str, Any]) -> Any:
    """The Agents SDK for JavaScript says `callId`, and `function_call_result` for an output."""
    return item.get("call_id") or item.get("callId") or item.get("id")


def _arguments(item: dict[str, Any]) -> Any:
    if "arguments" in item:
        return item["arguments"]
    if "input" in item:  # A custom tool takes free text.
        return {"input": item["input"]}
    if isinstance(item.get("action"), dict):
        return item["action"]
    return {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS and value is not None}


def _result(item: dict[str, Any]) -> Result:
    content = item.get("error") or next((item[key] for key in _RESULT_KEYS if item.get(key) is not None), None)
    failed = item.get("error") or item.get("status") == "failed"
    if item["type"] == "shell_call_output":  # Each command has an outcome: its exit code, or a timeout.
        failed = failed or any(_has_failed(command) for command in objects_in(item["output"], "output"))
    return Result(content, _call_id(item), status=error_if(failed))


def _has_failed(command: dict[str, Any]) -> bool:
    return not isinstance(command["outcome"], dict) or command["outcome"].get("exit_code") != 0
