"""Decides who may use the server: whoever has the token, or with no token, programs on this machine."""

import hashlib
import hmac
import ipaddress
import os
import re
import time
from urllib.parse import parse_qsl, quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from .._model.errors import InvalidInputError
from .receiver.wire import failure
from .sign_in_page import SIGN_IN_PATH, sign_in_page

TOKEN_VARIABLE = "REASONING_MEMORY_TOKEN"

_COOKIE = "reasoning_memory_session"
_SESSION_SECONDS = 30 * 24 * 3600
_LARGEST_FORM = 16_000
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_HOW_TO_MAKE_ONE = """Make one with: python -c "import secrets; print(secrets.token_urlsafe())\""""


def token_for(host: str) -> str | None:
    """The token in the environment. Raises `InvalidInputError` if it is weak, or if the host needs one and has none."""
    token = os.environ.get(TOKEN_VARIABLE)
    if token is None and not _is_loopback(host):
        raise InvalidInputError(f"Other machines could reach {host!r}, so set {TOKEN_VARIABLE}. {_HOW_TO_MAKE_ONE}")
    # An empty one is refused too: it is most likely a secret that failed to load.
    if token is not None and not re.fullmatch("[!-~]{16,1000}", token):
        raise InvalidInputError(
            f"{TOKEN_VARIABLE} must be 16 to 1,000 ASCII characters, with no spaces. {_HOW_TO_MAKE_ONE}"
        )
    return token


class Gate:
    """Stands before every route. It answers the health check itself, so no route is left open by mistake."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = await self._own_answer(Request(scope, receive))
        await (answer or self._app)(scope, receive, send)

    async def _own_answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        path = request.scope["path"]
        if path == "/health" and request.method in ("GET", "HEAD"):
            return PlainTextResponse("ok")
        if self._token is None:
            # A web page can reach loopback under a name of its own, but cannot hide that name.
            host = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]")
            reason = f"With no {TOKEN_VARIABLE}, this server answers only as localhost or a loopback address."
            return None if _is_loopback(host) else failure(request, 421, reason)
        if path == SIGN_IN_PATH and request.method == "POST":
            return await _sign_in(request, self._token)
        if _has_token(request, self._token) or _has_session(request, self._token):
            return None
        if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            query = request.scope["query_string"].decode("latin-1")
            return sign_in_page(f"{quote(path)}?{query}".removesuffix("?"), _CHALLENGE)
        return failure(request, 401, "Send the server's token in the header `Authorization: Bearer TOKEN`.", _CHALLENGE)


def _is_loopback(host: str) -> bool:
    """No other name is looked up, since it could resolve differently the next time."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_same(given: str, expected: str) -> bool:
    """In constant time. Digests are compared so that not even the length shows."""
    return hmac.compare_digest(hashlib.sha256(given.encode()).digest(), hashlib.sha256(expected.encode()).digest())


def _has_token(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and _is_same(given.strip(), token)


def _session(expiry: int, token: str) -> str:
    """A cookie that does not hold the token, outlasts a restart, and stops working when the token is changed."""
    return f"{expiry}.{hmac.new(token.encode(), f'session until {expiry}'.encode(), 'sha256').hexdigest()}"


def _has_session(request: Request, token: str) -> bool:
    cookie = request.cookies.get(_COOKIE, "")
    expiry = re.match(r"[0-9]{1,12}(?=\.)", cookie)
    return expiry is not None and int(expiry[0]) > time.time() and _is_same(cookie, _session(int(expiry[0]), token))


async def _sign_in(request: Request, token: str) -> Response:
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_FORM:
                return failure(request, 413, "The form is too large.")
    except ClientDisconnect:
        return Response(status_code=400)
    form = dict(parse_qsl(body.decode("latin-1")))
    # Only a path on this server: to a browser, //host and /\host are other sites.
    target = form["next"] if re.fullmatch(r"/(?![/\\])[!-~]*", form.get("next", "")) else "/"
    if not _is_same(form.get("token", "").strip(), token):
        return sign_in_page(target, _CHALLENGE, problem="That is not this server's token.")
    response = RedirectResponse(target, 303)
    response.set_cookie(
        _COOKIE,
        _session(int(time.time()) + _SESSION_SECONDS, token),
        max_age=_SESSION_SECONDS,
        httponly=True,
        samesite="lax",
        secure=request.headers.get("origin", "").startswith("https://"),
    )
    return response
