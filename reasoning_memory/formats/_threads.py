"""Finds the earlier turns that a run's model had before it, where a conversation is stored as a trace for each turn."""

import re
import sqlite3
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, Protocol

from .._model.labels import DEFAULT_SESSION, EARLIER_TURNS_KEY
from .._model.protocol import ReasoningStore
from .._model.records import ReasoningTrace, calls_of, to_micros
from .._model.turns import TurnData, readable, result_text
from .._model.values import as_text, to_json

_PAGE_SIZE = 20
# How many other runs of a session may stand between two turns of one conversation.
_MAX_PASSED_OVER = 50
# What our agent showed of a session before its runs had `EARLIER_TURNS_KEY`.
_AGENT_RUNS, _AGENT_CHARACTERS, _AGENT_RESULT_CHARACTERS = 50, 24_000, 2000
# How far back to look for a value, and what may be one that a user or a tool gave.
_RUNS_SEARCHED = 20
_VALUE_LENGTHS = range(3, 200)


class Sessions(Protocol):
    """Where the earlier runs come from."""

    def before(self, trace: ReasoningTrace) -> AsyncGenerator[ReasoningTrace, None]:
        """The runs of the trace's session and user that started before it, newest first."""


class StoredSessions:
    """Every run of a store, whichever are being exported."""

    def __init__(self, store: ReasoningStore) -> None:
        self._store = store

    async def before(self, trace: ReasoningTrace) -> AsyncGenerator[ReasoningTrace, None]:
        offset = 0
        while page := await self._store.list_traces(
            session_id=trace.session_id,
            user_identifier=trace.user_identifier or "",
            until=trace.started_at,
            limit=_PAGE_SIZE,
            offset=offset,
        ):
            for listed in page:
                is_earlier = (listed.started_at, listed.id) < (trace.started_at, trace.id)
                if is_earlier and (whole := await self._store.get_trace_with_steps(listed.id)):
                    yield whole
            if len(page) < _PAGE_SIZE:
                return
            offset += _PAGE_SIZE


class SeenSessions:
    """The runs that an export has passed so far. They wait in a temporary file, so that memory stays flat."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE runs (session TEXT, user TEXT, started INTEGER, trace TEXT)")
        self._db.execute("CREATE INDEX in_order ON runs (session, user, started)")

    def add(self, trace: ReasoningTrace) -> None:
        if trace.session_id != DEFAULT_SESSION:
            self._db.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", (*_place(trace), trace.model_dump_json()))

    async def before(self, trace: ReasoningTrace) -> AsyncGenerator[ReasoningTrace, None]:
        query = (
            "SELECT trace FROM runs WHERE session = ? AND user = ? AND started <= ? ORDER BY started DESC, rowid DESC"
        )
        for (text,) in self._db.execute(query, _place(trace)):
            yield ReasoningTrace.model_validate_json(text)

    def close(self) -> None:
        self._db.close()


async def is_history_in_doubt(trace: ReasoningTrace, sessions: Sessions) -> bool:
    """True if the run does not say what history its model had, and its session has earlier runs."""
    if trace.session_id == DEFAULT_SESSION or not _is_history_unknown(trace):
        return False
    async with aclosing(sessions.before(trace)) as earlier:
        return await anext(earlier, None) is not None


def _is_history_unknown(trace: ReasoningTrace) -> bool:
    """True for a run that was recorded as it happened, by something that did not note the model's history."""
    is_live = any(TurnData(step).duration_ms is not None for step in trace.steps)
    return is_live and _earlier_turns(trace) is None and not _is_our_agents(trace)


async def history_of(trace: ReasoningTrace, sessions: Sessions) -> list[ReasoningTrace] | None:
    """The runs that were in the model's history, oldest first. None if some of them cannot be found."""
    count = _earlier_turns(trace)
    if count == 0 or trace.session_id == DEFAULT_SESSION:
        return None if count else []
    async with aclosing(sessions.before(trace)) as earlier:
        if count:
            return await _counted(trace, count, earlier)
        if _is_our_agents(trace):
            return await _as_our_agent_chose(earlier)
        return await _back_to_its_values(trace, earlier) if _is_history_unknown(trace) else []


