"""A versioned SQLite file served by a thread. The embedded store and the NAMS ledger are both kept in one."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable
from typing import Self, TypeVar

from .._runtime import forking
from .._runtime.sqlite_connection import MEMORY, Connection, FileFormat
from .._runtime.sqlite_errors import read_only_error
from .._runtime.threads import Worker

__all__ = ["IN_LIST", "MEMORY", "FileFormat", "SqliteFile", "list_parameter"]

T = TypeVar("T")

#: Takes `list_parameter(values)`: one statement serves any number of values.
IN_LIST = "IN (SELECT value FROM json_each(?))"


def list_parameter(values: Iterable[object]) -> tuple[str]:
    """The parameters of a statement whose one placeholder is in `IN_LIST`."""
    return (json.dumps(list(values), default=str),)


class SqliteFile:
    """One connection, used only by its own thread. Every method raises SQLite's errors as kinds of `StorageError`.

    It is safe across `fork`. A second after the last write, and at exit, the file holds everything without its log.

    Args:
        path: The file, or `MEMORY`.
        format: What the file must be.
        timeout: How many seconds a write waits for another process's.
        read_only: True neither creates, upgrades nor changes the file.
    """

    def __init__(self, path: str, format: FileFormat, timeout: float, read_only: bool = False) -> None:
        self.path = path if path == MEMORY else os.path.realpath(path)
        self._connection = Connection(self.path, format, timeout, read_only)
        self._worker = Worker(
            "reasoning-memory-sqlite", self._connection.put_away, self._connection.take_out, self._connection.settle
        )

    @property
    def read_only(self) -> bool:
        """Whether that was asked for, or the file or its folder cannot be written."""
        return self._connection.read_only

    async def open(self) -> Self:
        """Creates or upgrades the file. Raises `StorageFormatError` if it is of another kind, or newer."""
        try:
            await self._run(lambda db: None)
        except BaseException:
            await self.close()
            raise
        return self

    async def read(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Runs `job` in one read transaction, and gives its result. On a read-only file it may be run again."""

        def transaction(db: sqlite3.Connection) -> T:
            with db:
                db.execute("BEGIN")
                return job(db)

        return await self._run(transaction)

    async def write(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Runs `job` in one write transaction, and gives its result. If it raises, nothing is written."""
        if self.read_only:
            raise read_only_error(self.path)

        def transaction(db: sqlite3.Connection) -> T:
            with db:
                db.execute("BEGIN IMMEDIATE")
                result = job(db)
            if log := self._connection.log:
                log.after_write(db)
            return result

        return await self._run(transaction)

    async def outside_transaction(self, *statements: str) -> None:
        """Runs statements that no transaction can hold, such as VACUUM."""
        await self._run(lambda db: [db.execute(statement).fetchall() for statement in statements])

    async def empty_log(self) -> None:
        """Empties the write-ahead log, which still holds deleted text. If a reader prevents it, that is done later."""
        if log := self._connection.log:
            await self._run(log.after_delete)

    async def close(self) -> None:
        """Closes the connection once the jobs before it have run, and ends the thread."""
        closed = self._worker.run(self._connection.close)
        self._worker.stop()
        await closed

    async def _run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        def run() -> T:
            try:
                return self._connection.use(job)
            finally:
                if forking.exiting():  # An exit handler is writing, after ours has run.
                    self._connection.put_away()

        return await self._worker.run(run)
