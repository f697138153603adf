"""Reads a span through every dialect, since many spans speak two at once."""

from typing import Any

from . import adk, genai, openinference, openllmetry, vercel
from .span import SCOPE_ATTRIBUTE, SESSION_ATTRIBUTES, USER_ATTRIBUTES, Attributes, Facts, Kind, Span, first

_SESSION_NAMES = ("session_id", "sessionId", "thread_id", "conversation_id")
_USER_NAMES = ("user_id", "userId")
# Metadata that frameworks write for themselves.
_BOOKKEEPING = ("ls_", "lc_", "langgraph_", "checkpoint_", "LANGSMITH_", "LANGCHAIN_", "__")
# The attributes without a namespace that instrumentors write. Any other is the program's own.
_INSTRUMENTORS_OWN = {"agent_name", "model_name", "final_result", "metadata", "events", "all_messages_events"}
_INSTRUMENTORS_OWN |= {"model_request_parameters", "tool_arguments", "tool_response", "system_prompt"}
_OWNER_KEYS = (*SESSION_ATTRIBUTES, *USER_ATTRIBUTES, SCOPE_ATTRIBUTE, "gen_ai.conversation.id", "metadata")
_METADATA_PREFIXES = ("traceloop.association.properties.", "tag.tags", "llm.prompt_template.version")
_SHORT = 200


def kind_of(attributes: Attributes) -> Kind | None:
    """What a span with these attributes is. None if it is not an agent's."""
    if adk.is_summary(attributes):
        return None
    return (
        vercel.kind_of(attributes)
        or openinference.kind_of(attributes)
        or openllmetry.kind_of(attributes)
        or genai.kind_of(attributes)
        or adk.kind_of(attributes)
    )


def facts_of(span: Span, kind: Kind | None) -> Facts:
    """Each fact comes from the first dialect that has it."""
    # OpenLLMetry goes before GenAI, under whose names it repeats its wrappers.
    readings = [dialect.read(span, kind) for dialect in (vercel, openllmetry, openinference, genai, adk)]
    facts = Facts()
    metadata = {key: value for key, value in span.attributes.items() if _is_programs_own(key, value)}
    scores = dict(span.scores)
    for reading in reversed(readings):
        for name, value in vars(reading).items():
            if value is not None:
                setattr(facts, name, value)
        metadata |= _with_values(reading.metadata)
        scores |= _with_values(reading.scores)
    if (scope := first({**metadata, **span.attributes}, SCOPE_ATTRIBUTE)) is not None:
        metadata["scope"] = scope
    facts.agent = first(metadata, "lc_agent_name") or facts.agent
    facts.session = facts.session or first(metadata, *_SESSION_NAMES)
    facts.user = first(metadata, *_USER_NAMES) if facts.user is None else facts.user
    facts.metadata = {
        key: value
        for key, value in metadata.items()
        if not key.startswith(_BOOKKEEPING) and key not in (*_SESSION_NAMES, *_USER_NAMES, SCOPE_ATTRIBUTE)
    }
    facts.scores = scores
    return facts


def context_in(attributes: Attributes) -> dict[str, Any]:
    """The attributes that bear on the runs inside a span: whose they are, and their metadata."""
    return {
        key: value
        for key, value in attributes.items()
        if key in _OWNER_KEYS or key.startswith(_METADATA_PREFIXES) or _is_programs_own(key, value)
    }


def is_short(value: Any) -> bool:
    """True for a number or a short text, which may serve as metadata."""
    return isinstance(value, int | float) or (isinstance(value, str) and len(value) <= _SHORT)


def _is_programs_own(key: str, value: Any) -> bool:
    return "." not in key and key not in _INSTRUMENTORS_OWN and is_short(value)


def _with_values(mapping: Attributes) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value is not None}
