"""What the store adds to a run: the session's earlier turns, and the choice of tools.

An agent reads only its run's user's traces, and with no user only those that have none.
"""

import logging
from collections.abc import Sequence

from reasoning_memory import ReasoningMemoryError, ReasoningTrace
from reasoning_memory._index.run_text import requests_of
from reasoning_memory._model.turns import TurnData
from reasoning_memory._model.values import clip, to_json
from reasoning_memory._store.handle import StoreHandle
from reasoning_memory.formats import chat

from .._llm.signatures import restored, unsigned
from .._llm.turn import Message
from .._tools.definitions import Tool
from .._tools.execution import clipped_for_model

logger = logging.getLogger("reasoning_agent")

HISTORY_BUDGET = 24_000
# Signatures are long, and would leave no room for what was said, so they are counted apart.
_SIGNATURE_BUDGET = 400_000
_HISTORY_TRACES = 50
_EARLIER_RESULT_LENGTH = 2000


class Memory:
    """Where the store cannot search, a run goes on without, after one warning."""

    def __init__(self, handle: StoreHandle) -> None:
        self._handle = handle
        self._warnings: set[str] = set()

    async def session(self, session_id: str, user: str | None, limit: int = _HISTORY_TRACES) -> list[ReasoningTrace]:
        """Newest first."""
        return await self._handle.use(
            lambda store: store.get_session_traces(session_id, limit=limit, user_identifier=user or "")
        )

    async def choose_tools(self, task: str, tools: Sequence[Tool], count: int, user: str | None) -> Sequence[Tool]:
        by_name = {tool.name: tool for tool in tools}
        descriptions = {tool.name: tool.description for tool in tools}
        try:
            best = await self._handle.use(
                lambda store: store.suggest_tools(
                    task, limit=count, descriptions=descriptions, user_identifier=user or ""
                )
            )
        except ReasoningMemoryError as error:
            self._warn_once(f"Offering all {len(tools)} tools. {error}")
            return tools
        return [by_name[suggestion.name] for suggestion in best]

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning(message)


def history_of(session: Sequence[ReasoningTrace], issuer: str) -> list[Message]:
    """The newest runs that fit the budget: whole, or else as their question and answer.

    Their signed reasoning comes along if `issuer` made it.
    """
    messages: list[Message] = []
    room, room_for_signatures = HISTORY_BUDGET, _SIGNATURE_BUDGET
    for trace in session:
        turns = _turns_of(trace, issuer)
        plain = [unsigned(message) for message in turns]
        if len(to_json(plain)) > room:
            ends = (("user", trace.task), ("assistant", str(turns[-1]["content"])))
            turns = plain = [{"role": role, "content": clip(text, HISTORY_BUDGET // 6)} for role, text in ends]
        room -= len(to_json(plain))
        room_for_signatures -= len(to_json(turns)) - len(to_json(plain))
        if room < 0:
            break
        messages[:0] = turns if room_for_signatures >= 0 else plain
    return messages


def said_in(session: Sequence[ReasoningTrace]) -> list[str]:
    """What the user said in a session's runs, oldest first."""
    return [request for trace in reversed(session) for request in requests_of(trace)]


def _turns_of(trace: ReasoningTrace, issuer: str) -> list[Message]:
    turns = [message for message in chat.write(trace)["messages"] if message["role"] != "system"]
    replies = [message for message in turns if message["role"] == "assistant"]
    for reply, step in zip(replies, trace.steps, strict=False):  # One more reply may stand for the outcome.
        reply.update(restored(reply, TurnData(step).signed_reasoning, issuer))
    for message in turns:
        if message["role"] == "tool":
            message["content"] = clipped_for_model(str(message["content"]), _EARLIER_RESULT_LENGTH)
        elif message["role"] == "assistant":
            message["content"] = message["content"] or ""  # NIM takes no null.
            if "tool_calls" not in message:  # Only turns with calls ever have to bring their reasoning.
                message.pop("reasoning_content", None)
    turns = [
        message for message in turns if message["role"] != "assistant" or message["content"] or "tool_calls" in message
    ]
    if turns[-1]["role"] != "assistant":
        turns.append({"role": "assistant", "content": "(This turn ended without an answer.)"})
    return turns
