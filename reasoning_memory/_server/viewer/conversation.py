"""Reads a trace as the conversation that it was. Metadata may hold anything, so nothing here trusts its shape."""

from typing import Any, NamedTuple

from ..._model.labels import TAUGHT_LESSONS_KEY
from ..._model.own_ending import OWN_ENDING_KEY, SOURCE_SUCCESS
from ..._model.records import UNTIMED_KEY, ReasoningStep, ReasoningTrace
from ..._model.turns import AS_SENT_KEY, TurnData, as_list, closing_messages
from ..._model.values import as_text
from ...formats._fields import split_content

# What the conversation and the facts above it show already, or what only the importer needs.
_SHOWN_OF_A_RUN = {
    *("system_prompt", "closing_messages", "attachments", "steps_before_task"),
    *("recalled", TAUGHT_LESSONS_KEY, SOURCE_SUCCESS, OWN_ENDING_KEY, UNTIMED_KEY),
}
_SHOWN_OF_A_STEP = {
    *("content", "user_message", "preceding_messages", "attachments", "observations"),
    *("usage", "duration_ms", "agent", "called_by", "span_id", "signed_reasoning", AS_SENT_KEY),
}


class Message(NamedTuple):
    """Something that was said."""

    role: str
    text: str
    #: Pictures, files and other parts that are not text.
    attachments: list[Any]


def task_of(trace: ReasoningTrace) -> Message:
    """The user's first message."""
    return Message("user", trace.task, as_list(trace.metadata.get("attachments")))


def steps_before_task(trace: ReasoningTrace) -> int:
    """An agent may speak first."""
    steps = trace.metadata.get("steps_before_task")
    return steps if isinstance(steps, int) and 0 < steps <= len(trace.steps) else 0


def said_before(step: ReasoningStep) -> list[Message]:
    """What the user or the system said between the step before and this one."""
    return [_message(message) for message in TurnData(step).messages_before]


def reply_of(step: ReasoningStep) -> Message | None:
    """What the model said in this step."""
    text, attachments = split_content(TurnData(step).content)
    attachments += TurnData(step).attachments
    return Message("assistant", text, attachments) if text or attachments else None


def said_after(trace: ReasoningTrace) -> list[Message]:
    """What was said after the last step."""
    return [_message(message) for message in closing_messages(trace)]


def said_around_calls(trace: ReasoningTrace) -> tuple[dict[int, list[Message]], list[Message]]:
    """What was said on the way to each step that makes a call, by its number; and what was said after the last."""
    before_calls: dict[int, list[Message]] = {}
    said: list[Message] = []
    for step in trace.steps:
        said += said_before(step)
        if reply := reply_of(step):
            said.append(reply)
        if step.tool_calls:
            before_calls[step.step_number], said = said, []
    return before_calls, said + said_after(trace)


def own_outcome(trace: ReasoningTrace) -> str | None:
    """The outcome, unless it only repeats the last reply."""
    last_reply = next(filter(None, map(reply_of, reversed(trace.steps))), None)
    return None if last_reply and last_reply.text == trace.outcome else trace.outcome


def lead_agent(trace: ReasoningTrace) -> str:
    """The name of the agent that was given the task, or ""."""
    return TurnData(trace.steps[0]).agent if trace.steps else ""


def is_delegated(step: ReasoningStep, lead: str) -> bool:
    """True for a step of a sub-agent. Not all spans say which call started one, but they name its agent."""
    turn = TurnData(step)
    return bool(turn.called_by or (lead and turn.agent not in ("", lead)))


def other_metadata(row: ReasoningTrace | ReasoningStep) -> dict[str, Any]:
    """What the conversation does not show of it."""
    shown = _SHOWN_OF_A_RUN if isinstance(row, ReasoningTrace) else _SHOWN_OF_A_STEP
    return {key: value for key, value in row.metadata.items() if key not in shown and value is not None}


def _message(stored: dict[str, Any]) -> Message:
    return Message(as_text(stored["role"]), *split_content(stored.get("content")))
