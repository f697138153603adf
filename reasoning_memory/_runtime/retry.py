"""The one backoff loop: for a server that can be away, or can refuse the loser of a race."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from .._model.errors import InvalidInputError

T = TypeVar("T")

# Not the shared generator, whose sequence an application may have seeded.
_jitter = random.SystemRandom()


def check_timeout(timeout: object, name: str = "timeout") -> float:
    """The option as seconds. Raises `InvalidInputError` unless it is a number, 0 or more."""
    if not isinstance(timeout, int | float) or not timeout >= 0:
        raise InvalidInputError(f"{name} must be a number of seconds, 0 or more, not {timeout!r}.")
    return timeout


async def retrying(
    attempt: Callable[[], Awaitable[T]],
    patience: Callable[[Exception], float],
    *,
    has_answered: bool = True,
    pauses: tuple[float, float] = (0.005, 0.5),
) -> T:
    """Repeats `attempt`, with growing pauses, until it succeeds or patience ends. Then its last error is raised.

    Args:
        attempt: It must be safe to run twice, since a write can succeed and its reply be lost.
        patience: For how many seconds an attempt that failed with this error is repeated; 0 for not at all. They run
            from the first failure, which a dead connection can take long to show.
        has_answered: False has them run from the start, for a server that is more likely misnamed than away.
        pauses: The first pause and the longest, in seconds. An error with a `retry_after` names its own pause.
    """
    pause, longest_pause = pauses
    failing_since = None if has_answered else time.monotonic()
    while True:
        try:
            return await attempt()
        except Exception as error:
            failing_since = failing_since or time.monotonic()
            if time.monotonic() - failing_since >= patience(error):
                raise
            asked_pause = getattr(error, "retry_after", None)
        await asyncio.sleep(pause * _jitter.uniform(0.5, 1.5) if asked_pause is None else asked_pause)
        pause = min(2 * pause, longest_pause)
