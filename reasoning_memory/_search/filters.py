"""The filters that `list_traces`, `find` and `summarize` share: checking them, and applying them to a trace."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, TypedDict

from .._index.facets import canonical, statuses_of
from .._model import checks as check
from .._model.errors import InvalidInputError
from .._model.records import FAILED_STATUSES, ReasoningTrace, calls_of
from .._model.turns import json_or_text
from .._model.values import storable, to_json
from ..backend import TraceQuery

Status = Literal["success", "failed", "unknown", "running"]

_VERDICTS = {"success": True, "failed": False}


class Filters(TypedDict, total=False):
    """`Store.list_traces` says what each means."""

    session_id: str | None
    user_identifier: str | None
    since: datetime | None
    until: datetime | None
    status: Status | None
    tool: str | None
    failed_tool: str | None
    metadata: Mapping[str, Any] | None


def query_of(filters: Filters, success: bool | None = None) -> TraceQuery:
    """Checks the filters. A status that is a verdict becomes `success`, which every backend applies."""
    if unknown := sorted(filters.keys() - Filters.__annotations__.keys()):
        raise InvalidInputError(
            f"There is no filter {unknown[0]!r}. The filters: {', '.join(Filters.__annotations__)}."
        )
    status: str | None = filters.get("status")
    if status is not None:
        check.choice(status, "status", "success", "failed", "unknown", "running")
    if status and status in _VERDICTS and success in (None, _VERDICTS[status]):
        success = _VERDICTS[status]
        status = None
    metadata = filters.get("metadata")
    if metadata is not None and not isinstance(metadata, Mapping):
        raise InvalidInputError(f"metadata must be a mapping, not {type(metadata).__name__}.")
    return TraceQuery(
        session_id=check.optional_name(filters.get("session_id"), "session_id"),
        user_identifier=check.user_filter(filters.get("user_identifier")),
        success=success,
        since=check.moment(filters.get("since"), "since"),
        until=check.moment(filters.get("until"), "until"),
        status=status,
        tool=check.optional_name(filters.get("tool"), "tool"),
        failed_tool=check.optional_name(filters.get("failed_tool"), "failed_tool"),
        metadata=storable(metadata, "metadata") or None,
    )


def typed_value(text: str) -> Any:
    """The metadata value that typed text spells as JSON, or else the text. 1.10 is not how any number is stored."""
    value = json_or_text(text)
    return value if isinstance(value, str | dict | list) or to_json(value) == text else text


def passes(trace: ReasoningTrace, query: TraceQuery) -> bool:
    """Whether the trace passes the query's filters. For those on tools it must have its steps."""
    calls = calls_of(trace) if query.tool or query.failed_tool else []
    return (
        query.session_id in (None, trace.session_id)
        and query.user_identifier in (None, trace.user_identifier or "")
        and query.success in (None, trace.success)
        and (query.since is None or trace.started_at >= query.since)
        and (query.until is None or trace.started_at <= query.until)
        and query.has_lesson in (None, bool(trace.lesson))
        and query.status in (None, *statuses_of(trace))
        and query.tool in (None, *(call.tool_name for call in calls))
        and query.failed_tool in (None, *(call.tool_name for call in calls if call.status in FAILED_STATUSES))
        and all(
            key in trace.metadata and canonical(trace.metadata[key]) == canonical(value)
            for key, value in (query.metadata or {}).items()
        )
    )
