"""The connection to Neo4j: its URL, retries, and the driver's errors as ours."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar
from urllib.parse import unquote, urlsplit

import neo4j
from neo4j import exceptions as driver_errors

from reasoning_memory import AuthenticationError, InvalidInputError, StorageError, UnavailableError
from reasoning_memory.backend import check_timeout, one_line, retrying

T = TypeVar("T")

_CONNECT_SECONDS = 4
_SECONDS_TO_RETRY_CONFLICT = 60
_SECONDS_FOR_INDEX_AT_FIRST = 2
_CONNECTIONS = 32
# Firewalls and load balancers drop an idle connection without a word.
_IDLE_SECONDS_BEFORE_CHECK = 30
# Aura closes a connection after an hour, and advises renewing it within 50 minutes.
_SECONDS_BEFORE_RENEWAL = 45 * 60
_REFUSED_WRITE = ("Statement.AccessMode", "Security.Forbidden")
_INDEX_IN_THE_WAY = ("Schema.IndexAlreadyExists", "Schema.IndexWithNameAlreadyExists")
# Lost races that the server does not class as transient. A second attempt sees what the winner did.
_RACES = ("Statement.EntityNotFound", "Schema.EquivalentSchemaRuleAlreadyExists", *_INDEX_IN_THE_WAY)


class IdTakenError(InvalidInputError):
    """A uniqueness constraint refused the write."""


class IndexInUseError(StorageError):
    """An index cannot be dropped, because a constraint owns it."""


class RunCypher(Protocol):
    """Runs one Cypher statement and gives its rows."""

    async def __call__(self, cypher: str, /, **parameters: Any) -> list[Any]: ...


class Server:
    """Everything goes to a cluster's leader, so each client reads every write that has returned.

    A read-only client may be served by any member, once that has all that the leader had at `connect`.
    """

    def __init__(self, url: str, username: str | None, password: str | None, timeout: float, read_only: bool) -> None:
        self._timeout = check_timeout(timeout)
        scheme, _, rest = url.partition("://")
        # Split by hand at the last @, so that no part of an unescaped password can be taken for the host.
        credentials, _, place = rest.rpartition("@")
        url_user, _, url_password = map(unquote, credentials.partition(":"))
        try:
            parts = urlsplit(f"//{place}")
            host, port = parts.hostname, parts.port or 7687
        except ValueError:
            host = None
        if not host or parts.query:
            raise InvalidInputError(f"A Neo4j URL has the form {scheme}://user:password@host:port/database.")
        self.address = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
        self.database = unquote(parts.path.strip("/")) or None
        self._user = username or url_user or os.environ.get("NEO4J_USERNAME") or "neo4j"
        password = password or url_password or os.environ.get("NEO4J_PASSWORD")
        self.read_only = read_only
        #: Whether queries may name our indexes. A graph that is opened read-only can lack them.
        self.has_our_indexes = True
        self._session_options: dict[str, Any] = {}
        self._has_answered = False
        self._running: set[asyncio.Task[Any]] = set()
        self._turns = asyncio.Semaphore(_CONNECTIONS)
        self._auth = neo4j.basic_auth(self._user, password) if password else None
        self._driver = self._new_driver()

    def _new_driver(self) -> neo4j.AsyncDriver:
        return neo4j.AsyncGraphDatabase.driver(
            self.address,
            auth=self._auth,
            connection_timeout=_CONNECT_SECONDS,
            connection_acquisition_timeout=_CONNECT_SECONDS + 1,
            liveness_check_timeout=_IDLE_SECONDS_BEFORE_CHECK,
            max_connection_lifetime=_SECONDS_BEFORE_RENEWAL,
            notifications_min_severity="OFF",
            telemetry_disabled=True,
        )

    async def connect(self) -> str:
        """Makes the first contact, and gives the database's id."""

        async def ask(session: neo4j.AsyncSession) -> tuple[Any, neo4j.Bookmarks]:
            rows = await _runner(session)("CALL db.info() YIELD name, id RETURN name, id")
            return rows[0], await session.last_bookmarks()

        # Naming the database spares each later session a round trip to look it up.
        (self.database, database_id), bookmarks = await self._detached(ask)
        if self.read_only:  # The server itself then refuses every write.
            self._session_options = {"default_access_mode": neo4j.READ_ACCESS, "bookmarks": bookmarks}
        self._has_answered = True
        return str(database_id)

    async def run(self, cypher: str, /, **parameters: Any) -> list[Any]:
        """One statement as its own transaction, in one round trip. It must be safe to run twice."""
        return await self._detached(lambda session: _runner(session)(cypher, **parameters))

    async def transact(self, work: Callable[[RunCypher], Awaitable[T]]) -> T:
        """Several statements as one transaction. `work` must be safe to run twice."""

        async def attempt(session: neo4j.AsyncSession) -> T:
            async with await session.begin_transaction() as transaction:
                return await work(_runner(transaction))

        return await self._detached(attempt)

    async def create_constraint(self, cypher: str) -> bool:
        """False if an index is in the way, such as that of the same constraint while another client makes it.

        There is no time limit, since a cancelled constraint can leave its index behind.
        """

        async def attempt(session: neo4j.AsyncSession) -> bool:
            try:
                await _runner(session)(cypher)
            except driver_errors.ClientError as error:
                if _code(error).endswith(_INDEX_IN_THE_WAY):
                    return False
                raise
            return True

        return await self._detached(attempt)

    async def change_index(self, cypher: str, seconds: float = _SECONDS_FOR_INDEX_AT_FIRST) -> None:
        """Creates or drops an index, under a time limit that doubles until it is enough.

        The change waits for open transactions, and new ones queue behind it. On 5.26 an open one can in turn wait for
        a query plan that a queued one is making. The server does not see that deadlock, and it exempts schema changes
        from transaction timeouts. Cancelling drops the connection, which does end the change.
        """

        async def done_in_time(run: RunCypher) -> bool:
            try:
                await asyncio.wait_for(run(cypher), seconds)
            except TimeoutError:
                return False
            return True

        while not await self.transact(done_in_time):
            await asyncio.sleep(seconds)  # The writers that queued get as long a turn.
            seconds *= 2

    async def close(self) -> None:
        if self._running:
            for stuck in (await asyncio.wait(self._running, timeout=_CONNECT_SECONDS))[1]:
                stuck.cancel()
        await self._driver.close()

    async def _detached(self, attempt: Callable[[neo4j.AsyncSession], Awaitable[T]]) -> T:
        """Goes on if the caller is cancelled: the driver, cancelled while it connects, leaks the socket."""
        return await asyncio.shield(self._start(self._retrying(attempt)))

    def _start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # Marks it as seen, for when its caller has gone.

    async def _retrying(self, attempt: Callable[[neo4j.AsyncSession], Awaitable[T]]) -> T:
        async def in_turn() -> T:
            async with self._turns:
                return await self._once(attempt)

        try:
            return await retrying(in_turn, self._patience, has_answered=self._has_answered)
        except (driver_errors.Neo4jError, driver_errors.DriverError, OSError) as error:
            raise self._translate(error) from error

    async def _once(self, attempt: Callable[[neo4j.AsyncSession], Awaitable[T]]) -> T:
        driver = self._driver
        try:
            async with driver.session(database=self.database, **self._session_options) as session:
                return await attempt(session)
        except driver_errors.ConnectionAcquisitionTimeoutError:
            if driver is self._driver:
                self._replace_driver()
            raise

    def _replace_driver(self) -> None:
        """Idle connections die together, and the driver would wait seconds for each of them in turn."""
        old_driver, its_users = self._driver, set(self._running)
        self._driver = self._new_driver()

        async def close_when_unused() -> None:
            async with old_driver:
                await asyncio.wait(its_users)

        self._start(close_when_unused())

    def _patience(self, error: Exception) -> float:
        """For how many seconds an attempt that failed like this is repeated."""
        if _is_outage(error):
            return self._timeout if self._has_answered else min(self._timeout, _CONNECT_SECONDS)
        return _SECONDS_TO_RETRY_CONFLICT if _is_conflict(error) else 0

    def _translate(self, error: Exception) -> Exception:
        reason = one_line(error.message if isinstance(error, driver_errors.Neo4jError) else str(error), 300)
        if isinstance(error, driver_errors.AuthError) or _code(error).endswith("AuthenticationRateLimit"):
            return AuthenticationError(
                f"Neo4j at {self.address} refused the password of the user {self._user!r} (authentication failed). "
                "Give it in the URL or in NEO4J_PASSWORD."
            )
        if isinstance(error, driver_errors.ConstraintError):
            return IdTakenError(f"A step or call has an id that belongs to another trace ({reason}).")
        if self.read_only and _code(error).endswith(_REFUSED_WRITE):
            return StorageError(f"Neo4j at {self.address} was opened with read_only=True, so nothing can be written.")
        if _code(error).endswith("Schema.IndexDropFailed"):
            return IndexInUseError(f"Neo4j at {self.address} failed: {reason}")
        if _is_outage(error) or _is_conflict(error):
            return UnavailableError(f"Cannot reach Neo4j at {self.address}; it is down or unavailable: {reason}")
        return StorageError(f"Neo4j at {self.address} failed: {reason}")


def _runner(target: neo4j.AsyncSession | neo4j.AsyncTransaction) -> RunCypher:
    async def run(cypher: str, /, **parameters: Any) -> list[Any]:
        # Pinned, because a database of 2026 may default to Cypher 25.
        result = await target.run(f"CYPHER 5 {cypher}", parameters)
        return [record async for record in result]

    return run


def _code(error: Exception) -> str:
    return getattr(error, "code", None) or ""


def _is_outage(error: Exception) -> bool:
    if isinstance(error, driver_errors.IncompleteCommit | driver_errors.ConnectionAcquisitionTimeoutError):
        return True
    if isinstance(error, driver_errors.DriverError):
        return error.is_retryable()
    return isinstance(error, OSError | driver_errors.DatabaseUnavailable)


def _is_conflict(error: Exception) -> bool:
    return isinstance(error, driver_errors.Neo4jError) and (error.is_retryable() or _code(error).endswith(_RACES))
