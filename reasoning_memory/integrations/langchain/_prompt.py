"""Adds shown text to a LangChain prompt, and keeps its record in the reply's `response_metadata`."""

import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolMessage

from ..._ingest.loop.shown import SHOWN_KEY, Entry, Record, after_result, before_task
from ...formats._messages.langchain import is_summary

_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_STALE_THINKING = re.compile(r"(?is)\b400\b.*(signature|thinking|block_binding)")


def is_from_user(message: BaseMessage) -> bool:
    return isinstance(message, HumanMessage) and not is_summary(message.additional_kwargs)


def task_position(messages: Sequence[BaseMessage]) -> int | None:
    return next((n for n in reversed(range(len(messages))) if is_from_user(messages[n])), None)


def entry_of(message: BaseMessage) -> Entry:
    if isinstance(message, AIMessage):
        signatures = [block.get("signature") or block.get("encrypted_content") for block in _thinking_in(message)]
        return Entry("reply", record=message.response_metadata.get(SHOWN_KEY), ids=[message.id], signatures=signatures)
    if isinstance(message, ToolMessage):
        return Entry("result", message.tool_call_id)
    return Entry("user" if isinstance(message, HumanMessage) else "other")


def with_texts(messages: Sequence[AnyMessage], texts: dict[int, str]) -> list[AnyMessage]:
    """Those that change are copies, since the originals are the graph's."""
    changed = list(messages)
    for position, text in texts.items():
        add = after_result if isinstance(changed[position], ToolMessage) else before_task
        changed[position] = changed[position].model_copy(update={"content": add(text, changed[position].content)})
    return changed


def with_record(reply: AIMessage, record: Record) -> AIMessage:
    return reply.model_copy(update={"response_metadata": reply.response_metadata | {SHOWN_KEY: record}})


def without_earlier_thinking(messages: Sequence[AnyMessage], refusal: str) -> list[AnyMessage] | None:
    """The prompt to try again with, if the provider has refused the thinking of an earlier turn."""
    if not _STALE_THINKING.search(refusal):
        return None
    changed = list(messages)
    for position, message in enumerate(messages[: task_position(messages) or 0]):
        if isinstance(message, AIMessage) and (thinking := _thinking_in(message)):
            content = [block for block in message.content if block not in thinking]
            changed[position] = message.model_copy(update={"content": content})
    return None if changed == list(messages) else changed


def _thinking_in(reply: AIMessage) -> list[dict[str, Any]]:
    blocks = reply.content if isinstance(reply.content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") in _THINKING]
