"""Stores runs from the background loop: it opens the store, queues, tries again, counts losses and calls `on_trace`."""

import asyncio
import atexit
import concurrent.futures
import inspect
import logging
import math
import time
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future, InvalidStateError
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from weakref import WeakSet, WeakValueDictionary

from .._model.errors import InvalidInputError, UnavailableError, describe
from .._model.records import ReasoningTrace
from .._runtime.forking import once_per_process
from .._runtime.retry import retrying
from .._runtime.threads import background_loop, block, in_thread, running_loop
from .._runtime.user_code import Interrupted, call_user_code
from .._store.handle import StoreHandle, Work
from .._store.views import MergedRuns
from .trouble import Losses, Trouble, logger, may_pass, no_answer_within

T = TypeVar("T")
OnTrace = Callable[[ReasoningTrace], object]
#: What a run waits on: the traces as they were stored, or None if there is no use in waiting longer.
_Receipt = Future[list[ReasoningTrace] | None]

SECONDS_TO_WAIT = 5.0
_WRITES_AT_ONCE = 8
_PAUSES = (0.1, 2.0)
# A store that is away is waited for without end. Any other failure, such as a full disk, may be there to stay.
_SECONDS_TO_RETRY_FAILURE = 120

_outboxes: WeakSet["Outbox"] = WeakSet()
# True in a job's task and in the `on_trace` that it calls, which would wait for themselves if they flushed.
_is_delivering = ContextVar("is_delivering", default=False)


@dataclass(frozen=True, eq=False)
class Job:
    """One write."""

    #: Awaited on the background loop, and again if the store fails.
    write: Callable[[], Awaitable[MergedRuns]]
    #: The jobs of one lane are done in order.
    lane: Hashable = None
    #: What it counts towards the outbox's limit.
    size: int = 1
    #: False for a write that nothing is lost without. It is not counted, and `on_trace` is not told of it.
    is_final: bool = True
    #: By `time.monotonic`. It is put off until then, unless the outbox is being flushed or is filling up.
    not_before: float = 0


class _Queue:
    """A forked child has its own, and so never stores its parent's runs."""

    def __init__(self, logger: logging.Logger) -> None:
        self.turns = asyncio.Semaphore(_WRITES_AT_ONCE)
        self.lanes: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self.tasks: set[Future[None]] = set()
        self.unstored: set[Job] = set()
        #: Callers' threads add to the first, and the background loop to the second.
        self.size_sent = self.size_done = 0
        self.flushed_at = 0.0
        self.losses = Losses(logger)
        self.at_exit: set[Callable[[], None]] = set()


