"""A browser's cookie. It outlasts a restart, works on every server that has its token, and ends with that token.

It holds a secret that is derived from the token, which the file of tokens lacks, and its expiry is signed with the
token's hash, which the browser lacks. So neither the file nor a cookie is enough to make a new one.
"""

import hmac
import re
import time

from starlette.requests import Request
from starlette.responses import Response

from .tokens import Grant, Grants, session_secret

_COOKIE = "reasoning_memory_session"
_SECONDS = 30 * 24 * 3600


def start_session(request: Request, response: Response, token: str, grant: Grant) -> None:
    """Has the response sign the browser in."""
    expiry = str(int(time.time()) + _SECONDS)
    response.set_cookie(
        _COOKIE,
        f"{expiry}.{session_secret(token)}.{_signature(expiry, grant)}",
        max_age=_SECONDS,
        httponly=True,
        samesite="lax",
        secure=request.headers.get("origin", "").startswith("https://"),
    )


def end_session(response: Response) -> None:
    """Has the response make the browser forget its cookie."""
    response.delete_cookie(_COOKIE, httponly=True)


def grant_of_session(request: Request, grants: Grants) -> Grant | None:
    """None unless the request has a cookie that is still good."""
    cookie = re.fullmatch(r"([0-9]{1,12})\.([0-9a-f]{64})\.([0-9a-f]{64})", request.cookies.get(_COOKIE, ""))
    if cookie is None:
        return None
    expiry, secret, signature = cookie.groups()
    grant = grants.for_session(secret)
    is_good = grant and int(expiry) > time.time() and hmac.compare_digest(signature, _signature(expiry, grant))
    return grant if is_good else None


def _signature(expiry: str, grant: Grant) -> str:
    return hmac.new(grant.token_hash.encode(), f"session until {expiry}".encode(), "sha256").hexdigest()
