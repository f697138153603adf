"""A `TraceQuery` as SQL."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

from reasoning_memory.backend import TraceQuery

from ._hashes import facet_number, terms_of_token
from ._values import JsonText

_TRACE_TEXTS = ("t.task", "t.outcome", "t.lesson", "t.error_kind", "t.metrics", "t.related_entities", "t.metadata")
_STEP_TEXTS = ("s.thought", "s.action", "s.observation", "s.metadata")
_CALL_TEXTS = ("c.tool_name", "c.arguments", "c.result", "c.error", "c.touched_entities", "c.metadata")
_INDEXED_LENGTH = 500
_LOWEST_ID, _HIGHEST_ID = str(UUID(int=0)), str(UUID(int=2**128 - 1))


class Selection(NamedTuple):
    """The traces that pass, for `SELECT … FROM $store.traces t WHERE {where}`."""

    where: str
    parameters: dict[str, Any]


def selection(query: TraceQuery) -> Selection:
    conditions = {
        "session_id": _is_name("t.session_id", "session_id", query.session_id),
        "user_identifier": _is_name("coalesce(t.user_identifier, '')", "user_identifier", query.user_identifier),
        "exclude_session": "t.session_id <> %(exclude_session)s",
        "success": "t.success = %(success)s",
        "since": "t.started_at >= %(since)s",
        "until": "t.started_at <= %(until)s",
    }
    parameters = {name: value for name in conditions if (value := getattr(query, name)) is not None}
    where = [conditions[name] for name in parameters]
    if query.id_prefix is not None:
        lowest, highest = (query.id_prefix + id[len(query.id_prefix) :] for id in (_LOWEST_ID, _HIGHEST_ID))
        parameters |= {"lowest": lowest, "highest": highest}
        could_be_id = re.fullmatch(_LOWEST_ID.replace("0", "[0-9a-f]"), lowest)
        where.append("t.id BETWEEN %(lowest)s AND %(highest)s" if could_be_id else "false")
    for facet in query.facets():
        where.append(f"t.id IN (SELECT trace_id FROM $store.run_facets WHERE facet = {facet_number(facet)})")
    if query.tokens:
        holds_each = " AND ".join(f"terms && ARRAY{terms_of_token(token)}::bigint[]" for token in query.tokens)
        # As an array, so that it is looked up once in the index, and never tested run by run.
        where.append(f"t.id = ANY (ARRAY(SELECT trace_id FROM $store.run_entries WHERE {holds_each}))")
    if query.spellings:
        # NUL has one stored form, and a text spells it in another way than JSON does.
        spellings = [*query.spellings, *(JsonText(text) for text in query.spellings if "\\u0000" in text)]
        parameters |= {f"spelling{number}": text for number, text in enumerate(spellings)}
        where.append(_holds_a_spelling(len(spellings)))
    return Selection(" AND ".join(where) or "true", parameters)


def _is_name(column: str, parameter: str, name: str | None) -> str:
    # A short name is all in the index, even with its escapes. A second condition would skew the planner's estimate.
    if len(name or "") < _INDEXED_LENGTH // 2:
        return f"left({column}, {_INDEXED_LENGTH}) = %({parameter})s"
    return (
        f"left({column}, {_INDEXED_LENGTH}) = left(%({parameter})s, {_INDEXED_LENGTH}) AND {column} = %({parameter})s"
    )


def _holds_a_spelling(spellings: int) -> str:
    def any_of(columns: Sequence[str]) -> str:
        return " OR ".join(
            f"strpos({column}::text, %(spelling{number})s) > 0" for column in columns for number in range(spellings)
        )

    return f"""({any_of(_TRACE_TEXTS)} OR (
        SELECT true FROM $store.steps s LEFT JOIN $store.calls c ON c.step_id = s.id
        WHERE s.trace_id = t.id AND ({any_of(_STEP_TEXTS + _CALL_TEXTS)}) LIMIT 1))"""


def run_size() -> str:
    """The bytes of text in the trace `t`, with its steps and calls. Each row counts for 100 more."""

    def size(columns: Sequence[str]) -> str:
        return " + ".join(["100", *(f"coalesce(octet_length({column}::text), 0)" for column in columns)])

    return f"""{size(_TRACE_TEXTS)}
        + (SELECT coalesce(sum({size(_STEP_TEXTS)}), 0) FROM $store.steps s WHERE s.trace_id = t.id)
        + (SELECT coalesce(sum((SELECT sum({size(_CALL_TEXTS)}) FROM $store.calls c WHERE c.step_id = s.id)), 0)
            FROM $store.steps s WHERE s.trace_id = t.id)"""
