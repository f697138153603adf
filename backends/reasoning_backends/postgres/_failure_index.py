"""The index behind pitfalls."""

from collections.abc import Sequence
from uuid import UUID

from reasoning_memory.backend import CallInRun, Failure, FailureIndex, FailureQuery, TraceQuery

from ._hashes import failure_number, scope_number, user_number
from ._reads import calls_to_tools
from ._server import Server

_ORDER_OF_RUNS = "recovered > 0 DESC, started_at DESC, trace_id DESC"


class PostgresFailureIndex(FailureIndex):
    def __init__(self, server: Server) -> None:
        self._server = server

    async def totals(self, query: FailureQuery) -> list[Failure]:
        tools, patterns = list(query.tool_names or ()), list(query.patterns or ())
        where = ["whose = %(whose)s"]
        if query.only_recovered:
            where.append("recovered > 0")
        if query.tool_names is not None:
            where.append("tool_name = ANY (%(tools)s::text[])")
        if query.patterns is not None:
            exact = "kind = ANY (%(kinds)s::bigint[])" if tools else "pattern = ANY (%(patterns)s::text[])"
            where.append(f"({exact} OR echoes_words > 0)")
        rows = await self._server.read_once(
            lambda db: db.rows(
                f"""SELECT tool_name, pattern, echoes_words > 0, errors, recovered FROM $store.failure_totals
                WHERE {" AND ".join(where)}
                ORDER BY errors DESC, tool_name COLLATE "C", pattern COLLATE "C" LIMIT %(limit)s""",
                whose=_whose(query),
                tools=tools,
                patterns=patterns,
                kinds=[failure_number(tool, pattern) for tool in tools for pattern in patterns],
                limit=query.limit,
            )
        )
        return list(map(Failure._make, rows))

    async def runs(self, kind: Failure, query: FailureQuery, limit: int) -> list[tuple[UUID, int | None]]:
        return await self._first(_rows_of_kind(query), kind, query, limit)

    async def one_run_per_user(self, kind: Failure, query: FailureQuery, limit: int) -> list[tuple[UUID, int | None]]:
        firsts = f"""(SELECT DISTINCT ON (whose) trace_id, fix, recovered, started_at
            FROM {_rows_of_kind(query)} AND whose <> %(no_user)s ORDER BY whose, {_ORDER_OF_RUNS}) firsts"""
        return await self._first(firsts, kind, query, limit)

    async def calls_to_tools(self, queries: Sequence[TraceQuery]) -> list[list[CallInRun]]:
        return await self._server.read_once(lambda db: calls_to_tools(db, queries))

    async def _first(
        self, source: str, kind: Failure, query: FailureQuery, limit: int
    ) -> list[tuple[UUID, int | None]]:
        rows = await self._server.read_once(
            lambda db: db.rows(
                f"SELECT trace_id, fix FROM {source} ORDER BY {_ORDER_OF_RUNS} LIMIT %(limit)s",
                no_user=user_number(""),
                kind=failure_number(kind.tool_name, kind.pattern),
                whose=_whose(query),
                limit=limit,
            )
        )
        return [(id, fix) for id, fix in rows]


def _rows_of_kind(query: FailureQuery) -> str:
    columns = ["whose"] * (query.user_identifier is not None) + ["scope"] * (query.scope is not None)
    of_whose = f"AND ({' # '.join(columns)}) = %(whose)s" if columns else ""
    return f"$store.run_failures WHERE kind = %(kind)s {of_whose}"


def _whose(query: FailureQuery) -> int:
    return user_number(query.user_identifier) ^ scope_number(query.scope)
