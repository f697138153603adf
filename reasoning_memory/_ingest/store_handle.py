"""An agent's way to its store, from whichever thread or loop the agent is called."""

import asyncio
import os
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from .._embedding.embedders import Embedder
from .._model.errors import ReasoningMemoryError
from .._redaction.redactor import Redact
from .._runtime.forking import once_per_process
from .._runtime.threads import background_loop, on_loop
from .._runtime.urls import full_url
from .._store.connect import open_store
from .._store.engine_access import engine_of
from .._store.store import Store
from .._store.sync import StoreOrUrl, store_behind
from ..backend import sqlite_path

T = TypeVar("T")


class StoreHandle:
    """A store given by URL is opened on first use, on the background loop, so blocking and async runs share it.

    A forked child opens it again.
    """

    def __init__(self, store: StoreOrUrl, embedder: Embedder | str | None, redact: Redact) -> None:
        self._store = store_behind(store)
        #: None if the caller opened the store.
        self._url = None if self._store else store
        self._embedder = embedder
        self._redact = redact
        self._opening_lock = once_per_process(asyncio.Lock)
        self._closer: weakref.finalize[Any, Any] | None = None
        self._closed = False

    async def open(self) -> Store:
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

    async def use(self, work: Callable[[Store], Coroutine[Any, Any, T]]) -> T:
        """Awaits `work(store)` on the store's own loop."""
        store = await self.open()
        return await on_loop(engine_of(store).loop, work(store))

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
