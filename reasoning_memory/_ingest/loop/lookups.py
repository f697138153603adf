"""Asks the store on a run's behalf, so that a store in trouble never stops the run."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from ..._model.errors import EmbedderError
from ..._store.handle import Work
from ..trouble import Trouble, no_answer_within

T = TypeVar("T")

#: How long a lookup waits by default: long enough to load the local embedding model on a busy machine.
STORE_TIMEOUT = 10.0


class UseStore(Protocol):
    """Awaits `work(store)` on the store's own loop, opening the store first if need be."""

    def __call__(self, work: Work[T], /) -> Awaitable[T]: ...


class Lookups:
    """One run's questions. Once the store has failed or kept it waiting, the run asks no more."""

    def __init__(self, use_store: UseStore, trouble: Trouble, seconds: float) -> None:
        self._use_store, self._trouble, self._seconds = use_store, trouble, seconds
        self._given_up = False
        self._aside: Lookups | None = None

    async def ask(self, what: str, work: Work[T]) -> T | None:
        """The answer, or None if the run has to go on without `what`."""
        return await self.wait(what, lambda: self._use_store(work))

    async def ask_aside(self, what: str, work: Work[T]) -> T | None:
        """Like `ask`, for a question whose failure must not cost the run its other answers."""
        if self._given_up:
            return None
        self._aside = self._aside or Lookups(self._use_store, self._trouble, self._seconds)
        return await self._aside.ask(what, work)

    async def wait(self, what: str, question: Callable[[], Awaitable[T]]) -> T | None:
        """Like `ask`, for a question that finds its own way to the store."""
        if self._given_up:
            return None
        deadline = asyncio.timeout(self._seconds)
        try:
            async with deadline:
                answer = await question()
        except Exception as error:
            self._given_up = not isinstance(error, EmbedderError)  # Pitfalls need no embedder.
            self._trouble.lookup_failed(what, no_answer_within(self._seconds) if deadline.expired() else error)
            return None
        self._trouble.lookup_worked(what)
        return answer
