"""Stores ended runs from the background loop. A run waits a bounded time for that, and then it goes on without it."""

import asyncio
import atexit
import concurrent.futures
import inspect
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from functools import partial
from typing import Any
from weakref import WeakSet

from .._model.errors import InvalidInputError, UnavailableError, describe
from .._model.records import ReasoningTrace
from .._redaction.intake import Intake
from .._runtime.forking import once_per_process
from .._runtime.threads import background_loop
from .._runtime.user_code import Interrupted, call_user_code
from .._store.engine_access import engine_of
from .._store.store import Store
from .loop.lookups import no_answer_within
from .store_handle import StoreHandle
from .trouble import WRITES, Trouble, logger

OnTrace = Callable[[ReasoningTrace], object]
#: What an ended run waits on: the trace as it was stored, or None if there is no use in waiting longer.
_Receipt = Future[ReasoningTrace | None]

SECONDS_TO_WAIT = 5.0
MAX_WAITING = 1000
_WRITES_AT_ONCE = 8
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0

_outboxes: WeakSet["Outbox"] = WeakSet()


class _InProcess:
    """A forked child has its own, and so never stores its parent's runs."""

    def __init__(self) -> None:
        self.turns = asyncio.Semaphore(_WRITES_AT_ONCE)
        self.jobs: set[Future[None]] = set()
        self.unstored: set[_Receipt] = set()
        self.at_exit: set[Callable[[], None]] = set()
        self.dropped = 0


class Outbox:
    """One integration's writes. `redaction` is applied before the store's own."""

    def __init__(self, handle: StoreHandle, trouble: Trouble, redaction: Intake, on_trace: OnTrace | None) -> None:
        self._handle, self._trouble, self._redaction, self._on_trace = handle, trouble, redaction, on_trace
        self._here = once_per_process(_InProcess)
        _outboxes.add(self)

    @property
    def at_exit(self) -> set[Callable[[], None]]:
        """Called when the process exits: a run that is under way keeps a function here that stores it."""
        return self._here().at_exit

    async def store(self, trace: ReasoningTrace) -> None:
        """Stores the trace and calls `on_trace`. If that cannot be done in time, it is done in the background."""
        if self._trouble.is_holding_up_writes:
            self.store_later(trace)
            return
        receipt: _Receipt = Future()
        self._send(trace, receipt)
        try:
            async with asyncio.timeout(SECONDS_TO_WAIT):
                stored = await asyncio.wrap_future(receipt)
        except (TimeoutError, asyncio.CancelledError) as error:
            if receipt.cancel():
                if isinstance(error, TimeoutError):
                    self._trouble.failed(WRITES, no_answer_within(SECONDS_TO_WAIT))
            elif just_stored := receipt.result():
                self.start(self._announce(just_stored))
            if isinstance(error, TimeoutError):
                return
            raise
        if stored:
            await self._announce(stored)

    def store_later(self, trace: ReasoningTrace) -> None:
        """Like `store`, with no wait."""
        receipt: _Receipt = Future()
        receipt.cancel()
        self._send(trace, receipt)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs `work` in the background. `finish` waits for it."""
        here = self._here()
        job = asyncio.run_coroutine_threadsafe(work, background_loop())
        here.jobs.add(job)
        job.add_done_callback(here.jobs.discard)

    def finish(self, seconds: float) -> None:
        """Blocks until what waits is stored. It gives up what there was no time for, and says how much that was."""
        here, deadline = self._here(), time.monotonic() + seconds
        while (jobs := [job for job in list(here.jobs) if not job.done()]) and time.monotonic() < deadline:
            concurrent.futures.wait(jobs, deadline - time.monotonic())
        lost, here.dropped = here.dropped + len(here.unstored), 0
        here.unstored.clear()
        for job in jobs:
            job.cancel()
        if lost:
            logger.warning("%s lost, since the store was away.", "1 run was" if lost == 1 else f"{lost} runs were")

    def _send(self, trace: ReasoningTrace, receipt: _Receipt) -> None:
        here = self._here()
        if len(here.unstored) < MAX_WAITING or not self._trouble.is_holding_up_writes:
            here.unstored.add(receipt)
            self.start(self._deliver(trace, receipt))
            return
        if not here.dropped:
            logger.warning("%d runs are waiting for the store, so further ones are dropped.", MAX_WAITING)
        here.dropped += 1
        _settle(receipt, None)

    async def _deliver(self, trace: ReasoningTrace, receipt: _Receipt) -> None:
        here, stored, deadline = self._here(), None, time.monotonic() + SECONDS_TO_WAIT
        try:
            async with here.turns:
                stored = await self._write_when_possible(trace, receipt)
            self._trouble.wrote(in_time=time.monotonic() < deadline)
        except Exception as error:
            self._trouble.failed(WRITES, error)
        here.unstored.discard(receipt)
        if not _settle(receipt, stored) and stored:
            await self._announce(stored)

    async def _write_when_possible(self, trace: ReasoningTrace, receipt: _Receipt) -> ReasoningTrace | None:
        pause = _FIRST_PAUSE
        while True:
            try:
                return await self._handle.use(partial(self._write, trace))
            except UnavailableError as error:
                self._trouble.failed(WRITES, error)
                _settle(receipt, None)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _write(self, trace: ReasoningTrace, store: Store) -> ReasoningTrace | None:
        """None if the store works, but refuses this run."""
        engine = engine_of(store)
        try:
            trace = engine.intake.whole_trace(self._redaction.whole_trace(trace) if self._redaction.redacts else trace)
            await engine.put_batch([trace], {})
        except InvalidInputError as error:
            logger.warning("A run could not be stored. %s", error)
            return None
        return trace

    async def _announce(self, trace: ReasoningTrace) -> None:
        if self._on_trace is None:
            return
        try:
            await call_user_code(partial(self._on_trace, trace), inspect.iscoroutinefunction(self._on_trace))
        except Interrupted:
            raise
        except Exception as error:
            logger.warning("on_trace failed for the trace %s: %s", trace.id, describe(error))


def _settle(receipt: _Receipt, stored: ReasoningTrace | None) -> bool:
    """False if the run has stopped waiting."""
    try:
        receipt.set_result(stored)
    except InvalidStateError:
        return False
    return True


@atexit.register
def _finish_all() -> None:
    outboxes, deadline = list(_outboxes), time.monotonic() + SECONDS_TO_WAIT
    for outbox in outboxes:
        for store_run in list(outbox.at_exit):
            store_run()
    for outbox in outboxes:
        outbox.finish(deadline - time.monotonic())
