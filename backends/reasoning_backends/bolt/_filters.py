"""A `TraceQuery` as conditions on the trace `t`, with their parameters."""

from typing import Any

from reasoning_memory.backend import Facet, TraceQuery

from ._graph import time_from

_FILTERS = {
    "session_id": "t.session_id = $session_id",
    "exclude_session": "t.session_id <> $exclude_session",
    "success": "t.success = $success",
    "since": f"t.started_at >= {time_from('$since')}",
    # The peer's times are finer than a microsecond.
    "until": f"t.started_at < {time_from('$until + 1')}",
    "id_prefix": "t.id STARTS WITH $id_prefix",
    "facets": "all(facet IN $facets WHERE facet IN t.index_facets)",
    "spellings": """any(x IN $spellings WHERE
        any(text IN [t.task, t.outcome, t.lesson, t.error_kind, t.metrics_json, t.related_entities, t.metadata]
            WHERE text CONTAINS x)
        OR EXISTS { (t)-[:HAS_STEP]->(s)
            WHERE any(text IN [s.thought, s.action, s.observation, s.metadata] WHERE text CONTAINS x) }
        OR EXISTS { (t)-[:HAS_STEP]->()-[:USES_TOOL]->(c)
            WHERE any(text IN [c.tool_name, c.arguments, c.result, c.error, c.touched_entities, c.metadata]
                WHERE text CONTAINS x) })""",
}


def conditions(query: TraceQuery) -> tuple[list[str], dict[str, Any]]:
    """`tokens` is left to the caller, since it decides where the query starts."""
    given = query.parameters() | {
        "facets": [facet_key(facet) for facet in query.facets()] or None,
        "spellings": list(query.spellings) or None,
    }
    where = [clause for name, clause in _FILTERS.items() if given[name] is not None]
    if query.user_identifier is not None:
        where.append("t.user_identifier = $user_identifier" if query.user_identifier else "t.user_identifier IS NULL")
    return where, {name: given[name] for name in (*_FILTERS, "user_identifier")}


def facet_key(facet: Facet) -> str:
    return f"{facet.name:x}:{facet.value:x}"
