"""Decides who may use the server, and as what: whoever has a token, or with no token, programs on this machine."""

import asyncio
import ipaddress
import os
import re
from collections.abc import Awaitable
from contextlib import suppress
from typing import Protocol
from urllib.parse import parse_qsl, quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from .._model.errors import InvalidInputError
from .._runtime.urls import TOKEN_VARIABLE
from .refusals import CHALLENGE, is_from_browser, refuse
from .roles import ROLE_KEY, TOKEN_NAME_KEY
from .sessions import end_session, grant_of_session, start_session
from .sign_in_page import SIGN_IN_PATH, SIGN_OUT_PATH, sign_in_page
from .tenant import Tenant
from .tokens import Grant, Grants
from .viewer.app import CROSS_SITE, is_cross_site

_LARGEST_FORM = 16_000
_SECONDS_TO_BE_READY = 3
_HOW_TO_MAKE_ONE = """Make one with: python -c "import secrets; print(secrets.token_urlsafe())\""""


def token_for(host: str) -> str | None:
    """The token in the environment. Raises `InvalidInputError` if it is weak, or if the host needs one and has none."""
    token = os.environ.get(TOKEN_VARIABLE)
    if token is None and not _is_loopback(host):
        raise InvalidInputError(
            f"Other machines could reach {host!r}, so give --tokens, or set {TOKEN_VARIABLE}. {_HOW_TO_MAKE_ONE}"
        )
    # An empty one is refused too: it is most likely a secret that failed to load.
    if token is not None and not re.fullmatch("[!-~]{16,1000}", token):
        raise InvalidInputError(
            f"{TOKEN_VARIABLE} must be 16 to 1,000 ASCII characters, with no spaces. {_HOW_TO_MAKE_ONE}"
        )
    return token


class Stores(Protocol):
    """What stands behind a gate that asks for tokens."""

    def grants(self) -> Grants | None:
        """The tokens in force; None if that is not known."""

    async def serve(self, grant: Grant, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers a request from the grant's store."""

    async def is_ready(self, grant: Grant | None) -> bool:
        """Whether the grant's store answers; with no grant, whether the server is of any use."""


class OneStore:
    """A single store, whose one token is its admin's."""

    def __init__(self, tenant: Tenant, token: str) -> None:
        self._tenant = tenant
        self._grants = Grants([Grant.of(token, TOKEN_VARIABLE, "admin", "the only one")])

    def grants(self) -> Grants:
        return self._grants

    async def serve(self, grant: Grant, scope: Scope, receive: Receive, send: Send) -> None:
        await self._tenant(scope, receive, send)

    async def is_ready(self, grant: Grant | None) -> bool:
        return await self._tenant.answers()


class Gate:
    """Stands before every route. It answers the open ones itself, so no other is left open by mistake."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        verdict = await self._verdict(Request(scope, receive))
        if isinstance(verdict, Grant):
            scope = {**scope, ROLE_KEY: verdict.role, TOKEN_NAME_KEY: verdict.name}
            await self._stores.serve(verdict, scope, receive, send)
        else:
            await verdict(scope, receive, send)

    async def _verdict(self, request: Request) -> Grant | Response:
        """The grant that lets the request through, or the gate's own answer."""
        path = request.scope["path"]
        if _asks_for(request, "/health"):
            return PlainTextResponse("ok")
        if (grants := self._stores.grants()) is None:
            # Not 401, at which a client would drop what it was about to record.
            return refuse(request, 503, "The server cannot read its tokens. Its log says why.")
        if path in (SIGN_IN_PATH, SIGN_OUT_PATH) and request.method == "POST":
            if is_cross_site(request.headers):  # Another site could otherwise sign a browser in to its own store.
                return refuse(request, 403, CROSS_SITE)
            return await _sign_in(request, grants) if path == SIGN_IN_PATH else _sign_out()
        # A token that was sent decides alone, so a revoked one does not fall back on a cookie for another store.
        token = _bearer_token(request)
        grant = grant_of_session(request, grants) if token is None else grants.for_token(token)
        if _asks_for(request, "/ready") and (grant or token is None):
            return await _readiness(self._stores.is_ready(grant))
        if grant:
            return grant
        if request.method == "GET" and is_from_browser(request):
            query = request.scope["query_string"].decode("latin-1")
            return sign_in_page(f"{quote(path)}?{query}".removesuffix("?"), CHALLENGE)
        if token is None and is_from_browser(request):
            problem = "Your sign-in has ended, so nothing was saved. Sign in, and go back to the form."
            return sign_in_page("/", CHALLENGE, problem)
        if token is None:
            return refuse(request, 401, "Send the server's token in the header `Authorization: Bearer TOKEN`.")
        return refuse(request, 401, "That is not this server's token, or it has been revoked.")


class LoopbackGate:
    """Stands before a server that has no token."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = await self._own_answer(Request(scope, receive))
        await (answer or self._tenant)({**scope, ROLE_KEY: "admin"}, receive, send)

    async def _own_answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        if _asks_for(request, "/health"):
            return PlainTextResponse("ok")
        if _asks_for(request, "/ready"):
            return await _readiness(self._tenant.answers())
        # A web page can reach loopback under a name of its own, but cannot hide that name.
        host = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]")
        reason = f"With no {TOKEN_VARIABLE}, this server answers only as localhost or a loopback address."
        return None if _is_loopback(host) else refuse(request, 421, reason)


def _is_loopback(host: str) -> bool:
    """No other name is looked up, since it could resolve differently the next time."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _asks_for(request: Request, path: str) -> bool:
    return request.scope["path"] == path and request.method in ("GET", "HEAD")


async def _readiness(question: Awaitable[bool]) -> Response:
    """It needs no token, so it gives no reason. The log has that."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS_TO_BE_READY):
            if await question:
                return PlainTextResponse("ready")
    return PlainTextResponse("not ready", 503)


def _bearer_token(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


async def _sign_in(request: Request, grants: Grants) -> Response:
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_FORM:
                return refuse(request, 413, "The form is too large.")
    except ClientDisconnect:
        return Response(status_code=400)
    form = dict(parse_qsl(body.decode("latin-1")))
    # Only a path on this server: to a browser, //host and /\host are other sites.
    target = form["next"] if re.fullmatch(r"/(?![/\\])[!-~]*", form.get("next", "")) else "/"
    token = form.get("token", "").strip()
    if (grant := grants.for_token(token)) is None:
        return sign_in_page(target, CHALLENGE, problem="That is not this server's token, or it has been revoked.")
    response = RedirectResponse(target, 303)
    start_session(request, response, token, grant)
    return response


def _sign_out() -> Response:
    response = RedirectResponse("/", 303)
    end_session(response)
    return response
