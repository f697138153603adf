"""Reports the progress of work that takes long."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

#: Called with how much is done, and how much there is to do.
Progress = Callable[[int, int], None]
#: Takes the name of some work, and gives a `Progress` for as long as that work lasts.
ShowProgress = Callable[[str], AbstractContextManager[Progress]]

_SECONDS_BETWEEN_NOTICES = 5


@contextmanager
def log_if_long(work: str) -> Iterator[Progress]:
    """Logs the progress every few seconds. It logs warnings, since those show even with no logging set up."""
    last_notice = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal last_notice
        if done < total and time.monotonic() - last_notice > _SECONDS_BETWEEN_NOTICES:
            last_notice = time.monotonic()
            logging.getLogger("reasoning_memory").warning("%s: %s of %s.", work, f"{done:,}", f"{total:,}")

    yield log
