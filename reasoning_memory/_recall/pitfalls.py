"""`get_pitfalls`: a tool's errors by kind, and what got past them."""

from collections.abc import Collection
from typing import Self
from uuid import UUID

from .._index.failures import failures_of, fits_loosely, pattern_of
from .._model.records import Pitfall
from .._search.catalogue import Catalogue
from ..backend import Failure, RunIndex, TraceQuery
from .fixes import fix_in

_CITED_TRACES = 50


async def pitfalls(
    catalogue: Catalogue, tool_names: Collection[str] | None, error: str | None, limit: int, user: str | None
) -> list[Pitfall]:
    """The commonest first. `tool_names=None` is every tool."""
    source = await catalogue.current_index() or await _ScannedFailures().scan(catalogue, user)
    if error is None:
        kinds = await source.failure_totals(tool_names, None, user)
    else:
        kinds = await _of_the_errors_kind(source, tool_names, pattern_of(error), user)
    kinds = sorted(kinds, key=lambda kind: (-kind.errors, kind.tool_name, kind.pattern))[:limit]
    cited = [await source.runs_with_failure(kind.tool_name, kind.pattern, user, _CITED_TRACES) for kind in kinds]
    recoveries = {ids[0] for kind, ids in zip(kinds, cited, strict=True) if kind.recovered and ids}
    traces = {trace.id: trace for trace in await catalogue.backend.get_traces(list(recoveries), with_steps=True)}
    return [
        Pitfall(
            tool_name=kind.tool_name,
            pattern=kind.pattern,
            count=kind.errors,
            recovered=kind.recovered,
            fix=fix_in(traces[ids[0]], kind.tool_name, kind.pattern) if ids[0] in traces else None,
            trace_ids=ids,
        )
        for kind, ids in zip(kinds, cited, strict=True)
        if ids  # Its last run may just have been deleted.
    ]


async def _of_the_errors_kind(
    source: "RunIndex | _ScannedFailures", tool_names: Collection[str] | None, pattern: str, user: str | None
) -> list[Failure]:
    kinds = await source.failure_totals(tool_names, pattern, user)
    return [
        kind for kind in kinds if kind.pattern == pattern or (kind.echoes_words and fits_loosely(kind.pattern, pattern))
    ]


class _ScannedFailures:
    """Stands in for a backend's index, by reading all of one user's traces."""

    def __init__(self) -> None:
        self._runs: dict[tuple[str, str], list[tuple[UUID, Failure]]] = {}

    async def scan(self, catalogue: Catalogue, user: str | None) -> Self:
        async for trace in catalogue.every(TraceQuery(user_identifier=user), with_steps=True):
            for failure in failures_of(trace):
                self._runs.setdefault((failure.tool_name, failure.pattern), []).append((trace.id, failure))
        return self

    async def failure_totals(
        self, tool_names: Collection[str] | None, pattern: str | None, user_identifier: str | None
    ) -> list[Failure]:
        return [
            Failure(
                *kind,
                echoes_words=any(failure.echoes_words for _, failure in runs),
                errors=sum(failure.errors for _, failure in runs),
                recovered=sum(failure.recovered for _, failure in runs),
            )
            for kind, runs in self._runs.items()
            if tool_names is None or kind[0] in tool_names
        ]

    async def runs_with_failure(
        self, tool_name: str, pattern: str, user_identifier: str | None, limit: int
    ) -> list[UUID]:
        runs = sorted(self._runs[tool_name, pattern], key=lambda run: not run[1].recovered)
        return [id for id, _ in runs[:limit]]
