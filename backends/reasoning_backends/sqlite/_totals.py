"""Adds runs up for `summarize`. SQL says which runs are in a group, and numpy adds up figures that are kept in memory.

SQLite's own aggregates take far longer than finding the runs does, and an overview asks for the same runs three times.
"""

import json
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reasoning_memory.backend import Facet, GroupSums, TraceQuery, from_micros, metadata_group_key
from reasoning_memory.backend.sqlite_file import IN_LIST, list_parameter

from ._arrays import Numbers, numbers_in
from ._filters import passing_keys, selection
from ._reads import last_change

_DAY = 86_400_000_000
#: The groupings that SQL makes. They have too many values to keep in memory.
_COLUMNS = {"session": "+t.session_id", "user": "+t.user_identifier"}
#: The rows of `Summer._figures`. One more follows them, with the number of the run's error kind.
_FIGURES = (
    "ifnull(t.success, -1)",
    "n.tool_calls",
    "n.prompt_tokens",
    "n.completion_tokens",
    "ifnull(t.completed_at - t.started_at, 0)",
    # The day since 1970. Spelled out, since / and % round a time before that upwards.
    f"(t.started_at - (t.started_at % {_DAY} + {_DAY}) % {_DAY}) / {_DAY}",
)
# For fewer runs than this, looking up each one's facet is quicker than reading all that have the name.
_FEW_RUNS = 10_000


class _Members(NamedTuple):
    """The keys of some traces, and for each the place of its group in `shared`."""

    shared: list[Any]
    keys: Numbers
    groups: Numbers


class Summer:
    """Holds the figures of the runs that it has been asked about, 64 bytes for each. Use it on one thread."""

    def __init__(self) -> None:
        #: The last `seq` that it saw in the log of changed traces.
        self._seen = 0
        #: In ascending order. `_figures` has a column for each.
        self._keys: Numbers = np.empty(0, np.int64)
        self._figures: Numbers = np.empty((len(_FIGURES) + 1, 0), np.int64)
        self._error_kinds: dict[str | None, int] = {}

    def totals(self, db: Connection, by: str | None, query: TraceQuery) -> list[GroupSums]:
        """It must run inside one transaction."""
        shared, keys, groups = _members(db, by, query)
        self._forget_changed(db)
        places, is_held = self._find(keys)
        if not is_held.all():
            self._load(db, keys[~is_held])
            places, is_held = self._find(keys)  # A run that is not indexed yet is still missing, and is not counted.
        *figures, days, error_kinds = self._figures.take(places[is_held], axis=1)
        groups = groups[is_held]
        if by == "day":
            present, groups = np.unique(days, return_inverse=True)
            shared = [from_micros(day * _DAY).date().isoformat() for day in present.tolist()]
        elif by == "error_kind":
            shared, groups = list(self._error_kinds), error_kinds
        sums = _sums(figures, groups, len(shared))
        return [GroupSums(key, *row) for key, row in zip(shared, sums, strict=True) if row[0]]

    def _find(self, keys: Numbers) -> tuple[Numbers, NDArray[np.bool_]]:
        """The place of each key in `_keys`, and whether it is there."""
        places = np.searchsorted(self._keys, keys)
        is_held = places < len(self._keys)
        is_held[is_held] = self._keys[places[is_held]] == keys[is_held]
        return places, is_held

    def _forget_changed(self, db: Connection) -> None:
        latest = last_change(db)
        if latest != self._seen and len(self._keys):
            sql = "SELECT group_concat(trace), (SELECT count(*) FROM run_counts) FROM trace_filters WHERE seq > ?"
            changed, stored = db.execute(sql, (self._seen,)).fetchone()
            # A deleted run is never asked for again, so it starts afresh only once most of its runs are such.
            kept = ~np.isin(self._keys, numbers_in(changed)) & (len(self._keys) <= 2 * stored)
            self._keys, self._figures = self._keys[kept], self._figures.compress(kept, axis=1)
        self._seen = latest

    def _load(self, db: Connection, wanted: Numbers) -> None:
        first, last = int(wanted.min()), int(wanted.max())
        # Reading on through the table takes half the time of looking each row up.
        is_dense = last - first < 2 * len(wanted)
        *listed, kinds = db.execute(
            f"""SELECT {", ".join(f"group_concat({column})" for column in ("t.key", *_FIGURES))},
                json_group_array(t.error_kind)
            FROM traces t CROSS JOIN run_counts n ON n.trace = t.key
            WHERE t.key {"BETWEEN ? AND ?" if is_dense else IN_LIST}""",
            (first, last) if is_dense else list_parameter(wanted.tolist()),
        ).fetchone()
        numbered = [self._error_kinds.setdefault(kind, len(self._error_kinds)) for kind in json.loads(kinds)]
        loaded = np.array([*map(numbers_in, listed), numbered], np.int64)
        loaded = loaded[:, np.argsort(loaded[0])]
        places, is_held = self._find(loaded[0])
        self._keys = np.insert(self._keys, places[~is_held], loaded[0, ~is_held])
        self._figures = np.insert(self._figures, places[~is_held], loaded[1:, ~is_held], axis=1)


