"""Joins the parts of the PostgreSQL backend."""

import time
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from uuid import UUID

from reasoning_memory import (
    Capability,
    NotSupportedError,
    ReasoningStep,
    ReasoningStepWithContext,
    ReasoningTrace,
    ToolCall,
)
from reasoning_memory.backend import (
    Backend,
    Backlog,
    Document,
    DocumentKey,
    EmbedderId,
    Lease,
    Merge,
    Pending,
    SimilarRun,
    ToolCounts,
    TraceQuery,
    Vector,
    VectorQuery,
    scan_pages,
)
from reasoning_memory.backend._documents import DocumentChange
from reasoning_memory.backend._merging import StepChange, TraceChange
from reasoning_memory.backend._queries import OPTIONAL_FILTERS

from . import _documents as documents
from . import _leases as leases
from . import _reads as reads
from . import _schema as schema
from . import _search as search
from . import _tools as tools
from . import _vector_indexes as vector_indexes
from . import _vector_rows as vector_rows
from . import _writes as writes
from ._run_index import PostgresRunIndex
from ._server import Server
from ._session import Session
from ._shared_vectors import KINDS

_LARGE_BACKLOG = 2000
_SECONDS_BETWEEN_COUNTS = 30


async def open_backend(
    url: str, *, password: str | None = None, timeout: float = 30, read_only: bool = False, connections: int = 10
) -> Backend:
    """Connects to PostgreSQL, and creates the store's schema and tables if they are not there.

    **The URL.** The schema is `reasoning_memory` by default. A SQLAlchemy driver's name in the scheme is ignored, and
    so are other tools' settings for their pools, such as `pgbouncer` and `connection_limit`. `ssl=` is read as
    `sslmode=`. Any other option that libpq lacks is an error.

    **Rights.** A new store adds pgvector itself if its role may: into `public`, or into `extensions` if that is missing
    or holds a store, so that dropping one store never takes it from the others. Where a right is missing, the error
    gives the SQL to run. An upgrade is one transaction under a lock, so any number of clients may start at once. Every
    table has a replica identity, so a publication `FOR ALL TABLES` works.

    **Many clients.** Writers to different traces do not wait for each other. Clients lease the rows that wait for a
    vector, and a dead client's lease ends in 3 seconds. A client that stops in mid-transaction, as by Ctrl-Z, loses
    that transaction after 5 seconds, and runs it again when it resumes. If it stops while sending or receiving rows, a
    client that is held up ends its session, for which it may open one connection more. That takes the same role, or one
    with `pg_signal_backend` and `pg_read_all_stats`. A write whose reply was lost is sent again, and stored once. One
    that returned is as durable as the server's settings make it.

    **Failover.** While the server is read-only, a write is tried on new connections until `timeout`. A client that has
    never found it writable raises at once. After a refusal, searches go on as with `read_only`, and the client writes
    again as soon as the server can.

    **A statement timeout.** A cancelled batch is run again at a quarter of the size, which the client keeps for a
    minute. Any other statement is tried for 15 seconds, and then `UnavailableError` names the setting. Only creating or
    upgrading a store lifts the limit by itself.

    **Tables.** Ids are `uuid`, and times are `timestamptz`. JSON is `json`, since `jsonb` would reorder keys, and is
    null when empty. PostgreSQL cannot hold NUL, so your SQL sees `␀` in its place. The columns `mark`, `vector_id` and
    `generate_embedding`, and all tables but `traces`, `steps` and `calls`, are the library's own. `pg_dump` copies a
    store whole.

    Args:
        url: A libpq URL, which may also have `?schema=`. libpq's variables and files fill in what it leaves out.
        password: Overrides the one in the URL.
        timeout: For how many seconds an operation is tried again when the server is away, read-only or full.
        read_only: True adds and changes nothing in the database, and makes every write raise `StorageError`.
        connections: The most connections that this client opens.

    Raises:
        InvalidInputError: The URL or an option cannot be used.
        StorageError: The server does not answer within seconds, refuses the login, lacks a right to give, or holds a
            newer format.
    """
    server = Server(url, password, timeout, read_only, connections)
    try:
        await server.connect()
        return PostgresBackend(server, await schema.prepare(server), await schema.find_pgvector(server))
    except BaseException:
        await server.close()
        raise


