"""Learns how many rows one statement can take within the server's `statement_timeout`."""

import sys
import time

_SECONDS_TO_REMEMBER = 60


class BatchLimit:
    """There is none until a statement times out. It lapses again, since the server may only have been busy."""

    def __init__(self) -> None:
        self._rows = sys.maxsize
        self._lapses_at = 0.0

    @property
    def rows(self) -> int:
        return self._rows if time.monotonic() < self._lapses_at else sys.maxsize

    def shrink(self, too_many: int) -> None:
        """Notes that a statement with that many rows timed out."""
        self._rows, self._lapses_at = max(1, too_many // 4), time.monotonic() + _SECONDS_TO_REMEMBER
