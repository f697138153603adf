"""Stores runs that may have been seen before, as an import or a span processor meets them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any
from uuid import UUID

from .._model.errors import InvalidInputError
from .._model.records import UNTIMED_KEY, Capability, ReasoningTrace, ToolCallStatus, calls_of
from .._model.turns import TurnData, closing_messages
from .._redaction.redactor import REDACTED
from .engine import Engine

#: The metadata key for the verdict that a run came with. A `success` that differs from it is someone's grade.
SOURCE_SUCCESS = "source_success"

_SET_BY_READERS = (SOURCE_SUCCESS, UNTIMED_KEY, "closing_messages", "attachments", "steps_before_task")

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


@dataclass
class SeenRun:
    """One view of a run."""

    #: It must have been through the engine's `intake`.
    trace: ReasoningTrace
    source: Source = Source.LOG
    #: Other ids, under which pieces of this run may have been stored before it was whole. Those are deleted.
    piece_ids: Collection[UUID] = ()


@dataclass
class StoredRuns:
    """What became of the runs. Any that is not named here was skipped."""

    added: list[ReasoningTrace] = field(default_factory=list)
    replaced: list[ReasoningTrace] = field(default_factory=list)
    refused: dict[UUID, InvalidInputError] = field(default_factory=dict)


async def store_runs(engine: Engine, runs: Sequence[SeenRun]) -> StoredRuns:
    """Adds the new runs, and replaces those that have grown or changed, keeping their grades.

    A run that is unchanged, or that holds less than the stored view, is skipped. A run that the store refuses, as
    NAMS refuses every replacement, does not stop the others. Call it on the engine's loop.

    Raises:
        StorageError: The database failed. Calling again with the same runs is safe.
    """
    stored = await stored_views(engine, [id for run in runs for id in (run.trace.id, *run.piece_ids)])
    can_delete = Capability.DELETE in engine.backend.capabilities
    result = StoredRuns()
    to_write: dict[UUID, ReasoningTrace] = {}
    pieces_of: dict[UUID, list[ReasoningTrace]] = {}
    for run in runs:
        id = run.trace.id
        pieces = [stored[piece_id] for piece_id in run.piece_ids if piece_id in stored and piece_id != id]
        if pieces and not can_delete:
            result.refused[id] = InvalidInputError(
                f"Part of this run is stored as trace {pieces[0].id}, which the {engine.backend.name} backend "
                "cannot replace. Use a store that has the `delete` capability."
            )
            continue
        pieces_of.setdefault(id, []).extend(pieces)
        if trace := _view_to_write(run, to_write.get(id) or stored.get(id), pieces):
            to_write[id] = trace
    if to_write:
        result.refused |= await engine.put_or_refuse(list(to_write.values()), {})
    for id, trace in to_write.items():
        if id not in result.refused:
            (result.replaced if id in stored or pieces_of[id] else result.added).append(trace)
    # Deleted last, so that a failure in between leaves a run twice rather than not at all.
    outdated = {piece.id for id, pieces in pieces_of.items() if id not in result.refused for piece in pieces}
    if outdated := outdated - pieces_of.keys():
        await engine.require().delete_traces(list(outdated))
    return result


async def stored_views(engine: Engine, ids: Sequence[UUID]) -> dict[UUID, ReasoningTrace]:
    """Those of the traces that are stored whole, with their steps."""
    backend = engine.require()
    held = await backend.held_ids(list(set(ids))) if ids else set()
    return {trace.id: trace for trace in await backend.get_traces(list(held), True)} if held else {}


def _view_to_write(run: SeenRun, stored: ReasoningTrace | None, pieces: list[ReasoningTrace]) -> ReasoningTrace | None:
    """The run with the grade of what it replaces, or None if the stored view stands."""
    seen = run.trace
    if seen.success is not None and run.source is not Source.EXPORT:
        seen = seen.model_copy(update={"metadata": seen.metadata | {SOURCE_SUCCESS: seen.success}})
    trace = seen
    for earlier in [*pieces, stored] if stored else pieces:
        trace = trace.model_copy(update=_grade(earlier, trace))
    return trace if stored is None or _replaces(stored, trace, run.source) else None


def _replaces(stored: ReasoningTrace, seen: ReasoningTrace, source: Source) -> bool:
    if source is Source.SUCCESSOR:
        return True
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
        return _last_reply_size(seen) > _last_reply_size(stored) or _redactions(seen) > _redactions(stored)
    return _differs(stored, seen)


def _grade(stored: ReasoningTrace, seen: ReasoningTrace) -> dict[str, Any]:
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
    """How many of the things that a partial view may lack it has."""
    facts = [trace.task, trace.user_identifier, *closing_messages(trace)]
    for step in trace.steps:
        facts += [step.thought, TurnData(step).content, TurnData(step).usage]
    return sum(map(bool, facts))


def _last_reply_size(trace: ReasoningTrace) -> int:
    """A reply is logged block by block, so the last may have been read before it was whole."""
    return sum(len(step.thought or "") + len(TurnData(step).reply) for step in trace.steps[-1:])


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
