"""OpenTelemetry's own GenAI conventions, with what pydantic-ai adds to them."""

from typing import Any

from ..._model.turns import json_or_text
from .span import SESSION_ATTRIBUTES, USER_ATTRIBUTES, Attributes, Event, Facts, Kind, Span, first

_KINDS: dict[str, Kind] = {
    "invoke_agent": "agent",
    "invoke_workflow": "chain",
    "execute_task": "stage",
    "chat": "model",
    "text_completion": "model",
    "generate_content": "model",
    "execute_tool": "tool",
    "retrieval": "tool",
}
# The conventions' own name comes first, and then those of OpenLLMetry and pydantic-ai.
_CACHED_TOKENS = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.details.cached_tokens",
)
_REASONING_TOKENS = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "llm.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "gen_ai.usage.details.thoughts_tokens",
)
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def kind_of(attributes: Attributes) -> Kind | None:
    if operation := attributes.get("gen_ai.operation.name"):
        return _KINDS.get(str(operation).lower())
    if "gen_ai.evaluation.name" in attributes:
        return "check"
    # Older releases of pydantic-ai name the operation on model calls alone.
    if "gen_ai.tool.name" in attributes:
        return "tool"
    return "agent" if "agent_name" in attributes and "logfire.msg" in attributes else None


def read(span: Span, kind: Kind | None) -> Facts:
    attributes = span.attributes
    for event in span.events:
        if event.name == "gen_ai.client.inference.operation.details":
            attributes = {**event.attributes, **attributes}
    asked, answered = _messages_in_events(span)
    facts = Facts(
        agent=first(attributes, "gen_ai.agent.name", "agent_name"),
        session=first(attributes, *SESSION_ATTRIBUTES),
        conversation=first(attributes, "gen_ai.conversation.id"),
        user=first(attributes, *USER_ATTRIBUTES),
        metadata={
            "agent_version": first(attributes, "gen_ai.agent.version"),
            "prompt_name": first(attributes, "gen_ai.prompt.name"),
            "prompt_version": first(attributes, "gen_ai.prompt.version"),
        },
        scores=_scores(span),
        output=first(attributes, "final_result"),
        history=first(attributes, "pydantic_ai.all_messages", "all_messages_events"),
        model=first(attributes, "gen_ai.response.model", "gen_ai.request.model"),
        instructions=first(attributes, "gen_ai.system_instructions"),
        prompt=first(attributes, "gen_ai.input.messages") or asked or None,
        reply=first(attributes, "gen_ai.output.messages") or answered or None,
        finish_reason=first(attributes, "gen_ai.response.finish_reasons"),
        prompt_tokens=first(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        completion_tokens=first(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        cached_tokens=first(attributes, *_CACHED_TOKENS),
        reasoning_tokens=first(attributes, *_REASONING_TOKENS),
    )
    if kind == "tool":
        facts.tool = first(attributes, "gen_ai.tool.name")
        facts.call_id = first(attributes, "gen_ai.tool.call.id")
        facts.input = first(attributes, "gen_ai.tool.call.arguments", "tool_arguments", "gen_ai.retrieval.query.text")
        facts.output = first(attributes, "gen_ai.tool.call.result", "tool_response", "gen_ai.retrieval.documents")
        if facts.input is None and asked:
            facts.input = asked[-1]["content"]
        if facts.output is None and answered:
            facts.output = answered[-1].get("content")
    return facts


def _messages_in_events(span: Span) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The prompt and the reply, from the event for each message that earlier conventions had."""
    events = list(span.events)
    if isinstance(listed := json_or_text(span.attributes.get("events")), list):  # pydantic-ai put them here.
        events += [Event(str(item.get("event.name")), item) for item in listed if isinstance(item, dict)]
    asked, answered = [], []
    for name, fields in events:
        if name in _MESSAGE_EVENTS:
            content, calls = _parts_or_text(fields.get("content")), json_or_text(fields.get("tool_calls"))
            role = _MESSAGE_EVENTS[name]
            asked.append({"role": role, "content": content, "tool_calls": calls, "tool_call_id": fields.get("id")})
        elif name == "gen_ai.choice":
            message = json_or_text(fields.get("message"))
            if not isinstance(message, dict):
                message = {"content": _parts_or_text(fields.get("message"))}
            answered.append({"role": "assistant", **message})
    return asked, answered


def _parts_or_text(content: Any) -> Any:
    return parts if isinstance(parts := json_or_text(content), list) else content


def _scores(span: Span) -> dict[str, Any]:
    results = [span.attributes, *(event.attributes for event in span.events)]
    return {
        str(name): first(result, "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label")
        for result in results
        if (name := result.get("gen_ai.evaluation.name"))
    }
