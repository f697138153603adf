"""A writer's way to its store, from whichever thread or loop it is called."""

import asyncio
import os
import weakref
from collections.abc import Callable, Collection, Coroutine
from typing import Any, TypeVar

from .._embedding.embedders import CheckedEmbedder, Embedder
from .._model.errors import ReasoningMemoryError
from .._redaction.intake import Intake
from .._redaction.redactor import Redact
from .._runtime.forking import once_per_process
from .._runtime.threads import background_loop, on_loop
from .._runtime.urls import full_url, sqlite_path
from .connect import open_store
from .engine import Writer
from .engine_access import engine_of
from .store import Store
from .sync import StoreOrUrl, store_behind

T = TypeVar("T")
Work = Callable[[Store], Coroutine[Any, Any, T]]


class StoreHandle:
    """A store given by URL is opened on first use, on the background loop, so blocking and async runs share it.

    A forked child opens it again.

    Attributes:
        intake: Makes a run fit for the store: it applies `redact` and then an open store's own, and with `cuts` it cuts
            what is too large.

    Raises:
        InvalidInputError: An argument cannot be used.
    """

    def __init__(
        self, store: StoreOrUrl | None, embedder: Embedder | str | None, redact: Redact, *, cuts: bool = True
    ) -> None:
        self._store = store_behind(store)
        #: None if the caller opened the store.
        self._url = None if self._store else full_url(store)
        if self._url and embedder is not None:
            CheckedEmbedder(embedder)
        self._embedder, self._redact = embedder, redact
        self.intake = Intake(redact, then=engine_of(self._store).intake if self._store else None, cuts=cuts)
        self._before_store = Intake(redact if self._store else None, cuts=True)
        self._opening_lock = once_per_process(asyncio.Lock)
        self._closer: weakref.finalize[Any, Any] | None = None
        self._closed = False

    @property
    def is_read_only(self) -> bool:
        """True if the store is open, and takes no writes."""
        return self._store is not None and engine_of(self._store).backend.read_only

    @property
    def is_open(self) -> bool:
        """True if `open` would give the store at once."""
        return not self._closed and self._usable_store() is not None

    def for_lookup(self, text: str) -> str:
        """The text to ask the store about. The store goes on to redact it by its own setting."""
        return self._before_store.text(text, "A text") or ""

    def have_store_wait_for(self, writer: Writer) -> None:
        """A store that the caller opened, and may close at any time, first lets the writer finish."""
        if self._store:
            engine_of(self._store).writers.add(writer)

    async def open(self) -> Store:
        """The store, opened if need be."""
        if self._closed:
            raise ReasoningMemoryError("The agent is closed.")
        if store := self._usable_store():
            return store
        if self._url is None:
            raise ReasoningMemoryError(
                "The agent's store was opened before the process forked. "
                "Give the agent the store's URL instead, or make the store and the agent in the child."
            )
        return await on_loop(background_loop(), self._connect())

    async def use(self, work: Work[T]) -> T:
        """Awaits `work(store)` on the store's own loop."""
        store = await self.open()
        return await on_loop(engine_of(store).loop, work(store))

    async def tell_hooks(self, trace_id: str, places: Collection[tuple[int, int]]) -> None:
        """Calls the store's `on_tool_call_recorded` hooks for the stored calls at these step numbers and indexes."""

        async def tell(store: Store) -> None:
            trace = await store.get_trace_with_steps(trace_id)  # Read back, as a service may give ids of its own.
            for step in trace.steps if trace else ():
                for index, call in enumerate(step.tool_calls):
                    if (step.step_number, index) in places:
                        await store._run_hooks(call)

        if places and self._store and engine_of(self._store).hooks:
            await self.use(tell)

    async def close(self) -> None:
        """Leaves a store that the caller opened open."""
        self._closed = True
        if (store := self._usable_store()) and self._closer and self._closer.detach():
            await on_loop(engine_of(store).loop, store.close())

    def _usable_store(self) -> Store | None:
        return self._store if self._store and not engine_of(self._store).inherited else None

    def callers_loop(self) -> asyncio.AbstractEventLoop | None:
        """The loop on which the caller opened the store, if any. There `block` can tell that waiting would deadlock."""
        if (store := self._usable_store()) is None:
            return None
        loop = engine_of(store).loop
        return loop if loop.is_running() and loop is not background_loop() else None

    async def _connect(self) -> Store:
        async with self._opening_lock():
            if store := self._usable_store():
                return store
            self._store = await open_store(self._url, self._embedder, self._redact)
            self._url = _anchored(full_url(self._url))
            self._closer = weakref.finalize(self, _close_soon, self._store)
            self._closer.atexit = False
            return self._store


def _anchored(url: str) -> str:
    """The URL of the same file from any folder, since a forked child may move to another."""
    path = sqlite_path(url)
    return f"sqlite:///{os.path.abspath(path)}" if path and path != ":memory:" else url


def _close_soon(store: Store) -> None:
    if not engine_of(store).inherited:
        asyncio.run_coroutine_threadsafe(store.close(), engine_of(store).loop)
