"""Reads a trace as the conversation that it was. Metadata may hold anything, so nothing here trusts its shape."""

from typing import Any, NamedTuple

from ..._model.records import UNTIMED_KEY, ReasoningStep, ReasoningTrace
from ..._model.turns import messages_before, messages_under
from ..._model.values import as_text
from ...formats._fields import split_content

# What the conversation and the facts above it show already, or what only the importer needs.
_SHOWN_OF_A_RUN = {
    *("system_prompt", "closing_messages", "attachments", "steps_before_task"),
    *("recalled", "source_success", UNTIMED_KEY),
}
_SHOWN_OF_A_STEP = {
    *("content", "user_message", "preceding_messages", "attachments", "observations"),
    *("usage", "duration_ms", "agent", "called_by", "span_id", "signed_reasoning"),
}


class Message(NamedTuple):
    """Something that was said."""

    role: str
    text: str
    #: Pictures, files and other parts that are not text.
    attachments: list[Any]


def task_of(trace: ReasoningTrace) -> Message:
    """The user's first message."""
    return Message("user", trace.task, _as_list(trace.metadata.get("attachments")))


def steps_before_task(trace: ReasoningTrace) -> int:
    """An agent may speak first."""
    steps = trace.metadata.get("steps_before_task")
    return steps if isinstance(steps, int) and 0 < steps <= len(trace.steps) else 0


def said_before(step: ReasoningStep) -> list[Message]:
    """What the user or the system said between the step before and this one."""
    return [_message(message) for message in messages_before(step)]


def reply_of(step: ReasoningStep) -> Message | None:
    """What the model said in this step."""
    text, attachments = split_content(step.metadata.get("content"))
    attachments += _as_list(step.metadata.get("attachments"))
    return Message("assistant", text, attachments) if text or attachments else None


def said_after(trace: ReasoningTrace) -> list[Message]:
    """What was said after the last step."""
    return [_message(message) for message in messages_under(trace.metadata, "closing_messages")]


def own_outcome(trace: ReasoningTrace) -> str | None:
    """The outcome, unless it only repeats the last reply."""
    last_reply = next(filter(None, map(reply_of, reversed(trace.steps))), None)
    return None if last_reply and last_reply.text == trace.outcome else trace.outcome


def loose_results(step: ReasoningStep) -> list[Any]:
    """Results that belong to no call."""
    return _as_list(step.metadata.get("observations"))


def speaker_of(step: ReasoningStep) -> str:
    """The name of the agent that took the step, or ""."""
    return as_text(step.metadata.get("agent") or "")


def lead_agent(trace: ReasoningTrace) -> str:
    """The name of the agent that was given the task, or ""."""
    return speaker_of(trace.steps[0]) if trace.steps else ""


def is_delegated(step: ReasoningStep, lead: str) -> bool:
    """True for a step of a sub-agent. Not all spans say which call started one, but they name its agent."""
    return bool(step.metadata.get("called_by") or (lead and speaker_of(step) not in ("", lead)))


def other_metadata(row: ReasoningTrace | ReasoningStep) -> dict[str, Any]:
    """What the conversation does not show of it."""
    shown = _SHOWN_OF_A_RUN if isinstance(row, ReasoningTrace) else _SHOWN_OF_A_STEP
    return {key: value for key, value in row.metadata.items() if key not in shown and value is not None}


def _message(stored: dict[str, Any]) -> Message:
    return Message(as_text(stored["role"]), *split_content(stored.get("content")))


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]
