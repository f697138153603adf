"""Stores pieces of runs from a thread of its own. It waits out a store that is away, and counts what is lost."""

import inspect
import logging
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

from ..._model.errors import UnavailableError, describe
from ..._model.records import ReasoningTrace
from ..._runtime.threads import background_loop, block, running_loop
from ..._store.engine_access import engine_of
from ..._store.merging import SeenRun, store_runs, stored_views
from ..._store.store import Store
from ...formats._spans.dialects import kind_of
from ...formats._spans.pieces import Piece, runs_in

T = TypeVar("T")

logger = logging.getLogger("reasoning_memory")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
# How long a model call outside any agent waits, in case it proves to be a second report of an agent's.
_TWIN_WAIT = 1.0
# A run that is being stored in pieces may go this far past the limit on waiting spans, so that it has no gap.
_ALLOWANCE = 20_000
_SECONDS_BETWEEN_REPORTS = 60


class _Waiting(NamedTuple):
    piece: Piece
    not_before: float


class Writer:
    """`open_store` is called if there is no `store`, and what it gives is closed at the end."""

    def __init__(
        self,
        store: Store | None,
        open_store: Callable[[], Coroutine[Any, Any, Store]],
        max_spans: int,
        on_trace: Callable[[ReasoningTrace], object] | None,
    ) -> None:
        self._store, self._owns_store, self._open_store = store, store is None, open_store
        self._max_spans, self._on_trace = max_spans, on_trace
        self._changed = threading.Condition()
        self._queue: deque[_Waiting] = deque()
        self._queued_spans = 0
        #: Opening the store counts as the first job, so that a flush waits for it.
        self._accepted, self._done = 1, 0
        #: The jobs up to this one are waited for by a flush.
        self._urgent = 0
        self._stopping = self._given_up = False
        self._losses = _Losses()
        self._warned: set[str] = set()
        background_loop()  # Started now: an exiting interpreter may refuse new threads.
        self._thread = threading.Thread(target=self._serve, name="reasoning-memory-otel", daemon=True)
        self._thread.start()

    def add(self, piece: Piece, *, whatever_the_limit: bool = False) -> None:
        in_pieces = piece.continues or piece.timing == "early"
        is_bare_call = all(kind_of(span.attributes) in ("model", None) for span in piece.spans)
        with self._changed:
            is_full = self._queued_spans >= self._max_spans + (_ALLOWANCE if in_pieces else 0)
            if whatever_the_limit or not is_full:
                self._queue.append(_Waiting(piece, time.monotonic() + (_TWIN_WAIT if is_bare_call else 0)))
                self._queued_spans += len(piece.spans)
                self._accepted += 1
                self._changed.notify_all()
                return
        self._losses.add(1, "The store is falling behind, so runs are being dropped.")

    def wait(self, seconds: float) -> bool:
        """Waits for what has been added so far. False if time ran out."""
        with self._changed:
            target = self._urgent = self._accepted
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._done >= target, seconds if self._may_wait() else 0)

    def lost_nothing(self) -> bool:
        """True if no run was lost since the last call."""
        return self._losses.settle()

    def stop(self, seconds: float) -> None:
        """Stores what waits, and logs how many runs there was no time for."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        if not self._may_wait():
            return
        self._thread.join(seconds)
        with self._changed:
            self._given_up = True
            unwritten = self._accepted - max(self._done, 1)
            self._changed.notify_all()
        if unwritten:
            self._losses.add(unwritten, f"The store did not take them within {seconds:g} seconds of the shutdown.")
        self._losses.report()

    def _may_wait(self) -> bool:
        """The writes cannot go on while their own thread, or a loop that they need, waits for them."""
        loop = engine_of(self._store).loop if self._store else background_loop()
        return threading.current_thread() is not self._thread and running_loop() is not loop

    def _serve(self) -> None:
        try:
            self._opened()  # At once, so that a bad URL shows before the first run.
        except Exception as error:
            logger.warning("Agent runs are not being recorded: %s", describe(error))
        while piece := self._next():
            self._write_until_done(piece)
        self._losses.report()
        if self._store is not None and self._owns_store:
            block(self._store.close())

    def _next(self) -> Piece | None:
        with self._changed:
            self._done += 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._queue or self._stopping)
            if not self._queue or self._given_up:
                return None
            self._changed.wait_for(self._is_hurried, self._queue[0].not_before - time.monotonic())
            piece = self._queue.popleft().piece
            self._queued_spans -= len(piece.spans)
            return piece

    def _is_hurried(self) -> bool:
        return self._stopping or self._urgent > self._done or self._queued_spans > self._max_spans // 2

    def _write_until_done(self, piece: Piece) -> None:
        pause = _FIRST_PAUSE
        while not self._given_up:
            try:
                return self._write(piece)
            except UnavailableError as error:
                if pause == _FIRST_PAUSE:
                    logger.warning("Agent runs are waiting for the store, and will be tried again: %s", error)
            except Exception as error:
                return self._losses.add(1, describe(error))
            with self._changed:
                self._changed.wait_for(lambda: self._given_up, pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _write(self, piece: Piece) -> None:
        stored = None
        if id := piece.continued_id:
            stored = self._on_store(stored_views(engine_of(self._opened()), [id])).get(id)
        if not (runs := runs_in(piece, stored)):
            return
        for warning in (warning for run in runs for warning in run.warnings if warning not in self._warned):
            self._warned.add(warning)
            logger.warning(warning)
        engine = engine_of(self._opened())
        result = self._on_store(store_runs(engine, [SeenRun(engine.intake.whole_trace(run.trace)) for run in runs]))
        for error in result.refused.values():
            self._losses.add(1, describe(error))
        for trace in (*result.added, *result.replaced):
            self._announce(trace)

    def _announce(self, trace: ReasoningTrace) -> None:
        try:
            if self._on_trace and inspect.isawaitable(answer := self._on_trace(trace)):
                self._on_store(_awaited(answer))
        except Exception as error:
            logger.warning("on_trace failed for the trace %s: %s", trace.id, describe(error))

    def _opened(self) -> Store:
        self._store = self._store or block(self._open_store())
        return self._store

    def _on_store(self, work: Coroutine[Any, Any, T]) -> T:
        engine = engine_of(self._store)
        return block(work, engine.loop if engine.loop.is_running() and not engine.inherited else None)


class _Losses:
    """Counts the runs that were lost, and logs the count: at once the first time, and then now and then."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._count = self._reported = self._settled = 0
        self._cause = ""
        self._next_report = 0.0

    def add(self, count: int, cause: str) -> None:
        with self._lock:
            self._count += count
            is_due = cause != self._cause or time.monotonic() >= self._next_report
            self._cause = cause
        if is_due:
            self.report()

    def report(self) -> None:
        with self._lock:
            count, is_news = self._count, self._count > self._reported
            self._reported, self._next_report = count, time.monotonic() + _SECONDS_BETWEEN_REPORTS
        if is_news:
            runs = "1 agent run has" if count == 1 else f"{count} agent runs have"
            logger.warning("%s been lost. %s", runs, self._cause)

    def settle(self) -> bool:
        """Reports the count, and gives True if it has not grown since the last call."""
        self.report()
        with self._lock:
            before, self._settled = self._settled, self._count
            return before == self._count


async def _awaited(answer: Awaitable[object]) -> None:
    await answer
