"""The overview's groups side by side: their order, their pages, and the two that are compared."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from ..._index.facets import canonical
from ..._model import checks as check
from ..._model.effect import Comparison
from ..._model.filters import Filters
from ..._model.records import Summary
from ..._recall.differences import differences, is_large_enough
from .periods import end_of_period
from .selection import Selection, spelled, whole_number

GROUPS_AT_ONCE = 100
#: What runs can be grouped by, beside a metadata key.
GROUPINGS = ("session", "user", "error_kind", "day", "week")

_LENGTHS = {"day": timedelta(days=1), "week": timedelta(weeks=1)}
_FIGURES: dict[str, Callable[[Summary], float | None]] = {
    "runs": lambda group: group.runs,
    "rate": lambda group: group.success_rate,
    "succeeded": lambda group: group.succeeded,
    "failed": lambda group: group.failed,
    "calls": lambda group: group.tool_calls / group.runs,
    "tokens": lambda group: group.prompt_tokens + group.completion_tokens or None,
    "mean_tokens": lambda group: group.mean_tokens,
    "duration": lambda group: group.mean_duration_ms,
}


class Row(NamedTuple):
    """The figures of one group or period, and the list of its runs."""

    label: str
    summary: Summary
    runs: Selection

    @property
    def id(self) -> str:
        """Names it in a URL. The label could not: the text "(none)" is not the lack of a value."""
        return canonical(self.summary.key)


class Breakdown(NamedTuple):
    """One page of the groups."""

    rows: list[Row]
    total: int
    #: From 1.
    page: int
    pages: int
    sort: str
    is_descending: bool
    #: The two groups that are compared, and how the first differs from the second. Both are empty with one group.
    pair: list[Row]
    differences: dict[str, Comparison]


def grouping(typed: str | None) -> str | None:
    """A metadata key may be typed without its prefix."""
    if not typed or typed in GROUPINGS or (typed.startswith("metadata.") and typed != "metadata."):
        return typed
    return f"metadata.{typed}"


def breakdown_of(
    groups: list[Summary], by: str, selection: Selection, filters: Filters, asked: Mapping[str, str]
) -> Breakdown:
    """`asked` may have `sort`, `order`, `groups_page`, and the ids of the two to compare as `compare` and `against`."""

    def row(group: Summary) -> Row:
        return Row(
            "(none)" if group.key is None else spelled(group.key), group, _runs_of(group, by, selection, filters)
        )

    sort = check.choice(asked.get("sort") or ("name" if by in _LENGTHS else "runs"), "sort", "name", *_FIGURES)
    order = check.choice(asked.get("order") or ("asc" if sort == "name" else "desc"), "order", "asc", "desc")
    pages = -(-len(groups) // GROUPS_AT_ONCE)
    page = min(whole_number(asked.get("groups_page") or "1", "The page of groups", lowest=1), pages)
    shown = _sorted(groups, sort, order == "desc")[(page - 1) * GROUPS_AT_ONCE : page * GROUPS_AT_ONCE]
    pair = _pair(groups, by, asked)
    found = differences(*pair) if pair else {}
    return Breakdown(
        list(map(row, shown)), len(groups), page, pages, sort, order == "desc", list(map(row, pair)), found
    )


def _runs_of(group: Summary, by: str, selection: Selection, filters: Filters) -> Selection:
    if by not in _LENGTHS:
        return selection.in_group(by, group.key)
    since = datetime.fromisoformat(group.key).replace(tzinfo=UTC)
    until = end_of_period(since, _LENGTHS[by])
    return selection.changed(since=max(since, filters["since"] or since), until=min(until, filters["until"] or until))


def _sorted(groups: list[Summary], sort: str, is_descending: bool) -> list[Summary]:
    """Those that lack the figure come last in either order."""
    value_of: Callable[[Summary], Any] = _FIGURES.get(sort, _name_to_sort_by)
    known = sorted((group for group in groups if value_of(group) is not None), key=value_of, reverse=is_descending)
    return known + [group for group in groups if value_of(group) is None]


def _name_to_sort_by(group: Summary) -> tuple[int, float, str] | None:
    """Numbers come first, by size."""
    if group.key is None:
        return None
    return (0, group.key, "") if isinstance(group.key, int | float) else (1, 0, spelled(group.key).casefold())


def _pair(groups: list[Summary], by: str, asked: Mapping[str, str]) -> list[Summary]:
    """By default, the latest period against the one before, or the second largest group against the largest."""
    if len(groups) < 2:
        return []
    candidates = sorted(reversed(groups) if by in _LENGTHS else groups, key=lambda group: not is_large_enough(group))
    one, other = candidates[:2] if by in _LENGTHS else candidates[1::-1]
    by_id = {canonical(group.key): group for group in groups} if asked.get("compare") else {}
    return [by_id.get(asked.get("compare", ""), one), by_id.get(asked.get("against", ""), other)]
