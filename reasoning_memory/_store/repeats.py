"""Lets a write that may arrive twice, as one over HTTP may, give its new row the same id both times."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID, uuid4

_id_of_write: ContextVar[UUID | None] = ContextVar("id_of_write", default=None)


@contextmanager
def repeatable(id: UUID | None) -> Iterator[None]:
    """Marks the one write in the block as one that may have been made before. A row that it adds gets this id."""
    token = _id_of_write.set(id)
    try:
        yield
    finally:
        _id_of_write.reset(token)


def may_be_repeat() -> bool:
    """True inside `repeatable`."""
    return _id_of_write.get() is not None


def new_id() -> UUID:
    """The id for the row that a write adds."""
    return _id_of_write.get() or uuid4()
