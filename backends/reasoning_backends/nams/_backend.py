"""The store over NAMS: the service holds what it can, and the ledger holds the rest."""

import os
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from sqlite3 import Connection
from uuid import UUID

from reasoning_memory import (
    Capability,
    InvalidInputError,
    NotSupportedError,
    ReasoningStep,
    ReasoningTrace,
    ToolCall,
    ToolCallStatus,
)
from reasoning_memory.backend import Backend, Document, DocumentKey, TraceQuery, Vector, _growing, same_trace
from reasoning_memory.backend._documents import DocumentChange
from reasoning_memory.backend._merging import StepChange, TraceChange
from reasoning_memory.backend._sqlite_documents import change_documents, read_documents
from reasoning_memory.backend.sqlite_file import MEMORY, SqliteFile

from . import _ledger as ledger
from . import _wire as wire
from ._http import Address, Http
from ._reader import Reader
from ._sender import Sender
from ._sessions import Sessions


async def open_backend(
    url: str, *, api_key: str | None = None, timeout: float = 30, retries: int = 7, backoff: float = 0.05
) -> Backend:
    """Connects to NAMS.

    `timeout` is seconds for each request. The pause between retries doubles from `backoff` to 20 times that.

    The URL may also start with `https://`, or on loopback with `nams+http://`. `MEMORY_WORKSPACE_ID` stands in for
    `?workspace=`. `Retry-After` is honoured up to a minute, and redirects are not followed.

    - A session id is an existing conversation's id, or any name. A name's conversation is created with its first step,
      and any client finds it again.
    - `start_trace`, `complete_trace`, `grade`, `link_trace_to_message` and `update_step` change the client's copy
      alone.
    - A pending call is sent when it ends, or at `close()`. An integration sends each step once the next has begun.
    - `get_session_traces` gives the known traces, and one "Aggregated session reasoning" trace for steps that none
      claims. A user filter leaves that one out. `iter_traces` does the same for every conversation, and holds sessions
      that overlap in time in memory together.
    - `put_traces` appends. It skips a trace that it already holds, and refuses one that has changed.
    - `get_context` gives "".
    """
    address = Address.parse(url)
    http = Http(address, api_key, timeout, retries, backoff)
    try:
        await http.get("/conversations", limit=1)
        ledger_file = await SqliteFile(os.path.expanduser(address.ledger or MEMORY), ledger.FORMAT, timeout=60).open()
    except BaseException:
        await http.close()
        raise
    return NamsBackend(address, http, ledger_file)


