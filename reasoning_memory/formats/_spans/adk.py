"""Google's Agent Development Kit, which puts Gemini's request and response under `gcp.vertex.agent.*`."""

from typing import Any

from ..._model.turns import json_or_text
from .span import Attributes, Facts, Kind, Span, first

_PREFIX = "gcp.vertex.agent."
# What it writes where it has nothing, or was told to leave content out.
_NOTHING = ("{}", "N/A", "<not serializable>", '{"result": "<not specified>"}')


def is_summary(attributes: Attributes) -> bool:
    """True for the span that repeats the results of parallel calls, each of which has its own."""
    return attributes.get("gen_ai.tool.name") == "(merged tools)"


def kind_of(attributes: Attributes) -> Kind | None:
    """Its `call_llm` span names no operation. The others follow the GenAI conventions."""
    is_unnamed = "gen_ai.operation.name" not in attributes and f"{_PREFIX}tool_call_args" not in attributes
    return "model" if is_unnamed and f"{_PREFIX}llm_request" in attributes else None


def read(span: Span, kind: Kind | None) -> Facts:
    facts = Facts(conversation=_given(span, "session_id"))
    if kind == "model":
        facts.input, facts.output = _given(span, "llm_request"), _as_response(_given(span, "llm_response"))
        match json_or_text(facts.input):
            case {"config": {"system_instruction": str(instructions)}}:
                facts.instructions = instructions
    elif kind == "tool":
        facts.input, facts.output = _given(span, "tool_call_args"), _given(span, "tool_response")
        call_id, response = first(span.attributes, "gen_ai.tool.call.id"), json_or_text(facts.output)
        if call_id and isinstance(response, dict):  # As the model gets it, so that it is unwrapped in the same way.
            facts.output = {"role": "tool", "parts": [{"function_response": {"id": call_id, "response": response}}]}
    return facts


def _given(span: Span, name: str) -> Any:
    value = first(span.attributes, _PREFIX + name)
    return None if value in _NOTHING else value


def _as_response(text: Any) -> Any:
    """It writes the one candidate with the usage beside it."""
    candidate = json_or_text(text)
    if not isinstance(candidate, dict):
        return text
    return {"candidates": [candidate], "usage_metadata": candidate.get("usage_metadata")}
