"""`summarize`: counts runs, in groups."""

from datetime import date, timedelta
from math import sqrt

from .._model.errors import InvalidInputError
from .._model.records import Summary
from .._model.values import valid_text
from ..backend import GroupSums, GroupTotals, TraceQuery
from .catalogue import Catalogue
from .scanning_index import add_totals

_GROUPINGS = ("day", "week", "session", "user", "error_kind")


async def summarize(catalogue: Catalogue, by: str | None, query: TraceQuery) -> list[Summary]:
    """Counts the runs that pass the query. Days and weeks come in order, and other groups with the largest first."""
    if by is not None:
        if not isinstance(by, str) or not (by in _GROUPINGS or (by.startswith("metadata.") and by != "metadata.")):
            raise InvalidInputError(f"Runs are grouped by {', '.join(_GROUPINGS)} or metadata.KEY, not {by!r}.")
        by = valid_text(by)
    asked = "day" if by == "week" else by
    rows = await (await catalogue.index_for(query)).totals(asked, query)
    if any(isinstance(row, GroupTotals) and row.prompt_tokens + row.completion_tokens for row in rows):
        rows = await catalogue.scan_for(query).totals(asked, query)
    groups: dict[str, GroupSums] = {}
    if by is None:
        add_totals(groups, GroupSums(None))
    for row in rows:
        add_totals(groups, GroupSums(_monday_of(row.key) if by == "week" else row.key, *row[1:]))
    order = sorted(groups) if asked == "day" else sorted(groups, key=lambda key: (-groups[key].runs, key))
    has_squares = all(isinstance(row, GroupSums) for row in rows)
    return [_summary(groups[key], has_squares) for key in order]


def _monday_of(day: str) -> str:
    parsed = date.fromisoformat(day)
    return (parsed - timedelta(days=parsed.weekday())).isoformat()


def _summary(group: GroupSums, has_squares: bool) -> Summary:
    def stdev(runs: int, total: float, squares: float) -> float | None:
        if runs < 2 or not has_squares:
            return None
        return round(sqrt(max(squares - total**2 / runs, 0) / (runs - 1)), 3)

    graded, tokens = group.succeeded + group.failed, group.prompt_tokens + group.completion_tokens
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
        timed_runs=group.timed_runs,
        runs_with_tokens=group.runs_with_tokens,
        mean_tokens=round(tokens / group.runs_with_tokens, 3) if group.runs_with_tokens else None,
        stdev_tool_calls=stdev(group.runs, group.tool_calls, group.squared_tool_calls),
        stdev_tokens=stdev(group.runs_with_tokens, tokens, group.squared_tokens),
        stdev_duration_ms=stdev(group.timed_runs, group.total_duration_ms, group.squared_duration_ms),
    )
