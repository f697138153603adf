"""Anthropic's Messages, whose content blocks hold thoughts, calls and results."""

from typing import Any

from .._fields import split_content, time_in
from .form import Call, Message, Result, add_content, error_if, part_types, role_named
from .usage import read_usage


def recognises(item: dict[str, Any]) -> bool:
    if "role" not in item:
        return False
    types = part_types(item.get("content"))
    if any(kind.endswith(("tool_use", "tool_result", "thinking")) for kind in types):
        return True
    if item.get("reasoning_content") or item.get("reasoning"):  # Fields of OpenAI's chat messages.
        return False
    is_response = isinstance(item.get("usage"), dict) and "input_tokens" in item["usage"]
    return is_response or (bool(types) and any(map(_is_cited, item["content"])))


def read(item: dict[str, Any]) -> list[Message]:
    message = Message(role_named(item["role"]), id=item.get("id"), model=item.get("model"), at=time_in(item))
    message.usage = read_usage(item.get("usage"))
    return [add_content(message, join_cited(item.get("content")), add_part)]


def add_part(message: Message, block: dict[str, Any]) -> bool:
    kind = str(block.get("type"))
    if kind in ("thinking", "redacted_thinking"):
        message.add_thought(split_content(block.get("thinking"))[0])
    elif kind.endswith("tool_use"):
        message.calls.append(Call(block["name"], block.get("input"), block.get("id")))
    elif kind.endswith("tool_result"):
        content = block.get("content")
        failed = block.get("is_error") or (isinstance(content, dict) and _is_failure(content))
        message.results.append(Result(content, block.get("tool_use_id"), status=error_if(failed)))
    else:
        return False
    return True


def join_cited(content: Any) -> Any:
    """A cited answer is cut into blocks in mid-sentence, so adjacent ones are joined with nothing between."""
    if not isinstance(content, list) or not any(map(_is_cited, content)):
        return content
    blocks: list[Any] = []
    for block in content:
        if blocks and _is_text(blocks[-1]) and _is_text(block):
            blocks[-1] = {"type": "text", "text": blocks[-1]["text"] + block["text"]}
        else:
            blocks.append(block)
    return blocks


def _is_text(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text"


def _is_cited(block: Any) -> bool:
    return _is_text(block) and bool(block.get("citations"))


def _is_failure(content: dict[str, Any]) -> bool:
    """How the tools that Anthropic runs itself report one."""
    return str(content.get("type")).endswith("_error") or bool(content.get("return_code"))
