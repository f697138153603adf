"""Sends each step and call exactly once."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from uuid import UUID
from weakref import WeakValueDictionary

from reasoning_memory import NotFoundError, ReasoningStep, ReasoningTrace, StorageError, ToolCall
from reasoning_memory.backend import calls_of
from reasoning_memory.backend.sqlite_file import SqliteFile

from . import _ledger as ledger
from . import _wire as wire
from ._http import Http, Json
from ._sessions import Sessions


class Sender:
    """A write of unknown fate is recognised as a row with its content that was not there before.

    So this client sends to one conversation at a time, and remembers which ids it has seen there.
    """

    def __init__(self, http: Http, sessions: Sessions, ledger_file: SqliteFile) -> None:
        self._http = http
        self._sessions = sessions
        self._ledger_file = ledger_file
        self._conversations: dict[str, str] = {}
        self._seen: dict[str, set[str]] = {}
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def turn(self, *key: object) -> AsyncIterator[None]:
        lock = self._locks.setdefault(key, asyncio.Lock())
        async with lock:
            yield

    async def read(self, conversation: str) -> wire.Conversation:
        body = await self._http.get(f"/reasoning/trace/{conversation}")
        if (body.get("conversationId") or conversation) != conversation:
            raise StorageError(f"NAMS was asked for the conversation {conversation}, and sent another's steps.")
        return wire.Conversation(body)

    async def read_between_writes(self, conversation: str) -> wire.Conversation:
        """In mid-write, a row of ours is on the service but not yet in the ledger, and would pass for a stranger's."""
        async with self.turn(conversation):
            return await self.read(conversation)

    async def conversation_of(self, trace_id: UUID | None) -> str | None:
        """None for an unknown trace. The conversation is made when the session's first step needs it."""
        place = await self._ledger_file.read(lambda db: ledger.place_of_trace(db, trace_id))
        if place is None or not trace_id:
            return None
        session_id, conversation = place
        if conversation is None:
            async with self.turn("session", session_id):
                if session_id not in self._conversations:
                    self._conversations[session_id] = await self._sessions.find_or_create(session_id)
            conversation = self._conversations[session_id]
            await self._ledger_file.write(
                partial(ledger.set_conversation, trace_id=trace_id, conversation=conversation)
            )
        return conversation

    async def send_step(self, conversation: str, step: ReasoningStep) -> str:
        body = {"conversationId": conversation, **wire.step_body(step)}
        try:
            return await self._create(conversation, "/reasoning/steps", body, lambda read: read.steps, wire.same_step)
        except NotFoundError:  # It was deleted on the service, so the session's next trace gets a new one.
            self._conversations = {name: id for name, id in self._conversations.items() if id != conversation}
            raise

    async def send_call(self, conversation: str, step_id: str, call: ToolCall) -> str:
        body = {"stepId": step_id, **wire.call_body(call)}
        return await self._create(
            conversation, "/reasoning/tool-calls", body, lambda read: read.calls[step_id], wire.same_call
        )

    async def _create(
        self,
        conversation: str,
        path: str,
        body: Json,
        rows_of: Callable[[wire.Conversation], list[Json]],
        same: Callable[[Json, Json], bool],
    ) -> str:
        """The caller holds the conversation's turn."""
        # Taken out for the duration: after a failure or a cancellation, the conversation is read afresh.
        seen = self._seen.pop(conversation, None)
        before = (await self.read(conversation)).ids if seen is None else seen

        async def look_for_it() -> Json | None:
            rows = rows_of(await self.read(conversation))
            # Rows older than the last one that we know came from another client, before this write.
            newest_known = max((wire.created(row) for row in rows if row["id"] in before), default=None)
            new = [row for row in rows if row["id"] not in before and same(row, body)]
            new = [row for row in new if newest_known is None or wire.created(row) >= newest_known]
            taken = await self._ledger_file.read(lambda db: ledger.claimed(db, [row["id"] for row in new]))
            return next((row for row in reversed(new) if row["id"] not in taken), None)

        remote_id: str = (await self._http.create(path, body, look_for_it))["id"]
        before.add(remote_id)
        self._seen[conversation] = before
        return remote_id

    async def send_trace(self, trace: ReasoningTrace) -> None:
        """Sends those rows of a trace in the ledger that have not been sent."""
        if trace.steps and (conversation := await self.conversation_of(trace.id)):
            async with self.turn(conversation):
                sent = await self._sent(trace)
                for step in trace.steps:
                    if step.id not in sent:
                        sent[step.id] = await self.send_step(conversation, step)
                        await self._note("steps", step.id, sent[step.id])
                    for call in step.tool_calls:
                        if call.id not in sent:
                            await self._note("calls", call.id, await self.send_call(conversation, sent[step.id], call))
        await self._ledger_file.write(lambda db: ledger.mark_sent(db, trace.id))

    async def adopt(self, trace: ReasoningTrace, readings: dict[str, wire.Conversation]) -> bool:
        """Claims, in order, the unclaimed rows that an earlier attempt at this trace left. True if none is lacking."""
        if not trace.steps or not (conversation := await self.conversation_of(trace.id)):
            return True
        if conversation not in readings:
            readings[conversation] = await self.read(conversation)
        reading = readings[conversation]
        sent = await self._sent(trace)
        taken = await self._ledger_file.read(lambda db: ledger.claimed(db, reading.ids))
        steps = iter(reading.steps)
        for step in trace.steps:
            if step.id in sent:
                next((row for row in steps if row["id"] == sent[step.id]), None)
            else:
                free = (row for row in steps if row["id"] not in taken and wire.same_step(row, wire.step_body(step)))
                if not (match := next((row for row in free if _calls_agree(reading.calls[row["id"]], step)), None)):
                    break
                sent[step.id] = await self._note("steps", step.id, match["id"])
            for call in step.tool_calls:
                rows = (row for row in reading.calls[sent[step.id]] if row["id"] not in taken)
                if call.id not in sent and (
                    match := next((r for r in rows if wire.same_call(r, wire.call_body(call))), None)
                ):
                    sent[call.id] = await self._note("calls", call.id, match["id"])
                    taken.add(match["id"])
        return len(sent) == len(trace.steps) + len(calls_of(trace))

    async def _sent(self, trace: ReasoningTrace) -> dict[UUID, str]:
        ids = [step.id for step in trace.steps] + [call.id for call in calls_of(trace)]
        return await self._ledger_file.read(lambda db: ledger.remote_ids(db, ids))

    async def _note(self, table: str, id: UUID, remote_id: str) -> str:
        await self._ledger_file.write(lambda db: ledger.set_remote_id(db, table, id, remote_id))
        return remote_id


def _calls_agree(remote_calls: list[Json], step: ReasoningStep) -> bool:
    return all(any(wire.same_call(row, wire.call_body(call)) for call in step.tool_calls) for row in remote_calls)
