"""How a run ended by itself. A grade takes the place of that verdict, and can note it in the run's metadata."""

from datetime import datetime
from typing import NamedTuple

from .records import ReasoningTrace

#: The metadata key for the verdict that a run came with. A `success` that differs from it is someone's grade.
SOURCE_SUCCESS = "source_success"
#: The metadata key for a graded run's own verdict and error kind. Only a removable grade adds it.
OWN_ENDING_KEY = "own_ending"


class Ending(NamedTuple):
    """A verdict, and the kind of error that goes with it."""

    success: bool | None
    error_kind: str | None


def own_ending_of(trace: ReasoningTrace) -> Ending:
    """What the run would have if nobody had graded it. It is unknown if a grade replaced it and left no note."""
    if trace.graded_at is None and trace.success is not None:
        return Ending(trace.success, trace.error_kind)
    match trace.metadata.get(OWN_ENDING_KEY):
        case {"success": bool() | None as success, "error_kind": str() | None as error_kind}:
            return Ending(success, error_kind)
    from_log = trace.metadata.get(SOURCE_SUCCESS)
    return Ending(from_log if isinstance(from_log, bool) else None, trace.error_kind)


def is_graded(trace: ReasoningTrace) -> bool:
    """True if someone gave the run its verdict, or cleared the one that it had."""
    return trace.graded_at is not None or trace.success != own_ending_of(trace).success


def grade_of(trace: ReasoningTrace) -> tuple[bool | None, datetime | None] | None:
    """The verdict that someone gave, and when. None if the run stands on its own ending."""
    return (trace.success, trace.graded_at) if is_graded(trace) else None


def noting_own_ending(trace: ReasoningTrace, own: Ending) -> ReasoningTrace:
    """The trace with this ending in its metadata, where later grades leave it."""
    return trace.model_copy(update={"metadata": trace.metadata | {OWN_ENDING_KEY: own._asdict()}})


def with_own_ending(trace: ReasoningTrace, own: Ending) -> ReasoningTrace:
    """Brings the note up to date, if the trace has one."""
    return noting_own_ending(trace, own) if OWN_ENDING_KEY in trace.metadata else trace


def without_grade(trace: ReasoningTrace) -> ReasoningTrace:
    """The trace with its own ending in place of any grade. Its lesson stays."""
    metadata = {key: value for key, value in trace.metadata.items() if key != OWN_ENDING_KEY}
    return trace.model_copy(update={**own_ending_of(trace)._asdict(), "graded_at": None, "metadata": metadata})
