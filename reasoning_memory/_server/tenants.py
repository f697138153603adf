"""The stores that a file of tokens names. Each is opened by itself, so one that is away holds up no other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from .._model.errors import describe
from .._store import local
from .._store.store import Store
from .receiver.limits import Limits
from .refusals import refuse
from .roles import allows
from .store_urls import server_of, shown, url_to_open, user_of
from .tenant import SPANS_PATH, Tenant
from .tokens import Grant, Grants, TokenFile, TokenFileError

logger = logging.getLogger("reasoning_memory")

OpenStore = Callable[[str], Awaitable[Store]]

_SECONDS_BETWEEN_TRIES = 1
_SECONDS_TO_CLOSE = 4


@dataclass(eq=False)
class _OpenStore:
    tenant: Tenant
    #: The backend's name, its location and its server. A cloned server's store has the same location as the original.
    place: tuple[str, str, str]
    #: Tokens that log in as different database users share no connections, since their rights may differ.
    user: str
    #: The entry in the file whose password its connections use.
    opened_by: str
    requests: int = 0
    is_idle: asyncio.Event = field(default_factory=asyncio.Event)
    is_closing: bool = False


class _Failure(NamedTuple):
    at: float
    reason: str


#: An attempt to open a store, which gives None if it failed.
_Opening = asyncio.Task[_OpenStore | None]


class Tenants:
    """Gives each request to the tenant of its token. `watch` must be under way for stores to be closed."""

    def __init__(self, file: TokenFile, open_store: OpenStore, limits: Limits) -> None:
        self._file, self._open_store, self._limits = file, open_store, limits
        self._file_problem = ""
        self._stores: list[_OpenStore] = []
        # These two are by the store's entry in the file. Several entries may lead to one open store.
        self._openings: dict[str, _Opening] = {}
        self._failures: dict[str, _Failure] = {}
        self._closings: set[asyncio.Task[None]] = set()

    def grants(self) -> Grants | None:
        """The tokens as the file has them now. None if it cannot be read, since it may have revoked any of them."""
        try:
            grants = self._file.read()
        except TokenFileError as error:
            if str(error) != self._file_problem:
                logger.warning("Every token is refused until this is mended. %s", error)
            self._file_problem = str(error)
            return None
        if self._file_problem:
            logger.warning("The tokens in %s can be read again.", self._file.path)
            self._file_problem = ""
        return grants

    async def serve(self, grant: Grant, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers a request that came with this grant's token."""
        store = await self._store_for(grant.store)
        if store is None:
            reason = "This token's store cannot be opened. The server's log says why."
            await refuse(Request(scope), 503, reason)(scope, receive, send)
            return
        if scope["path"] == SPANS_PATH:
            store = self._receiver_of(store) or store
        store.requests += 1
        store.is_idle.clear()
        try:
            await store.tenant(scope, receive, send)
        finally:
            store.requests -= 1
            if not store.requests:
                store.is_idle.set()

    async def is_ready(self, grant: Grant | None) -> bool:
        """Whether the grant's store answers. With no grant, whether any does: one that is away must not stop all."""
        if (grants := self.grants()) is None:
            return False
        entries = {grant.store} if grant else {each.store for each in grants.all}
        questions = [asyncio.create_task(self._answers(entry)) for entry in entries]
        try:
            for answer in asyncio.as_completed(questions):
                if await answer:
                    return True
            return not entries
        finally:
            for question in questions:
                question.cancel()

    async def watch(self) -> None:
        """Opens each new store, so that its waiting spans time out, and closes those that no token names any more."""
        while True:
            if grants := self.grants():
                entries = {grant.store for grant in grants.all}
                for store in [store for store in self._stores if store.opened_by not in entries]:
                    self._retire(store)
                self._openings = {entry: task for entry, task in self._openings.items() if not _is_spent(task)}
                for entry in entries - self._openings.keys():
                    self._start_opening(entry)
                for entry in self._openings.keys() - entries:
                    if self._openings[entry].done():
                        del self._openings[entry]
                        self._failures.pop(entry, None)
            await asyncio.sleep(self._limits.sweep_interval)

    async def aclose(self) -> None:
        """Closes every store, once its requests are answered."""
        for opening in self._openings.values():
            opening.cancel()
        await asyncio.gather(*self._openings.values(), return_exceptions=True)
        for store in list(self._stores):
            self._retire(store)
        await asyncio.gather(*self._closings, return_exceptions=True)

    async def _answers(self, entry: str) -> bool:
        store = await self._store_for(entry)
        return store is not None and await store.tenant.answers()

    async def _store_for(self, entry: str) -> _OpenStore | None:
        """None if it cannot be opened. Requests that come during an attempt, or just after one, share its result."""
        while True:
            opening = self._openings.get(entry)
            if opening is None or _is_spent(opening) or self._may_try_again(entry, opening):
                opening = self._start_opening(entry)
            store = await asyncio.shield(opening)
            if store is None or not store.is_closing:
                return store

    def _may_try_again(self, entry: str, opening: _Opening) -> bool:
        has_failed = opening.done() and opening.result() is None
        return has_failed and monotonic() > self._failures[entry].at + _SECONDS_BETWEEN_TRIES

    def _start_opening(self, entry: str) -> _Opening:
        opening = self._openings[entry] = asyncio.create_task(self._try_to_open(entry))
        return opening

    async def _try_to_open(self, entry: str) -> _OpenStore | None:
        grants = self.grants()
        tokens = [grant for grant in grants.all if grant.store == entry] if grants else []
        try:
            store = await self._open(entry)
        except Exception as error:  # Whatever a backend raises is that tenant's trouble alone.
            if entry not in self._failures or self._failures[entry].reason != describe(error):
                names = ", ".join(grant.name for grant in tokens)
                logger.warning("The store of %s (%s) cannot be opened. %s", names, shown(entry), describe(error))
            self._failures[entry] = _Failure(monotonic(), describe(error))
            return None
        if self._failures.pop(entry, None):
            logger.warning("The store %s is open now.", shown(entry))
        # A store that is only read may have a database user that cannot write.
        if any(allows(grant.role, "write") for grant in tokens) and not self._receiver_of(store):
            await store.tenant.try_to_receive()
        return store

    async def _open(self, entry: str) -> _OpenStore:
        """Only the store itself can tell that two URLs name it, so a second connection may be made and dropped."""
        url = url_to_open(entry, self._file.folder)
        opened = await self._open_store(url)
        try:
            info = local.info_of(opened)
            place, user = (info.name, info.location, server_of(url)), user_of(url)
            same = next((store for store in self._stores if (store.place, store.user) == (place, user)), None)
            if same is None:
                tenant = Tenant(opened, url, self._limits, label=f"{shown(entry)}: ")
                self._stores.append(new := _OpenStore(tenant, place, user, entry))
                new.is_idle.set()
                return new
        except Exception:
            await opened.close()
            raise
        await opened.close()
        return same

    def _receiver_of(self, store: _OpenStore) -> _OpenStore | None:
        """The one that has the store's file of waiting spans, whichever database user it logged in as."""
        of_same_place = (other for other in self._stores if other.place == store.place)
        return next((other for other in of_same_place if other.tenant.receiver.has_file), None)

    def _retire(self, store: _OpenStore) -> None:
        """Other entries that led to it open the store again, with their own passwords."""
        store.is_closing = True
        self._stores.remove(store)
        task = asyncio.create_task(_close(store))
        self._closings.add(task)
        task.add_done_callback(self._closings.discard)


def _is_spent(opening: _Opening) -> bool:
    """Whether it gave a store that has since been retired."""
    store = opening.result() if opening.done() else None
    return store is not None and store.is_closing


async def _close(store: _OpenStore) -> None:
    await store.is_idle.wait()
    try:
        # Closing makes the vectors that are missing. If that is slow, or the store is away, the next search does it.
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit, store.tenant.store:
                await store.tenant.aclose()
                limit.reschedule(asyncio.get_running_loop().time() + _SECONDS_TO_CLOSE)
    except Exception as error:
        logger.warning("The store %s was not closed cleanly. %s", shown(store.opened_by), describe(error))
