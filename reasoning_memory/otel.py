"""Records another framework's runs from its OpenTelemetry spans. Needs the `otel` extra."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from ._embedding.embedders import Embedder
from ._ingest.outbox import Job, Outbox
from ._model.errors import describe
from ._model.records import ReasoningTrace
from ._redaction.redactor import Redact
from ._runtime.forking import once_per_process
from ._store.handle import StoreHandle
from ._store.merging import merge_runs
from ._store.sync import StoreOrUrl
from .integrations._otel.collector import Collector
from .integrations._otel.writer import Writer

__all__ = ["ReasoningSpanProcessor"]

logger = logging.getLogger("reasoning_memory")


class ReasoningSpanProcessor(SpanProcessor):
    """Stores each agent run when the run's own span ends. It writes in the background, and never raises in yours.

    While the store is locked or down, runs wait and are tried again. Any that are lost are counted in the log.

    A run is stored even while a request's or a WebSocket's span around it stays open. A span that ends later joins its
    run, a grade stands, and a deleted run stays deleted. NAMS cannot replace a trace, so there the later spans are
    refused and logged.

    With OpenInference's instrumentor for the OpenAI Agents SDK, a run that fails before its first reply has no task, a
    run that is resumed after approval has no spans unless it is inside `with trace(...)`, and a tool's error is hidden
    unless the tool has a `failure_error_function`. With LangChain's instrumentors, `thread_id` is the session, and
    `user_id` in the config's `metadata` is the user.

    Args:
        store_or_url: An open store, or what `connect` takes. Give a URL if the process forks.
        embedder: As for `connect`, for a store given by URL.
        redact: As for `connect`. An open store applies its own setting too.
        max_spans: How many spans may wait for their run to end. Past that the oldest run is stored as far as it has
            got, and the rest is added to it later. As many may wait for the store, past which runs are dropped.
        on_trace: Called with each trace as it was stored, and again if later spans add to it. A function runs on a
            thread of ours, and a coroutine function on the store's event loop. Its errors are logged.
        shutdown_timeout: How many seconds `shutdown` waits for a store that is away.

    Raises:
        InvalidInputError: An argument cannot be used.
    """

    def __init__(
        self,
        store_or_url: StoreOrUrl | None = None,
        *,
        embedder: Embedder | str | None = "local",
        redact: Redact = None,
        max_spans: int = 10_000,
        on_trace: Callable[[ReasoningTrace], object] | None = None,
        shutdown_timeout: float = 30,
    ) -> None:
        handle = StoreHandle(store_or_url, embedder, redact)
        self._outbox = Outbox(handle, on_trace, limit=max_spans, seconds_to_close=shutdown_timeout)
        # A forked child must not store its parent's runs.
        self._collector = once_per_process(partial(Collector, max_spans))
        self._writer = once_per_process(partial(Writer, self._outbox))
        # Reentrant, since the garbage collector may end a span in the middle of anything.
        self._lock = once_per_process(threading.RLock)
        self._stopped = False
        self._losses_at_flush = 0
        # The store is opened at once, so that a bad URL shows before the first run.
        self._outbox.send(Job(lambda: handle.use(lambda store: merge_runs(store, [])), size=0, is_final=False))

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        """Notes where the span is in its trace. It never raises."""
        try:
            if not self._stopped:
                with self._lock():
                    self._collector().start(span)
        except Exception as error:
            logger.warning("A span could not be recorded: %s", describe(error))

    def on_end(self, span: ReadableSpan) -> None:
        """Takes a span that has ended. It never raises: a span that cannot be recorded is logged."""
        try:
            if not self._stopped:
                with self._lock():
                    for batch in self._collector().end(span):
                        self._writer().send(batch)
        except Exception as error:
            logger.warning("A span could not be recorded: %s", describe(error))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Waits for the runs that have ended. False if time ran out, or if a run was lost since the last call."""
        if not self._outbox.flush(timeout_millis / 1000):
            return False
        losses = self._outbox.losses
        losses.report()
        before, self._losses_at_flush = self._losses_at_flush, losses.count
        return before >= losses.count

    def shutdown(self) -> None:
        """Stores what is left, unfinished runs too, and closes a store that it opened."""
        was_stopped, self._stopped = self._stopped, True
        if was_stopped:
            return
        with self._lock():
            for batch in self._collector().unfinished():
                self._writer().send(batch, whatever_the_limit=True)
        self._outbox.close()
