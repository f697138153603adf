"""Records another framework's runs from its OpenTelemetry spans. Needs the `otel` extra."""

import logging
import os
import threading
from collections.abc import Callable
from functools import partial

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from ._embedding.embedders import Embedder
from ._model.errors import InvalidInputError, describe
from ._model.records import ReasoningTrace
from ._redaction.redactor import Redact
from ._runtime.threads import in_thread
from ._store.connect import open_store
from ._store.engine_access import engine_of
from ._store.sync import StoreOrUrl, store_behind
from .integrations._otel.collector import Collector
from .integrations._otel.writer import Writer

__all__ = ["ReasoningSpanProcessor"]

logger = logging.getLogger("reasoning_memory")

_SECONDS_TO_FINISH = 30


class ReasoningSpanProcessor(SpanProcessor):
    """Stores each agent run when the run's own span ends. It writes from its own thread, and never raises in yours.

    While the store is locked or down, runs wait and are tried again. Any that are lost are counted in the log.

    Args:
        store_or_url: An open store, or what `connect` takes. Give a URL if the process forks.
        embedder: As for `connect`, for a store given by URL.
        redact: Likewise.
        max_spans: How many spans may wait for their run to end. Past that the oldest run is stored as far as it has
            got, and the rest is added to it later. As many may wait for the store, past which runs are dropped.
        on_trace: Called with each trace as it was stored, and again if later spans add to it. A function runs on the
            processor's thread, and a coroutine function on the store's event loop. Its errors are logged.

    Raises:
        InvalidInputError: `on_trace` is not a function.
    """

    def __init__(
        self,
        store_or_url: StoreOrUrl | None = None,
        *,
        embedder: Embedder | str | None = "local",
        redact: Redact = None,
        max_spans: int = 10_000,
        on_trace: Callable[[ReasoningTrace], object] | None = None,
    ) -> None:
        if on_trace is not None and not callable(on_trace):
            raise InvalidInputError(f"on_trace must be a function, not {type(on_trace).__name__}.")
        store = store_behind(store_or_url)
        self._new_collector = partial(Collector, max_spans)
        self._new_writer = partial(
            Writer, store, partial(open_store, store_or_url, embedder, redact), max_spans, on_trace
        )
        self._recordings: dict[int, _Recording] = {}
        self._stopped = False
        self._recording()
        if store is not None:
            engine_of(store).before_close.append(partial(in_thread, self._wait_for_writes))

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        """Notes where the span is in its trace. It never raises."""
        try:
            if not self._stopped:
                recording = self._recording()
                with recording.lock:
                    recording.collector.start(span)
        except Exception as error:
            logger.warning("A span could not be recorded: %s", describe(error))

    def on_end(self, span: ReadableSpan) -> None:
        """Takes a span that has ended. It never raises: a span that cannot be recorded is logged."""
        try:
            if not self._stopped:
                recording = self._recording()
                with recording.lock:
                    for piece in recording.collector.end(span):
                        recording.writer.add(piece)
        except Exception as error:
            logger.warning("A span could not be recorded: %s", describe(error))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Waits for the runs that have ended. False if time ran out, or if a run was lost since the last call."""
        if (recording := self._recordings.get(os.getpid())) is None:
            return True
        return recording.writer.wait(timeout_millis / 1000) and recording.writer.lost_nothing()

    def shutdown(self) -> None:
        """Stores what is left, unfinished runs too, and closes a store that it opened. It waits up to 30 seconds."""
        was_stopped, self._stopped = self._stopped, True
        if was_stopped or (recording := self._recordings.get(os.getpid())) is None:
            return
        with recording.lock:
            for piece in recording.collector.unfinished():
                recording.writer.add(piece, whatever_the_limit=True)
        recording.writer.stop(_SECONDS_TO_FINISH)

    def _wait_for_writes(self) -> None:
        self.force_flush(_SECONDS_TO_FINISH * 1000)

    def _recording(self) -> "_Recording":
        """This process's own. A forked child has none of its parent's threads, and must not store its parent's runs."""
        process = os.getpid()
        if process not in self._recordings:
            recording = _Recording(self._new_collector(), self._new_writer())
            if self._recordings.setdefault(process, recording) is not recording:  # Another thread was quicker.
                recording.writer.stop(0)
        return self._recordings[process]


class _Recording:
    def __init__(self, collector: Collector, writer: Writer) -> None:
        # Reentrant, since the garbage collector may end a span in the middle of anything.
        self.lock = threading.RLock()
        self.collector = collector
        self.writer = writer
