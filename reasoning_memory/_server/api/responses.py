"""The status and the body by which the API tells of an error."""

from collections.abc import Mapping

from starlette.responses import Response

from ..._embedding.errors import EmbedderDownError, EmbedderTimeoutError
from ..._model import errors
from ..._store.remote.errors import ErrorResponse, Refusal
from ..._store.remote.keeping import WouldReplaceError

JSON = "application/json"

#: What each status means, for the OpenAPI document.
MEANINGS = {
    400: "The body is not JSON, has an unknown field, or has a value that cannot be used. Nothing of it was stored.",
    401: "The token is missing or was refused.",
    403: "The token's role is too low.",
    404: "The request names a run, step, call or lesson that the store does not hold.",
    408: "The body did not arrive in time.",
    413: "The body is too large.",
    415: "The body is not `application/json`, or is encoded otherwise than with gzip.",
    422: "The store cannot do that: its backend lacks the feature, or it has no embedder that fits.",
    500: "The database or the server failed.",
    503: "The database or the embedder is away, or the server is overloaded. Send the request again later.",
}

# The first that fits counts. A password that the database refused is the server's trouble, and so no 401.
_STATUSES = (
    (errors.InvalidInputError, 400),
    (WouldReplaceError, 403),
    (errors.NotFoundError, 404),
    (errors.UnavailableError, 503),
    (EmbedderDownError, 503),
    (EmbedderTimeoutError, 503),
    (errors.NotSupportedError, 422),
    (errors.EmbedderError, 422),
)


def status_of(error: errors.ReasoningMemoryError) -> int:
    """The status for an error that the store raised."""
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)


def refusal(status: int, error: errors.ReasoningMemoryError, headers: Mapping[str, str] | None = None) -> Response:
    """The error in the form that the API's clients read."""
    retry = {"Retry-After": "1"} if status == 503 else {}
    body = ErrorResponse(error=Refusal.of(error)).model_dump_json(exclude_none=True)
    return Response(body, status, {**retry, **(headers or {})}, JSON)
