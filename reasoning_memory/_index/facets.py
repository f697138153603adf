"""Facets: a run's status, tools, metadata and the like, as pairs of numbers that any index can hold."""

import hashlib
import json
from typing import Any, NamedTuple, Self

from .._model.labels import lesson_ids_of, message_ids_of, scope_of
from .._model.records import FAILED_STATUSES, ReasoningTrace, calls_of

_sorting_encoder = json.JSONEncoder(sort_keys=True)


class Facet(NamedTuple):
    """The hashes of a name, such as "tool" or "metadata.model", and of one of its values. Both fit 63 bits."""

    name: int
    value: int

    @classmethod
    def of(cls, name: str, value: Any) -> Self:
        """The facet of a JSON value. Equal values have the same one, whatever the order of their keys."""
        return cls(_hash(name), _hash(canonical(value)))


def facets_of(trace: ReasoningTrace) -> set[Facet]:
    """Every facet that the run has. The trace must have its steps."""
    calls = calls_of(trace)
    facts: list[tuple[str, Any]] = [("status", status) for status in statuses_of(trace)]
    facts += {("tool", call.tool_name) for call in calls}
    facts += {("failed_tool", call.tool_name) for call in calls if call.status in FAILED_STATUSES}
    facts += [("scope", scope_of(trace)), *(("message_id", id) for id in message_ids_of(trace))]
    facts += [("lesson_id", id) for id in lesson_ids_of(trace)]
    if trace.lesson:
        facts.append(("has_lesson", True))
    facts += [(f"metadata.{key}", value) for key, value in trace.metadata.items()]
    return {Facet.of(name, value) for name, value in facts}


def statuses_of(trace: ReasoningTrace) -> list[str]:
    """The values of the filter `status` that the run passes. One that was graded before it ended passes two."""
    if trace.success is None:
        return ["running" if trace.completed_at is None else "unknown"]
    verdict = "success" if trace.success else "failed"
    # A trace that was stored with a verdict of its own has ended, even if nobody noted when.
    return [verdict, "running"] if trace.completed_at is None and trace.graded_at else [verdict]


def group_key(trace: ReasoningTrace, by: str | None) -> Any:
    """The key of the group in which `summarize(by)` counts the trace."""
    match by:
        case None:
            return None
        case "day":
            return trace.started_at.date().isoformat()
        case "session":
            return trace.session_id
        case "user":
            return trace.user_identifier
        case "error_kind":
            return trace.error_kind
    return trace.metadata.get(by.removeprefix("metadata."))


def canonical(value: Any) -> str:
    """The same text for equal JSON values. 1 equals 1.0, but not True or "1"."""
    return _sorting_encoder.encode(_with_whole_numbers(value))


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1
