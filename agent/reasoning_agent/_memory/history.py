"""A session's stored runs as the messages that open its next one."""

from collections.abc import Sequence
from typing import Any

from reasoning_memory import ReasoningStep, ReasoningTrace
from reasoning_memory._index.run_text import requests_of
from reasoning_memory._ingest.loop.shown import Additions, Entry, after_result, before_task, with_tags
from reasoning_memory._model.turns import AS_SENT_KEY, TurnData
from reasoning_memory._model.values import clip, to_json
from reasoning_memory.formats import chat

from .._llm.prompt import spaced
from .._llm.signatures import Prefix, restored
from .._llm.turn import Message
from .._tools.execution import clipped_for_model

HISTORY_BUDGET = 24_000
# Signatures are long, and would leave no room for what was said, so they are counted apart.
_SIGNATURE_BUDGET = 400_000
_EARLIER_RESULT_LENGTH = 2000


class History:
    """The newest runs that fit the budget, whole or else as their question and answer, and then the task.

    Shown text is not counted, so the same runs fit with recall as without.

    Attributes:
        additions: What the earlier requests added to these messages. The run adds its own recall.
    """

    def __init__(self, session: Sequence[ReasoningTrace], task: str) -> None:
        #: Each message, and for a reply the step that it was made from.
        self._turns: list[tuple[Message, ReasoningStep | None]] = [({"role": "user", "content": task}, None)]
        room = HISTORY_BUDGET
        for trace in session:
            turns = _turns_of(trace)
            if _size(turns) > room:
                ends = (("user", trace.task), ("assistant", str(turns[-1][0]["content"])))
                turns = [({"role": role, "content": clip(text, HISTORY_BUDGET // 6)}, None) for role, text in ends]
            if (room := room - _size(turns)) < 0:
                break
            self._turns[:0] = turns
        self._was_shown_anything = any(trace.metadata.get("recalled") for trace in session)
        self.additions = Additions([_entry_of(message, step) for message, step in self._turns])

    @property
    def earlier_turns(self) -> int:
        """How many of the user's messages come before the task."""
        return sum(message["role"] == "user" for message, _ in self._turns) - 1

    def messages(self, system_prompt: str | None, tools: list[dict[str, Any]], issuer: str) -> list[Message]:
        """A reply has its signed reasoning if `issuer` made it, and all that comes before it is as it was then."""
        messages: list[Message] = [{"role": "system", "content": system_prompt}] if system_prompt else []
        prefix, room = Prefix(tools, messages), _SIGNATURE_BUDGET
        for position, (message, step) in enumerate(self._turns):
            if text := self.additions.texts.get(position):
                add = after_result if message["role"] == "tool" else before_task
                message = message | {"content": add(text, message["content"])}
            if signed := step and TurnData(step).signed_reasoning:
                # Earlier releases did not note the prefix, and did not keep what a run was shown.
                is_in_place = signed["prefix"] == prefix.digest if "prefix" in signed else not self._was_shown_anything
                if is_in_place and (size := len(to_json(signed))) <= room:
                    message, room = restored(message, signed, issuer), room - size
            messages.append(message)
            prefix.add(message)
        return messages


def said_in(session: Sequence[ReasoningTrace]) -> list[str]:
    """What the user said in a session's runs, oldest first."""
    return [request for trace in reversed(session) for request in requests_of(trace)]


def _size(turns: list[tuple[Message, ReasoningStep | None]]) -> int:
    return len(to_json([message for message, _ in turns]))


def _as_sent(step: ReasoningStep | None) -> dict[str, Any]:
    as_sent = step.metadata.get(AS_SENT_KEY) if step else None
    return as_sent if isinstance(as_sent, dict) else {}


def _entry_of(message: Message, step: ReasoningStep | None) -> Entry:
    if message["role"] == "assistant":
        return Entry("reply", record=with_tags(_as_sent(step).get("shown")))
    if message["role"] == "tool":
        return Entry("result", message["tool_call_id"])
    return Entry("user" if message["role"] == "user" else "other")


def _turns_of(trace: ReasoningTrace) -> list[tuple[Message, ReasoningStep | None]]:
    turns: list[tuple[Message, ReasoningStep | None]] = []
    steps, empty_step = iter(trace.steps), None
    for message in chat.write(trace)["messages"]:
        if message["role"] == "assistant":
            step = next(steps, None)  # One more reply may stand for the outcome.
            if message["content"] or "tool_calls" in message:
                turns.append((_reply_as_sent(message, _as_sent(step)), step))
            elif step:
                empty_step = step.model_copy(update={"metadata": {AS_SENT_KEY: _as_sent(step)}})
        elif message["role"] == "tool":
            content = clipped_for_model(str(message["content"]), _EARLIER_RESULT_LENGTH)
            turns.append((message | {"content": content}, None))
        elif message["role"] != "system":
            turns.append((message, None))
    if turns[-1][0]["role"] != "assistant":
        turns.append(({"role": "assistant", "content": "(This turn ended without an answer.)"}, empty_step))
    return turns


def _reply_as_sent(reply: Message, as_sent: dict[str, Any]) -> Message:
    reply["content"] = reply["content"] or ""  # NIM takes no null.
    thought, key = reply.pop("reasoning_content", None), as_sent.get("reasoning_key", "reasoning_content")
    # Only turns with calls ever have to bring their reasoning.
    if thought and "tool_calls" in reply and key in ("reasoning_content", "reasoning"):
        reply[key] = thought
    for call in reply.get("tool_calls", []) if as_sent.get("spaced") else []:
        call["function"]["arguments"] = spaced(call["function"]["arguments"])
    return reply
