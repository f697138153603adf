"""The page for a request that could not be answered."""

from starlette.requests import Request
from starlette.responses import Response

from ...._model.errors import NotSupportedError
from ..problems import message_of, status_of
from ..rendering import Viewer


async def show(viewer: Viewer, request: Request, error: Exception) -> Response:
    """Where the store lacks a capability, it says all that the store cannot show."""
    lacks_capability = isinstance(error, NotSupportedError) and not request.url.path.startswith("/lessons")
    problem = None if lacks_capability else message_of(error)
    return await viewer.page(request, "error", status_of(error), problem=problem)
