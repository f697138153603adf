"""An error as JSON, and back: it keeps its type, its message and its cause."""

from typing import Any

from pydantic import Field

from ..._model import errors
from ..._model.errors import NotSupportedError, ReasoningMemoryError, StorageError, describe
from ..._model.records import Model
from ..._model.values import one_line, valid_text

_PUBLIC = {name: kind for name, kind in vars(errors).items() if isinstance(kind, type) and issubclass(kind, Exception)}
_LONGEST_CAUSE = 1000


class ServerError(Exception):
    """Stands for the cause of an error on the server, as text."""


class Refusal(Model):
    """Why a request failed."""

    type: str = Field(description="The name of the Python error, such as `NotFoundError`.")
    message: str
    cause: str | None = Field(default=None, description="The error behind it, such as the database's own.")
    unsupported: tuple[str, str, str] | None = Field(
        default=None, description="For a `NotSupportedError`: the backend, the method and the way out."
    )

    @classmethod
    def of(cls, error: ReasoningMemoryError) -> "Refusal":
        """A private kind of error goes by the name of the nearest public one."""
        fields: dict[str, Any] = {}
        if error.__cause__:
            fields["cause"] = valid_text(one_line(describe(error.__cause__), _LONGEST_CAUSE))
        if isinstance(error, NotSupportedError):
            fields["unsupported"] = (error.backend, error.method, error.workaround)
        kind = next(kind for kind in type(error).__mro__ if kind in _PUBLIC.values())
        return cls(type=kind.__name__, message=valid_text(str(error)), **fields)

    def error(self) -> Exception:
        """The error to raise. A type that only a newer server knows becomes a `StorageError`."""
        kind = StorageError if self.type == NotSupportedError.__name__ else _PUBLIC.get(self.type, StorageError)
        error = NotSupportedError(*self.unsupported) if self.unsupported else kind(self.message)
        error.__cause__ = ServerError(self.cause) if self.cause else None
        return error


class ErrorResponse(Model):
    """The body of every response that is not a 200."""

    error: Refusal
