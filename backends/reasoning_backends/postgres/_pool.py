"""Lends connections. psycopg's pool connects in the background, so this brings its failures to whoever waits."""

import asyncio
import copy
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self

import psycopg
from psycopg.pq import TransactionStatus
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from ._values import ADAPTERS

_SECONDS_BETWEEN_LOOKS = 0.2
_NAME = "reasoning-memory"


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Our pool would warn of every lost connection and failed attempt to connect. The caller gets the error."""
    is_ours = any(value == _NAME or type(value).__module__ == __name__ for value in record.args or ())
    return record.levelno != logging.WARNING or not is_ours


logging.getLogger("psycopg.pool").addFilter(_is_worth_logging)


class Pool:
    """At most `size` connections, none of which keeps a setting, a lock or a prepared statement between loans."""

    def __init__(self, options: dict[str, Any], size: int) -> None:
        self._settings: dict[str, Any] = options | {"autocommit": True, "prepare_threshold": None, "context": ADAPTERS}
        self._failure: psycopg.Error | None = None
        self._turns = asyncio.Semaphore(size)
        pool = self

        class Connection(psycopg.AsyncConnection[Any]):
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
            connection_class=Connection,
            kwargs=self._settings,
            min_size=1,
            max_size=size,
            # The caller decides for how long to try again. The pool's own pauses would grow to minutes.
            reconnect_timeout=0,
            name=_NAME,
            open=False,
        )

    async def open(self) -> None:
        await self._pool.open()

    async def close(self) -> None:
        await self._pool.close()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[psycopg.AsyncConnection[Any]]:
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
        await self._pool.drain()

    async def ask_on_new_connection(self, sql: str) -> list[Any]:
        """Runs one query on a connection that is opened for it, beside those of the pool."""
        async with await psycopg.AsyncConnection.connect(**self._settings) as connection:
            return await (await connection.execute(sql, binary=True)).fetchall()

    async def _borrow(self) -> psycopg.AsyncConnection[Any]:
        while True:
            try:
                connection: psycopg.AsyncConnection[Any] = await self._pool.getconn(_SECONDS_BETWEEN_LOOKS)
                return connection
            except PoolTimeout:
                if self._failure is not None:
                    raise copy.copy(self._failure) from None  # A copy, or its traceback would grow with each raise.

    async def _give_back(self, connection: psycopg.AsyncConnection[Any]) -> None:
        try:
            if connection.broken:  # Idle connections die together.
                await self._pool.drain()
            elif connection.pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
                await connection.rollback()
        finally:
            await self._pool.putconn(connection)