async def _counted(
    trace: ReasoningTrace, count: int, earlier: AsyncIterator[ReasoningTrace]
) -> list[ReasoningTrace] | None:
    """The latest runs that hold `count` user turns, without those that cannot be of the same conversation."""
    history: list[ReasoningTrace] = []
    passed_over = 0
    async for run in earlier:
        # Our agent shows its model every run of the session.
        if _is_our_agents(trace) or _may_lead_to(run, history[0] if history else trace, count):
            history.insert(0, run)
            count, passed_over = count - user_turns(run), 0
            if count <= 0:
                return history
        elif (passed_over := passed_over + 1) > _MAX_PASSED_OVER:
            break
    return None


def _may_lead_to(run: ReasoningTrace, later: ReasoningTrace, turns_wanted: int) -> bool:
    if run.metadata.get("scope") != later.metadata.get("scope"):
        return False
    if (own := _earlier_turns(run)) is None:
        return True
    is_same_try = own == _earlier_turns(later) and run.task == later.task
    return not is_same_try and own + user_turns(run) >= turns_wanted


async def _as_our_agent_chose(earlier: AsyncIterator[ReasoningTrace]) -> list[ReasoningTrace]:
    """The newest runs that fitted its budget. Their size is estimated low, so an error adds a turn and drops none."""
    history: list[ReasoningTrace] = []
    room = _AGENT_CHARACTERS
    async for run in earlier:
        size = len(run.task) + sum(len(step.thought or "") + len(TurnData(step).reply) for step in run.steps)
        for call in calls_of(run):
            size += len(to_json(call.arguments)) + min(len(result_text(call)), _AGENT_RESULT_CHARACTERS)
        # Of a run that did not fit, it showed the question and the answer.
        room -= size if size <= room else min(len(run.task) + len(run.outcome or ""), _AGENT_CHARACTERS // 3)
        if room < 0 or len(history) == _AGENT_RUNS:
            break
        history.insert(0, run)
    return history


async def _back_to_its_values(trace: ReasoningTrace, earlier: AsyncIterator[ReasoningTrace]) -> list[ReasoningTrace]:
    """A call that uses a value which only an earlier run shows is the one sign left that the model saw that run."""
    wanted = _unexplained_values(trace)
    searched: list[ReasoningTrace] = []
    needed = 0
    while wanted and len(searched) < _RUNS_SEARCHED and (run := await anext(earlier, None)):
        if run.metadata.get("scope") != trace.metadata.get("scope"):
            continue
        searched.append(run)
        told, own = _told_in(run), _unexplained_values(run)
        # A tool may merely echo a value that the model of that run knew by itself.
        if shown := {value for value in wanted - own if _holds(told, value)}:
            wanted, needed = (wanted - shown) | own, len(searched)
    return searched[:needed][::-1]


def _unexplained_values(trace: ReasoningTrace) -> set[str]:
    """The values in a run's calls that nothing before them in the run shows."""
    told = f"{trace.metadata.get('system_prompt', '')}\n{trace.task}".casefold()
    values: set[str] = set()
    for step in trace.steps:
        told += f"\n{TurnData(step).user_message}".casefold()
        values |= {value for call in step.tool_calls for value in _values_in(call.arguments) if value not in told}
        told += "".join(f"\n{readable(call.result)}" for call in step.tool_calls).casefold()
    return values


def _values_in(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [each for item in (value.values() if isinstance(value, dict) else value) for each in _values_in(item)]
    text = "" if value is None or isinstance(value, bool) else as_text(value).strip().casefold()
    return [text] if len(text) in _VALUE_LENGTHS else []


def _told_in(trace: ReasoningTrace) -> str:
    said = [text for step in trace.steps for text in (TurnData(step).user_message, TurnData(step).reply)]
    return "\n".join([trace.task, *said, *(readable(call.result) for call in calls_of(trace))]).casefold()


def _holds(text: str, value: str) -> bool:
    return value in text and re.search(rf"(?<![a-z0-9]){re.escape(value)}(?![a-z0-9])", text) is not None


def _earlier_turns(trace: ReasoningTrace) -> int | None:
    count = trace.metadata.get(EARLIER_TURNS_KEY)
    return count if type(count) is int and count >= 0 else None


def user_turns(trace: ReasoningTrace) -> int:
    """The task, and each later message of the user's."""
    return 1 + sum(message["role"] == "user" for step in trace.steps for message in TurnData(step).messages_before)


def _is_our_agents(trace: ReasoningTrace) -> bool:
    config = trace.metadata.get("config")
    return isinstance(config, dict) and {"max_steps", "reasoning_budget"} <= config.keys()


def _place(trace: ReasoningTrace) -> tuple[str, str, int]:
    return trace.session_id, trace.user_identifier or "", to_micros(trace.started_at)
