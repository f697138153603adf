"""Documents: small texts that the core keeps beside the traces, such as lessons. A backend never looks inside one."""

from collections.abc import Callable, Mapping
from typing import NamedTuple
from uuid import UUID


class DocumentKey(NamedTuple):
    """What names a document. Two kinds may use the same id."""

    kind: str
    id: UUID


class Document(NamedTuple):
    """A document as it was last written."""

    id: UUID
    #: JSON text, or None if it was deleted. A deleted one stays listed, so that other clients learn of that.
    text: str | None
    #: Above 0, and above that of every write which was committed before this one.
    revision: int


#: Takes the texts of those documents that exist. Gives the texts to write, with None for each to delete.
DocumentChange = Callable[[Mapping[DocumentKey, str]], Mapping[DocumentKey, str | None]]
