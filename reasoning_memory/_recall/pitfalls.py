"""`get_pitfalls`: a tool's errors by kind, and what got past them."""

from collections.abc import Collection

from .._index.failures import fits_loosely, pattern_of
from .._model.records import Pitfall
from .._search.catalogue import Catalogue
from ..backend import Failure, RunIndex, TraceQuery
from .fixes import fix_in

_CITED_TRACES = 50


async def pitfalls(
    catalogue: Catalogue, tool_names: Collection[str] | None, error: str | None, limit: int, user: str | None
) -> list[Pitfall]:
    """The commonest first. `tool_names=None` is every tool."""
    source = await catalogue.index_for(TraceQuery(user_identifier=user))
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
    source: RunIndex, tool_names: Collection[str] | None, pattern: str, user: str | None
) -> list[Failure]:
    kinds = await source.failure_totals(tool_names, pattern, user)
    return [
        kind for kind in kinds if kind.pattern == pattern or (kind.echoes_words and fits_loosely(kind.pattern, pattern))
    ]
