"""Runs each operation on the right connection: one writes and one reads, so neither waits for the other."""

import sqlite3
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, closing, suppress
from typing import TYPE_CHECKING
from uuid import UUID, uuid4

from reasoning_memory import Capability, ReasoningStep, ReasoningStepWithContext, ReasoningTrace, StorageError, ToolCall
from reasoning_memory.backend import (
    Backend,
    Backlog,
    Document,
    DocumentKey,
    EmbedderId,
    Merge,
    Pending,
    SimilarRun,
    ToolCounts,
    TraceQuery,
    Vector,
    VectorQuery,
    scan_pages,
    sqlite_path,
)
from reasoning_memory.backend._documents import DocumentChange
from reasoning_memory.backend._merging import StepChange, TraceChange
from reasoning_memory.backend._queries import OPTIONAL_FILTERS
from reasoning_memory.backend._sqlite_documents import change_documents, read_documents
from reasoning_memory.backend.sqlite_file import IN_LIST, MEMORY, SqliteFile

from . import _reads as reads
from . import _vector_rows as vector_rows
from . import _writes as writes
from ._entries import purge_forgotten_words
from ._remembered import Remembered
from ._run_index import SqliteRunIndex
from ._schema import FORMAT

if TYPE_CHECKING:
    from ._search import Searcher


async def open_backend(url: str, *, timeout: float = 60, read_only: bool = False) -> Backend:
    """`timeout` is how many seconds a write waits for another process's. `read_only` leaves the file as it is."""
    path = sqlite_path(url) or MEMORY
    writer = await SqliteFile(path, FORMAT, timeout, read_only).open()
    try:
        (version,) = await writer.read(lambda db: db.execute("PRAGMA user_version").fetchone())
        reader = writer if path == MEMORY else await SqliteFile(path, FORMAT, timeout, read_only).open()
        return SqliteBackend(writer, reader, has_index=version == len(FORMAT.migrations))
    except BaseException:
        await writer.close()
        raise


