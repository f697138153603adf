"""OpenInference, whose instrumentors keep a call's input and output whole, and flatten its messages beside them."""

import re
from typing import Any

from ..._model.turns import json_or_text
from .span import Attributes, Facts, Kind, Span, first, numbered, text_of

_KINDS: dict[str, Kind] = {
    "agent": "agent",
    "chain": "chain",
    "llm": "model",
    "tool": "tool",
    "retriever": "tool",
    "guardrail": "check",
    "evaluator": "check",
}
_OWN_TO_AN_AGENT = ("agent.name", "graph.node.id", "input.value", "output.value", "llm.input_messages.0.message.role")
# What stands in for content that the instrumentor was told to hide.
_HIDDEN = "__REDACTED__"


def kind_of(attributes: Attributes) -> Kind | None:
    if (name := attributes.get("openinference.span.kind")) is None:
        # At its limit the SDK drops the oldest attributes, and the kind may be among them.
        return "model" if "llm.model_name" in attributes or "llm.token_count.prompt" in attributes else None
    kind = _KINDS.get(str(name).lower())
    if kind in ("agent", "chain") and _is_graph_node(attributes.get("metadata")):
        return "stage"
    if kind == "agent" and not any(key in attributes for key in _OWN_TO_AN_AGENT):
        return "group"
    return kind


def read(span: Span, kind: Kind | None) -> Facts:
    attributes = {key: value for key, value in span.attributes.items() if value != _HIDDEN}
    facts = Facts(
        agent=first(attributes, "agent.name"),
        metadata=_metadata(attributes),
        scores=_scores(attributes),
        input=first(attributes, "input.value"),
        output=first(attributes, "output.value"),
        model=first(attributes, "llm.model_name"),
        prompt=_messages(attributes, "input") or _texts(attributes, "llm.prompts", "prompt.text"),
        reply=_messages(attributes, "output") or _texts(attributes, "llm.choices", "completion.text"),
        finish_reason=first(attributes, "llm.finish_reason"),
        prompt_tokens=first(attributes, "llm.token_count.prompt"),
        completion_tokens=first(attributes, "llm.token_count.completion"),
        cached_tokens=first(attributes, "llm.token_count.prompt_details.cache_read"),
        reasoning_tokens=first(attributes, "llm.token_count.completion_details.reasoning"),
        tool=first(attributes, "tool.name"),
        call_id=first(attributes, "tool_call.id", "tool.id"),
        parameters=first(attributes, "tool.parameters"),
    )
    if kind == "agent":
        facts.agent = facts.agent or first(attributes, "graph.node.id")
    if kind == "tool" and re.match(r"handoff( to |$)", span.name, re.IGNORECASE) and facts.tool in (None, span.name):
        facts.is_handoff = True
    if kind == "tool" and facts.output is None:
        facts.output = [found.get("document.content") for found in numbered(attributes, "retrieval.documents.")] or None
    if str(attributes.get("openinference.span.kind")).lower() == "evaluator":
        facts.scores = {span.name: _score_in(json_or_text(facts.output)), **facts.scores}
    return facts


def _is_graph_node(metadata: Any) -> bool:
    return isinstance(metadata, str | dict) and "langgraph_node" in metadata


def _metadata(attributes: Attributes) -> dict[str, Any]:
    given = json_or_text(attributes.get("metadata"))
    return {
        "prompt_version": first(attributes, "llm.prompt_template.version"),
        "tags": json_or_text(first(attributes, "tag.tags")) or None,
        **(given if isinstance(given, dict) else {}),
    }


def _scores(attributes: Attributes) -> dict[str, Any]:
    return {
        str(result[f"{word}.name"]): first(result, f"{word}.score", f"{word}.label")
        for word in ("evaluation", "annotation")
        for result in numbered(attributes, f"{word}s.")
        if f"{word}.name" in result
    }


def _score_in(output: Any) -> Any:
    score = first(output, "score", "value", "label") if isinstance(output, dict) else output
    return score if isinstance(score, int | float | str) else None


def _messages(attributes: Attributes, direction: str) -> list[dict[str, Any]]:
    """As OpenAI's chat messages."""
    default_role = "assistant" if direction == "output" else "unknown"
    return [_message(fields, default_role) for fields in numbered(attributes, f"llm.{direction}_messages.")]


def _message(fields: Attributes, default_role: str) -> dict[str, Any]:
    texts: list[str] = []
    thoughts: list[str] = []
    for part in numbered(fields, "message.contents."):
        if text := part.get("message_content.text"):
            is_thought = part.get("message_content.type") in ("reasoning", "thinking")
            (thoughts if is_thought else texts).append(text_of(text))
    calls = [
        {"id": call.get("tool_call.id"), "name": name, "arguments": call.get("tool_call.function.arguments")}
        for call in numbered(fields, "message.tool_calls.")
        if (name := call.get("tool_call.function.name"))
    ]
    if name := fields.get("message.function_call_name"):
        calls.append({"name": name, "arguments": fields.get("message.function_call_arguments_json")})
    return {
        "role": "tool" if fields.get("message.tool_call_id") else fields.get("message.role", default_role),
        "content": text_of(fields.get("message.content") or "\n".join(texts)),
        "reasoning": "\n".join(thoughts),
        "tool_calls": calls,
        "tool_call_id": fields.get("message.tool_call_id"),
        "name": fields.get("message.name"),
    }


def _texts(attributes: Attributes, key: str, field: str) -> str | None:
    """The prompt or reply of a model that takes and gives plain text."""
    listed = attributes.get(key)
    texts = (
        listed if isinstance(listed, list | tuple) else [item.get(field) for item in numbered(attributes, f"{key}.")]
    )
    return "\n".join(text_of(text) for text in texts if text) or None
