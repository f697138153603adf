"""`summarize`: counts runs, in groups."""

from collections.abc import Iterable
from typing import Any

from .._index.facets import canonical
from .._index.run_entry import counts_of
from .._model.errors import InvalidInputError
from .._model.records import ReasoningTrace, Summary, duration_ms_of
from .._model.values import valid_text
from ..backend import GroupTotals, TraceQuery
from .catalogue import Catalogue

_GROUPINGS = ("day", "session", "user", "error_kind")


async def summarize(catalogue: Catalogue, by: str | None, query: TraceQuery) -> list[Summary]:
    """Days come in order, and other groups with the largest first."""
    if by is not None:
        if not isinstance(by, str) or not (by in _GROUPINGS or (by.startswith("metadata.") and by != "metadata.")):
            raise InvalidInputError(f"Runs are grouped by {', '.join(_GROUPINGS)} or metadata.KEY, not {by!r}.")
        by = valid_text(by)
    groups: dict[str, GroupTotals] = {}
    if by is None:
        _add(groups, [GroupTotals(None, 0, 0, 0, 0, 0, 0, 0, 0)])
    if index := await catalogue.current_index():
        _add(groups, await index.totals(by, query))
    else:
        async for trace in catalogue.every(query, with_steps=True):
            _add(groups, [_totals_of(trace, by)])
    order = sorted(groups) if by == "day" else sorted(groups, key=lambda key: (-groups[key].runs, key))
    return [_summary(groups[key]) for key in order]


def _add(groups: dict[str, GroupTotals], rows: Iterable[GroupTotals]) -> None:
    for row in rows:
        key = canonical(row.key)
        if earlier := groups.get(key):
            row = GroupTotals._make([earlier.key, *map(sum, zip(earlier[1:], row[1:], strict=True))])
        groups[key] = row


def _totals_of(trace: ReasoningTrace, by: str | None) -> GroupTotals:
    duration_ms = duration_ms_of(trace)
    return GroupTotals(
        group_key(trace, by),
        1,
        int(trace.success is True),
        int(trace.success is False),
        *counts_of(trace),
        timed_runs=int(duration_ms is not None),
        total_duration_ms=duration_ms or 0,
    )


def group_key(trace: ReasoningTrace, by: str | None) -> Any:
    """The key of the group that the trace is counted in."""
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


def _summary(group: GroupTotals) -> Summary:
    graded = group.succeeded + group.failed
    return Summary(
        key=group.key,
        runs=group.runs,
        succeeded=group.succeeded,
        failed=group.failed,
        success_rate=group.succeeded / graded if graded else None,
        tool_calls=group.tool_calls,
        prompt_tokens=group.prompt_tokens,
        completion_tokens=group.completion_tokens,
        mean_duration_ms=round(group.total_duration_ms / group.timed_runs, 3) if group.timed_runs else None,
    )
