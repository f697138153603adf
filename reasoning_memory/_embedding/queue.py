"""Makes vectors behind the writes that asked for them, and first those that a search needs."""

import asyncio
import itertools
import logging
import time
from enum import IntEnum
from functools import cached_property
from uuid import uuid4

from .._model.errors import EmbedderError, InvalidInputError, ReasoningMemoryError, StorageError
from .._runtime import forking
from .._runtime.progress import Progress, ShowProgress, log_if_long
from ..backend import PASSAGE_MARK, Backend, Backlog, EmbedderId, Vector
from .absence import RETRY_AFTER_MINUTES
from .batches import BATCH_SIZE, Batches, ReadBacklog
from .embedders import CheckedEmbedder
from .errors import ModelMissingError

logger = logging.getLogger("reasoning_memory")

_PAUSE_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 5.0
# A script that records a little and exits should not pay for loading a model.
_SECONDS_BEFORE_LOADING = 2.0
_SECONDS_AFTER_FAILURE = 30.0
_EMBEDDING = "Embedding texts that wait for a vector"


class Texts(IntEnum):
    """Which texts must have their vectors. They are embedded in this order, and each includes those before it."""

    TASKS = 1
    STEPS = 2
    PASSAGES = 3


class VectorQueue:
    """The queue itself is the marks on stored rows, so it survives a crash."""

    def __init__(self, backend: Backend, embedder: CheckedEmbedder | None) -> None:
        self.embedder = embedder
        #: False leaves rows waiting until a search or a flush asks for them, also when the store is closed.
        self.works_unasked = True
        #: How many texts still waited for a vector when the last search that would not wait went on without them.
        self.left_out = 0
        self.show_progress: ShowProgress = log_if_long
        #: Why the last `find` or `recall` went by words alone although there is an embedder, and the way out; or "".
        self.missing_model = ""
        self._backend = backend
        self._owner = f"{int(time.time()):x}{uuid4().hex[:8]}:"
        self._counter = itertools.count()
        self._background: asyncio.Task[None] | None = None
        self._woken = False
        self._wrote = False
        self._catch_up_wanted = False
        self._unwritable_rows = 0

    def mark(self) -> str:
        return f"{self._owner}{next(self._counter):09x}"

    def wake(self) -> None:
        """Tells the background task that a row was marked."""
        self._wrote = True
        self._start_background()

    def require_embedder(self) -> CheckedEmbedder:
        if self.embedder is None:
            raise EmbedderError(
                "This store was opened with no embedder, so it cannot search by meaning. "
                'Open it with embedder="local", or look for words with `find`.'
            )
        return self.embedder

    async def flush(self, progress: Progress | None = None, texts: Texts = Texts.PASSAGES) -> EmbedderId | None:
        """Embeds those of the texts that wait now, or all rows if they are few. Gives the store's embedder."""
        if self.embedder is None:
            return None
        stored, waiting, _ = await self._backend.backlog(1, "")
        if waiting > BATCH_SIZE:
            stored = await self._drain(self._backend.waiting_tasks, progress)
        if waiting and (texts >= Texts.STEPS or waiting <= BATCH_SIZE):
            stored = await self._drain(self._marked(""), progress)
        if texts >= Texts.PASSAGES:
            await self._drain(self._marked(PASSAGE_MARK), progress)
        return stored

    async def before_search(self, progress: Progress | None = None, texts: Texts = Texts.PASSAGES) -> EmbedderId | None:
        """Like `flush`, but a store that cannot be written is searched as it is, with a warning."""
        if self.embedder is not None and self._backend.read_only:
            return await self._warn_of_unwritable_rows(texts)
        return await self.flush(progress, texts)

    async def flush_what_is_quick(self, progress: Progress | None = None) -> EmbedderId | None:
        """Embeds the tasks, and the rest only if it is little. `left_out` then says how many texts still wait."""
        if self.embedder is None:
            return None
        stored, waiting = await self._all_waiting()
        if waiting:
            stored = await self.before_search(progress, Texts.TASKS)
            _, waiting = await self._all_waiting()
        if 0 < waiting <= BATCH_SIZE and not self._backend.read_only:
            stored, waiting = await self.flush(progress), 0
        self.left_out = waiting
        return stored

    async def for_search(self, query: str, texts: Texts) -> Vector:
        """The query's vector, once those texts have theirs."""
        self._require_searchable(query)
        with self.show_progress(_EMBEDDING) as progress:
            stored = await self.before_search(progress, texts)
        return await self._embed_query(query, stored)

    async def for_quick_search(self, query: str) -> Vector:
        """The query's vector, once the tasks have theirs. It warns of what it leaves to the background task."""
        self._require_searchable(query)
        has_warned = self._catch_up_wanted
        with self.show_progress(_EMBEDDING) as progress:
            stored = await self.flush_what_is_quick(progress)
        if self.left_out and not has_warned:
            warn_of_left_out(self.left_out)
        self._catch_up_wanted = self.left_out > 0
        if self.left_out and not self._backend.read_only:
            self._start_background()
        return await self._embed_query(query, stored)

    async def for_matching(self, query: str, wait: bool) -> Vector | None:
        """The query's vector for a search that can also go by words alone. None means that it should.

        That is so if the model cannot read the query's language, or cannot be had, which it warns of once.
        """
        embedder = self.require_embedder()
        try:
            embedder.require_not_missing()
            vector = await (self.for_search(query, Texts.PASSAGES) if wait else self.for_quick_search(query))
        except ModelMissingError as error:
            has_warned = bool(self.missing_model)
            self.missing_model = (
                f"Runs are matched by their words only. {error} It is tried again after {RETRY_AFTER_MINUTES} minutes, "
                "or at once by `reasoning-memory flush`. To do without it, pass `--embedder none` or embedder=None."
            )
            if not has_warned:
                logger.warning("%s", self.missing_model)
            return None
        self.missing_model = ""
        return vector if await embedder.can_read(query) else None

    async def reindex(self, progress: Progress | None = None) -> int:
        # The old vectors go only when the new embedder has shown that it works.
        await self.require_embedder().require_working()
        await self._batches.start_over(self.mark())
        total = (await self._backend.backlog(1, "")).total
        await self.flush(progress)
        return total

    async def close(self) -> None:
        try:
            if self._wrote and self.works_unasked and self.embedder is not None and self.embedder.loaded:
                await self._drain(self._own_rows)
        except ReasoningMemoryError as error:
            _warn(error)
        finally:
            if self._background is not None:
                self._background.cancel()
                await asyncio.wait([self._background])

    @cached_property
    def _batches(self) -> Batches:
        return Batches(self._backend, self.require_embedder())

    async def _all_waiting(self) -> tuple[EmbedderId | None, int]:
        """The store's embedder, and how many texts of every kind wait."""
        rows, passages = await self._backend.backlog(1, ""), await self._backend.backlog(1, PASSAGE_MARK)
        return rows.embedder, rows.total + passages.total

    def _marked(self, prefix: str) -> ReadBacklog:
        return lambda limit: self._backend.backlog(limit, prefix)

    async def _own_rows(self, limit: int) -> Backlog:
        return await self._backend.backlog(limit, self._owner)

    def _require_searchable(self, query: str) -> None:
        self.require_embedder()
        if not query.strip():
            raise InvalidInputError("The text to search for is empty.")

    async def _embed_query(self, query: str, stored: EmbedderId | None) -> Vector:
        embedder = self.require_embedder()
        embedder.require_fit(stored)
        vector: Vector = (await embedder.embed([query]))[0]
        embedder.require_fit(stored)  # A remote embedder's size is known only now.
        return vector

    def _start_background(self) -> None:
        self._woken = True
        if self.embedder is not None and self.works_unasked and (self._background is None or self._background.done()):
            self._background = asyncio.create_task(self._work_in_background(self.embedder))

    async def _work_in_background(self, embedder: CheckedEmbedder) -> None:
        while self._woken:
            # A burst of writes gets the processor to itself, and makes for full batches.
            deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
            while self._woken and time.monotonic() < deadline:
                self._woken = False
                await asyncio.sleep(_PAUSE_SECONDS if embedder.loaded else _SECONDS_BEFORE_LOADING)
            try:
                await self._drain(self._own_rows)
                if self._catch_up_wanted:
                    await self.flush()
            except ReasoningMemoryError as error:
                _warn(error)
                await asyncio.sleep(_SECONDS_AFTER_FAILURE)

    async def _drain(self, read: ReadBacklog, progress: Progress | None = None) -> EmbedderId | None:
        """Embeds as many rows as wait now, so that a faster writer cannot hold a search up for ever."""
        # Looked at first, so that a search with nothing to wait for does not queue behind a batch of other rows.
        backlog = await read(1)
        total, done = backlog.total, 0
        if not total:
            return backlog.embedder
        if self._backend.read_only:
            raise StorageError("The store is read-only, so the rows that wait for a vector cannot be given one.")
        while done < total:
            if progress:
                progress(done, total)
            backlog = await self._batches.embed_next(read)
            done = max(done, total - backlog.total) + len(backlog.rows)  # The background task does some too.
            if backlog.total <= len(backlog.rows):
                break
        # Another writer's new rows can come before this client's own, which a search must see.
        if backlog.total > len(backlog.rows) and read != self._own_rows:
            await self._drain(self._own_rows)
        if progress:
            progress(total, total)
        return backlog.embedder

    async def _warn_of_unwritable_rows(self, texts: Texts) -> EmbedderId | None:
        backlog = await (self._backend.waiting_tasks(1) if texts == Texts.TASKS else self._backend.backlog(1, ""))
        if backlog.total and backlog.total != self._unwritable_rows:
            logger.warning(
                "The store is read-only, so %s traces and steps that wait for a vector are left out of search by "
                "meaning. `reasoning-memory flush`, run where the store can be written, embeds them.",
                backlog.total,
            )
            self._unwritable_rows = backlog.total
        return backlog.embedder


def warn_of_left_out(count: int) -> None:
    """Says that a search did not wait for this many texts."""
    logger.warning(
        "%s steps and later turns have no vector yet, so they are matched by their words only. "
        "`reasoning-memory flush` embeds them.",
        f"{count:,}",
    )


def _warn(error: ReasoningMemoryError) -> None:
    if not forking.exiting():
        logger.warning("Rows are stored but not searchable yet; the next search or flush tries again. %s", error)
