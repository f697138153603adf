"""Keeps a client that stops in mid-transaction, as by Ctrl-Z or a debugger, from holding up the others.

Each transaction declares for how many seconds it may keep the server waiting. Between two statements the server
enforces that itself. It has no such limit for a client that stops while it sends or receives, as in a COPY, so there a
client that is held up ends the stalled session. The stalled client runs its transaction again once it resumes.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from ._pool import Pool

#: What a transaction is allowed at first. Each time that it is ended for stalling, it gets twice as much.
SECONDS_TO_STALL = 5
_SECONDS_BETWEEN_LOOKS = 2
# A shared advisory lock under this key tells other clients that the transaction is ours, and what it is allowed.
_KEY = int.from_bytes(b"RMem")
_END_STALLED = f"""SELECT pg_terminate_backend(pid) FROM pg_locks declared JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND classid = {_KEY} AND objsubid = 2 AND mode = 'ShareLock'
        AND datname = current_database() AND state = 'active' AND wait_event_type = 'Client'
        AND query_start < now() - objid::bigint * interval '1 second'
        AND pid IN (SELECT unnest(pg_blocking_pids(waiting.pid)) FROM pg_locks waiting WHERE NOT waiting.granted)"""


def allow_stall(seconds: int) -> str:
    """The statements that declare a transaction's allowance."""
    return (
        f"SET LOCAL idle_in_transaction_session_timeout = '{seconds}s'; "
        f"SELECT pg_advisory_xact_lock_shared({_KEY}, {seconds})"
    )


class Watchdog:
    """While a write of this client is overdue, ends the stalled transactions that others wait for."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._start_times: list[float] = []
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """The block is one write."""
        self._start_times.append(start := time.monotonic())
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            self._start_times.remove(start)

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            if not self._start_times:
                return
            if time.monotonic() - self._start_times[0] >= SECONDS_TO_STALL:
                # On a connection of its own, since all of the pool's may be waiting.
                with suppress(psycopg.Error):  # The write itself reports a server that is away.
                    await self._pool.ask_on_new_connection(_END_STALLED)