class Outbox:
    """The writes of one agent, integration or span processor. Any thread may call it.

    Args:
        handle: The way to the store.
        on_trace: Gets each trace of a final write, as it was stored.
        limit: How much may wait, by `Job.size`. Past that, runs are dropped.
        seconds_to_wait: How long a run waits for its write.
        seconds_to_close: How long closing the outbox or its store, or the end of the process, waits for all of them.
        logger: Gets the warnings.

    Raises:
        InvalidInputError: `on_trace` is not a function.
    """

    def __init__(
        self,
        handle: StoreHandle,
        on_trace: OnTrace | None = None,
        *,
        limit: int = 1000,
        seconds_to_wait: float = SECONDS_TO_WAIT,
        seconds_to_close: float = SECONDS_TO_WAIT,
        logger: logging.Logger = logger,
    ) -> None:
        if on_trace is not None and not callable(on_trace):
            raise InvalidInputError(f"on_trace must be a function, not {type(on_trace).__name__}.")
        self.handle, self.trouble = handle, Trouble(logger)
        self._on_trace, self._limit, self._seconds_to_wait = on_trace, limit, seconds_to_wait
        self._seconds_to_close = seconds_to_close
        self._queue = once_per_process(partial(_Queue, logger))
        _outboxes.add(self)
        handle.have_store_wait_for(self)

    @property
    def at_exit(self) -> set[Callable[[], None]]:
        """Called when the process exits: a run that is under way keeps a function here that stores it."""
        return self._queue().at_exit

    @property
    def losses(self) -> Losses:
        """Those of this process."""
        return self._queue().losses

    @property
    def may_block(self) -> bool:
        """False on an event loop that the store needs, where a wait for the store would never end."""
        loop = running_loop()
        return loop is None or loop not in (background_loop(), self.handle.callers_loop())

    async def ask(self, work: Work[T], /) -> T:
        """Reads from the store. It raises at once if a write has found the store to be away."""
        if isinstance(self.trouble.write_error, UnavailableError):
            raise UnavailableError("Earlier runs are still waiting for it.")
        return await self.handle.use(work)

    def send(self, job: Job, *, past_limit: float = 0) -> bool:
        """Has the job done in the background. Gives False and drops it if `past_limit` above the limit is waiting."""
        receipt: _Receipt = Future()
        receipt.cancel()
        return self._send(job, receipt, past_limit)

    async def send_and_wait(self, job: Job) -> bool:
        """Gives whether the job was done in time. If so `on_trace` is called here, and else in the background."""
        if self.trouble.write_error:
            self.send(job)
            return False
        receipt: _Receipt = Future()
        self._send(job, receipt, past_limit=math.inf)  # Each of these has a run waiting for it, which bounds them.
        try:
            async with asyncio.timeout(self._seconds_to_wait):
                stored = await asyncio.wrap_future(receipt)
        except (TimeoutError, asyncio.CancelledError) as error:
            if not receipt.cancel():
                self.start(partial(self._announce, job, receipt.result()))
            elif isinstance(error, TimeoutError):
                self.trouble.write_failed(no_answer_within(self._seconds_to_wait), will_retry=True)
            if isinstance(error, TimeoutError):
                return False
            raise
        await self._announce(job, stored)
        return stored is not None

    def start(self, work: Callable[[], Awaitable[None]]) -> None:
        """Runs `work` on the background loop. `flush` waits for it."""

        async def run() -> None:
            await work()

        tasks = self._queue().tasks
        tasks.add(task := asyncio.run_coroutine_threadsafe(run(), background_loop()))
        task.add_done_callback(tasks.discard)

    def flush(self, seconds: float) -> bool:
        """Blocks until what has been sent so far is done. False if time ran out."""
        queue = self._queue()
        if tasks := list(queue.tasks):
            queue.flushed_at = time.monotonic()
        may_wait = self.may_block and not _is_delivering.get()
        return not concurrent.futures.wait(tasks, seconds if may_wait else 0).not_done

    async def before_store_closes(self) -> None:
        """Lets what waits be stored first."""
        if self._queue().tasks:
            await in_thread(partial(self.flush, self._seconds_to_close))

    def close(self) -> None:
        """Stores what waits, as far as there is time, and closes a store that it opened."""
        if self.may_block and not _is_delivering.get():
            self._finish(since=time.monotonic())
            block(self.handle.close())

    def _finish(self, since: float) -> None:
        queue, deadline = self._queue(), since + self._seconds_to_close
        while not all(task.done() for task in list(queue.tasks)) and time.monotonic() < deadline:
            self.flush(deadline - time.monotonic())
        lost = sum(job.is_final for job in list(queue.unstored))
        queue.unstored.clear()
        for task in list(queue.tasks):
            task.cancel()
        if lost:
            queue.losses.add(lost, f"The store did not take them within {self._seconds_to_close:g} seconds of the end.")
        queue.losses.report()

    def _send(self, job: Job, receipt: _Receipt, past_limit: float) -> bool:
        queue = self._queue()
        if queue.size_sent - queue.size_done >= self._limit + past_limit:
            queue.losses.add(int(job.is_final), "Too many wait for the store, so further ones are dropped.")
            return False
        queue.size_sent += job.size
        queue.unstored.add(job)
        self.start(partial(self._deliver, job, receipt, time.monotonic()))
        return True

    async def _deliver(self, job: Job, receipt: _Receipt, sent_at: float) -> None:
        queue = self._queue()
        _is_delivering.set(True)
        async with queue.lanes.setdefault(job.lane, asyncio.Lock()):
            while time.monotonic() < job.not_before and queue.flushed_at < sent_at and not self._is_filling_up():
                await asyncio.sleep(0.01)
            try:
                async with queue.turns:
                    stored = await self._write(job, receipt, sent_at)
            finally:
                queue.size_done += job.size
            # Not if it was cancelled, as when the store's loop ends. It is then counted as lost on closing.
            queue.unstored.discard(job)
            if not _settle(receipt, stored):
                await self._announce(job, stored)

    def _is_filling_up(self) -> bool:
        return self._queue().size_sent - self._queue().size_done > self._limit // 2

    async def _write(self, job: Job, receipt: _Receipt, sent_at: float) -> list[ReasoningTrace] | None:
        """Gives None if the write is lost."""

        def patience(error: Exception) -> float:
            is_recent = time.monotonic() < sent_at + _SECONDS_TO_RETRY_FAILURE and not self.handle.is_read_only
            will_retry = isinstance(error, UnavailableError) or (may_pass(error) and is_recent)
            self.trouble.write_failed(error, will_retry=will_retry)
            _settle(receipt, None)
            return math.inf if will_retry else 0

        try:
            merged = await retrying(job.write, patience, pauses=_PAUSES)
        except Exception as error:
            self.losses.add(int(job.is_final), describe(error), was_told=True)
            return None
        self.trouble.wrote(in_time=time.monotonic() < sent_at + self._seconds_to_wait)
        for refusal in merged.refused.values():
            self.losses.add(int(job.is_final), f"The store refused a run. {refusal}")
        stored = merged.added + merged.replaced
        return None if merged.refused and not stored else stored

    async def _announce(self, job: Job, traces: list[ReasoningTrace] | None) -> None:
        for trace in traces if traces and job.is_final else ():
            try:
                await self._call_on_trace(trace)
            except Interrupted:
                raise
            except Exception as error:
                self.trouble.logger.warning("on_trace failed for the trace %s: %s", trace.id, describe(error))

    async def _call_on_trace(self, trace: ReasoningTrace) -> None:
        if self._on_trace is None:
            return
        call, is_async = partial(self._on_trace, trace), inspect.iscoroutinefunction(self._on_trace)
        if is_async and _is_delivering.get():  # On the store's loop, so that it can use the store.
            await self.handle.use(lambda store: call_user_code(call, is_async))
        else:
            await call_user_code(call, is_async)


def _settle(receipt: _Receipt, stored: list[ReasoningTrace] | None) -> bool:
    """False if the run has stopped waiting."""
    try:
        receipt.set_result(stored)
    except InvalidStateError:
        return False
    return True


@atexit.register
def _finish_all() -> None:
    outboxes, exit_began = list(_outboxes), time.monotonic()
    for outbox in outboxes:
        for store_run in list(outbox.at_exit):
            store_run()
    for outbox in outboxes:
        outbox._finish(since=exit_began)