def _members(db: Connection, by: str | None, query: TraceQuery) -> _Members:
    """The runs that pass. They are one group, unless `by` is one of `_COLUMNS` or a metadata key."""
    if by in _COLUMNS:
        chosen = selection(query)
        sql = f"""SELECT {_COLUMNS[by]}, count(*), group_concat(t.key) FROM {chosen.tables} WHERE {chosen.where}
            GROUP BY 1"""
        return _listed(db.execute(sql, chosen.parameters).fetchall())
    keys = numbers_in(passing_keys(db, query))
    members = _Members([None], keys, np.zeros(len(keys), np.int64))
    return _by_metadata(db, by, members.keys) if by and by.startswith("metadata.") else members


def _listed(rows: Sequence[tuple[Any, int, str | None]]) -> _Members:
    keys = numbers_in(",".join(listed for _, _, listed in rows if listed))
    return _Members(
        [shared for shared, _, _ in rows],
        keys,
        np.repeat(np.arange(len(rows)), np.array([size for _, size, _ in rows], np.int64)),
    )


def _by_metadata(db: Connection, by: str, passing: Numbers) -> _Members:
    """The last group has the runs that lack the key."""
    name = Facet.of(by, None).name
    parameters: tuple[Any, ...]
    if len(passing) < _FEW_RUNS:
        facets, parameters = f"INDEXED BY facets_by_trace WHERE trace {IN_LIST} AND", list_parameter(passing.tolist())
    else:
        facets, parameters = "WHERE", ()
    sql = f"SELECT value, count(*), group_concat(trace) FROM run_facets {facets} name = ? GROUP BY value"
    holders = _listed(db.execute(sql, (*parameters, name)).fetchall())
    passes = np.isin(holders.keys, passing, assume_unique=True)
    # A facet is only a hash, so the value is read from one run of each group.
    present, first, groups = np.unique(holders.groups[passes], return_index=True, return_inverse=True)
    examples = holders.keys[passes][first].tolist()
    metadata = dict(db.execute(f"SELECT key, metadata FROM traces WHERE key {IN_LIST}", list_parameter(examples)))
    lacking = passing[~np.isin(passing, holders.keys, assume_unique=True)]
    return _Members(
        [*(metadata_group_key(by, metadata[key]) for key in examples), None],
        np.concatenate([holders.keys[passes], lacking]),
        np.concatenate([groups, np.full(len(lacking), len(present))]),
    )


def _sums(figures: Sequence[Numbers], groups: Numbers, count: int) -> list[tuple[Any, ...]]:
    """For each group, the fields of `GroupSums` after its key."""

    def total(values: NDArray[Any]) -> list[float]:
        return list(np.bincount(groups, values, minlength=count).tolist())

    def whole(values: NDArray[Any]) -> list[int]:
        return [round(value) for value in total(values)]

    success, calls, prompt, completion, micros = (row.astype(float) for row in figures)
    tokens, duration_ms = prompt + completion, micros / 1000
    columns = (
        *map(whole, (np.ones(len(groups)), success == 1, success == 0, calls, prompt, completion, micros != 0)),
        total(duration_ms),
        whole(tokens > 0),
        *map(total, (calls**2, tokens**2, duration_ms**2)),
    )
    return list(zip(*columns, strict=True))
