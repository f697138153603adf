"""`reasoning-memory serve`: the viewer, the API, MCP and the receiver on one port, behind one gate."""

import asyncio
import signal
import socket
import sys
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from .._model.errors import ReasoningMemoryError
from .._runtime.urls import full_url, sqlite_path
from .._store.store import Store
from .gate import Gate, LoopbackGate, OneStore
from .receiver.limits import Limits
from .receiver.receiver import SpanFileInUseError
from .tenant import Tenant
from .tenants import OpenStore, Tenants
from .tokens import TokenFile

# Under the 30 seconds after which Kubernetes kills a process.
_SECONDS_TO_FINISH = 25
_MOST_THREADS = 256


@asynccontextmanager
async def team_app(store: Store, url: str | None, token: str | None, limits: Limits) -> AsyncIterator[ASGIApp]:
    """The server of one store as an ASGI app, while the block lasts. `url` is the one that opened the store."""
    async with aclosing(Tenant(store, url, limits)) as tenant:
        try:
            await tenant.receiver.start()
        except SpanFileInUseError:
            # Several servers are of use on a database server. On one file, a second is most likely a mistake.
            if sqlite_path(full_url(url)):
                raise
            await tenant.try_to_receive()
        yield LoopbackGate(tenant) if token is None else Gate(OneStore(tenant, token))


@asynccontextmanager
async def tenants_app(file: TokenFile, open_store: OpenStore, limits: Limits) -> AsyncIterator[ASGIApp]:
    """The server of every store that the file names, as an ASGI app, while the block lasts.

    Raises:
        TokenFileError: The file cannot be read to begin with.
    """
    file.read()
    async with aclosing(Tenants(file, open_store, limits)) as tenants:
        watching = asyncio.create_task(tenants.watch())
        try:
            yield Gate(tenants)
        finally:
            watching.cancel()
            await asyncio.wait([watching])


async def run_server(make_app: AbstractAsyncContextManager[ASGIApp], host: str, port: int, access: str) -> None:
    """Serves until Ctrl-C or SIGTERM, and then finishes the requests under way. `access` says who may use it."""
    _make_room_for_many_stores()
    with _listen(host, port) as listener:
        async with make_app as app:
            server = http_server(app)
            # Once it has stopped, uvicorn raises the signal again, which would end the process with the store open.
            signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
            address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            print(
                f"Viewer:         {address}/\nStore:          memory+{address}\nMCP:            {address}/mcp\n"
                f"OpenTelemetry:  OTEL_EXPORTER_OTLP_ENDPOINT={address}\n{access} Ctrl-C stops the server.",
                flush=True,
            )
            await server.serve([listener])


def http_server(app: ASGIApp) -> uvicorn.Server:
    """It logs no requests, whose paths hold what people searched for."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        # Longer than the pause between an exporter's batches, which would otherwise meet a closing connection.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    return uvicorn.Server(config)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ReasoningMemoryError(f"Cannot listen on {host} port {port}; see --host and --port. {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _make_room_for_many_stores() -> None:
    # Looking up the name of a host that is away takes a thread for long, and spans are decoded in the same pool.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
    if sys.platform != "win32":
        import resource

        # Each store keeps about ten files open, and the usual limit is 1,024.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
