"""Warns once of a store in trouble, however many lookups and writes meet it."""

import logging

from .._model.errors import EmbedderError, NotSupportedError, UnavailableError, describe
from .loop.lookups import Outages

logger = logging.getLogger("reasoning_memory")

WRITES = "writes"
_LOOKUPS = "lookups"
_AWAY = "The store is down or slow, so runs go on without recall, and are stored when it is back."
_UNUSABLE = "The store cannot be used, so runs go on without recall, and are not stored."


class Trouble(Outages):
    """One integration's. It warns again only once the store has worked in between."""

    def __init__(self) -> None:
        super().__init__(logger)
        #: The warning that holds for lookups, and for writes.
        self._warnings: dict[str, str] = {}
        #: While a write waits for the store, no run need wait to learn that it is away.
        self.is_holding_up_writes = False

    def failed(self, what: str, error: Exception) -> None:
        if what != WRITES and isinstance(error, EmbedderError | NotSupportedError):  # Runs are still stored.
            super().failed(what, error)
            return
        warning = _AWAY if isinstance(error, UnavailableError) else _UNUSABLE
        is_news = warning not in list(self._warnings.values())
        self._warnings[WRITES if what == WRITES else _LOOKUPS] = warning
        if what == WRITES:
            self.is_holding_up_writes = warning == _AWAY
        if is_news:
            logger.warning("%s %s", warning, describe(error))

    def worked(self, what: str) -> None:
        super().worked(what)
        self._warnings.pop(_LOOKUPS, None)

    def wrote(self, *, in_time: bool) -> None:
        """A late write lets runs try the store again. It does not end the trouble, or a slow store would warn anew."""
        self.is_holding_up_writes = False
        if in_time and WRITES in self._warnings:
            self._warnings.clear()
