"""Checks filters and turns them into a query, and applies a query to a trace."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .._index.facets import canonical, statuses_of
from .._model import checks as check
from .._model.errors import InvalidInputError
from .._model.filters import Filters
from .._model.labels import lesson_ids_of, message_ids_of, scope_of
from .._model.records import FAILED_STATUSES, ReasoningTrace, calls_of, texts_of
from .._model.turns import AS_SENT_KEY
from .._model.values import clip, storable, to_json, valid_text
from ..backend import TraceQuery

#: A filter that no backend applies. It is given a trace with its steps, and says whether to keep it.
Keep = Callable[[ReasoningTrace], bool]

_VERDICTS = {"success": True, "failed": False}


def query_of(filters: Filters, success: bool | None = None) -> TraceQuery:
    """Checks the filters, and gives their query. "success" and "failed" become `success`, which all backends apply."""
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
        scope=check.scope_filter(filters.get("scope")),
        message_id=check.optional_name(filters.get("message_id"), "message_id"),
        lesson_id=_lesson_id(filters.get("lesson_id")),
    )


def _lesson_id(value: Any) -> str | None:
    """The id as a run's metadata spells it."""
    if value is None:
        return None
    if (id := check.known_id(value)) is None:
        raise InvalidInputError(
            f"lesson_id must be the whole id of a lesson, which is a UUID, not {clip(value, 80)!r}."
        )
    return str(id)


def containing(query: TraceQuery, text: str | None) -> tuple[TraceQuery, Keep | None]:
    """Adds the filter `contains` to a query. Gives the narrowed query, and the check that its results still need.

    The backend matches stored JSON text, and so also finds our own keys and halves of escapes.
    """
    if not text:
        return query, None
    needle = valid_text(check.text(text, "contains"))
    return replace(query, spellings=spellings_of(needle)), lambda trace: _holds(trace, needle)


def spellings_of(*texts: str) -> tuple[str, ...]:
    """Each way in which a backend may have stored these texts: as they are, or inside JSON."""
    return tuple({spelling for text in texts for spelling in (text, to_json(text)[1:-1], json.dumps(text)[1:-1])})


def passes(trace: ReasoningTrace, query: TraceQuery) -> bool:
    """Whether the trace passes the query's filters. A filter on tools or message ids needs the trace's steps."""
    calls = calls_of(trace) if query.tool or query.failed_tool else []
    return (
        query.session_id in (None, trace.session_id)
        and query.user_identifier in (None, trace.user_identifier or "")
        and query.exclude_session != trace.session_id
        and (query.scope is None or query.scope == scope_of(trace))
        and (query.message_id is None or query.message_id in message_ids_of(trace))
        and (query.lesson_id is None or query.lesson_id in lesson_ids_of(trace))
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


def _holds(trace: ReasoningTrace, needle: str) -> bool:
    return any(needle in text for value in _contents(trace) for text in _texts(value))


def _contents(trace: ReasoningTrace) -> Iterator[Any]:
    yield from (trace.task, trace.outcome, trace.lesson, trace.error_kind, trace.metrics, *trace.metadata.values())
    yield [[entity.id, entity.name] for entity in trace.related_entities]
    for step in trace.steps:
        yield from texts_of(step)
        # A provider's signatures are random letters, which any short text can be found in.
        yield from (value for key, value in step.metadata.items() if key not in ("signed_reasoning", AS_SENT_KEY))
        for call in step.tool_calls:
            yield from (call.tool_name, call.arguments, call.result, call.error, *call.metadata.values())
            yield [[entity.id, entity.name] for entity in call.touched_entities]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from value
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif value is not None:
        yield to_json(value)
