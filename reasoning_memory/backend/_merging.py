"""What the core asks of `Backend.merge_traces`, and the writes that follow from it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple
from uuid import UUID

from .._model.records import ReasoningStep, ReasoningTrace

#: Takes a row as it is stored, and gives it as it is to be.
TraceChange = Callable[[ReasoningTrace], ReasoningTrace]
StepChange = Callable[[ReasoningStep], ReasoningStep]


class Merge(NamedTuple):
    """One run to merge with what is stored."""

    trace_id: UUID
    #: Takes the stored trace, or None, and the stored pieces. Gives the trace to store, or None to leave it as it is.
    #: It is safe to call again.
    change: Callable[[ReasoningTrace | None, list[ReasoningTrace]], ReasoningTrace | None]
    #: Other ids, under which parts of the run may have been stored before it was whole.
    piece_ids: Collection[UUID] = ()


class MergePlan:
    """The writes that some merges make, given the stored traces of their `ids_to_read`, with steps.

    Attributes:
        traces: The traces to store, as `Backend.put_traces` does.
        vectors: The `vectors` to store them with.
        outdated: The pieces to delete afterwards.
    """

    def __init__(self, merges: Sequence[Merge], stored: Iterable[ReasoningTrace]) -> None:
        held = {trace.id: trace for trace in stored}
        merged: dict[UUID, ReasoningTrace] = {}
        for id, change, piece_ids in merges:
            pieces = [held[piece] for piece in piece_ids if piece in held and piece != id]
            if trace := change(merged.get(id) or held.get(id), pieces):
                merged[id] = trace
        self.traces = list(merged.values())
        self.vectors = dict.fromkeys(kept_from_embedder([*held.values(), *self.traces]))
        self.outdated = list(held.keys() - {merge.trace_id for merge in merges})

    @staticmethod
    def ids_to_read(merges: Sequence[Merge]) -> list[UUID]:
        """Every trace that the merges read or write, in the order in which to lock them."""
        return sorted({id for merge in merges for id in (merge.trace_id, *merge.piece_ids)})


def kept_from_embedder(traces: Sequence[ReasoningTrace]) -> set[UUID]:
    """The ids of the traces and steps that say that they never get a vector."""
    steps = [step for trace in traces for step in trace.steps]
    return {row.id for rows in (traces, steps) for row in rows if not row.generate_embedding}


def replaced_by(step: ReasoningStep) -> StepChange:
    """The `change` by which `Backend.extend_trace` updates a stored step. Metadata that others added stays."""

    def change(stored: ReasoningStep) -> ReasoningStep:
        metadata = stored.metadata | step.metadata
        return step.model_copy(update={"step_number": stored.step_number, "metadata": metadata})

    return change
