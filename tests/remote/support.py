"""One HTTP server for all these tests, on a thread of its own. Each store that it serves has a path prefix."""

import asyncio
import socket
from contextlib import AsyncExitStack, contextmanager, nullcontext
from uuid import uuid4

from anyio.from_thread import start_blocking_portal

from reasoning_memory import connect
from reasoning_memory._server.api import build_api
from reasoning_memory._server.app import http_server, team_app
from reasoning_memory._server.receiver.limits import Limits
from reasoning_memory._server.roles import ROLE_KEY
from tests.server.support import TOKEN


class Servers:
    def __enter__(self):
        self._apps, self._stacks = {}, {}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._address = f"memory+http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._thread = start_blocking_portal()
        self._portal = self._thread.__enter__()
        self._server = http_server(self)
        self._server.capture_signals = nullcontext
        self._serving = self._portal.start_task_soon(self._server.serve, [self._listener])
        return self

    def __exit__(self, *exc_info):
        self._server.should_exit = True
        self._serving.result()
        self._thread.__exit__(None, None, None)

    async def __call__(self, scope, receive, send):
        """Takes the prefix off, as a proxy does."""
        _, prefix, path = scope["path"].split("/", 2)
        await self._apps[prefix](scope | {"path": f"/{path}"}, receive, send)

    @contextmanager
    def for_one_test(self):
        """Gives `start(url, app=None, role=None, **options of connect)`, which gives a future of the new URL."""
        started = []

        def start(url, **options):
            started.append(prefix := uuid4().hex)
            return self._portal.start_task_soon(self._start, prefix, url, options)

        try:
            yield start
        finally:
            for prefix in started:
                self.stop(prefix).result()

    def stop(self, url):
        """Closes the store that is served there. Gives a future."""
        stack = self._stacks.pop(url.rpartition("/")[2], AsyncExitStack())
        return self._portal.start_task_soon(stack.aclose)

    async def _start(self, prefix, url, options):
        role, app = options.pop("role", None), options.pop("app", None)
        stack = self._stacks[prefix] = AsyncExitStack()
        store = await stack.enter_async_context(connect(url, **{"embedder": None} | options))
        if role:
            app = _with_role(build_api(store), role)
        # Its waiting spans are kept in memory, so that several of these can share a store.
        self._apps[prefix] = app or await stack.enter_async_context(team_app(store, ":memory:", TOKEN, Limits()))
        return f"{self._address}/{prefix}"


def _with_role(app, role):
    async def gate(scope, receive, send):
        await app(scope | {ROLE_KEY: role}, receive, send)

    return gate


class OnThisLoop:
    """An embedder for a server on another thread, which does its work on the loop of the test that made it."""

    def __init__(self, embedder):
        self._embedder, self._loop = embedder, asyncio.get_running_loop()
        self.name, self.dimensions = embedder.name, embedder.dimensions

    async def embed(self, texts):
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._embedder.embed(texts), self._loop))


def through(proxy):
    """The URL of a `Proxy`, without the empty user that it is given for a database."""
    return proxy.url.replace("//@", "//")
