"""How the agent is doing: over time, by kind of error, and by any metadata key."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ...._index.facets import canonical
from ...._model.effect import ARM_KEY, FEWEST_RUNS, WITHHELD
from ...._model.errors import InvalidInputError
from ...._model.filters import Filters
from ...._model.records import UNTIMED_KEY, Capability, ReasoningTrace, Summary
from ...._recall import differences
from ...._store import local
from ...._store.store import Store
from .. import figures
from ..breakdown import GROUPINGS, Row, breakdown_of, grouping
from ..charts import Chart, Column, bar_chart
from ..conversation import other_metadata
from ..listing import verdicts_of
from ..periods import periods_between
from ..rendering import Viewer
from ..selection import Selection

# The metadata keys to offer are taken from this many of the newest runs.
_SAMPLED_RUNS = 200
_FEW_VALUES = 12
_MOST_ERRORS = 6


async def show(viewer: Viewer, request: Request) -> Response:
    """Takes the list's filters, and `group`: one of `GROUPINGS`, or a metadata key. `breakdown_of` takes the rest."""
    local.require(viewer.store, Capability.LIST, "summarize")
    store, selection = viewer.store, Selection.of(request).filters_alone()
    form: dict[str, Any] = {
        "selection": selection,
        "tools": await store.get_tool_stats() if viewer.can(Capability.STATS) else [],
    }
    try:
        filters = await selection.filters(store)
    except InvalidInputError as error:
        return await viewer.page(request, "overview", 400, **form, problem=str(error))
    newest = await store.list_traces(limit=_SAMPLED_RUNS, **filters)
    oldest = await store.list_traces(limit=1, order_dir="asc", **filters)
    if not (newest and oldest):
        return await viewer.page(request, "overview", **form, problem=None, total=None)
    unit, rows = await _over_time(store, selection, filters, oldest[0], newest[0])
    keys, telling = _metadata_keys(newest)
    by = grouping(request.query_params.get("group") or telling)
    groups = await store.summarize(by, **filters) if by else []
    return await viewer.page(
        request,
        "overview",
        **form,
        problem=None,
        total=_total([row.summary for row in rows]),
        unit=unit,
        rows=rows,
        charts=_charts(rows),
        most_errors=_MOST_ERRORS,
        untimed=(await store.summarize(**_with_metadata(filters, UNTIMED_KEY, True)))[0].runs,
        error_kinds=await _error_kinds(store, filters),
        pitfalls=await store.get_pitfalls(
            limit=_MOST_ERRORS, user_identifier=filters["user_identifier"], scope=filters["scope"]
        ),
        keys=keys,
        by=by,
        groupings=GROUPINGS,
        breakdown=breakdown_of(groups, by, selection, filters, request.query_params) if by and groups else None,
        differences=differences,
        fewest=FEWEST_RUNS,
        has_holdout=bool(await store.list_traces(limit=1, **_with_metadata(filters, ARM_KEY, WITHHELD))),
    )


async def _over_time(
    store: Store, selection: Selection, filters: Filters, oldest: ReasoningTrace, newest: ReasoningTrace
) -> tuple[str, list[Row]]:
    """Each period is counted by itself, since it may be as short as a minute."""
    unit, periods = periods_between(oldest.started_at, newest.started_at)
    rows = []
    for label, since, until in periods:
        within = filters.copy()
        within["since"] = max(since, filters["since"] or since)
        within["until"] = min(until, filters["until"] or until)
        (summary,) = await store.summarize(**within)
        rows.append(Row(label, summary, selection.changed(since=within["since"], until=within["until"])))
    return unit, rows


def _total(periods: list[Summary]) -> Summary:
    """The figures that the headlines show. Asking the store would be one more pass over the runs."""
    counts = ("runs", "succeeded", "failed", "prompt_tokens", "completion_tokens", "runs_with_tokens", "timed_runs")
    total = Summary(**{name: sum(getattr(period, name) for period in periods) for name in counts})
    if graded := total.succeeded + total.failed:
        total.success_rate = total.succeeded / graded
    if total.timed_runs:
        duration_ms = sum((period.mean_duration_ms or 0) * period.timed_runs for period in periods)
        total.mean_duration_ms = duration_ms / total.timed_runs
    return total


def _charts(rows: list[Row]) -> dict[str, Chart]:
    def chart(
        values: Callable[[Summary], dict[str, float]],
        written: Callable[[float], str],
        top: float = 0,
        by_verdict: bool = False,
    ) -> Chart:
        columns = []
        for row in rows:
            stacked = values(row.summary)
            told = ", ".join(f"{series} {written(value)}" for series, value in stacked.items())
            links = {series: row.runs.with_verdict(series).url() for series in stacked if by_verdict}
            columns.append(Column(f"{row.label}: {told}", row.runs.url(), stacked, links))
        return bar_chart(columns, written, top)

    return {
        "runs": chart(lambda summary: dict(verdicts_of(summary)), figures.compact, by_verdict=True),
        "rate": chart(lambda summary: _known(success=summary.success_rate), figures.percent, top=1),
        "tokens": chart(
            lambda summary: _known(prompt=summary.prompt_tokens, completion=summary.completion_tokens), figures.compact
        ),
        "duration": chart(lambda summary: _known(mean=summary.mean_duration_ms), figures.duration),
    }


def _known(**values: float | None) -> dict[str, float]:
    return {series: value for series, value in values.items() if value is not None}


async def _error_kinds(store: Store, filters: Filters) -> list[Summary]:
    """Of the failed runs."""
    if filters["status"] not in (None, "failed"):
        return []
    failed = filters.copy()
    failed["status"] = "failed"
    return await store.summarize("error_kind", **failed)


def _with_metadata(filters: Filters, key: str, value: Any) -> Filters:
    narrower = filters.copy()
    narrower["metadata"] = {**(filters["metadata"] or {}), key: value}
    return narrower


def _metadata_keys(traces: list[ReasoningTrace]) -> tuple[list[str], str | None]:
    """The runs' keys, and the one to show first: of those with a few plain values, the one that most runs have."""
    values: dict[str, list[Any]] = defaultdict(list)
    for trace in traces:
        for key, value in other_metadata(trace).items():
            values[key].append(value)

    def is_telling(key: str) -> bool:
        is_plain = not any(isinstance(value, dict | list) for value in values[key])
        return is_plain and key != ARM_KEY and 2 <= len(set(map(canonical, values[key]))) <= _FEW_VALUES

    telling = max(filter(is_telling, sorted(values)), key=lambda key: len(values[key]), default=None)
    return sorted(values), telling and f"metadata.{telling}"