class PostgresBackend(Backend):
    name = "postgresql"
    keeps_grades = True
    keeps_documents = True

    def __init__(self, server: Server, location: str, how_to_get_pgvector: str | None) -> None:
        self.location = location
        self.capabilities = frozenset(Capability) - ({Capability.SEARCH} if how_to_get_pgvector else set())
        if server.has_current_format:  # An older index is not used: the core then reads the runs themselves.
            self.run_index = PostgresRunIndex(server)
            self.applied_filters = frozenset(OPTIONAL_FILTERS)
        self._server = server
        self._how_to_get_pgvector = how_to_get_pgvector
        #: Which backlog was counted last, its size, and when.
        self._last_count: tuple[object, int, float] = None, 0, 0

    @property
    def read_only(self) -> bool:  # type: ignore[override]
        """Also true for as long as the server itself refuses writes."""
        return self._server.read_only or self._server.refuses_writes or not self._server.has_current_format

    def unsupported(self, method: str) -> NotSupportedError:
        """Search by meaning is all that it can lack."""
        return NotSupportedError(self.name, method, f"{self._how_to_get_pgvector} Then connect again.")

    async def add_trace(self, trace: ReasoningTrace, mark: str | None) -> None:
        await self._server.write_once(lambda db: writes.add_trace(db, trace, mark))

    async def add_step(self, step: ReasoningStep, mark: str | None) -> ReasoningStep | None:
        return await self._server.write_once(lambda db: writes.add_step(db, step, mark))

    async def add_call(self, call: ToolCall, observation: str | None, mark: str) -> ToolCall | None:
        return await self._server.write_once(lambda db: writes.add_call(db, call, observation, mark))

    async def update_trace(self, trace_id: UUID, change: TraceChange, step_mark: str | None) -> ReasoningTrace | None:
        if not step_mark and (
            trace := await self._server.write_once(lambda db: writes.try_to_update_trace(db, trace_id, change))
        ):
            return trace
        return await self._server.write(lambda db: writes.update_trace(db, trace_id, change, step_mark))

    async def update_step(self, step_id: UUID, change: StepChange, mark: str) -> ReasoningStep | None:
        return await self._server.write(lambda db: writes.update_step(db, step_id, change, mark))

    async def update_call(self, call_id: UUID, change: Callable[[ToolCall], ToolCall]) -> ToolCall | None:
        return await self._server.write(lambda db: writes.update_call(db, call_id, change))

    async def put_traces(
        self, traces: Sequence[ReasoningTrace], mark: str, vectors: Mapping[UUID, Vector | None]
    ) -> None:
        if self._how_to_get_pgvector:
            # The core asks only a store that can search which rows are private, and this one may search one day.
            stored = await self.get_vectors([trace.id for trace in traces], with_steps=True)
            vectors = {**vectors, **{id: None for id, vector in stored.items() if vector is None}}
        await self._server.write(lambda db: writes.put_traces(db, traces, mark, vectors))

    async def begin_vector_load(self) -> None:
        await self._server.write(vector_indexes.drop_before_loading)

    async def end_vector_load(self) -> None:
        await self._server.write(vector_indexes.build_after_loading)

    async def merge_traces(self, merges: Sequence[Merge], mark: str) -> None:
        await self._server.write(lambda db: writes.merge_traces(db, merges, mark))

    async def extend_trace(
        self, trace_id: UUID, change: TraceChange, steps: Sequence[ReasoningStep], mark: str
    ) -> ReasoningTrace | None:
        return await self._server.write(lambda db: writes.extend_trace(db, trace_id, change, steps, mark))

    async def get_traces(self, ids: Sequence[UUID], with_steps: bool) -> list[ReasoningTrace]:
        return await self._server.read_once(lambda db: reads.traces_by_id(db, list(ids), with_steps))

    async def held_ids(self, ids: Sequence[UUID]) -> set[UUID]:
        return await self._server.read_once(lambda db: reads.held_ids(db, list(ids)))

    def scan_traces(self, session_id: str | None) -> AsyncGenerator[ReasoningTrace, None]:
        async def read_page(after: reads.Position | None) -> tuple[list[ReasoningTrace], reads.Position | None]:
            return await self._server.read(lambda db: reads.traces_after(db, after, session_id))

        return scan_pages(read_page)

    async def find_traces(self, query: TraceQuery, with_steps: bool) -> list[ReasoningTrace]:
        read = self._server.read if with_steps else self._server.read_once
        return await read(lambda db: reads.find_traces(db, query, with_steps))

    async def delete_traces(self, ids: Sequence[UUID]) -> int:
        existed: set[UUID] = set()  # Over all attempts: after a commit whose reply was lost, the next finds nothing.

        async def delete(db: Session) -> None:
            existed.update(await writes.delete_traces(db, list(ids)))

        await self._server.write(delete)
        return len(existed)

    async def read_documents(self, kind: str, after: int) -> list[Document]:
        if not self._server.has_current_format:
            return []
        return await self._server.read_once(lambda db: documents.read(db, kind, after))

    async def change_documents(self, keys: Sequence[DocumentKey], change: DocumentChange) -> None:
        await self._server.write(lambda db: documents.change(db, keys, change))

    async def tool_counts(self, recount: bool) -> list[ToolCounts]:
        if recount:
            await self._server.write(tools.recount)
        return await self._server.read_once(tools.counts)

    async def tool_counts_of_user(self, user_identifier: str) -> list[ToolCounts]:
        return await self._server.read(lambda db: tools.counts_of_user(db, user_identifier))

    async def backlog(self, limit: int, mark_prefix: str) -> Backlog:
        return await self._backlog(limit, mark_prefix, list(KINDS))

    async def waiting_tasks(self, limit: int) -> Backlog:
        return await self._backlog(limit, "", ["trace"])

    async def _backlog(self, limit: int, prefix: str, kinds: list[str]) -> Backlog:
        # Every search asks, and mostly nothing waits.
        empty = await self._server.read_once(lambda db: vector_rows.empty_backlog(db, prefix, kinds))
        if empty:
            return empty
        # To count millions of rows takes longer than to store a batch of them. Between batches, the count only tells of
        # progress, so a recent one will do. Whoever needs it exactly asks for a single row.
        asked, total, counted_at = self._last_count
        is_recent = asked == (prefix, kinds) and time.monotonic() - counted_at < _SECONDS_BETWEEN_COUNTS
        known = total if is_recent and total > _LARGE_BACKLOG > limit > 1 else None
        backlog = await self._server.read(lambda db: vector_rows.backlog(db, limit, prefix, kinds, known))
        if known is None:
            self._last_count = (prefix, kinds), backlog.total, time.monotonic()
        return backlog

    def lease(self, rows: Sequence[Pending]) -> AbstractAsyncContextManager[Lease]:
        return leases.lease(self._server, rows)

    async def claim_embedder(self, embedder: EmbedderId) -> EmbedderId:
        return await self._server.write(lambda db: vector_rows.claim_embedder(db, embedder))

    async def put_vectors(self, rows: Sequence[tuple[Pending, Vector | None]]) -> None:
        await self._server.write(lambda db: vector_rows.put_vectors(db, rows))

    async def get_vectors(self, trace_ids: Sequence[UUID], with_steps: bool) -> dict[UUID, Vector | None]:
        return await self._server.read_once(lambda db: vector_rows.get_vectors(db, list(trace_ids), with_steps))

    async def reset_vectors(self, embedder: EmbedderId | None, mark: str) -> None:
        await self._server.write(lambda db: vector_rows.reset_vectors(db, embedder, mark))

    async def nearest_traces(self, query: VectorQuery) -> list[tuple[ReasoningTrace, float]]:
        return await self._server.read(lambda db: search.traces(db, query), search.SETTINGS)

    async def similar_runs(self, query: VectorQuery) -> list[SimilarRun]:
        return await self._server.read(lambda db: search.similar_runs(db, query), search.SETTINGS)

    async def nearest_steps(self, query: VectorQuery) -> list[ReasoningStepWithContext]:
        return await self._server.read(lambda db: search.steps(db, query), search.SETTINGS)

    async def close(self) -> None:
        await self._server.close()
