"""What the core asks a backend for, and the sums that it gets back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID

from .._index.facets import Facet
from .._model.records import FAILED_STATUSES, ToolCall, ToolCallStatus, to_micros
from ._vectors import Vector

#: The fields of `TraceQuery` that a `RunIndex` is given only if its backend's `applied_filters` names them. They came
#: after the others, so an older index may ignore them, or hold entries that lack their facets.
LATER_FILTERS = ("scope", "message_id", "lesson_id", "exclude_session")
#: The fields of `TraceQuery` that a backend is given only if its `applied_filters` names them.
OPTIONAL_FILTERS = ("status", "tool", "failed_tool", "metadata", "has_lesson", "tokens", *LATER_FILTERS)


@dataclass(frozen=True, kw_only=True)
class TraceQuery:
    """Which traces to list. None means no filter; a `user_identifier` of "" means traces with no user.

    Ties go by id, in the same direction. Traces with no `completed_at` come last when ordered by it.
    """

    session_id: str | None = None
    user_identifier: str | None = None
    success: bool | None = None
    since: datetime | None = None
    until: datetime | None = None
    id_prefix: str | None = None
    failed_tool: str | None = None
    #: Keep traces with any of these strings in any stored text. Keeping more is fine: the core checks again.
    spellings: tuple[str, ...] = ()
    order_by: str = "started_at"
    descending: bool = True
    limit: int = 100
    offset: int = 0
    #: "running" or "unknown"; a verdict comes as `success`.
    status: str | None = None
    #: Keep traces that called this tool.
    tool: str | None = None
    #: Keep traces whose metadata has each of these keys, with an equal value.
    metadata: Mapping[str, Any] | None = None
    #: True keeps the traces that have a lesson.
    has_lesson: Literal[True] | None = None
    #: Keep traces whose `RunWords` have all of these tokens. Keeping more is fine: the core checks again.
    tokens: tuple[str, ...] | None = None
    #: Keep the traces of this scope, or with "" those that have none.
    scope: str | None = None
    #: Keep traces that hold this id of the application's.
    message_id: str | None = None
    #: Leave out the traces of this session.
    exclude_session: str | None = None
    #: Keep traces that were shown this taught lesson, or would have been but for the holdout.
    lesson_id: str | None = None

    def facets(self) -> list[Facet]:
        """The facets that a `RunEntry` must all have, with those that are likely to be rare first.

        They stand for `message_id`, `lesson_id`, `metadata`, `has_lesson`, `failed_tool`, `tool`, `status` and `scope`.
        """
        facts: list[tuple[str, Any]] = [("message_id", self.message_id)] if self.message_id else []
        facts += [("lesson_id", self.lesson_id)] if self.lesson_id else []
        facts += [(f"metadata.{key}", value) for key, value in (self.metadata or {}).items()]
        facts += [
            (name, getattr(self, name))
            for name in ("has_lesson", "failed_tool", "tool", "status")
            if getattr(self, name)
        ]
        if self.scope is not None:
            facts.append(("scope", self.scope))
        return [Facet.of(name, value) for name, value in facts]

    def parameters(self) -> dict[str, Any]:
        """The fields by name, as a query's parameters. Times are in microseconds, as they are in rows."""
        times = {"since": self.since and to_micros(self.since), "until": self.until and to_micros(self.until)}
        return vars(self) | times


@dataclass(frozen=True, kw_only=True)
class VectorQuery:
    """Filter, then rank by (1 + cosine) / 2 rounded to six places; ties go to the newer row, then the higher id."""

    vector: Vector
    limit: int
    threshold: float
    success: bool | None = None
    user_identifier: str | None = None


class SimilarRun(NamedTuple):
    """What `suggest_tools` needs of a trace whose task is near the query."""

    id: UUID
    task: str
    vector: Vector
    similarity: float
    #: The tool and the status of each of its calls.
    calls: list[tuple[str, str]]


class ToolCounts(NamedTuple):
    """The sums from which the core works out `ToolStats`."""

    name: str
    total_calls: int
    successful_calls: int
    failed_calls: int
    timed_calls: int
    total_duration_ms: float
    last_used_at: datetime | None
    description: str | None = None

    @classmethod
    def of(cls, name: str, calls: Sequence[ToolCall]) -> ToolCounts:
        """The sums over these calls to the tool."""
        durations = [call.duration_ms for call in calls if call.duration_ms is not None]
        return cls(
            name=name,
            total_calls=len(calls),
            successful_calls=sum(call.status == ToolCallStatus.SUCCESS for call in calls),
            failed_calls=sum(call.status in FAILED_STATUSES for call in calls),
            timed_calls=len(durations),
            total_duration_ms=sum(durations),
            last_used_at=max((call.created_at for call in calls), default=None),
        )
