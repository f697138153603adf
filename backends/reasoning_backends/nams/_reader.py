"""Joins the ledger's traces with what the service holds."""

import heapq
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from functools import partial
from uuid import NAMESPACE_URL, UUID, uuid5

from reasoning_memory import ReasoningTrace
from reasoning_memory.backend import to_micros
from reasoning_memory.backend.sqlite_file import SqliteFile

from . import _ledger as ledger
from . import _wire as wire
from ._sessions import Sessions, session_of

_AGGREGATE_TASK = "Aggregated session reasoning"


class Reader:
    def __init__(
        self, read: Callable[[str], Awaitable[wire.Conversation]], sessions: Sessions, ledger_file: SqliteFile
    ) -> None:
        self._read = read
        self._sessions = sessions
        self._ledger_file = ledger_file
        self._aggregates: dict[UUID, str] = {}

    async def traces(self, ids: Sequence[UUID], with_steps: bool) -> list[ReasoningTrace]:
        readings: dict[str, wire.Conversation] = {}
        found = []
        for id in ids:
            if trace := await self._known(id, with_steps, readings):
                found.append(trace)
            elif id in self._aggregates:
                found += [trace for trace in await self.session(self._aggregates[id], None) if trace.id == id]
        return found

    async def session(
        self, session_id: str, user: str | None, conversations: list[str] | None = None
    ) -> list[ReasoningTrace]:
        """Oldest first."""
        conversations = await self._sessions.find(session_id) if conversations is None else conversations
        readings = {conversation: await self._read(conversation) for conversation in conversations}
        ids = await self._ledger_file.read(lambda db: ledger.trace_ids(db, session_id, conversations))
        known = [trace for id in ids if (trace := await self._known(id, True, readings))]
        traces = [trace for trace in known if user in (None, trace.user_identifier or "")]
        if user is None:  # Whose the unclaimed steps are is unknown, so no filter lets them through.
            for conversation in conversations:
                traces += await self._aggregate(session_id, conversation, readings[conversation])
        return sorted(traces, key=lambda trace: (trace.started_at, str(trace.id)))

    async def scan(self, session_id: str | None) -> AsyncGenerator[ReasoningTrace, None]:
        if session_id is not None:
            for trace in await self.session(session_id, None):
                yield trace
            return
        starts = await self._ledger_file.read(ledger.session_starts)
        known_sessions = set(starts)
        conversations: dict[str, list[str]] = {}
        async for conversation in self._sessions.conversations():
            name = conversation["id"] if conversation["id"] in known_sessions else session_of(conversation)
            conversations.setdefault(name, []).append(conversation["id"])
            created = to_micros(wire.created(conversation))
            starts[name] = min(created, starts.get(name, created))
        # Sessions overlap in time, so a trace waits here until no unread session can hold an older one.
        waiting: list[tuple[int, str, ReasoningTrace]] = []
        for name in sorted(starts, key=lambda name: (starts[name], name)):
            while waiting and waiting[0][0] < starts[name]:
                yield heapq.heappop(waiting)[2]
            for trace in await self.session(name, None, conversations.get(name, [])):
                if trace.session_id == name:  # A conversation may be known both by its name and by its id.
                    heapq.heappush(waiting, (to_micros(trace.started_at), str(trace.id), trace))
        while waiting:
            yield heapq.heappop(waiting)[2]

    async def _known(self, id: UUID, with_steps: bool, readings: dict[str, wire.Conversation]) -> ReasoningTrace | None:
        """The ledger's copy, with any calls that other clients added to its steps."""
        place = await self._ledger_file.read(lambda db: ledger.place_of_trace(db, id))
        conversation = place[1] if place and with_steps else None
        if conversation and conversation not in readings:
            readings[conversation] = await self._read(conversation)
        trace = await self._ledger_file.read(lambda db: ledger.trace(db, id, with_steps))
        if trace is None or conversation is None:
            return trace
        sent = await self._ledger_file.read(partial(ledger.remote_ids, ids=[step.id for step in trace.steps]))
        calls = {step_id: readings[conversation].calls[remote_id] for step_id, remote_id in sent.items()}
        ours = await self._ledger_file.read(
            lambda db: ledger.claimed(db, [row["id"] for rows in calls.values() for row in rows])
        )
        for step in trace.steps:
            step.tool_calls += [wire.read_call(row, step.id) for row in calls.get(step.id, []) if row["id"] not in ours]
        return trace

    async def _aggregate(self, session_id: str, conversation: str, reading: wire.Conversation) -> list[ReasoningTrace]:
        claimed = await self._ledger_file.read(lambda db: ledger.claimed(db, reading.ids))
        # The same id for every client, so that copying it twice adds nothing.
        id = uuid5(NAMESPACE_URL, f"nams:conversation:{conversation}")
        unclaimed = [row for row in reading.steps if row["id"] not in claimed]
        steps = [reading.step(row, id, number) for number, row in enumerate(unclaimed, 1)]
        if not steps:
            return []
        self._aggregates[id] = session_id
        started = steps[0].created_at
        return [ReasoningTrace(id=id, session_id=session_id, task=_AGGREGATE_TASK, steps=steps, started_at=started)]
