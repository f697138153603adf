"""The failures of a store whose backend keeps none, or keeps them as an earlier release sorted them."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from uuid import UUID

from .._index.failures import failures_of, fix_keys_of
from .._model.records import ReasoningTrace
from ..backend import Failure, FailureIndex, FailureQuery, TraceQuery


class ScannedFailures(FailureIndex):
    """Answers one lookup by reading traces. `totals` reads what `runs` then uses.

    Args:
        traces: Yields the whole traces that pass a query, newest first.
        finds_failed_tools: Whether the backend is quick to find the runs in which a tool failed.
    """

    def __init__(self, traces: Callable[[TraceQuery], AsyncIterator[ReasoningTrace]], finds_failed_tools: bool) -> None:
        self._traces = traces
        self._finds_failed_tools = finds_failed_tools
        self._runs: dict[tuple[str, str], list[tuple[UUID, int | None, Failure]]] = defaultdict(list)
        self._users: dict[UUID, str | None] = {}

    async def totals(self, query: FailureQuery) -> list[Failure]:
        by_tool = self._finds_failed_tools and query.tool_names is not None
        for tool in set(query.tool_names or ()) if by_tool else [None]:
            among = TraceQuery(user_identifier=query.user_identifier, scope=query.scope, failed_tool=tool)
            async for trace in self._traces(among):
                self._note(trace, tool)
        kinds = [
            Failure(
                *kind,
                echoes_words=any(failure.echoes_words for _, _, failure in runs),
                errors=sum(failure.errors for _, _, failure in runs),
                recovered=sum(failure.recovered for _, _, failure in runs),
            )
            for kind, runs in self._runs.items()
        ]
        wanted = [kind for kind in kinds if _passes(kind, query)]
        return sorted(wanted, key=lambda kind: (-kind.errors, kind.tool_name, kind.pattern))[: query.limit]

    async def runs(self, kind: Failure, query: FailureQuery, limit: int) -> list[tuple[UUID, int | None]]:
        runs = [(id, fix_key) for id, fix_key, _ in self._runs[kind.tool_name, kind.pattern]]
        return sorted(runs, key=lambda run: run[1] is None)[:limit]

    async def one_run_per_user(self, kind: Failure, query: FailureQuery, limit: int) -> list[tuple[UUID, int | None]]:
        by_user: dict[str, tuple[UUID, int | None]] = {}
        for id, fix_key in await self.runs(kind, query, len(self._users)):
            if user := self._users[id]:
                by_user.setdefault(user, (id, fix_key))
        return list(by_user.values())[:limit]

    def _note(self, trace: ReasoningTrace, only_tool: str | None) -> None:
        failures = [failure for failure in failures_of(trace) if only_tool in (None, failure.tool_name)]
        for failure, fix_key in zip(failures, fix_keys_of(trace, failures), strict=True):
            self._runs[failure.tool_name, failure.pattern].append((trace.id, fix_key, failure))
            self._users[trace.id] = trace.user_identifier


def _passes(kind: Failure, query: FailureQuery) -> bool:
    return (
        (query.tool_names is None or kind.tool_name in query.tool_names)
        and (query.patterns is None or kind.pattern in query.patterns or kind.echoes_words)
        and (kind.recovered > 0 or not query.only_recovered)
    )
