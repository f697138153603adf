"""How the agent is doing: over time, by kind of error, and by any metadata key."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from ...._index.facets import canonical
from ...._model.effect import ARM_KEY, WITHHELD
from ...._model.errors import InvalidInputError
from ...._model.filters import Filters
from ...._model.records import UNTIMED_KEY, Capability, ReasoningTrace, Summary
from ...._store import local
from ...._store.store import Store
from .. import figures
from ..charts import Chart, Column, bar_chart
from ..conversation import other_metadata
from ..periods import periods_between
from ..rendering import Viewer
from ..selection import Selection

# The metadata keys to offer are taken from this many of the newest runs.
_SAMPLED_RUNS = 200
_FEW_VALUES = 12
_MOST_GROUPS = 30
_MOST_ERRORS = 6


class Row(NamedTuple):
    """The figures of one period, and the list of its runs."""

    label: str
    summary: Summary
    runs: Selection


async def show(viewer: Viewer, request: Request) -> Response:
    """Takes the list's filters, and `group`: "session", "user" or a metadata key."""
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
    by = _grouping(request.query_params.get("group") or telling)
    groups = await store.summarize(by, **filters) if by else []
    return await viewer.page(
        request,
        "overview",
        **form,
        problem=None,
        total=(await store.summarize(**filters))[0],
        unit=unit,
        rows=rows,
        charts=_charts(rows),
        untimed=(await store.summarize(**_with_metadata(filters, UNTIMED_KEY, True)))[0].runs,
        error_kinds=await _error_kinds(store, filters),
        pitfalls=await store.get_pitfalls(
            limit=_MOST_ERRORS, user_identifier=filters["user_identifier"], scope=filters["scope"]
        ),
        keys=keys,
        by=by,
        groups=groups[:_MOST_GROUPS],
        groups_left_out=len(groups[_MOST_GROUPS:]),
        has_holdout=bool(await store.list_traces(limit=1, **_with_metadata(filters, ARM_KEY, WITHHELD))),
    )


async def _over_time(
    store: Store, selection: Selection, filters: Filters, oldest: ReasoningTrace, newest: ReasoningTrace
) -> tuple[str, list[Row]]:
    """Each period is counted by itself, since the days' mean durations cannot be added up to a week's."""
    unit, periods = periods_between(oldest.started_at, newest.started_at)
    rows = []
    for label, since, until in periods:
        within = filters.copy()
        within["since"] = max(since, filters["since"] or since)
        within["until"] = min(until, filters["until"] or until)
        (summary,) = await store.summarize(**within)
        rows.append(Row(label, summary, selection.changed(since=within["since"], until=within["until"])))
    return unit, rows


def _charts(rows: list[Row]) -> dict[str, Chart]:
    def chart(values: Callable[[Summary], dict[str, float]], written: Callable[[float], str], top: float = 0) -> Chart:
        columns = []
        for row in rows:
            stacked = values(row.summary)
            told = ", ".join(f"{series} {written(value)}" for series, value in stacked.items())
            columns.append(Column(f"{row.label}: {told}", row.runs.url(), stacked))
        return bar_chart(columns, written, top)

    return {
        "runs": chart(_outcomes, figures.compact),
        "rate": chart(lambda summary: _known(success=summary.success_rate), figures.percent, top=1),
        "tokens": chart(
            lambda summary: _known(prompt=summary.prompt_tokens, completion=summary.completion_tokens), figures.compact
        ),
        "duration": chart(lambda summary: _known(mean=summary.mean_duration_ms), figures.duration),
    }


def _outcomes(summary: Summary) -> dict[str, float]:
    ungraded = summary.runs - summary.succeeded - summary.failed
    return {"success": summary.succeeded, "failed": summary.failed, "ungraded": ungraded}


def _known(**values: float | None) -> dict[str, float]:
    return {series: value for series, value in values.items() if value is not None}


async def _error_kinds(store: Store, filters: Filters) -> list[Summary]:
    """Of the failed runs."""
    if filters["status"] not in (None, "failed"):
        return []
    failed = filters.copy()
    failed["status"] = "failed"
    return (await store.summarize("error_kind", **failed))[:_MOST_ERRORS]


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


def _grouping(typed: str | None) -> str | None:
    """A metadata key may be typed without its prefix."""
    if not typed or typed in ("session", "user") or (typed.startswith("metadata.") and typed != "metadata."):
        return typed
    return f"metadata.{typed}"
