"""Vectors, and the bookkeeping of which rows have one, wait for one or never get one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias
from uuid import UUID

from .._model.records import ReasoningStep, ReasoningTrace, texts_of

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    #: One vector, or one in each row. It has unit length wherever the core hands it on.
    Vector: TypeAlias = NDArray[np.float32]
else:
    Vector = Any  # Recording never loads numpy.


#: Starts the mark of every passage. `Backend.backlog` lists passages for this prefix alone, so that a search which
#: does not use them does not wait for them. It sorts after every other mark.
PASSAGE_MARK = "~"


class EmbedderId(NamedTuple):
    """What made a store's vectors. `name` is None where only their size is known."""

    name: str | None
    dimensions: int


class Pending(NamedTuple):
    """A row that wants a vector. `texts` is (task,), (thought, action, observation), or a passage's (text,)."""

    kind: Literal["trace", "step", "passage"]
    id: UUID
    mark: str
    texts: tuple[str | None, ...]


class Backlog(NamedTuple):
    """The store's embedder, how many rows wait, and the first of them."""

    embedder: EmbedderId | None
    total: int
    rows: list[Pending]

    @classmethod
    def merged(cls, embedder: EmbedderId | None, total: int, rows: Iterable[Pending], limit: int) -> Backlog:
        """Takes waiting traces and steps in any order, and keeps the `limit` with the lowest marks."""
        return cls(embedder, total, sorted(rows, key=lambda row: row.mark)[:limit])


class Lease(NamedTuple):
    """Who embeds which of some waiting rows. A row that no longer has its mark is in neither list."""

    #: This client embeds these.
    granted: list[Pending]
    #: Another client is embedding these.
    taken: list[Pending]


class VectorPlan:
    """What the arguments of `Backend.put_traces` mean for the vector of each trace and step."""

    def __init__(self, traces: Sequence[ReasoningTrace], mark: str, vectors: Mapping[UUID, Vector | None]) -> None:
        self._ids = {
            "trace": [trace.id for trace in traces],
            "step": [step.id for trace in traces for step in trace.steps],
        }
        self._mark = mark
        self._vectors = vectors

    def mark_of(self, id: UUID) -> str | None:
        """The mark to keep on this row, or None if it does not wait for a vector."""
        return None if id in self._vectors else self._mark

    def never_embedded(self, id: UUID) -> bool:
        """Whether this row must be kept from the embedder for good."""
        return id in self._vectors and self._vectors[id] is None

    def ready_vectors(self, kind: str) -> dict[UUID, Vector]:
        """The vectors that came with the rows of one kind, "trace" or "step", by row id."""
        return {id: vector for id in self._ids.get(kind, []) if (vector := self._vectors.get(id)) is not None}


def needs_new_vector(before: ReasoningStep, after: ReasoningStep) -> bool:
    """Whether an update changed a text that the step's vector is made from."""
    return texts_of(before) != texts_of(after)
