"""What stands behind one `Store`: its backend, intake and vector queue, and the loop that they live on."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol
from uuid import UUID
from weakref import WeakSet

from .._embedding.embedders import CheckedEmbedder
from .._embedding.queue import VectorQueue
from .._model.errors import InvalidInputError, ReasoningMemoryError
from .._model.protocol import Hook
from .._model.records import Capability, ReasoningTrace
from .._recall.duplicates import Duplicates
from .._recall.lessons.book import LessonBook
from .._redaction.intake import Intake
from .._runtime.progress import Progress
from .._search.catalogue import Catalogue
from .._search.finding import Finder
from .._search.matching import Matcher
from .._search.similar import SimilaritySearch
from ..backend import Backend, Vector
from ..backend._growing import private_rows
from .batches import without_repeats
from .older_backends import brought_up_to_date
from .views import MergedRuns, RunView

if TYPE_CHECKING:
    from .._search.suggestions import Suggester


class Writer(Protocol):
    """Something that may still hold rows for a store."""

    async def before_store_closes(self) -> None: ...


class Server(Protocol):
    """Does for a store over HTTP what a local engine does itself."""

    embedder_name: str | None

    async def call(self, name: str, **arguments: Any) -> Any:
        """The result of the operation of this name in `remote/operations.py`."""

    async def merge_runs(self, views: Sequence[RunView]) -> MergedRuns: ...


class Engine:
    """Apart from `Store`, so that the rest of this distribution can reach it and users are promised none of it."""

    def __init__(
        self,
        backend: Backend,
        embedder: CheckedEmbedder | None,
        intake: Intake,
        reopen: Callable[[], Awaitable[Backend]],
    ) -> None:
        self.backend = backend = brought_up_to_date(backend)
        #: Connects anew to the same URL.
        self.reopen = reopen
        #: None unless the store is reached over HTTP.
        self.server: Server | None = None
        #: Erases the spans that wait for these runs and this user. A server sets it for the store that it serves.
        self.erase_spans: Callable[[Sequence[UUID], str | None], Awaitable[None]] | None = None
        self.intake = intake
        self.vectors = VectorQueue(backend, embedder if Capability.SEARCH in backend.capabilities else None)
        self.similarity = SimilaritySearch(backend, self.vectors, intake.value)
        self.catalogue = Catalogue(backend, self.vectors)
        self.matcher = Matcher(self.catalogue, self.similarity)
        self.duplicates = Duplicates(self.catalogue)
        self.lessons = LessonBook(backend, self.vectors.embedder)
        self.finder = Finder(self.catalogue, self.matcher)
        self.loop = asyncio.get_running_loop()
        self.hooks: list[Hook] = []
        self.writers: WeakSet[Writer] = WeakSet()
        self._process = os.getpid()
        self._closed = False

    @cached_property
    def suggester(self) -> "Suggester":
        from .._search.suggestions import Suggester  # Loads numpy, which recording never needs.

        return Suggester(self.similarity)

    @property
    def inherited(self) -> bool:
        """True in a process that was forked after the store was opened."""
        return os.getpid() != self._process

    def require(self, capability: Capability | None = None, method: str = "") -> Backend:
        """The backend, if the store is open, is called from its own loop, and has the capability."""
        if self._closed:
            raise ReasoningMemoryError("The store is closed.")
        self._require_own_loop()
        if capability is not None and capability not in self.backend.capabilities:
            raise self.backend.unsupported(method)
        return self.backend

    def require_lessons(self, method: str) -> Backend:
        """Like `require`, for a backend that can keep lessons."""
        backend = self.require()
        if not backend.keeps_documents:
            raise backend.unsupported(method)
        return backend

    async def put_batch(self, traces: Sequence[ReasoningTrace], vectors: Mapping[UUID, Vector | None]) -> None:
        """Stores traces that have been through `intake`."""
        backend, distinct = self.require(), without_repeats(traces)
        private = await private_rows(backend, distinct)
        await backend.put_traces(distinct, self.vectors.mark(), {**vectors, **private})
        self.vectors.wake()

    async def put_or_refuse(
        self, traces: Sequence[ReasoningTrace], vectors: Mapping[UUID, Vector | None]
    ) -> dict[UUID, InvalidInputError]:
        """Like `put_batch`, but a trace that the backend refuses does not stop the others. Gives the refusals."""
        refusals: dict[UUID, InvalidInputError] = {}
        try:
            await self.put_batch(traces, vectors)
        except InvalidInputError as error:
            if len(traces) == 1:
                return {traces[0].id: error}
            for trace in traces:
                refusals |= await self.put_or_refuse([trace], vectors)
        return refusals

    async def flush(self, progress: Progress | None = None) -> None:
        """Makes every vector that is wanted. Indexing comes first, since it finds further texts that want one."""
        if self.vectors.embedder is not None:
            await self.catalogue.current_index()
            await self.vectors.flush(progress)
            await self.lessons.embed()

    async def close(self) -> None:
        """Lets waiting writers finish, then releases the queue and the backend."""
        # A forked child leaves the parent's `with` block too, and has nothing of its own to close.
        if self._closed or self.inherited:
            return
        self._require_own_loop()
        for writer in list(self.writers):
            await writer.before_store_closes()
        self._closed = True
        try:
            await self.vectors.close()
        finally:
            await self.backend.close()

    def _require_own_loop(self) -> None:
        if self.inherited:
            raise ReasoningMemoryError("This store was opened before the process forked. Connect again in the child.")
        if asyncio.get_running_loop() is not self.loop:
            raise ReasoningMemoryError(
                "This store belongs to the event loop that opened it. connect_sync gives one for any thread or loop."
            )
