"""Joins the parts of the Neo4j backend."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from uuid import UUID

from reasoning_memory import Capability, ReasoningStep, ReasoningStepWithContext, ReasoningTrace, ToolCall
from reasoning_memory.backend import Backend, Document, DocumentKey, Merge, ToolCounts, TraceQuery, Vector, VectorQuery
from reasoning_memory.backend._documents import DocumentChange
from reasoning_memory.backend._merging import StepChange, TraceChange
from reasoning_memory.backend._queries import OPTIONAL_FILTERS

from . import _documents as documents
from . import _reads as reads
from . import _schema as schema
from . import _tools as tools
from . import _writes as writes
from ._run_index import BoltRunIndex
from ._search import Searcher
from ._server import Server
from ._vector_rows import VectorMethods


async def open_backend(
    url: str, *, username: str | None = None, password: str | None = None, timeout: float = 30, read_only: bool = False
) -> Backend:
    """Connects to Neo4j, and adds the constraints and indexes that the graph lacks.

    All queries go to the leader, so every client reads every write that has returned. A read-only client may use any
    member. A connection that has been idle for 30 seconds is checked before it is used, and each is renewed after 45
    minutes.

    While an index is added, other writers pause and go on by turns, and a wait of over five seconds logs a warning. An
    index that a killed client left in place of a constraint is made again. One of your own that stands in a
    constraint's way is named in an error. One `ReasoningMemoryStore` node holds the format's version and the embedder's
    name.

    The nodes have these properties, of which those after a semicolon are not neo4j-agent-memory's:

    - `ReasoningTrace`: id, session_id, task, task_embedding, outcome, success, error_kind, metrics_json,
      user_identifier, started_at, completed_at, metadata; triggered_by_message_id, related_entities, lesson, graded_at.
    - `ReasoningStep`: id, step_number, thought, action, observation, embedding, timestamp, metadata.
    - `ToolCall`: id, tool_name, arguments, result, status, duration_ms, error, timestamp; position, message_id,
      touched_entities, metadata.
    - `Tool`: name, description, created_at, last_used_at, total_calls, successful_calls, failed_calls,
      total_duration_ms; timed_calls, counted_calls.

    Arguments, results, metadata and metrics are JSON text. Edges to a `Message`, or to an `Entity` given by id, are
    drawn only if that node exists; an entity given by name is created. neo4j-agent-memory ties an entity to a step, and
    those show on the step's last call. Deleting a trace leaves its `User`, `Entity` and `Tool` nodes. The `embedding_*`
    and `index_*` properties and the other `Reasoning…` labels are the library's own.

    Args:
        url: The server, and optionally the credentials and the database.
        username: Overrides the one in the URL, which overrides NEO4J_USERNAME.
        password: Overrides the one in the URL, which overrides NEO4J_PASSWORD.
        timeout: For how many seconds an operation is tried again when the server has gone away.
        read_only: True adds and changes nothing in the graph, and makes every write raise `StorageError`.

    Raises:
        InvalidInputError: The URL or an option cannot be used.
        StorageError: The server does not answer within seconds, refuses the password, or holds a newer format.
    """
    server = Server(url, username, password, timeout, read_only)
    try:
        database_id = await server.connect()
        await schema.prepare(server)
    except BaseException:
        await server.close()
        raise
    return BoltBackend(server, f"database {server.database} {database_id[:16]}")


class BoltBackend(VectorMethods, Backend):
    name = "bolt"
    capabilities = frozenset(Capability)
    keeps_grades = True
    keeps_documents = True

    def __init__(self, server: Server, location: str) -> None:
        self.location = location
        self._server = server
        self._searcher = Searcher(server)
        self.read_only = server.read_only
        if server.has_our_indexes:
            self.run_index = BoltRunIndex(server, self._searcher)
            self.applied_filters = frozenset(OPTIONAL_FILTERS)

    async def add_trace(self, trace: ReasoningTrace, mark: str | None) -> None:
        await writes.add_trace(self._server, trace, mark)

    async def add_step(self, step: ReasoningStep, mark: str | None) -> ReasoningStep | None:
        return await writes.add_step(self._server, step, mark)

    async def add_call(self, call: ToolCall, observation: str | None, mark: str) -> ToolCall | None:
        return await writes.add_call(self._server, call, observation, mark)

    async def update_trace(self, trace_id: UUID, change: TraceChange, step_mark: str | None) -> ReasoningTrace | None:
        return await self._server.transact(lambda run: writes.update_trace(run, trace_id, change, step_mark))

    async def update_step(self, step_id: UUID, change: StepChange, mark: str) -> ReasoningStep | None:
        return await self._server.transact(lambda run: writes.update_step(run, step_id, change, mark))

    async def update_call(self, call_id: UUID, change: Callable[[ToolCall], ToolCall]) -> ToolCall | None:
        return await self._server.transact(lambda run: writes.update_call(run, call_id, change))

    async def put_traces(
        self, traces: Sequence[ReasoningTrace], mark: str, vectors: Mapping[UUID, Vector | None]
    ) -> None:
        await self._server.transact(lambda run: writes.put_traces(run, traces, mark, vectors))

    async def merge_traces(self, merges: Sequence[Merge], mark: str) -> None:
        await self._server.transact(lambda run: writes.merge_traces(run, merges, mark))

    async def extend_trace(
        self, trace_id: UUID, change: TraceChange, steps: Sequence[ReasoningStep], mark: str
    ) -> ReasoningTrace | None:
        return await self._server.transact(lambda run: writes.extend_trace(run, trace_id, change, steps, mark))

    async def get_traces(self, ids: Sequence[UUID], with_steps: bool) -> list[ReasoningTrace]:
        return await reads.get_traces(self._server, ids, with_steps)

    async def held_ids(self, ids: Sequence[UUID]) -> set[UUID]:
        return await reads.held_ids(self._server, ids)

    def scan_traces(self, session_id: str | None) -> AsyncGenerator[ReasoningTrace, None]:
        return reads.scan_traces(self._server, session_id)

    async def find_traces(self, query: TraceQuery, with_steps: bool) -> list[ReasoningTrace]:
        return await reads.find_traces(self._server, query, with_steps)

    async def delete_traces(self, ids: Sequence[UUID]) -> int:
        return await self._server.transact(lambda run: writes.delete_traces(run, ids))

    async def read_documents(self, kind: str, after: int) -> list[Document]:
        return await documents.read(self._server, kind, after)

    async def change_documents(self, keys: Sequence[DocumentKey], change: DocumentChange) -> None:
        await self._server.transact(lambda run: documents.change(run, keys, change))

    async def tool_counts(self, recount: bool) -> list[ToolCounts]:
        return await tools.counts(self._server, recount)

    async def tool_counts_of_user(self, user_identifier: str) -> list[ToolCounts]:
        return await tools.counts_of_user(self._server, user_identifier)

    async def nearest_traces(self, query: VectorQuery) -> list[tuple[ReasoningTrace, float]]:
        return await self._searcher.traces(query)

    async def nearest_steps(self, query: VectorQuery) -> list[ReasoningStepWithContext]:
        return await self._searcher.steps(query)

    async def close(self) -> None:
        await self._server.close()
