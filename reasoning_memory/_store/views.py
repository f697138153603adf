"""A view of a run, as a writer has it, and the rules by which it is merged with the stored trace."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import zip_longest
from typing import Any
from uuid import UUID

from .._model.errors import InvalidInputError
from .._model.labels import SCOPE_KEY
from .._model.own_ending import SOURCE_SUCCESS, is_graded, own_ending_of, with_own_ending
from .._model.records import UNTIMED_KEY, ReasoningStep, ReasoningTrace, ToolCallStatus, calls_of
from .._model.turns import TurnData, closing_messages
from .._redaction.redactor import REDACTED
from ..backend._rows import CHANGING_TRACE_FIELDS, FIXED_TRACE_FIELDS

_SET_BY_READERS = (SOURCE_SUCCESS, UNTIMED_KEY, "closing_messages", "attachments", "steps_before_task")
_WRITERS_FIELDS = [name for name in CHANGING_TRACE_FIELDS if name not in ("lesson", "graded_at", "metadata")]

# A log with no times gets new ones at each reading, so they do not show that a run has changed.
_NOT_COMPARED: dict[str, Any] = {
    "started_at": True,
    "completed_at": True,
    "metadata": True,
    "steps": {"__all__": {"created_at": True, "tool_calls": {"__all__": {"created_at"}}}},
}


class Source(Enum):
    """Where a view comes from, which decides whether it replaces a stored one with as many steps and calls."""

    #: Any log or spans. What differs is taken to be newer.
    LOG = auto()
    #: A log that is only ever added to. What differs but holds no more is a copy, as in a resumed session.
    GROWING_LOG = auto()
    #: An export of a stored trace, which may have lost some of it. It is stored as it is, with nothing added.
    EXPORT = auto()
    #: Made from all that the stored view was made from, and more. It replaces that one even if it is shorter.
    SUCCESSOR = auto()
    #: Like a successor, from the agent itself. No log is read again, so its verdict is not noted in its metadata.
    RECORDER = auto()


@dataclass
class RunView:
    """All that one writer knows of a run at one moment."""

    #: It must have been through the store's `Intake`.
    trace: ReasoningTrace
    source: Source = Source.LOG
    #: Other ids, under which pieces of this run may have been stored before it was whole. Those are deleted.
    piece_ids: Collection[UUID] = ()
    #: True if the run is known to have been stored. If it is gone, someone has deleted it, and it stays deleted.
    was_stored: bool = False
    #: The `trace` of the view that this writer stored last. Only what has changed since is then written, and steps
    #: that are the same objects in both are not even compared.
    earlier: ReasoningTrace | None = None

    def __post_init__(self) -> None:
        if self.trace.success is not None and self.source not in (Source.EXPORT, Source.RECORDER):
            noted = self.trace.metadata | {SOURCE_SUCCESS: self.trace.success}
            self.trace = self.trace.model_copy(update={"metadata": noted})

    def merged_with(self, stored: ReasoningTrace | None, pieces: list[ReasoningTrace]) -> ReasoningTrace | None:
        """The trace to store, with the grades of what it replaces. None if the store stays as it is."""
        if (self.was_stored or self.earlier) and not (stored or pieces):
            return None
        trace = self.trace
        if stored and self.earlier:
            latest = self.moved_on(stored)
            trace = trace.model_copy(update={name: getattr(latest, name) for name in CHANGING_TRACE_FIELDS})
        if stored is None or self.earlier:
            return _with_grades_of(pieces, trace)
        if _replaces(stored, trace := _with_grades_of([*pieces, stored], trace), self.source):
            return trace
        # The stored view stands. The pieces are deleted all the same, so it takes over their grades.
        return kept if pieces and (kept := _with_grades_of([*pieces, stored], stored)) != stored else None

    def steps_to_extend_by(self) -> list[ReasoningStep] | None:
        """The steps that are new or changed since `earlier`. None if the whole run has to be written."""
        earlier, trace = self.earlier, self.trace
        if earlier is None or self.piece_ids or len(trace.steps) < len(earlier.steps):
            return None
        if any(getattr(earlier, name) != getattr(trace, name) for name in FIXED_TRACE_FIELDS):
            return None
        changed = [(old, new) for old, new in zip_longest(earlier.steps, trace.steps) if old is not new and old != new]
        if any(old and (old.id, old.created_at) != (new.id, new.created_at) for old, new in changed):
            return None
        return [new for _, new in changed]

    def moved_on(self, stored: ReasoningTrace) -> ReasoningTrace:
        """The stored trace with the changes that its writer has made since `earlier`. What others set stays."""
        earlier, trace = self.earlier or stored, self.trace
        changes = {name: value for name in _WRITERS_FIELDS if (value := getattr(trace, name)) != getattr(earlier, name)}
        if stored.graded_at or stored.success != earlier.success:  # A grade outlasts the run's own ending.
            error_kind = changes.get("error_kind", stored.error_kind)
            changes |= {"success": stored.success, "error_kind": None if stored.success else error_kind}
        before, after = earlier.metadata, trace.metadata
        kept = {key: value for key, value in stored.metadata.items() if key in after or key not in before}
        news = {key: value for key, value in after.items() if key not in before or before[key] != value}
        moved = stored.model_copy(update={**changes, "metadata": kept | news})
        return with_own_ending(moved, own_ending_of(trace)) if is_graded(stored) else moved


class PiecesDeletedError(InvalidInputError):
    """Undoes a merge that finds these runs gone."""

    def __init__(self, ids: set[UUID]) -> None:
        super().__init__("The run was deleted.")
        self.ids = ids


@dataclass
class ViewOfSpans(RunView):
    """A run may be stored in several pieces, and any one of them may be deleted before they are joined."""

    stored_ids: set[UUID] = field(default_factory=set)
    #: True makes it a check of the pieces, which deletes them unless one has a grade to hand on.
    only_deletes: bool = False

    def merged_with(self, stored: ReasoningTrace | None, pieces: list[ReasoningTrace]) -> ReasoningTrace | None:
        if gone := self.stored_ids - {trace.id for trace in (stored, *pieces) if trace}:
            raise PiecesDeletedError(gone)
        graded = [
            one for one in pieces if one.graded_at or one.lesson or one.success != one.metadata.get(SOURCE_SUCCESS)
        ]
        if graded and self.only_deletes:
            raise InvalidInputError("A piece has a grade.")
        return None if self.only_deletes else super().merged_with(stored, graded)


@dataclass
class MergedRuns:
    """What became of the views. One that is not named here was skipped, since the store holds as much."""

    added: list[ReasoningTrace] = field(default_factory=list)
    replaced: list[ReasoningTrace] = field(default_factory=list)
    refused: dict[UUID, InvalidInputError] = field(default_factory=dict)
    #: Runs that had been stored and that someone has deleted since. They stay deleted.
    deleted: set[UUID] = field(default_factory=set)


def _replaces(stored: ReasoningTrace, seen: ReasoningTrace, source: Source) -> bool:
    if source in (Source.SUCCESSOR, Source.RECORDER):
        return True
    if source is Source.GROWING_LOG and len(seen.steps) < len(stored.steps):
        return False
    if _rows(seen) != _rows(stored):
        return _rows(seen) > _rows(stored)
    if stored.completed_at is None and seen.completed_at is not None:
        return True
    if source is Source.EXPORT:
        return False
    if _facts(seen) != _facts(stored):
        return _facts(seen) > _facts(stored)
    if _redactions(seen) < _redactions(stored):
        return False  # Reading a log again without redaction must not put its secrets back.
    if source is Source.GROWING_LOG:
        return any(measure(seen) > measure(stored) for measure in (_last_reply_size, _redactions, _details))
    return _differs(stored, seen)


def _with_grades_of(replaced: list[ReasoningTrace], trace: ReasoningTrace) -> ReasoningTrace:
    for stored in replaced:
        merged = trace.model_copy(update=_set_since_stored(stored, trace))
        trace = with_own_ending(merged, own_ending_of(trace)) if is_graded(stored) else merged
    return trace


def _set_since_stored(stored: ReasoningTrace, seen: ReasoningTrace) -> dict[str, Any]:
    """The fields that were set on the stored trace after it was read, and that a new view must not undo."""
    source_success = stored.metadata.get(SOURCE_SUCCESS)
    regraded = stored.graded_at is not None or stored.success != source_success
    source_changed_verdict = seen.metadata.get(SOURCE_SUCCESS) != source_success
    # Keys that the new view lacks may have come from `grade`. Those that describe the conversation did not.
    added = {key: value for key, value in stored.metadata.items() if key not in _SET_BY_READERS}
    grade: dict[str, Any] = {
        "metadata": seen.metadata | {key: value for key, value in added.items() if key not in seen.metadata},
        "lesson": stored.lesson or seen.lesson,
        "metrics": stored.metrics | seen.metrics,
        "related_entities": stored.related_entities or seen.related_entities,
        "triggered_by_message_id": stored.triggered_by_message_id or seen.triggered_by_message_id,
    }
    if regraded:
        grade |= {"success": stored.success, "error_kind": stored.error_kind, "graded_at": stored.graded_at}
    # An outcome that is merely the latest reply moves on as the run grows.
    replies = [TurnData(step).content for step in stored.steps]
    if stored.outcome not in (None, *replies) and (regraded or not source_changed_verdict):
        grade["outcome"] = stored.outcome
    return grade


def _rows(trace: ReasoningTrace) -> int:
    """How many steps, calls and results the view holds."""
    calls = calls_of(trace)
    return len(trace.steps) + len(calls) + sum(call.status != ToolCallStatus.PENDING for call in calls)


def _facts(trace: ReasoningTrace) -> int:
    """Counts the task, user, thoughts, replies and token counts that it has. A partial view lacks some."""
    facts = [trace.task, trace.user_identifier, *closing_messages(trace)]
    for step in trace.steps:
        facts += [step.thought, TurnData(step).content, TurnData(step).usage]
    return sum(map(bool, facts))


def _last_reply_size(trace: ReasoningTrace) -> int:
    """A reply is logged block by block, so the last may have been read before it was whole."""
    return sum(len(step.thought or "") + len(TurnData(step).reply) for step in trace.steps[-1:])


def _details(trace: ReasoningTrace) -> int:
    """Counts its token counts, durations, cancellations and scope. An earlier release read fewer from the same log."""
    calls = calls_of(trace)
    of_calls = sum((call.duration_ms is not None) + (call.status == ToolCallStatus.CANCELLED) for call in calls)
    return of_calls + (SCOPE_KEY in trace.metadata) + sum(len(TurnData(step).usage) for step in trace.steps)


def _differs(stored: ReasoningTrace, seen: ReasoningTrace) -> bool:
    """True if a view that holds as much as the stored one should still take its place."""
    if SOURCE_SUCCESS in stored.metadata and SOURCE_SUCCESS not in seen.metadata:
        return False  # It was taken before the run had ended.
    before, after = (trace.model_dump(mode="json", exclude=_NOT_COMPARED) for trace in (stored, seen))
    names = seen.metadata.keys() - {SOURCE_SUCCESS, UNTIMED_KEY}
    before["metadata"], after["metadata"] = ({name: t.metadata.get(name) for name in names} for t in (stored, seen))
    return before != after


def _redactions(trace: ReasoningTrace) -> int:
    return trace.model_dump_json().count(REDACTED)