class SqliteBackend(Backend):
    name = "sqlite"
    capabilities = frozenset(Capability)
    keeps_grades = True
    keeps_documents = True

    def __init__(self, writer: SqliteFile, reader: SqliteFile, has_index: bool) -> None:
        self.location = f"memory:{uuid4()}" if writer.path == MEMORY else writer.path
        self.read_only = writer.read_only
        self._writer = writer
        self._reader = reader
        self._has_deleted_words = False
        self._searcher = Remembered(reader, _new_searcher)
        if has_index:  # That of an older, read-only file is not used: the core then reads the runs themselves.
            self.run_index = SqliteRunIndex(writer, reader, self._searcher)
            self.applied_filters = frozenset(OPTIONAL_FILTERS)

    async def add_trace(self, trace: ReasoningTrace, mark: str | None) -> None:
        await self._writer.write(lambda db: writes.add_trace(db, trace, mark))

    async def add_step(self, step: ReasoningStep, mark: str | None) -> ReasoningStep | None:
        return await self._writer.write(lambda db: writes.add_step(db, step, mark))

    async def add_call(self, call: ToolCall, observation: str | None, mark: str) -> ToolCall | None:
        return await self._writer.write(lambda db: writes.add_call(db, call, observation, mark))

    async def update_trace(self, trace_id: UUID, change: TraceChange, step_mark: str | None) -> ReasoningTrace | None:
        return await self._writer.write(lambda db: writes.update_trace(db, trace_id, change, step_mark))

    async def update_step(self, step_id: UUID, change: StepChange, mark: str) -> ReasoningStep | None:
        return await self._writer.write(lambda db: writes.update_step(db, step_id, change, mark))

    async def update_call(self, call_id: UUID, change: Callable[[ToolCall], ToolCall]) -> ToolCall | None:
        return await self._writer.write(lambda db: writes.update_call(db, call_id, change))

    async def put_traces(
        self, traces: Sequence[ReasoningTrace], mark: str, vectors: Mapping[UUID, Vector | None]
    ) -> None:
        if await self._writer.write(lambda db: writes.put_traces(db, traces, mark, vectors)):
            self._has_deleted_words = True

    async def merge_traces(self, merges: Sequence[Merge], mark: str) -> None:
        if await self._writer.write(lambda db: writes.merge_traces(db, merges, mark)):
            self._has_deleted_words = True

    async def extend_trace(
        self, trace_id: UUID, change: TraceChange, steps: Sequence[ReasoningStep], mark: str
    ) -> ReasoningTrace | None:
        return await self._writer.write(lambda db: writes.extend_trace(db, trace_id, change, steps, mark))

    async def get_traces(self, ids: Sequence[UUID], with_steps: bool) -> list[ReasoningTrace]:
        clause = f"WHERE id {IN_LIST}"
        found = await self._reader.read(lambda db: reads.traces(db, clause, reads.ids_parameter(ids), with_steps))
        return list(found.values())

    async def held_ids(self, ids: Sequence[UUID]) -> set[UUID]:
        return await self._reader.read(lambda db: reads.held_ids(db, ids))

    def scan_traces(self, session_id: str | None) -> AsyncGenerator[ReasoningTrace, None]:
        async def read_page(after: reads.Position | None) -> tuple[list[ReasoningTrace], reads.Position | None]:
            return await self._reader.read(lambda db: reads.traces_after(db, after, session_id))

        return scan_pages(read_page)

    async def find_traces(self, query: TraceQuery, with_steps: bool) -> list[ReasoningTrace]:
        return await self._reader.read(lambda db: reads.find_traces(db, query, with_steps))

    async def delete_traces(self, ids: Sequence[UUID]) -> int:
        deleted = await self._writer.write(lambda db: writes.delete_traces(db, ids))
        if deleted:
            self._has_deleted_words = True
            await self._writer.empty_log()
        return deleted

    async def read_documents(self, kind: str, after: int) -> list[Document]:
        return await self._reader.read(lambda db: read_documents(db, kind, after))

    async def change_documents(self, keys: Sequence[DocumentKey], change: DocumentChange) -> None:
        if await self._writer.write(lambda db: change_documents(db, keys, change)):
            await self._writer.empty_log()

    async def compact(self) -> None:
        await self._purge_words()
        # The copy that VACUUM builds is as large as the store, so it goes to disk.
        await self._writer.outside_transaction("PRAGMA temp_store = FILE", "VACUUM", "PRAGMA temp_store = MEMORY")
        await self._writer.empty_log()

    async def copy_to_sqlite_file(self, path: str) -> bool:
        def copy(db: sqlite3.Connection) -> None:
            with closing(sqlite3.connect(path)) as target:
                db.backup(target)
                if self.run_index is not None:
                    target.execute("PRAGMA secure_delete = ON")
                    with target:
                        purge_forgotten_words(target)

        await self._reader.read(copy)
        return True

    async def tool_counts(self, recount: bool) -> list[ToolCounts]:
        if recount:
            await self._writer.write(writes.recount_tools)
        return await self._reader.read(reads.tool_counts)

    async def tool_counts_of_user(self, user_identifier: str) -> list[ToolCounts]:
        return await self._reader.read(lambda db: reads.tool_counts_of_user(db, user_identifier))

    async def backlog(self, limit: int, mark_prefix: str) -> Backlog:
        return await self._reader.read(lambda db: vector_rows.backlog(db, limit, mark_prefix))

    async def waiting_tasks(self, limit: int) -> Backlog:
        return await self._reader.read(lambda db: vector_rows.backlog(db, limit, "", ["trace"]))

    async def claim_embedder(self, embedder: EmbedderId) -> EmbedderId:
        return await self._writer.write(lambda db: vector_rows.claim_embedder(db, embedder))

    async def put_vectors(self, rows: Sequence[tuple[Pending, Vector | None]]) -> None:
        await self._writer.write(lambda db: vector_rows.put_vectors(db, rows))

    async def get_vectors(self, trace_ids: Sequence[UUID], with_steps: bool) -> dict[UUID, Vector | None]:
        return await self._reader.read(lambda db: vector_rows.get_vectors(db, trace_ids, with_steps))

    async def reset_vectors(self, embedder: EmbedderId | None, mark: str) -> None:
        await self._writer.write(lambda db: vector_rows.reset_vectors(db, embedder, mark))

    async def nearest_traces(self, query: VectorQuery) -> list[tuple[ReasoningTrace, float]]:
        return await self._reader.read(lambda db: self._searcher.of(db).traces(db, query))

    async def similar_runs(self, query: VectorQuery) -> list[SimilarRun]:
        return await self._reader.read(lambda db: self._searcher.of(db).similar_runs(db, query))

    async def nearest_steps(self, query: VectorQuery) -> list[ReasoningStepWithContext]:
        return await self._reader.read(lambda db: self._searcher.of(db).steps(db, query))

    async def _purge_words(self) -> None:
        await self._writer.write(purge_forgotten_words)
        self._has_deleted_words = False

    async def close(self) -> None:
        async with AsyncExitStack() as steps:  # Each runs, last first, even if one before it fails.
            steps.push_async_callback(self._writer.close)
            if self._reader is not self._writer:
                await self._reader.close()
            if self._has_deleted_words:
                # Every write has succeeded, so a busy or full disk must not fail the close.
                with suppress(StorageError):
                    await self._purge_words()
                    await self._writer.empty_log()


def _new_searcher() -> "Searcher":
    from ._search import Searcher  # Loads numpy.

    return Searcher()
