"""A refusal in the form that its reader expects: the API's clients, a browser, or an exporter."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from .receiver.wire import failure

CHALLENGE = {"WWW-Authenticate": "Bearer"}
_HEADERS = {401: CHALLENGE, 503: {"Retry-After": "1"}}


def refuse(request: Request, status: int, reason: str) -> Response:
    """For a request that gets no further than the gate, or than its tenant."""
    headers = _HEADERS.get(status)
    if is_from_browser(request):
        return PlainTextResponse(reason, status, headers)
    return failure(request, status, reason, headers)


def is_from_browser(request: Request) -> bool:
    """Whether a person will read the answer."""
    return "text/html" in request.headers.get("accept", "")
