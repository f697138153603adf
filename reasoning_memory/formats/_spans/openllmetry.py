"""Traceloop's OpenLLMetry: its `traceloop.*` attributes, and the numbered messages of its earlier releases."""

from typing import Any

from ..._model.turns import json_or_text
from .span import Attributes, Facts, Kind, Span, first, numbered, under

_KINDS: dict[str, Kind] = {"workflow": "chain", "agent": "agent", "task": "stage", "tool": "tool"}


def kind_of(attributes: Attributes) -> Kind | None:
    if kind := _KINDS.get(str(attributes.get("traceloop.span.kind")).lower()):
        is_sdk_trace = kind == "chain" and attributes.get("traceloop.workflow.name") == "Agent Workflow"
        return "group" if is_sdk_trace else kind
    has_messages = any(f"gen_ai.{key}" in attributes for key in ("prompt.0.role", "completion.0.role", "prompt.0.user"))
    return "model" if has_messages or attributes.get("llm.request.type") in ("chat", "completion") else None


def read(span: Span, kind: Kind | None) -> Facts:
    attributes = span.attributes
    completions = numbered(attributes, "gen_ai.completion.")
    facts = Facts(
        metadata=under(attributes, "traceloop.association.properties."),
        input=_unwrapped(first(attributes, "traceloop.entity.input"), "inputs", "input_str"),
        output=_unwrapped(first(attributes, "traceloop.entity.output"), "outputs", "output"),
        call_id=first(attributes, "traceloop.association.properties.lc_tool_call_id"),
    )
    if kind == "model":
        # `gen_ai.prompt.name` is not a message, and has no number.
        facts.prompt = [_message(fields, "user") for fields in numbered(attributes, "gen_ai.prompt.")] or None
        facts.reply = [_message(fields, "assistant") for fields in completions] or None
        facts.finish_reason = completions[0].get("finish_reason") if completions else None
    elif kind == "tool":
        facts.tool = first(attributes, "gen_ai.tool.name", "traceloop.entity.name")
    elif kind == "agent":
        facts.agent = first(attributes, "gen_ai.agent.name", "traceloop.entity.name")
    return facts


def _unwrapped(text: Any, *keys: str) -> Any:
    """The LangChain instrumentor puts a value under one of the keys, beside the callback's own `kwargs`."""
    wrapper = json_or_text(text)
    if isinstance(wrapper, dict) and "kwargs" in wrapper and wrapper.keys() & keys:
        return first(wrapper, *keys)
    return wrapper if isinstance(wrapper, str) else text


def _message(fields: Attributes, default_role: str) -> dict[str, Any]:
    """As an OpenAI chat message."""
    content = first(fields, "content", "user")
    parts = json_or_text(content)
    is_parts = isinstance(parts, list) and parts and all(isinstance(part, dict) and "type" in part for part in parts)
    role = fields.get("role", default_role)
    calls = [*numbered(fields, "tool_calls."), under(fields, "function_call.")]
    return {
        "role": "assistant" if role == "unknown" and default_role == "assistant" else role,
        "content": parts if is_parts and role != "tool" else content,
        "reasoning": fields.get("reasoning"),
        "tool_calls": [under(call, "function.") | call for call in calls if first(call, "name", "function.name")],
        "tool_call_id": fields.get("tool_call_id"),
    }
