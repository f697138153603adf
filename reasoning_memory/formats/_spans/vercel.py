"""The Vercel AI SDK's `ai.*` attributes. From version 7 it emits the GenAI conventions instead."""

from typing import Any

from ..._model.turns import json_or_text
from .span import Attributes, Facts, Kind, Span, first, under

_FUNCTIONS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


def kind_of(attributes: Attributes) -> Kind | None:
    operation = str(attributes.get("ai.operationId"))
    if operation == "ai.toolCall":
        return "tool"
    if operation in _FUNCTIONS:
        return "chain"
    return "model" if operation.endswith((".doGenerate", ".doStream")) else None


def read(span: Span, kind: Kind | None) -> Facts:
    attributes = span.attributes
    if "ai.operationId" not in attributes:
        return Facts()
    text = first(attributes, "ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
    facts = Facts(
        agent=first(attributes, "ai.telemetry.functionId"), metadata=under(attributes, "ai.telemetry.metadata.")
    )
    if kind == "tool":
        facts.tool = first(attributes, "ai.toolCall.name")
        facts.call_id = first(attributes, "ai.toolCall.id")
        facts.input = first(attributes, "ai.toolCall.args", "ai.toolCall.input")
        result = first(attributes, "ai.toolCall.result", "ai.toolCall.output")
        facts.output = json_or_text(result)  # Even text is written as JSON.
    elif kind == "model":
        facts.model = first(attributes, "ai.response.model", "ai.model.id")
        facts.prompt = first(attributes, "ai.prompt.messages")
        facts.reply = _reply(attributes, text)
        facts.finish_reason = first(attributes, "ai.response.finishReason")
        facts.prompt_tokens = first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens")
        facts.completion_tokens = first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens")
        usage = under(attributes, "ai.usage.")
        facts.cached_tokens = first(usage, "cachedInputTokens", "inputTokenDetails.cacheReadTokens")
        facts.reasoning_tokens = first(usage, "reasoningTokens", "outputTokenDetails.reasoningTokens")
    else:
        facts.input = first(attributes, "ai.prompt")
        # At its limit of steps a run ends on calls, and any text beside them is no answer.
        facts.output = None if attributes.get("ai.response.finishReason") == "tool-calls" else text
    return facts


def _reply(attributes: Attributes, text: Any) -> list[dict[str, Any]] | None:
    calls = json_or_text(first(attributes, "ai.response.toolCalls", "ai.result.toolCalls"))
    calls = calls if isinstance(calls, list) else []
    parts = [{**call, "type": "tool-call"} for call in calls if isinstance(call, dict)]
    if thought := first(attributes, "ai.response.reasoning"):
        parts.append({"type": "reasoning", "text": thought})
    if text:
        parts.append({"type": "text", "text": text})
    return [{"role": "assistant", "content": parts}] if parts else None
