"""Asks the store on a run's behalf, so that a store in trouble never stops the run."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

from ..._model.errors import EmbedderError, NotSupportedError, UnavailableError, describe
from ..._store.store import Store

T = TypeVar("T")
Work = Callable[[Store], Coroutine[Any, Any, T]]

# Long enough to load the local embedding model on a busy machine.
SECONDS_TO_WAIT = 10.0


class UseStore(Protocol):
    """Awaits `work(store)` on the store's own loop, opening the store first if need be."""

    def __call__(self, work: Work[T], /) -> Awaitable[T]: ...


class Outages:
    """What has been warned of and has not worked since. An agent's runs share it, so an outage is one warning."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self._failing: set[str] = set()

    def failed(self, what: str, error: Exception) -> None:
        if what not in self._failing:
            self._failing.add(what)
            cause = "This store cannot search. " if isinstance(error, NotSupportedError) else ""
            self._logger.warning("Going on without %s. %s%s", what, cause, describe(error))

    def worked(self, what: str) -> None:
        self._failing.discard(what)


class Lookups:
    """One run's questions. Once the store has failed or kept it waiting, the run asks no more."""

    def __init__(self, use_store: UseStore, outages: Outages) -> None:
        self._use_store = use_store
        self._outages = outages
        self._given_up = False

    async def ask(self, what: str, work: Work[T]) -> T | None:
        """The answer, or None if the run has to go on without `what`."""
        if self._given_up:
            return None
        deadline = asyncio.timeout(SECONDS_TO_WAIT)
        try:
            async with deadline:
                answer = await self._use_store(work)
        except Exception as error:
            self._given_up = not isinstance(error, EmbedderError)  # Pitfalls need no embedder.
            self._outages.failed(what, no_answer_within(SECONDS_TO_WAIT) if deadline.expired() else error)
            return None
        self._outages.worked(what)
        return answer


def no_answer_within(seconds: float) -> UnavailableError:
    return UnavailableError(f"The store did not answer within {seconds:g} seconds.")
