"""The connection to PostgreSQL: transactions, retries, and the driver's errors as ours."""

import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import psycopg
from psycopg import errors

from reasoning_memory import AuthenticationError, InvalidInputError, StorageError, UnavailableError
from reasoning_memory.backend import check_timeout, retrying

from ._batch_limit import BatchLimit
from ._errors import is_conflict, is_outage, is_refused_login, reason_of
from ._pool import Pool
from ._session import Session, quoted
from ._stalls import SECONDS_TO_STALL, Watchdog, allow_stall
from ._url import CONNECT_SECONDS, read_url

T = TypeVar("T")
Work = Callable[[Session], Awaitable[T]]

_SECONDS_TO_RETRY_CONFLICT = 60
# A statement can time out merely because it waits for a client that has stopped.
_SECONDS_TO_RETRY_TIMEOUT = 3 * SECONDS_TO_STALL
_SECONDS_BETWEEN_LOOKS_AT_READ_ONLY = 5
_REFUSES_WRITES = "current_setting('transaction_read_only')::bool"
# Compiling a query takes longer than any of ours runs.
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off"
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off"


class Server:
    """Any work may run twice, since a commit can succeed and its reply be lost."""

    def __init__(self, url: str, password: str | None, timeout: float, read_only: bool, connections: int) -> None:
        if not isinstance(connections, int) or connections < 1:
            raise InvalidInputError(f"connections must be a whole number, 1 or more, not {connections!r}.")
        self._timeout = check_timeout(timeout)
        options, self.schema = read_url(url, password)
        #: This client never writes.
        self.read_only = read_only
        #: The server was read-only when last asked. That can end, as after a failover.
        self.refuses_writes = False
        self._asked_at = time.monotonic()
        self._has_been_writable = False
        #: False for a store of an older format that is opened read-only, and so is not upgraded.
        self.has_current_format = True
        #: What `Session` puts into statements.
        self.schemas = {"$store": quoted(self.schema)}
        self.role = ""
        host = options.get("host") or os.environ.get("PGHOST") or "its default address"
        self.label = f"PostgreSQL at {host}" + (f":{options['port']}" if options.get("port") else "")
        self._has_answered = False
        self._pool = Pool(options, connections)
        self._watchdog = Watchdog(self._pool)
        self._batch_limit = BatchLimit()

    async def connect(self) -> None:
        """Makes the first contact."""
        await self._pool.open()
        ((self.role, refuses_writes, encoding),) = await self.read_once(
            lambda db: db.rows(f"SELECT current_user, {_REFUSES_WRITES}, getdatabaseencoding()")
        )
        self._has_answered = True
        self._note_whether_read_only(refuses_writes)
        if encoding != "UTF8":
            raise StorageError(
                f"The database on {self.label} has the encoding {encoding}, which cannot hold every text. "
                "Use one that is made by: CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0;"
            )

    async def read_once(self, work: Work[T]) -> T:
        """For work of one statement, which needs no transaction around it."""
        return await self._run(work, begin=None)

    async def read(self, work: Work[T], settings: Sequence[str] = ()) -> T:
        """Several statements that see the store as of one moment. Each of the settings is "name = value"."""
        return await self._run(work, "; SET LOCAL ".join([_BEGIN_READ, *settings]))

    async def write_once(self, work: Work[T]) -> T:
        """For work in which only one statement writes, which needs no transaction around it."""
        return await self._write(work, begin=None)

    async def write(self, work: Work[T]) -> T:
        """Several statements as one transaction. Each sees all that was committed before it began."""
        return await self._write(work, _BEGIN_WRITE)

    async def close(self) -> None:
        await self._watchdog.close()
        await self._pool.close()

    async def _write(self, work: Work[T], begin: str | None) -> T:
        if self.read_only:
            raise StorageError(f"{self.label} was opened with read_only=True, so nothing can be written.")
        if not self.has_current_format:
            raise StorageError(
                f"The store on {self.label} has an older format, and the server was read-only when this client "
                "connected. Connect again to upgrade it."
            )
        if self.refuses_writes:
            await self._ask_whether_read_only()
        with self._watchdog.watching():
            result = await self._run(work, begin)
        self._note_whether_read_only(False)
        return result

    def _note_whether_read_only(self, refuses_writes: bool) -> None:
        self.refuses_writes, self._asked_at = refuses_writes, time.monotonic()
        self._has_been_writable = self._has_been_writable or not refuses_writes

    async def _ask_whether_read_only(self) -> None:
        """On a new connection, since an old one keeps the server and the settings that it began with."""
        self._asked_at = time.monotonic()
        with suppress(psycopg.Error):  # The operation that follows reports a server that is away.
            ((refuses_writes,),) = await self._pool.ask_on_new_connection(f"SELECT {_REFUSES_WRITES}")
            if not refuses_writes:
                await self._pool.replace_connections()
            self._note_whether_read_only(refuses_writes)

    async def _run(self, work: Work[T], begin: str | None) -> T:
        could_write = self.refuses_writes and not self.read_only
        if could_write and time.monotonic() - self._asked_at >= _SECONDS_BETWEEN_LOOKS_AT_READ_ONLY:
            await self._ask_whether_read_only()
        try:
            return await retrying(lambda: self._attempt(work, begin), self._patience, has_answered=self._has_answered)
        except psycopg.Error as error:
            raise self._translate(error) from error

    async def _attempt(self, work: Work[T], begin: str | None) -> T:
        """Starts over after a stall, or a batch that was too large. Neither is an outage, or uses up patience."""
        seconds_to_stall = SECONDS_TO_STALL
        while True:
            session = began = None
            try:
                async with self._pool.connection() as connection:
                    session = Session(connection, self.schemas, self._batch_limit.rows)
                    if begin is None:
                        return await work(session)
                    began = time.monotonic()
                    await session.script(f"{begin}; {allow_stall(seconds_to_stall)}")
                    result = await work(session)
                    await connection.commit()
                    return result
            except errors.QueryCanceled:
                if session is None or session.batch_size <= 1:
                    raise
                self._batch_limit.shrink(session.batch_size)
            except errors.ReadOnlySqlTransaction:
                self._note_whether_read_only(True)
                await self._pool.replace_connections()
                raise
            except psycopg.Error as error:
                if began is None or time.monotonic() - began < seconds_to_stall or not is_outage(error):
                    raise
                seconds_to_stall *= 2  # So that a client that is merely slow gets through in the end.

    def _patience(self, error: Exception) -> float:
        if is_outage(error):
            return self._timeout if self._has_answered else min(self._timeout, CONNECT_SECONDS)
        if isinstance(error, errors.ReadOnlySqlTransaction | errors.DiskFull):
            return self._timeout if self._has_been_writable else 0  # A replica is not worth waiting for.
        if isinstance(error, errors.QueryCanceled):
            return min(self._timeout, _SECONDS_TO_RETRY_TIMEOUT)
        return _SECONDS_TO_RETRY_CONFLICT if is_conflict(error) else 0

    def _translate(self, error: psycopg.Error) -> Exception:
        reason = reason_of(error)
        if is_refused_login(error):
            return AuthenticationError(
                f"{self.label} refused the login: {reason}. Give the password in the URL, PGPASSWORD or ~/.pgpass."
            )
        if isinstance(error, errors.UniqueViolation) and error.diag.constraint_name in ("steps_pkey", "calls_pkey"):
            return InvalidInputError("A step or call has an id that belongs to another trace.")
        if isinstance(error, errors.InsufficientPrivilege):
            schema, role = quoted(self.schema), quoted(self.role)
            rights = "SELECT" if self.read_only else "SELECT, INSERT, UPDATE, DELETE"
            return StorageError(
                f"{self.label} refused: {reason}. Have the schema's owner run: GRANT USAGE ON SCHEMA {schema} TO "
                f"{role}; GRANT {rights} ON ALL TABLES IN SCHEMA {schema} TO {role};"
            )
        if isinstance(error, errors.ReadOnlySqlTransaction):
            return UnavailableError(
                f"{self.label} is itself read-only, as a replica is, or during a failover: {reason}"
            )
        if isinstance(error, errors.QueryCanceled):
            return UnavailableError(
                f"{self.label} gave up: {reason}. If statement_timeout is too short for this work, raise it for the "
                "role, or add options=-cstatement_timeout=0 to the URL."
            )
        if isinstance(error, errors.DiskFull):
            return UnavailableError(f"{self.label} has no room left: {reason}")
        if is_outage(error) or is_conflict(error):
            return UnavailableError(f"Cannot reach {self.label}; it is down or unavailable: {reason}")
        return StorageError(f"{self.label} failed: {reason}")
