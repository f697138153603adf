"""The class that a storage backend extends."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from uuid import UUID

from .._model.errors import NotSupportedError
from .._model.records import Capability, ReasoningStep, ReasoningStepWithContext, ReasoningTrace, ToolCall, calls_of
from . import _growing
from ._documents import Document, DocumentChange, DocumentKey
from ._merging import Merge, StepChange, TraceChange
from ._queries import SimilarRun, ToolCounts, TraceQuery, VectorQuery
from ._run_index import RunIndex
from ._vectors import Backlog, EmbedderId, Lease, Pending, Vector


class Backend(ABC):
    """Storage alone. Rows arrive checked, redacted and made of JSON values, with ids and times set.

    A `mark` is a token to keep on a row that wants a vector; None means that it never gets one.
    The methods with a body belong to a capability, or have a default that suits most stores.
    """

    #: Shown in errors.
    name: str
    #: Equal for two backends that reach the same data. Holds no secret.
    location: str
    capabilities: frozenset[Capability]
    #: True if no write can succeed. Searches then go on without the vectors that are still to be made.
    read_only: bool = False
    #: True if it stores a trace's `lesson` and `graded_at`, and if `update_trace` stores a change to its metadata.
    #: Otherwise the core keeps those inside the trace's metrics.
    keeps_grades: bool = False
    #: True if it has `read_documents` and `change_documents`. Otherwise the store cannot be taught lessons.
    keeps_documents: bool = False
    #: Which of "status", "tool", "failed_tool", "metadata", "has_lesson", "tokens", "scope", "message_id", "lesson_id"
    #: and "exclude_session" its `find_traces` applies. The core applies the rest. A `run_index` is brought up to date
    #: before any of them is asked for. Name the last four only once all of its entries were made by 0.2 or later.
    applied_filters: frozenset[str] = frozenset()
    #: Without one, `find` and `summarize` read every trace.
    run_index: RunIndex | None = None

    def unsupported(self, method: str) -> NotSupportedError:
        """The error for a method that needs a capability this backend lacks."""
        way_out = "Copy the data with `reasoning-memory migrate` to a store that does, such as a local file."
        return NotSupportedError(self.name, method, way_out)

    @abstractmethod
    async def add_trace(self, trace: ReasoningTrace, mark: str | None) -> None:
        """Stores a new trace that has no steps."""

    @abstractmethod
    async def add_step(self, step: ReasoningStep, mark: str | None) -> ReasoningStep | None:
        """Numbers the step inside the write and gives it as stored; None if its trace is unknown."""

    @abstractmethod
    async def add_call(self, call: ToolCall, observation: str | None, mark: str) -> ToolCall | None:
        """Appends the call and gives it as stored; None if its step is unknown.

        An `observation` replaces the step's, which then takes `mark` unless it never gets a vector.
        """

    @abstractmethod
    async def update_trace(self, trace_id: UUID, change: TraceChange, step_mark: str | None) -> ReasoningTrace | None:
        """Reads the trace without steps, applies `change` and writes it, atomically; None if unknown.

        Its id, session, user, task and start never change.
        A `step_mark` goes on each of its steps that has neither vector nor mark.
        """

    async def update_step(self, step_id: UUID, change: StepChange, mark: str) -> ReasoningStep | None:
        """Likewise for a step with its calls. If a text changed, it takes `mark` unless it never gets a vector."""
        raise self.unsupported("update_step")

    async def update_call(self, call_id: UUID, change: Callable[[ToolCall], ToolCall]) -> ToolCall | None:
        """Likewise for a call's result, status, duration and error."""
        raise self.unsupported("complete_tool_call")

    @abstractmethod
    async def put_traces(
        self, traces: Sequence[ReasoningTrace], mark: str, vectors: Mapping[UUID, Vector | None]
    ) -> None:
        """Stores whole traces, replacing those of the same id.

        A trace or step whose id is in `vectors` takes that vector, or with None never gets one. The rest take `mark`.

        It raises `InvalidInputError` for a step or call id that belongs to "another trace", and, in a store that cannot
        replace, for a trace that has "changed". The contract looks for those words.
        """

    async def merge_traces(self, merges: Sequence[Merge], mark: str) -> None:
        """Reads the traces that the merges name and carries out their `MergePlan`, atomically.

        The default is atomic for a run that is new or has only grown, and replaces any other just after reading it.

        Your own should start again if another client adds one of those traces meanwhile.
        """
        await _growing.merge_traces(self, merges, mark)

    async def extend_trace(
        self, trace_id: UUID, change: TraceChange, steps: Sequence[ReasoningStep], mark: str
    ) -> ReasoningTrace | None:
        """Like `update_trace`, and stores these steps with their calls too. It is how a run is stored as it goes.

        A step that is stored already is updated as by `Store.update_step`, and its calls are replaced. Any other is
        appended. The default reads the whole trace each time.
        """
        found = await self.get_traces([trace_id], with_steps=True)
        return await _growing.extend_trace(self, found[0], change, steps, mark) if found else None

    async def adopt_traces(self, traces: Sequence[ReasoningTrace]) -> None:
        """Called before a migration's `put_traces`, for a store that keeps no ids to recognise an earlier copy."""
        return None

    def lost_fields(self, trace: ReasoningTrace) -> set[str]:
        """The fields of this trace that would not outlast the client, such as "step.metadata"."""
        return set()

    @abstractmethod
    async def get_traces(self, ids: Sequence[UUID], with_steps: bool) -> list[ReasoningTrace]:
        """Those of the traces that exist, in any order."""

    async def held_ids(self, ids: Sequence[UUID]) -> set[UUID]:
        """Those of the trace ids that are stored whole."""
        return {trace.id for trace in await self.get_traces(ids, with_steps=False)}

    @abstractmethod
    def scan_traces(self, session_id: str | None) -> AsyncGenerator[ReasoningTrace, None]:
        """All traces with their steps, oldest first, in bounded memory."""

    async def find_traces(self, query: TraceQuery, with_steps: bool) -> list[ReasoningTrace]:
        """Without the `list` capability, the core asks only by session and user, newest first."""
        raise self.unsupported("get_session_traces")

    async def delete_traces(self, ids: Sequence[UUID]) -> int:
        """Deletes traces with their steps, calls, vectors and counts. Gives how many existed."""
        raise self.unsupported("delete_trace")

    async def read_documents(self, kind: str, after: int) -> list[Document]:
        """The documents of one kind whose revision is above `after`, deleted ones too, as of one moment, in any order.

        Every `recall` asks this, so it must be quick when there are none.
        """
        raise self.unsupported("lessons")

    async def change_documents(self, keys: Sequence[DocumentKey], change: DocumentChange) -> None:
        """Reads those of the documents that exist, and writes what `change` gives, which may name others too.

        It is atomic, and such writes take turns. If `change` raises, nothing is written.
        """
        raise self.unsupported("lessons")

    async def compact(self) -> None:
        """Called once after the `delete` command, to be rid of any remains of what it deleted."""
        return None

    async def copy_to_sqlite_file(self, path: str) -> bool:
        """Fills the empty file at `path` with a SQLite store that holds all of this one, as of one moment.

        Gives False if it has no way of its own to do that. `backup` then copies trace by trace.
        """
        return False

    async def tool_counts(self, recount: bool) -> list[ToolCounts]:
        """The counts of each tool; with `recount`, after working them out again from the calls."""
        raise self.unsupported("get_tool_stats")

    async def tool_counts_of_user(self, user_identifier: str) -> list[ToolCounts]:
        """The counts over one user's traces, or for "" over those with no user. The default reads every trace."""
        calls_by_tool = defaultdict(list)
        async for trace in self.scan_traces(None):
            if (trace.user_identifier or "") == user_identifier:
                for call in calls_of(trace):
                    calls_by_tool[call.tool_name].append(call.model_copy(update={"arguments": {}, "result": None}))
        return [ToolCounts.of(name, calls) for name, calls in calls_by_tool.items()]

    async def backlog(self, limit: int, mark_prefix: str) -> Backlog:
        """Rows whose mark starts with `mark_prefix`, lowest mark first.

        Marks compare by code point, not by a language's collation. Vectors are `float32` numpy arrays of unit length;
        import numpy only where you use it, so that recording starts quickly. With a `limit` above 1 the total only
        shows progress, so it may be a recent count.
        """
        raise self.unsupported("search")

    async def waiting_tasks(self, limit: int) -> Backlog:
        """Like `backlog`, for traces alone, so that a search of tasks need not wait for steps. The default has both."""
        return await self.backlog(limit, "")

    def lease(self, rows: Sequence[Pending]) -> AbstractAsyncContextManager[Lease]:
        """Keeps other clients from embedding the same rows, until the block ends or this client dies.

        It only saves work: the marks alone decide what waits. The default grants every row to every client.
        """
        return nullcontext(Lease(list(rows), []))

    async def begin_vector_load(self) -> None:
        """Called before a migration brings ready vectors, so that a store can put off indexing them.

        Search must stay right meanwhile, also if the client dies before `end_vector_load`.
        """
        return None

    async def end_vector_load(self) -> None:
        """Called once that migration has stored its traces."""
        return None

    async def claim_embedder(self, embedder: EmbedderId) -> EmbedderId:
        """Records `embedder` unless the store has one, and gives the one that it has."""
        raise self.unsupported("search")

    async def put_vectors(self, rows: Sequence[tuple[Pending, Vector | None]]) -> None:
        """Where a row still has the same mark, clears it and sets the vector; None removes the vector."""
        raise self.unsupported("search")

    async def get_vectors(self, trace_ids: Sequence[UUID], with_steps: bool) -> dict[UUID, Vector | None]:
        """Up-to-date vectors in the form that `put_traces` takes."""
        raise self.unsupported("search")

    async def reset_vectors(self, embedder: EmbedderId | None, mark: str) -> None:
        """Drops all vectors, records `embedder`, and marks each row but those that never get a vector.

        If that takes several transactions, `claim_embedder` must stop giving the old embedder before the first mark.
        """
        raise self.unsupported("reindex")

    async def nearest_traces(self, query: VectorQuery) -> list[tuple[ReasoningTrace, float]]:
        """Traces without steps, each with its similarity, best first."""
        raise self.unsupported("get_similar_traces")

    async def similar_runs(self, query: VectorQuery) -> list[SimilarRun]:
        """The nearest traces, with their tools. The default takes those of `nearest_traces`, and reads each whole.

        They are votes for a tool, so a backend may miss a few of the furthest to be quicker.
        """
        if not (hits := await self.nearest_traces(query)):
            return []
        ids = [trace.id for trace, _ in hits]
        vectors = await self.get_vectors(ids, with_steps=False)
        calls = {
            trace.id: [(call.tool_name, call.status.value) for call in calls_of(trace)]
            for trace in await self.get_traces(ids, with_steps=True)
        }
        return [
            SimilarRun(trace.id, trace.task, vector, similarity, calls[trace.id])
            for trace, similarity in hits
            if trace.id in calls and (vector := vectors.get(trace.id)) is not None
        ]

    async def nearest_steps(self, query: VectorQuery) -> list[ReasoningStepWithContext]:
        """Steps with their calls, best first."""
        raise self.unsupported("search_steps")

    @abstractmethod
    async def close(self) -> None:
        """Releases connections and threads."""
