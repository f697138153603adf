"""LangChain's messages in their three spellings: flat, under `data`, and as a constructor's `kwargs`."""

from typing import Any

from ..._model.records import ToolCallStatus
from . import anthropic, openai_chat, responses
from .form import Call, Message, Result, add_content, error_if, role_named
from .usage import read_usage

_TYPES = {"human", "ai", "system", "tool", "function", "chat", "remove"}
# Ids that LangGraph makes are UUIDs. A short one, such as "1", comes again in other conversations.
_UNIQUE_ID_LENGTH = 16
# How middleware answers a call that it kept from running. That is no failure of the tool.
_NOT_RUN = ("User rejected", "Tool call limit exceeded.", "Execution stopped before this tool call")


def recognises(item: dict[str, Any]) -> bool:
    kind, fields = _unwrapped(item)
    return kind in _TYPES and "content" in fields and (kind == "chat" or not fields.get("role"))


def read(item: dict[str, Any]) -> list[Message]:
    kind, fields = _unwrapped(item)
    if kind == "remove":
        return []
    message = Message(role_named(fields["role"] if kind == "chat" else kind), id=fields.get("id"))
    if message.role == "tool":
        status = error_if(fields.get("status") == "error")
        if status and isinstance(fields["content"], str) and fields["content"].startswith(_NOT_RUN):
            status = ToolCallStatus.CANCELLED
        message.results.append(Result(fields["content"], fields.get("tool_call_id"), fields.get("name"), status))
        return [message]
    content = anthropic.join_cited(fields["content"])
    add_content(message, content, _add_standard_block, anthropic.add_part, responses.add_part)
    if message.role == "assistant":
        _add_reply(message, fields)
    elif is_summary(fields.get("additional_kwargs")):
        message.role, message.is_summary = "system", True
    elif message.role == "user" and len(str(message.id)) >= _UNIQUE_ID_LENGTH:
        message.run_id = message.id  # Each of the user's messages is one invocation of the graph.
    return [message]


def is_summary(additional_kwargs: Any) -> bool:
    """True for the message that summarization writes in the user's role."""
    return isinstance(additional_kwargs, dict) and additional_kwargs.get("lc_source") == "summarization"


def _unwrapped(item: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The message's type and its fields."""
    match item:
        case {"type": "constructor", "id": [*_, str(name)], "kwargs": dict(fields)} if "Message" in name:
            fields = {"content": "", **fields}
        case {"type": str(name), "data": dict(fields)}:
            pass
        case _:
            name, fields = str(item.get("type")), item
    return name.removesuffix("Chunk").removesuffix("Message").lower(), fields


def _add_reply(message: Message, fields: dict[str, Any]) -> None:
    extra, response = fields.get("additional_kwargs") or {}, fields.get("response_metadata") or {}
    if not message.thought:
        message.add_thought(extra.get("reasoning_content"))
        if isinstance(extra.get("reasoning"), dict):
            responses.add_part(message, extra["reasoning"])
    message.text = message.text or extra.get("refusal") or ""
    # A call may stand in the content, in `tool_calls` and in `additional_kwargs` at once.
    listed = [*(fields.get("tool_calls") or []), *(fields.get("invalid_tool_calls") or [])]
    calls = [Call(call.get("name") or "unknown", call.get("args"), call.get("id")) for call in listed]
    if not calls:
        raw = extra.get("tool_calls") or ([extra["function_call"]] if extra.get("function_call") else [])
        calls = [openai_chat.read_call(call) for call in raw]
    message.set_calls(calls)
    message.model = response.get("model_name") or response.get("model")
    message.usage = read_usage(fields.get("usage_metadata") or response.get("token_usage") or response.get("usage"))


def _add_standard_block(message: Message, block: dict[str, Any]) -> bool:
    """The blocks that LangChain defines for all providers, and Bedrock's thoughts."""
    match block:
        case {"type": "reasoning", "reasoning": text} | {"reasoning_content": {"text": text}}:
            message.add_thought(text)
        case {"type": "tool_call" | "server_tool_call" | "invalid_tool_call"}:
            message.calls.append(Call(block.get("name") or "unknown", block.get("args"), block.get("id")))
        case {"type": "server_tool_result"}:
            status = error_if(block.get("status") == "error")
            message.results.append(Result(block.get("output"), block.get("tool_call_id"), status=status))
        case _:
            return False
    return True
