"""Bridges between event loops and threads.

The threads are daemons and avoid `ThreadPoolExecutor`, which takes no work once the interpreter begins to exit:
that is just when a tracer provider flushes its last run.
"""

import asyncio
import contextvars
import queue
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

from .._model.errors import ReasoningMemoryError
from . import forking

P = ParamSpec("P")
T = TypeVar("T")

_IDLE_SECONDS = 1


def _settle(future: "asyncio.Future[Any]", result: Any, error: BaseException | None) -> None:
    if future.cancelled():
        return
    if error is None:
        future.set_result(result)
    else:
        # A future refuses StopIteration, and would leave its reader waiting.
        future.set_exception(RuntimeError("StopIteration") if isinstance(error, StopIteration) else error)


def _run_job(job: Callable[[], Any], future: "asyncio.Future[Any]") -> None:
    result, failure = None, None
    try:
        result = job()
    except BaseException as error:
        failure = error
    with suppress(RuntimeError):  # The loop has closed, so nobody waits for the answer.
        future.get_loop().call_soon_threadsafe(_settle, future, result, failure)


class Worker:
    """One thread that runs jobs in order. A job that was handed over runs even if its caller is cancelled.

    Args:
        name: The thread's name.
        put_away: Runs before a fork and at exit, to close what the jobs keep open.
        take_out: Runs in the parent after a fork, to open that again.
        when_idle: Runs once the jobs have paused for a second, and each second after that until it gives True.
    """

    def __init__(
        self,
        name: str,
        put_away: Callable[[], None] = lambda: None,
        take_out: Callable[[], None] = lambda: None,
        when_idle: Callable[[], bool] = lambda: True,
    ) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._when_idle = when_idle
        self._stopped = False
        thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._own = forking.OwnThread(thread, self._jobs.put, put_away, take_out)
        forking.start(self._own)

    def run(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        """Hands the job over, and gives a future for its result."""
        if self._stopped:
            raise ReasoningMemoryError("The store is closed.")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put(partial(_run_job, job, future))
        return future

    def stop(self) -> None:
        """Ends the thread after the jobs that it has."""
        self._stopped = True
        self._jobs.put(None)

    def _serve(self) -> None:
        settled = True
        while True:
            try:
                job = self._jobs.get(timeout=None if settled else _IDLE_SECONDS)
            except queue.Empty:
                settled = self._when_idle()
                continue
            if job is None:
                return
            job()
            settled = False


async def in_thread(job: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but a job that never ends does not keep the process alive."""
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    try:
        threading.Thread(target=contextvars.copy_context().run, args=(_run_job, job, future), daemon=True).start()
    except RuntimeError:  # An interpreter that is exiting starts no thread.
        return job()
    return await future


class _DaemonExecutor(ThreadPoolExecutor):
    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        job = in_thread(partial(fn, *args, **kwargs))
        return asyncio.run_coroutine_threadsafe(job, background_loop())


def start_loop(name: str) -> tuple[asyncio.AbstractEventLoop, forking.OwnThread]:
    """Starts a loop on a thread of that name. The caller keeps both for as long as it runs."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_DaemonExecutor())
    thread = threading.Thread(target=loop.run_forever, name=name, daemon=True)
    own = forking.OwnThread(thread, loop.call_soon_threadsafe, runs_user_code=True)
    forking.start(own)
    return loop, own


_start_background_loop = forking.once_per_process(partial(start_loop, "reasoning-memory"))


def background_loop() -> asyncio.AbstractEventLoop:
    """The one long-lived loop behind every blocking call. A forked child gets its own."""
    return _start_background_loop()[0]


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def block(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop | None = None) -> T:
    """Runs `work` on another thread's loop and waits. Ctrl-C cancels it and lets it clean up first."""
    loop = loop or background_loop()
    if running_loop() is loop:
        work.close()
        raise ReasoningMemoryError(
            "A blocking call was made on the event loop that has to serve it, and would never return. "
            "Await the async form here, or open the store with connect_sync."
        )
    outcome: Future[T] = Future()
    tasks: list[asyncio.Task[None]] = []

    async def guarded() -> None:
        try:
            outcome.set_result(await work)
        except BaseException as error:  # KeyboardInterrupt and SystemExit would stop the shared loop.
            outcome.set_exception(error)

    loop.call_soon_threadsafe(lambda: tasks.append(loop.create_task(guarded())))
    try:
        outcome.exception()
    except KeyboardInterrupt:
        loop.call_soon_threadsafe(lambda: loop.call_soon(tasks[0].cancel))
        with suppress(TimeoutError):
            outcome.exception(timeout=30)
        raise
    return outcome.result()


async def on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Awaits `work` on `loop`, which may be this one or another thread's."""
    if asyncio.get_running_loop() is loop or not loop.is_running():
        return await work
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


async def next_or_none(items: AsyncIterator[T]) -> T | None:
    """`anext` as a coroutine, which is what another loop can be handed."""
    return await anext(items, None)
