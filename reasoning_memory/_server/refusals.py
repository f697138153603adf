"""A refusal in the form that its reader expects: the API's clients, a browser, or an exporter."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from .._model.errors import AuthenticationError, InvalidInputError, UnavailableError
from .api import API_PATH, refusal
from .receiver.wire import failure

CHALLENGE = {"WWW-Authenticate": "Bearer"}
_HEADERS = {401: CHALLENGE, 503: {"Retry-After": "1"}}
_ERRORS = {401: AuthenticationError, 403: AuthenticationError, 503: UnavailableError}


def refuse(request: Request, status: int, reason: str) -> Response:
    """For a request that gets no further than the gate, or than its tenant."""
    headers = _HEADERS.get(status)
    if request.scope["path"].startswith(f"{API_PATH}/"):
        return refusal(status, _ERRORS.get(status, InvalidInputError)(reason), headers)
    if is_from_browser(request):
        return PlainTextResponse(reason, status, headers)
    return failure(request, status, reason, headers)


def is_from_browser(request: Request) -> bool:
    """Whether a person will read the answer."""
    return "text/html" in request.headers.get("accept", "")
