"""Every error that the library raises."""

from typing import Any


class ReasoningMemoryError(Exception):
    """The root of this library's errors."""


class InvalidInputError(ReasoningMemoryError, ValueError):
    """An argument, URL or record cannot be used. Nothing of it was stored."""


class NotFoundError(ReasoningMemoryError, LookupError):
    """A write named a trace, step or call that the store does not hold."""


class NotSupportedError(ReasoningMemoryError):
    """This backend cannot do that; `workaround` says what can."""

    def __init__(self, backend: str, method: str, workaround: str) -> None:
        super().__init__(f"The {backend} backend does not support {method}. {workaround}")
        self.backend = backend
        self.method = method
        self.workaround = workaround

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.backend, self.method, self.workaround)


class EmbedderError(ReasoningMemoryError):
    """The embedder is absent, failed or misbehaved. No row was lost."""


class EmbedderMismatchError(EmbedderError):
    """The store's vectors were made by another embedder."""


class StorageError(ReasoningMemoryError):
    """The database or service failed."""


class StorageFormatError(StorageError):
    """The data is not ours, or comes from a newer release. It was left untouched."""


class AuthenticationError(StorageError):
    """The password or key is missing or was refused."""


class UnavailableError(StorageError):
    """The database or service is down, locked or overloaded; trying later may work."""


def describe(error: BaseException) -> str:
    """An error as text, with its type where the message alone may not say enough."""
    if isinstance(error, ReasoningMemoryError):
        return str(error)
    try:
        message = str(error)
    except Exception:  # A tool's own class of error may fail even at this.
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
