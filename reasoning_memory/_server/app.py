"""`reasoning-memory serve`: the viewer, MCP and the receiver on one port, behind one gate."""

import asyncio
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path

import uvicorn
from filelock import FileLock, Timeout
from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.types import ASGIApp

from .._model.errors import ReasoningMemoryError
from .._model.records import Capability
from .._runtime.urls import full_url
from .._store import local
from .._store.handle import StoreHandle
from .._store.store import Store
from ..backend.sqlite_file import MEMORY
from .gate import TOKEN_VARIABLE, Gate
from .mcp.server import build_server
from .receiver.endpoint import Endpoint
from .receiver.limits import Limits
from .receiver.location import span_file_path
from .receiver.recorder import Recorder
from .receiver.span_file import SpanFile
from .receiver.wire import failure
from .sign_in_page import SIGN_IN_PATH
from .viewer.app import SameOriginWrites, build_app

_SECONDS_TO_FINISH = 10


@asynccontextmanager
async def team_app(store: Store, url: str | None, token: str | None, limits: Limits) -> AsyncIterator[ASGIApp]:
    """The whole server as an ASGI app, for as long as the block lasts. `url` is the one that opened the store."""
    handle = StoreHandle(store, None, None)
    # A run is replaced each time that it grows.
    local.require(store, Capability.DELETE, "serve")
    path = span_file_path(url, local.info_of(store))
    async with AsyncExitStack() as stack:
        if path != MEMORY:
            stack.callback(_lock(path).release)
        recorder = Recorder(
            handle, await stack.enter_async_context(aclosing(await SpanFile.open(path, limits))), limits
        )
        recording = asyncio.create_task(recorder.run())
        stack.push_async_callback(asyncio.wait, [recording])
        stack.callback(recording.cancel)

        # Hosts and origins are checked below, once for all three parts.
        mcp = build_server(store)
        unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        mcp_app = mcp.streamable_http_app(stateless_http=True, json_response=True, transport_security=unchecked)
        await stack.enter_async_context(mcp.session_manager.run())
        routes = [
            Route("/v1/traces", Endpoint(recorder, handle.intake, limits).export, methods=["POST"]),
            Route("/v1/{signal:path}", _only_traces, methods=["GET", "POST"]),
            Route("/mcp", mcp_app),
            Route("/mcp/", lambda _: RedirectResponse("/mcp"), methods=["GET", "POST", "DELETE"]),
            # A mistyped token leaves this path in the address bar, so a browser may come back to it.
            Route(SIGN_IN_PATH, lambda _: RedirectResponse("/")),
            Mount("", build_app(store, hosts=["*"], url=full_url(url))),
        ]
        yield Gate(SameOriginWrites(Router(routes)), token)


async def serve_team(store: Store, url: str | None, host: str, port: int, token: str | None, limits: Limits) -> None:
    """Serves until Ctrl-C or SIGTERM."""
    with _listen(host, port) as listener:
        async with team_app(store, url, token, limits) as app:
            address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            access = f"Each needs the token in {TOKEN_VARIABLE}." if token else "They answer this machine alone."
            print(
                f"Viewer:         {address}/\nMCP:            {address}/mcp\n"
                f"OpenTelemetry:  OTEL_EXPORTER_OTLP_ENDPOINT={address}\n{access} Ctrl-C stops the server.",
                flush=True,
            )
            server = http_server(app)
            # Once it has stopped, uvicorn raises the signal again, which would end the process with the store open.
            signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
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


def _lock(path: str) -> FileLock:
    """Two servers with one file would each take the other's replaced runs for deleted ones."""
    lock = FileLock(f"{path}.lock")
    try:
        Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise ReasoningMemoryError(f"Another server is using this store: it holds {path}.lock.") from None
    except OSError as error:
        raise ReasoningMemoryError(f"Waiting spans cannot be kept in {path}. {error}") from error
    return lock


async def _only_traces(request: Request) -> Response:
    if request.path_params["signal"] == "traces":
        return failure(request, 405, "Send spans with POST.", {"Allow": "POST"})
    advice = "Give OTEL_EXPORTER_OTLP_ENDPOINT no path, and set OTEL_METRICS_EXPORTER and OTEL_LOGS_EXPORTER to none."
    return failure(request, 404, f"Only traces are taken, at /v1/traces. {advice}")
