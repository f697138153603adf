"""Serves the viewer on loopback, to this machine's browser alone."""

import socket
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..._model.errors import ReasoningMemoryError
from ..._store.store import Store
from .pages import (
    compare,
    deleting,
    effect,
    error,
    failures,
    grading,
    lessons,
    overview,
    pitfalls,
    recall,
    run,
    runs,
    similar,
    subjects,
    teaching,
    tools,
)
from .rendering import Viewer
from .rights import RoleCheck
from .scripted_forms import ScriptedForms

CROSS_SITE = "Cross-site writes are refused. A proxy must pass the Host header on unchanged."

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class SameOriginWrites:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        refused = is_cross_site(Headers(scope=scope)) and scope["method"] not in ("GET", "HEAD")
        app = PlainTextResponse(CROSS_SITE, 403) if refused else self._app
        await app(scope, receive, with_headers)


def is_cross_site(headers: Headers) -> bool:
    """Whether a browser sent the request for another site's page."""
    own = [None, *(f"{scheme}://{headers.get('host')}" for scheme in ("http", "https"))]
    return headers.get("origin") not in own or headers.get("sec-fetch-site", "none") not in ("same-origin", "none")


def build_app(store: Store, hosts: Sequence[str] = ("127.0.0.1", "localhost"), url: str | None = None) -> Starlette:
    """The viewer as an ASGI app. `url` is the one that opened the store, for the commands that an empty one shows."""
    viewer = Viewer(store, url)
    pages = {
        "/": runs.show,
        "/count": runs.count_hits,
        "/overview": overview.show,
        "/overview/effect": effect.show,
        "/overview/subjects": subjects.show,
        "/overview/subjects/{id}": subjects.show_one,
        "/runs/{id}": run.show,
        "/runs/{id}/similar": similar.show,
        "/runs/{id}/next": grading.go_to_next,
        "/ungraded": grading.go_to_first,
        "/compare": compare.show,
        "/tools": tools.show,
        "/pitfalls": pitfalls.show,
        "/failures": failures.show,
        "/recall": recall.show,
        "/lessons": lessons.show_list,
        "/lessons/new": teaching.show_new,
        "/lessons/{id}": teaching.show,
        "/lessons/{id}/twins": lessons.show_twins,
        "/lessons/{id}/runs": lessons.show_runs,
    }
    forms = {
        "/runs/{id}/changes": run.changes,
        "/runs/{id}/grade": grading.grade,
        "/runs/{id}/undo": grading.undo,
        "/runs/{id}/delete": deleting.delete,
        "/lessons/new": teaching.teach,
        "/lessons/{id}": teaching.change,
    }
    return Starlette(
        routes=[
            *(Route(path, partial(handler, viewer)) for path, handler in pages.items()),
            *(Route(path, partial(handler, viewer), methods=["POST"]) for path, handler in forms.items()),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=hosts),
            Middleware(SameOriginWrites),
            Middleware(RoleCheck, viewer),
            Middleware(ScriptedForms),
        ],
        exception_handlers=dict.fromkeys((ReasoningMemoryError, 404), partial(error.show, viewer)),
    )


async def serve(store: Store, port: int, url: str | None = None) -> None:
    """Serves until Ctrl-C."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as refusal:
        raise ReasoningMemoryError(f"Cannot listen on port {port}; choose another with --port. {refusal}") from refusal
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        print(f"The viewer is at http://127.0.0.1:{listener.getsockname()[1]}/ (Ctrl-C stops it)", flush=True)
        app = build_app(store, url=url)
        config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", proxy_headers=False)
        await uvicorn.Server(config).serve([listener])
