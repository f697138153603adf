"""`summarize`: counts runs, in groups."""

from .._model.errors import InvalidInputError
from .._model.records import Summary
from .._model.values import valid_text
from ..backend import GroupTotals, TraceQuery
from .catalogue import Catalogue
from .scanning_index import add_totals

_GROUPINGS = ("day", "session", "user", "error_kind")


async def summarize(catalogue: Catalogue, by: str | None, query: TraceQuery) -> list[Summary]:
    """Counts the runs that pass the query. Days come in order, and other groups with the largest first."""
    if by is not None:
        if not isinstance(by, str) or not (by in _GROUPINGS or (by.startswith("metadata.") and by != "metadata.")):
            raise InvalidInputError(f"Runs are grouped by {', '.join(_GROUPINGS)} or metadata.KEY, not {by!r}.")
        by = valid_text(by)
    groups: dict[str, GroupTotals] = {}
    if by is None:
        add_totals(groups, GroupTotals(None, 0, 0, 0, 0, 0, 0, 0, 0))
    index = await catalogue.index_for(query)
    for row in await index.totals(by, query):
        add_totals(groups, row)
    order = sorted(groups) if by == "day" else sorted(groups, key=lambda key: (-groups[key].runs, key))
    return [_summary(groups[key]) for key in order]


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
