"""Tells of a store in trouble: one warning however many lookups and writes meet it, and a count of the lost runs."""

import logging
import threading
import time

from .._model.errors import (
    AuthenticationError,
    EmbedderError,
    NotSupportedError,
    StorageError,
    StorageFormatError,
    UnavailableError,
    describe,
)

logger = logging.getLogger("reasoning_memory")

_AWAY = "The store is down or slow, so runs go on without it. Storing them will be tried again."
_UNUSABLE = "The store cannot be used, so runs go on without it, and are not stored."
_SECONDS_BETWEEN_REPORTS = 60


def may_pass(error: Exception) -> bool:
    """Whether a later try may work, as when a server is back or a full disk has room again."""
    return isinstance(error, StorageError) and not isinstance(error, AuthenticationError | StorageFormatError)


def no_answer_within(seconds: float) -> UnavailableError:
    """The error of a store that kept a run waiting."""
    return UnavailableError(f"The store did not answer within {seconds:g} seconds.")


class Trouble:
    """Shared by the runs of one agent or integration. It warns again only once the store has worked in between.

    Attributes:
        write_error: What holds up a write just now. While there is one, no run waits for its own.
    """

    def __init__(self, logger: logging.Logger = logger) -> None:
        self.logger = logger
        self.write_error: Exception | None = None
        #: The warning that stands for writes, for lookups, and for each kind of lookup that fails by itself.
        self._warnings: dict[str, str] = {}

    def lookup_failed(self, what: str, error: Exception) -> None:
        """`what` is what the run goes without, such as "recall"."""
        if isinstance(error, EmbedderError | NotSupportedError):  # Runs are still stored.
            cause = " This store cannot search." if isinstance(error, NotSupportedError) else ""
            self._warn(what, f"Going on without {what}.{cause}", error)
        else:
            self._warn("lookups", _AWAY if may_pass(error) else _UNUSABLE, error)

    def lookup_worked(self, what: str) -> None:
        self._warnings.pop(what, None)
        self._warnings.pop("lookups", None)

    def write_failed(self, error: Exception, *, will_retry: bool) -> None:
        self.write_error = error if will_retry else None
        self._warn("writes", _AWAY if will_retry else _UNUSABLE, error)

    def wrote(self, *, in_time: bool) -> None:
        """A late write lets runs try the store again. It does not end the trouble, or a slow store would warn anew."""
        self.write_error = None
        if in_time and "writes" in self._warnings:
            self._warnings.pop("writes", None)
            self._warnings.pop("lookups", None)

    def _warn(self, what: str, warning: str, error: Exception) -> None:
        if warning not in list(self._warnings.values()):
            self.logger.warning("%s %s", warning, describe(error))
        self._warnings[what] = warning


class Losses:
    """Counts the runs that were lost, and logs the count: at once for a new cause, and then now and then."""

    def __init__(self, logger: logging.Logger) -> None:
        self.count = 0
        self._logger = logger
        self._lock = threading.Lock()
        self._reported = 0
        self._cause = ""
        self._next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS

    def add(self, count: int, cause: str, *, was_told: bool = False) -> None:
        """`was_told` means that a warning has named the cause already, so the count can wait."""
        if not count:  # Its cause must still count as new when a run is lost to it.
            return
        with self._lock:
            self.count += count
            is_due = (cause != self._cause and not was_told) or time.monotonic() >= self._next_report
            self._cause = cause
        if is_due:
            self.report()

    def report(self) -> None:
        """Logs the count, if it has grown."""
        with self._lock:
            count, is_news = self.count, self.count > self._reported
            self._reported, self._next_report = count, time.monotonic() + _SECONDS_BETWEEN_REPORTS
        if is_news:
            runs = "1 agent run has" if count == 1 else f"{count} agent runs have"
            self._logger.warning("%s been lost. %s", runs, self._cause)
