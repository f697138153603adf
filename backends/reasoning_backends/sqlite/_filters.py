"""A `TraceQuery` as SQL."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from reasoning_memory.backend import TraceQuery

_TRACE_TEXTS = ("t.task", "t.outcome", "t.lesson", "t.error_kind", "t.metrics", "t.related_entities", "t.metadata")
_STEP_TEXTS = ("s.thought", "s.action", "s.observation", "s.metadata")
_CALL_TEXTS = ("c.tool_name", "c.arguments", "c.result", "c.error", "c.touched_entities", "c.metadata")
#: The filters that a facet's row cannot answer.
_OF_THE_ROW = ("session_id", "user_identifier", "exclude_session", "success", "id_prefix", "tokens", "spellings")


class Selection(NamedTuple):
    """The traces that pass, as `t`, for `SELECT … FROM {tables} WHERE {where}`."""

    tables: str
    where: str
    parameters: dict[str, Any]
    #: Ordering by this gives the order of starting without a sort, wherever an index allows it.
    start: str


def selection(query: TraceQuery, may_lead: bool = True) -> Selection:
    """With `may_lead`, the query starts from the index of its narrowest filter. Without, `tables` is just `t`.

    The planner has no statistics, so it is told: a unary plus keeps it off the index of the column behind it.
    """
    parameters, facets = query.parameters(), query.facets()
    by_key = not may_lead or query.tokens is not None or query.id_prefix is not None
    by_session = by_key or query.session_id is not None
    by_user = by_session or bool(query.user_identifier)
    by_facet = bool(facets) and not by_user
    start = "f0.started_at" if by_facet else f"{_plus(by_key)}t.started_at"
    conditions = {
        "session_id": f"{_plus(by_key)}t.session_id = :session_id",
        "user_identifier": f"{_plus(by_session)}t.user_identifier IS nullif(:user_identifier, '')",
        "exclude_session": "t.session_id <> :exclude_session",
        "success": f"{_plus(by_user)}t.success = :success",
        "since": f"{start} >= :since",
        "until": f"{start} <= :until",
        "id_prefix": "t.id >= :id_prefix AND t.id < :id_prefix || 'g' AND instr(t.id, :id_prefix) = 1",
        "tokens": "t.key IN (SELECT rowid FROM run_text WHERE run_text MATCH :all_tokens)",
    }
    where = [condition for name, condition in conditions.items() if parameters[name] is not None]
    parameters["all_tokens"] = " AND ".join(query.tokens or ())
    for number, facet in enumerate(facets):
        parameters |= {f"name{number}": facet.name, f"value{number}": facet.value}
        is_facet = f"f{number}.name = :name{number} AND f{number}.value = :value{number}"
        if by_facet and number == 0:
            where.append(is_facet)
        else:
            facet_rows = f"run_facets f{number} INDEXED BY facets_by_trace"
            where.append(f"EXISTS (SELECT 1 FROM {facet_rows} WHERE f{number}.trace = t.key AND {is_facet})")
    if query.spellings:
        parameters |= {f"spelling{number}": text for number, text in enumerate(query.spellings)}
        where.append(_holds_a_spelling(len(query.spellings)))
    tables = "run_facets f0 CROSS JOIN traces t ON t.key = f0.trace" if by_facet else "traces t"
    return Selection(tables, " AND ".join(where) or "1", parameters, start)


def passing_keys(db: Connection, query: TraceQuery) -> str | None:
    """The keys of the traces that pass, as `group_concat` lists them."""
    chosen, facets = selection(query), query.facets()
    sql = f"SELECT group_concat(t.key) FROM {chosen.tables} WHERE {chosen.where}"
    if len(facets) == 1 and all(getattr(query, name) in (None, ()) for name in _OF_THE_ROW):
        # A facet's rows have the start too, so no trace needs to be looked up.
        sql = f"SELECT group_concat(f0.trace) FROM run_facets f0 WHERE {chosen.where}"
    listed: str | None = db.execute(sql, chosen.parameters).fetchone()[0]
    return listed


def _plus(another_index_is_better: bool) -> str:
    return "+" if another_index_is_better else ""


def _holds_a_spelling(spellings: int) -> str:
    # `instr`, because LIKE stops at a NUL and has wildcards.
    def any_of(columns: Sequence[str]) -> str:
        return " OR ".join(f"instr({column}, :spelling{number})" for column in columns for number in range(spellings))

    return f"""({any_of(_TRACE_TEXTS)} OR EXISTS (
        SELECT 1 FROM steps s LEFT JOIN calls c ON c.step = s.key
        WHERE s.trace = t.key AND ({any_of(_STEP_TEXTS + _CALL_TEXTS)})))"""


def run_size() -> str:
    """The bytes of text in the trace `t`, with its steps and calls. Each row counts for 100 more."""

    def size(columns: Sequence[str]) -> str:
        return " + ".join(["100", *(f"ifnull(length(CAST({column} AS BLOB)), 0)" for column in columns)])

    return f"""{size(_TRACE_TEXTS)} + (SELECT total({size(_STEP_TEXTS)}) FROM steps s WHERE s.trace = t.key)
        + (SELECT total({size(_CALL_TEXTS)}) FROM steps s JOIN calls c ON c.step = s.key WHERE s.trace = t.key)"""
