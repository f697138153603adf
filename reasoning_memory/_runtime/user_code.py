"""Calls a user's function, plain or async, so that nothing it does can stop the event loop."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any

from .threads import in_thread

# Set in the thread of a blocking call, and done once nobody waits for that call any more.
_abandoned: ContextVar[Future[None]] = ContextVar("abandoned")


class Interrupted(Exception):
    """Carries a KeyboardInterrupt out of a task, where it would stop the whole event loop."""


async def call_user_code(function: Callable[[], Any], is_async: bool) -> Any:
    """Calls the function, and gives its result. A plain function runs on a thread of its own."""
    try:
        answer = function() if is_async else await _in_own_thread(function)
        return await answer if inspect.isawaitable(answer) else answer
    except KeyboardInterrupt:
        raise Interrupted from None
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("Something that it waited for was cancelled.") from None
    except SystemExit as error:
        raise RuntimeError(f"It tried to exit the program ({error.code}).") from None


def when_abandoned(stop: Callable[[], None]) -> None:
    """Has `stop` called if the blocking tool call that runs this thread times out or is interrupted."""
    if abandoned := _abandoned.get(None):
        abandoned.add_done_callback(lambda _: stop())


async def _in_own_thread(function: Callable[[], Any]) -> Any:
    abandoned: Future[None] = Future()

    def call() -> Any:
        _abandoned.set(abandoned)
        try:
            return function()
        except KeyboardInterrupt:
            raise Interrupted from None

    try:
        return await in_thread(call)
    except asyncio.CancelledError:
        abandoned.set_result(None)
        raise
