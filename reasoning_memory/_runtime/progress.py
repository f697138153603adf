"""Tells of work that takes long."""

import logging
import time
from collections.abc import Callable

#: Called with how much is done, and how much there is to do.
Progress = Callable[[int, int], None]

_SECONDS_BETWEEN_NOTICES = 5


def log_if_long(work: str) -> Progress:
    """For a caller who waits and has no bar of its own. It is a warning, so that it shows with no logging set up."""
    last_notice = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal last_notice
        if done < total and time.monotonic() - last_notice > _SECONDS_BETWEEN_NOTICES:
            last_notice = time.monotonic()
            logging.getLogger("reasoning_memory").warning("%s: %s of %s.", work, f"{done:,}", f"{total:,}")

    return log
