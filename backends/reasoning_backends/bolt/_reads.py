"""Queries for traces."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from reasoning_memory import ReasoningTrace
from reasoning_memory.backend import CallInRun, TraceQuery, calls_of, scan_pages

from ._filters import conditions
from ._graph import STEP, TRACE, WORD_INDEX, time_from, trace_columns, trace_from
from ._server import Server

_SCAN_PAGE = 200


def _as_one_record(columns: str) -> str:
    # The driver spends longer on receiving a record than on decoding a trace.
    return f"RETURN collect([{columns}])"


async def get_traces(server: Server, ids: Sequence[UUID], with_steps: bool) -> list[ReasoningTrace]:
    cypher = f"UNWIND $ids AS id MATCH (t:ReasoningTrace {{id: id}}) {_as_one_record(trace_columns(with_steps))}"
    return [trace_from(row) for row in (await server.run(cypher, ids=list(map(str, set(ids)))))[0][0]]


async def held_ids(server: Server, ids: Sequence[UUID]) -> set[UUID]:
    rows = await server.run(
        "UNWIND $ids AS id MATCH (:ReasoningTrace {id: id}) RETURN collect(id)", ids=list(map(str, ids))
    )
    return set(map(UUID, rows[0][0]))


async def find_traces(server: Server, query: TraceQuery, with_steps: bool) -> list[ReasoningTrace]:
    columns = trace_columns(with_steps)
    rows = await _page(server, query, f"t.{query.order_by} IS NOT NULL", columns)
    if query.order_by == "completed_at" and len(rows) < query.limit:
        # Unfinished traces are in no index of that time, and come last.
        if rows or not query.offset:
            offset = 0
        else:
            before = replace(query, offset=0, limit=query.offset)
            offset = query.offset - len(await _page(server, before, "t.completed_at IS NOT NULL", "1"))
        rest = replace(query, order_by="id", offset=offset, limit=query.limit - len(rows))
        rows += await _page(server, rest, "t.completed_at IS NULL", columns)
    return [trace_from(row) for row in rows]


async def calls_to_tool(server: Server, query: TraceQuery) -> list[CallInRun]:
    tool = query.tool or query.failed_tool or ""
    steps = f"[(t)-[:HAS_STEP]->(s) WHERE EXISTS {{ (s)-[:USES_TOOL]->({{tool_name: $tool}}) }} | {STEP}]"
    return [
        CallInRun(trace.id, trace.started_at, call)
        for trace in map(
            trace_from, await _page(server, query, "t.started_at IS NOT NULL", f"{TRACE}, {steps}", tool=tool)
        )
        for call in calls_of(trace)
        if call.tool_name == tool
    ]


def scan_traces(server: Server, session_id: str | None) -> AsyncGenerator[ReasoningTrace, None]:
    query = TraceQuery(session_id=session_id, descending=False, limit=_SCAN_PAGE)
    columns = f"{trace_columns(True)}, toString(t.started_at)"
    after = "t.started_at >= datetime($start) AND (t.started_at <> datetime($start) OR t.id > $id)"

    # The position holds the server's own text of the time, since the peer's times are finer than a microsecond.
    async def read_page(position: dict[str, str] | None) -> tuple[list[ReasoningTrace], dict[str, str] | None]:
        condition = after if position else "t.started_at IS NOT NULL"
        rows = await _page(server, query, condition, columns, **(position or {}))
        return [trace_from(row) for row in rows], {"start": rows[-1][2], "id": rows[-1][0]["id"]} if rows else None

    return scan_pages(read_page)


async def _page(server: Server, query: TraceQuery, condition: str, columns: str, **extra: str) -> list[Any]:
    where, parameters = conditions(query)
    start, keys = _starting_point(server, query)
    order = ", ".join(f"{key} {_direction(query)}" for key in dict.fromkeys([*keys, "t.id"]))
    found = await server.run(
        f"""{start} {" AND ".join([condition, *where])}
        WITH t ORDER BY {order} SKIP $offset LIMIT $limit {_as_one_record(columns)}""",
        offset=query.offset,
        limit=query.limit,
        all_tokens=" AND ".join(query.tokens or ()),
        **parameters,
        **extra,
    )
    return list(found[0][0])


def _starting_point(server: Server, query: TraceQuery) -> tuple[str, list[str]]:
    """Cypher that binds `t` and ends where conditions may follow, and the keys to order by.

    Left to itself the planner may start from `success`, and then has to sort every match.
    """
    keys = [query.order_by]
    by_start = query.order_by == "started_at"
    if query.tokens:
        return f"CALL db.index.fulltext.queryNodes('{WORD_INDEX}', $all_tokens) YIELD node AS t WHERE", [f"t.{keys[0]}"]
    if by_start and (query.session_id or query.user_identifier):
        keys.insert(0, "session_id" if query.session_id else "user_identifier")
    elif by_start and query.facets():
        since = f"f.started_at >= {time_from('$since')}" if query.since else "f.started_at IS NOT NULL"
        until = f"AND f.started_at < {time_from('$until + 1')}" if query.until else ""
        start = f"""MATCH (f:ReasoningFacet) USING INDEX f:ReasoningFacet(key, started_at)
            WHERE f.key = $facets[0] AND {since} {until}
            WITH f ORDER BY f.key {_direction(query)}, f.started_at {_direction(query)}
            MATCH (t)-[:INDEXED_AS]->(f) WHERE"""
        return start, ["f.key", "f.started_at"]
    ordered_by_index = query.id_prefix is None and query.order_by != "id" and (len(keys) > 1 or not query.session_id)
    hint = f"USING INDEX t:ReasoningTrace({', '.join(keys)})" if ordered_by_index and server.has_our_indexes else ""
    return f"MATCH (t:ReasoningTrace) {hint} WHERE", [f"t.{key}" for key in keys]


def _direction(query: TraceQuery) -> str:
    return "DESC" if query.descending else "ASC"
