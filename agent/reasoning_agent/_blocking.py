"""The event loop on which a blocking `run` does its work, and so on which its async tools run."""

from collections.abc import Coroutine
from functools import partial
from typing import Any, TypeVar

from reasoning_memory import ReasoningMemoryError
from reasoning_memory._runtime.forking import once_per_process
from reasoning_memory._runtime.threads import block, running_loop, start_loop

T = TypeVar("T")

_start_agent_loop = once_per_process(partial(start_loop, "reasoning-agent"))


def block_on_agent_loop(work: Coroutine[Any, Any, T]) -> T:
    """Waits for `work`, which runs on a loop apart from the stores', so that a tool can make a store's blocking calls.

    It is the same loop every time, since a tool may keep a client that is bound to it.
    """
    loop, _ = _start_agent_loop()
    if running_loop() is loop:
        work.close()
        raise ReasoningMemoryError(
            "An async tool or judge cannot wait for a blocking run, which needs its event loop. "
            "Await arun there, or make it a plain function."
        )
    return block(work, loop)
