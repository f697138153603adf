"""Tool statistics, kept as sums on `Tool` nodes.

neo4j-agent-memory raises the same sums, but leaves `failure` and untimed calls out of account. `counted_calls`
moves only with our writes, so when it differs from `total_calls` that tool is counted from its calls instead.
"""

import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from reasoning_memory import ToolCall
from reasoning_memory.backend import ToolCounts, TraceQuery, from_micros, to_micros

from ._filters import conditions
from ._graph import lock, micros_of, time_from
from ._server import RunCypher, Server

_SUMS = ("total_calls", "successful_calls", "failed_calls", "timed_calls", "total_duration_ms")

# Needs `change`, a row of `changes()`, and binds `tool`.
APPLY_CHANGE = f"""MERGE (tool:Tool {{name: change.name}}) ON CREATE SET tool.created_at = datetime()
    {lock("tool")}
    SET {", ".join(f"tool.{name} = coalesce(tool.{name}, 0) + change.sums[{at}]" for at, name in enumerate(_SUMS))},
        tool.counted_calls = coalesce(tool.counted_calls, 0) + change.sums[0],
        tool.last_used_at = CASE WHEN change.last IS NULL OR tool.last_used_at > {time_from("change.last")}
            THEN tool.last_used_at ELSE {time_from("change.last")} END"""

_SUMS_OF_CALLS = """[count(c), count(CASE WHEN c.status = 'success' THEN 1 END),
        count(CASE WHEN c.status IN ['failure', 'error', 'timeout'] THEN 1 END),
        count(c.duration_ms), sum(c.duration_ms)] AS sums, max(c.timestamp) AS last"""
_FROM_CALLS = f"OPTIONAL MATCH (tool)<-[:INSTANCE_OF]-(c) RETURN {_SUMS_OF_CALLS}"

_COUNTS = f"""MATCH (tool:Tool)
    WITH tool, coalesce(tool.counted_calls = tool.total_calls = COUNT {{ (tool)<-[:INSTANCE_OF]-() }}, false) AS ours
    CALL (tool, ours) {{
        WITH tool WHERE ours RETURN [{", ".join(f"tool.{name}" for name in _SUMS)}] AS sums, tool.last_used_at AS last
        UNION ALL
        WITH tool WHERE NOT ours CALL (tool) {{ {_FROM_CALLS} }} RETURN sums, last
    }}
    RETURN tool.name, sums, {micros_of("last")}, tool.description"""

_RECOUNT = f"""MATCH (tool:Tool) WITH tool ORDER BY tool.name {lock("tool")}
    WITH tool CALL (tool) {{ {_FROM_CALLS} }}
    SET {", ".join(f"tool.{name} = sums[{at}]" for at, name in enumerate(_SUMS))},
        tool.counted_calls = sums[0], tool.last_used_at = last"""


def changes(added: Iterable[ToolCall], removed: Iterable[ToolCall] = ()) -> list[dict[str, Any]]:
    """By name, so that concurrent writers lock the tools in one order."""
    by_name: defaultdict[str, tuple[list[ToolCall], list[ToolCall]]] = defaultdict(lambda: ([], []))
    for side, calls in enumerate((added, removed)):
        for call in calls:
            by_name[call.tool_name][side].append(call)
    return [
        {
            "name": name,
            "sums": list(map(operator.sub, _sums(name, new), _sums(name, old))),
            "last": to_micros(max(call.created_at for call in new)) if new else None,
        }
        for name, (new, old) in sorted(by_name.items())
    ]


def _sums(name: str, calls: Sequence[ToolCall]) -> list[int]:
    counts = ToolCounts.of(name, calls)
    return [getattr(counts, field) for field in _SUMS]


async def apply(run: RunCypher, added: Iterable[ToolCall], removed: Iterable[ToolCall]) -> None:
    if rows := changes(added, removed):
        await run(f"UNWIND $changes AS change {APPLY_CHANGE}", changes=rows)


async def forget_last_use(run: RunCypher, removed: Iterable[ToolCall]) -> None:
    """Looks through a tool's calls only if its latest was among those removed."""
    if rows := changes(removed):
        await run(
            f"""UNWIND $changes AS change MATCH (tool:Tool {{name: change.name}})
            WHERE {micros_of("tool.last_used_at")} <= change.last
            CALL (tool) {{ OPTIONAL MATCH (tool)<-[:INSTANCE_OF]-(c) RETURN max(c.timestamp) AS last }}
            SET tool.last_used_at = last""",
            changes=rows,
        )


async def counts(server: Server, recount: bool) -> list[ToolCounts]:
    if recount:
        await server.run(_RECOUNT)
    return _counts_from(await server.run(_COUNTS))


async def counts_of_user(server: Server, user_identifier: str) -> list[ToolCounts]:
    (of_user,), parameters = conditions(TraceQuery(user_identifier=user_identifier))
    # The index of users also holds the start, and is used only if that is asked about.
    rows = await server.run(
        f"""MATCH (t:ReasoningTrace)-[:HAS_STEP]->()-[:USES_TOOL]->(c)-[:INSTANCE_OF]->(tool)
        WHERE {of_user} AND t.started_at IS NOT NULL
        WITH tool, {_SUMS_OF_CALLS} RETURN tool.name, sums, {micros_of("last")}, tool.description""",
        **parameters,
    )
    return _counts_from(rows)


def _counts_from(rows: Iterable[Any]) -> list[ToolCounts]:
    return [
        ToolCounts._make((name, *sums, None if last is None else from_micros(last), description))
        for name, sums, last, description in rows
    ]
