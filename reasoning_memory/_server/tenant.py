"""All that is served for one store. Nothing in here can reach another."""

import asyncio
import logging
from time import monotonic
from uuid import UUID

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.types import Receive, Scope, Send

from .._model.errors import ReasoningMemoryError
from .._model.records import Capability
from .._runtime.urls import full_url
from .._store import local
from .._store.store import Store
from .api import API_PATH, build_api
from .mcp.over_http import McpEndpoint
from .receiver.limits import Limits
from .receiver.location import link_span_file
from .receiver.receiver import Receiver
from .receiver.wire import failure
from .refusals import refuse
from .roles import allows, refusal, role_of
from .sign_in_page import SIGN_IN_PATH
from .viewer.app import SameOriginWrites, build_app

logger = logging.getLogger("reasoning_memory")

SPANS_PATH = "/v1/traces"
_SECONDS_BETWEEN_REPEATS = 600


class Tenant:
    """An ASGI app with the viewer, the API, MCP and the receiver.

    `url` is the one that opened the store. Each warning starts with `label`, which tells it from other tenants'.

    Raises:
        NotSupportedError: The store cannot delete.
    """

    def __init__(self, store: Store, url: str | None, limits: Limits, label: str = "") -> None:
        # A run is replaced each time that it grows.
        local.require(store, Capability.DELETE, "serve")
        self.store = store
        self.receiver = Receiver(store, url, limits, label)
        link_span_file(store, url)
        self._label = label
        self._warned_at: dict[str, float] = {}
        self._probe: asyncio.Task[bool] | None = None
        routes = [
            Route(SPANS_PATH, self._take_spans, methods=["POST"]),
            Route("/v1/{signal:path}", _only_traces, methods=["GET", "POST"]),
            Route(API_PATH + "/{name:path}", build_api(store)),
            Route("/mcp", McpEndpoint(store)),
            Route("/mcp/", _to_mcp, methods=["GET", "POST", "DELETE"]),
            # A mistyped token leaves this path in the address bar, so a browser may come back to it.
            Route(SIGN_IN_PATH, lambda _: RedirectResponse("/")),
            Mount("", build_app(store, hosts=["*"], url=full_url(url))),
        ]
        self._app = SameOriginWrites(Router(routes))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    async def answers(self) -> bool:
        """Asks the store. Callers share one question, since anyone may ask, and an absent store is slow to fail."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(self._ask_store())
        return await asyncio.shield(self._probe)

    async def try_to_receive(self) -> bool:
        """Starts the receiver. If that fails, it logs why and gives False, and all but spans are still served."""
        try:
            await self.receiver.start()
        except ReasoningMemoryError as error:
            self._warn("spans", f"{error} Until that ends, this server answers the store's spans with 503.")
            return False
        return True

    async def aclose(self) -> None:
        """Leaves the store open."""
        if self._probe:
            self._probe.cancel()
            await asyncio.wait([self._probe])
        await self.receiver.aclose()

    async def _ask_store(self) -> bool:
        try:
            await self.store.get_trace(UUID(int=0))
        except ReasoningMemoryError as error:
            self._warn("readiness", f"The store is not ready. {error}")
            return False
        return True

    def _warn(self, subject: str, text: str) -> None:
        """Probes and exporters ask again and again, so a subject comes up only now and then."""
        if subject not in self._warned_at or monotonic() > self._warned_at[subject] + _SECONDS_BETWEEN_REPEATS:
            self._warned_at[subject] = monotonic()
            logger.warning("%s%s", self._label, text)

    async def _take_spans(self, request: Request) -> Response:
        if not allows(role := role_of(request.scope), "write"):
            return refuse(request, 403, refusal(role, "write"))
        if not await self.try_to_receive():
            return refuse(request, 503, "This server is not taking this store's spans. Its log says why.")
        return await (await self.receiver.start()).export(request)


async def _to_mcp(request: Request) -> Response:
    """The query goes along, since it may fix the user."""
    return RedirectResponse(f"/mcp?{request.scope['query_string'].decode('latin-1')}".removesuffix("?"))


async def _only_traces(request: Request) -> Response:
    if request.path_params["signal"] == "traces":
        return failure(request, 405, "Send spans with POST.", {"Allow": "POST"})
    advice = "Give OTEL_EXPORTER_OTLP_ENDPOINT no path, and set OTEL_METRICS_EXPORTER and OTEL_LOGS_EXPORTER to none."
    return failure(request, 404, f"Only traces are taken, at /v1/traces. {advice}")