class NamsBackend(Backend):
    name = "nams"
    keeps_grades = True

    def __init__(self, address: Address, http: Http, ledger_file: SqliteFile) -> None:
        self.location = f"{address.base_url.replace('//localhost', '//127.0.0.1')} {address.workspace or ''}".strip()
        durable = [] if ledger_file.path == MEMORY else [Capability.DURABLE_TRACES]
        self.capabilities = frozenset([Capability.UPDATE, *durable])
        self.keeps_documents = bool(durable)
        self._http = http
        self._ledger_file = ledger_file
        sessions = Sessions(http)
        self._sender = Sender(http, sessions, ledger_file)
        self._reader = Reader(self._sender.read_between_writes, sessions, ledger_file)
        self._held_calls: dict[UUID, ToolCall] = {}

    def unsupported(self, method: str) -> NotSupportedError:
        if method == "teach" or "lesson" in method:
            return NotSupportedError(self.name, method, "Lessons are kept in the ledger: add ?ledger=FILE to the URL.")
        if method == "delete_trace":
            return NotSupportedError(self.name, method, "The service deletes only whole conversations: do that there.")
        return NotSupportedError(
            self.name,
            method,
            "Read one session with get_session_traces, or copy the data to SQLite or Neo4j "
            "with `reasoning-memory migrate` and use that store.",
        )

    def lost_fields(self, trace: ReasoningTrace) -> set[str]:
        return set() if Capability.DURABLE_TRACES in self.capabilities else wire.lost_fields(trace)

    async def add_trace(self, trace: ReasoningTrace, mark: str | None) -> None:
        await self._ledger_file.write(lambda db: ledger.save_trace(db, trace))

    async def add_step(self, step: ReasoningStep, mark: str | None) -> ReasoningStep | None:
        if (conversation := await self._sender.conversation_of(step.trace_id)) is None:
            return None
        async with self._sender.turn(conversation):
            remote_id = await self._sender.send_step(conversation, step)
            step.id = wire.as_uuid(remote_id)
            return await self._ledger_file.write(lambda db: ledger.add_step(db, step, remote_id))

    async def add_call(self, call: ToolCall, observation: str | None, mark: str) -> ToolCall | None:
        # The service would accept a call for an unknown step, and leave it unlinked.
        if (place := await self._ledger_file.read(lambda db: ledger.place_of_step(db, call.step_id))) is None:
            return None
        async with self._sender.turn(place[0]):
            remote_id = None
            if call.status == ToolCallStatus.PENDING:  # The service could never end it.
                self._held_calls[call.id] = call.model_copy(deep=True)
            else:
                remote_id = await self._sender.send_call(*place, call)
                call.id = wire.as_uuid(remote_id)

            def save(db: Connection) -> None:
                ledger.add_call(db, call, remote_id)
                if observation is not None and (step := ledger.step(db, call.step_id)):
                    ledger.save_step(db, step.model_copy(update={"observation": observation}))

            await self._ledger_file.write(save)
        return call

    async def update_trace(self, trace_id: UUID, change: TraceChange, step_mark: str | None) -> ReasoningTrace | None:
        def update(db: Connection) -> ReasoningTrace | None:
            if trace := ledger.trace(db, trace_id, with_steps=False):
                ledger.save_trace(db, trace := change(trace))
            return trace

        return await self._ledger_file.write(update)

    async def update_step(self, step_id: UUID, change: StepChange, mark: str) -> ReasoningStep | None:
        def update(db: Connection) -> ReasoningStep | None:
            if step := ledger.step(db, step_id):
                ledger.save_step(db, step := change(step))
            return step

        return await self._ledger_file.write(update)

    async def update_call(self, call_id: UUID, change: Callable[[ToolCall], ToolCall]) -> ToolCall | None:
        async with self._sender.turn("call", call_id):
            if (before := await self._ledger_file.read(lambda db: ledger.call(db, call_id))) is None:
                return None
            call = change(before)
            await self._send_held(call)
            return call

    async def _send_held(self, call: ToolCall) -> None:
        """A call that already went out as pending changes in the ledger alone."""
        place = await self._ledger_file.read(lambda db: ledger.place_of_step(db, call.step_id))
        async with self._sender.turn(place and place[0]):
            sent = await self._ledger_file.read(lambda db: ledger.remote_ids(db, [call.id]))
            remote_id = await self._sender.send_call(*place, call) if place and not sent else None
            self._held_calls.pop(call.id, None)

            def save(db: Connection) -> None:
                ledger.save_call(db, call)
                if remote_id:
                    ledger.set_remote_id(db, "calls", call.id, remote_id)

            await self._ledger_file.write(save)

    async def put_traces(
        self, traces: Sequence[ReasoningTrace], mark: str, vectors: Mapping[UUID, Vector | None]
    ) -> None:
        async with self._sender.turn("bulk"):
            begun = await self._ledger_file.read(partial(_begun, traces=traces))
            whole = await self.held_ids(list(begun))
            readings: dict[str, wire.Conversation] = {}
            for trace in traces:
                if trace.id in whole:
                    continue
                if trace.id in begun:
                    await self._sender.adopt(trace, readings)
                else:
                    await self._ledger_file.write(partial(ledger.add_unsent_trace, trace=trace))
                try:
                    await self._sender.send_trace(trace)
                except InvalidInputError:  # Sending it again cannot help, so a corrected one may take its id.
                    await self._ledger_file.write(partial(ledger.forget, trace_id=trace.id))
                    raise

    async def extend_trace(
        self, trace_id: UUID, change: TraceChange, steps: Sequence[ReasoningStep], mark: str
    ) -> ReasoningTrace | None:
        """Like the default, but it reads the ledger, and spares the service a request for the whole conversation."""
        stored = await self._ledger_file.read(lambda db: ledger.trace(db, trace_id, with_steps=True))
        return stored and await _growing.extend_trace(self, stored, change, steps, mark)

    async def adopt_traces(self, traces: Sequence[ReasoningTrace]) -> None:
        if Capability.DURABLE_TRACES in self.capabilities:
            return
        begun = await self._ledger_file.read(partial(_begun, traces=traces))
        readings: dict[str, wire.Conversation] = {}
        for trace in traces:
            if trace.id not in begun:
                await self._ledger_file.write(partial(ledger.add_unsent_trace, trace=trace))
                if await self._sender.adopt(trace, readings):
                    await self._ledger_file.write(partial(ledger.mark_sent, trace_id=trace.id))

    async def held_ids(self, ids: Sequence[UUID]) -> set[UUID]:
        return await self._ledger_file.read(lambda db: ledger.sent_whole(db, ids))

    async def get_traces(self, ids: Sequence[UUID], with_steps: bool) -> list[ReasoningTrace]:
        return await self._reader.traces(ids, with_steps)

    def scan_traces(self, session_id: str | None) -> AsyncGenerator[ReasoningTrace, None]:
        return self._reader.scan(session_id)

    async def find_traces(self, query: TraceQuery, with_steps: bool) -> list[ReasoningTrace]:
        assert query.session_id is not None
        return (await self._reader.session(query.session_id, query.user_identifier))[::-1][: query.limit]

    async def read_documents(self, kind: str, after: int) -> list[Document]:
        return await self._ledger_file.read(lambda db: read_documents(db, kind, after))

    async def change_documents(self, keys: Sequence[DocumentKey], change: DocumentChange) -> None:
        if await self._ledger_file.write(lambda db: change_documents(db, keys, change)):
            await self._ledger_file.empty_log()

    async def close(self) -> None:
        async with AsyncExitStack() as steps:  # Each runs, last first, even if one before it fails.
            steps.push_async_callback(self._ledger_file.close)
            steps.push_async_callback(self._http.close)
            for call in reversed(self._held_calls.values()):
                steps.push_async_callback(self._send_held, call)


def _begun(db: Connection, traces: Sequence[ReasoningTrace]) -> set[UUID]:
    """Those that the ledger already has. Refuses one that has changed."""
    begun = set()
    for trace in traces:
        if held := ledger.trace(db, trace.id, with_steps=True):
            if not same_trace(held, trace):
                raise InvalidInputError(
                    f"Trace {trace.id} has changed since it was stored, and NAMS cannot replace one. "
                    "Store it under new ids, or in SQLite or Neo4j."
                )
            begun.add(trace.id)
    return begun
