"""The index behind pitfalls."""

from collections.abc import Sequence
from uuid import UUID

from reasoning_memory.backend import CallInRun, Failure, FailureIndex, FailureQuery, TraceQuery

from ._reads import calls_to_tool
from ._server import Server

_ORDER_OF_RUNS = "f.recovered > 0 DESC, f.started_at DESC, f.trace_id DESC"


class BoltFailureIndex(FailureIndex):
    def __init__(self, server: Server) -> None:
        self._server = server

    async def totals(self, query: FailureQuery) -> list[Failure]:
        # An index of several properties is used only if each of them has a condition.
        where = [*_of_whose(query), "f.tool_name IS NOT NULL" if query.tool_names is None else "f.tool_name IN $tools"]
        where.append("f.pattern IS NOT NULL")
        if query.patterns is not None:
            where.append("(f.pattern IN $patterns OR f.echoes_words)")
        rows = await self._server.run(
            f"""MATCH (f:ReasoningFailure) WHERE {" AND ".join(where)}
            WITH f.tool_name AS tool, f.pattern AS pattern, max(f.echoes_words) AS echoes_words,
                sum(f.errors) AS errors, sum(f.recovered) AS recovered
            WHERE recovered > 0 OR NOT $only_recovered
            WITH * ORDER BY errors DESC, tool, pattern {"" if query.limit is None else "LIMIT $limit"}
            RETURN collect([tool, pattern, echoes_words, errors, recovered])""",
            tools=list(query.tool_names or ()),
            patterns=list(query.patterns or ()),
            only_recovered=query.only_recovered,
            limit=query.limit,
            user=query.user_identifier,
            scope=query.scope,
        )
        return list(map(Failure._make, rows[0][0]))

    async def runs(self, kind: Failure, query: FailureQuery, limit: int) -> list[tuple[UUID, int | None]]:
        return await self._first("", kind, query, limit)

    async def one_run_per_user(self, kind: Failure, query: FailureQuery, limit: int) -> list[tuple[UUID, int | None]]:
        firsts = f"""AND f.user_identifier <> '' WITH f ORDER BY {_ORDER_OF_RUNS}
            WITH f.user_identifier AS user, head(collect(f)) AS f"""
        return await self._first(firsts, kind, query, limit)

    async def calls_to_tools(self, queries: Sequence[TraceQuery]) -> list[list[CallInRun]]:
        return [await calls_to_tool(self._server, query) for query in queries]

    async def _first(
        self, narrowing: str, kind: Failure, query: FailureQuery, limit: int
    ) -> list[tuple[UUID, int | None]]:
        where = [*_of_whose(query), "f.tool_name = $tool", "f.pattern = $pattern"]
        rows = await self._server.run(
            f"""MATCH (f:ReasoningFailure) WHERE {" AND ".join(where)} {narrowing}
            WITH f ORDER BY {_ORDER_OF_RUNS} LIMIT $limit
            RETURN collect([f.trace_id, f.fix])""",
            tool=kind.tool_name,
            pattern=kind.pattern,
            limit=limit,
            user=query.user_identifier,
            scope=query.scope,
        )
        return [(UUID(id), fix) for id, fix in rows[0][0]]


def _of_whose(query: FailureQuery) -> list[str]:
    conditions = {"f.user_identifier = $user": query.user_identifier, "f.scope = $scope": query.scope}
    return [condition for condition, value in conditions.items() if value is not None]
