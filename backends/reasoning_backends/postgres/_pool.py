"""Lends connections. psycopg's pool connects in the background, so this brings its failures to whoever waits."""

import asyncio
import copy
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any, Self

import psycopg
from psycopg.pq import TransactionStatus
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from ._values import ADAPTERS

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_KEPT_AT_HAND = 10
_NAME = "reasoning-memory"
# After so many runs of a statement, psycopg would prepare it unasked. With None it never does, even when asked.
_ONLY_WHEN_ASKED = 2**62


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Our pool would warn of every lost connection and failed attempt to connect. The caller gets the error."""
    is_ours = any(value == _NAME or type(value).__module__ == __name__ for value in record.args or ())
    return record.levelno != logging.WARNING or not is_ours


logging.getLogger("psycopg.pool").addFilter(_is_worth_logging)


class Connection(psycopg.AsyncConnection[Any]):
    """One of the pool's."""

    #: When it was last taken from psycopg's pool, by `time.monotonic`.
    taken_at = 0.0

    @cached_property
    def kept_cursors(self) -> dict[str, tuple[psycopg.AsyncRawCursor[Any], str]]:
        """For each statement that `Session.repeated` has run, a cursor and the statement as it is sent."""
        return {}

    async def allow_prepared_statements_if_direct(self) -> None:
        """Behind a pooler, the next statement may reach another server process, which has not prepared it.

        A pooler cannot give out the id of such a process at the login, so it makes one up.
        """
        if await (await self.execute("SELECT pg_backend_pid()", binary=True)).fetchone() == (self.info.backend_pid,):
            self.prepare_threshold = _ONLY_WHEN_ASKED


class Pool:
    """At most `size` connections, none of which keeps a setting or a lock between loans.

    psycopg's pool lends its connections in rotation, though the server answers fastest on the one that was used last.
    So that one is kept at hand. It goes back every few seconds, which lets the pool renew it when it is old.
    """

    def __init__(self, options: dict[str, Any], size: int) -> None:
        self._settings: dict[str, Any] = options | {"autocommit": True, "prepare_threshold": None, "context": ADAPTERS}
        self._failure: psycopg.Error | None = None
        self._turns = asyncio.Semaphore(size)
        self._at_hand: Connection | None = None
        self._waiting = 0
        #: A connection that was taken from the pool before this time must go back to it.
        self._recalled_at = 0.0
        pool = self

        class ReportingConnection(Connection):
            @classmethod
            async def connect(cls, conninfo: str = "", **kwargs: Any) -> Self:
                try:
                    connection = await super().connect(conninfo, **kwargs)
                except psycopg.Error as error:
                    pool._failure = error
                    raise
                pool._failure = None
                return connection

        self._pool: AsyncConnectionPool[Any] = AsyncConnectionPool(
            connection_class=ReportingConnection,
            kwargs=self._settings,
            min_size=0,  # With 1, the first loan would open a second connection while the first is being made.
            max_size=size,
            # The caller decides for how long to try again. The pool's own pauses would grow to minutes.
            reconnect_timeout=0,
            name=_NAME,
            open=False,
        )

    async def open(self) -> None:
        await self._pool.open()

    async def close(self) -> None:
        await self._recall()
        await self._pool.close()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """A transaction that the block leaves open is rolled back."""
        task = asyncio.current_task()
        assert task is not None
        async with self._turns:
            cancellations = task.cancelling()
            connection = await self._borrow()
            try:
                # The pool waits with `wait_for`, which in Python 3.11 drops a cancellation that comes with the result.
                if task.cancelling() > cancellations:
                    raise asyncio.CancelledError
                yield connection
            except Exception as error:
                # The driver can trip over a server's last words, as with a ValueError at the end of a COPY.
                if connection.broken and not getattr(error, "sqlstate", None):
                    raise psycopg.OperationalError("the connection was lost") from error
                raise
            finally:
                await self._give_back(connection)

    async def replace_connections(self) -> None:
        """Closes those that are idle now, and the others when they are given back."""
        await self._recall()
        await self._pool.drain()

    async def ask_on_new_connection(self, sql: str) -> list[Any]:
        """Runs one query on a connection that is opened for it, beside those of the pool."""
        async with await psycopg.AsyncConnection.connect(**self._settings) as connection:
            return await (await connection.execute(sql, binary=True)).fetchall()

    async def _borrow(self) -> Connection:
        connection, self._at_hand = self._at_hand, None
        if connection is not None:
            return connection
        self._waiting += 1
        try:
            while True:
                try:
                    taken: Connection = await self._pool.getconn(_SECONDS_BETWEEN_LOOKS)
                    taken.taken_at = time.monotonic()
                    return taken
                except PoolTimeout:
                    if self._failure is not None:
                        raise copy.copy(self._failure) from None  # A copy, or its traceback would grow with each raise.
        finally:
            self._waiting -= 1

    async def _give_back(self, connection: Connection) -> None:
        status = connection.pgconn.transaction_status
        is_fresh = connection.taken_at > max(self._recalled_at, time.monotonic() - _SECONDS_KEPT_AT_HAND)
        if status == TransactionStatus.IDLE and is_fresh and self._at_hand is None and not self._waiting:
            self._at_hand = connection
            return
        try:
            if connection.broken:  # Idle connections die together.
                await self.replace_connections()
            elif status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
                await connection.rollback()
        finally:
            await self._pool.putconn(connection)

    async def _recall(self) -> None:
        """Has every connection go back to psycopg's pool: the one at hand now, and the others when their loans end."""
        self._recalled_at = time.monotonic()
        connection, self._at_hand = self._at_hand, None
        if connection is not None:
            await self._pool.putconn(connection)
