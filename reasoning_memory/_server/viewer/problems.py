"""An error as the viewer tells it. The store's own advice is for Python, which a page's reader is not using."""

from starlette.exceptions import HTTPException

from ..._model.errors import EmbedderError, EmbedderMismatchError, InvalidInputError, NotFoundError, NotSupportedError

_STATUSES = {NotFoundError: 404, HTTPException: 404, InvalidInputError: 400, NotSupportedError: 400}


def status_of(error: Exception) -> int:
    """What is not the request's fault is the store's or the embedder's."""
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)


def message_of(error: Exception) -> str:
    """The cause, and what to do about it."""
    if isinstance(error, HTTPException):
        return "There is no such page."
    if isinstance(error, EmbedderMismatchError):
        return (
            "This store's vectors were made by another embedder than the viewer's. Start the viewer with that one's "
            "--embedder, or with --embedder none to search by words alone, or run reasoning-memory reindex."
        )
    if isinstance(error, EmbedderError):
        return f"{str(error).rstrip('.')}. To search by words alone, start the viewer with --embedder none."
    return str(error)
