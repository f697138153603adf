"""Which traces pass a query, worked out in memory. To list most of a large store's runs in SQL takes far longer."""

from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from reasoning_memory.backend import Facet, TraceQuery

from ._arrays import Mask, numbers_in, with_room
from ._filters import passing_keys

_CHUNK = 4096
_FACETS_KEPT = 16
#: A query with one of these filters, or with `spellings`, is left to SQL. All others are known here.
_ONLY_IN_SQL = ("session_id", "since", "until", "id_prefix", "tokens")
_OUTCOMES = (None, False, True)


class _Holders(NamedTuple):
    """The traces that had a facet when the log stood at `seen`."""

    seen: int
    mask: Mask


class TraceFilters:
    """Each trace's outcome and user, and the holders of the facets last asked for, all by the trace's key.

    It follows the log `trace_filters`, which gets a row when a trace is added, graded or indexed. Nothing tells it of a
    deleted trace, so that may still pass.
    """

    def __init__(self) -> None:
        #: The last `seq` that it has read from the log.
        self.seen = 0
        self._outcome = np.zeros(1, np.int8)
        self._user = np.zeros(1, np.int32)
        self._user_numbers: dict[str | None, int] = {None: 0}
        self._holders: dict[Facet, _Holders] = {}

    def catch_up(self, db: Connection) -> None:
        cursor = db.execute(
            """SELECT seq, trace, coalesce(success + 1, 0), user_identifier FROM trace_filters
            WHERE seq > ? ORDER BY seq""",
            (self.seen,),
        )
        while rows := cursor.fetchmany(_CHUNK):
            seqs, keys, outcomes, users = map(list, zip(*rows, strict=True))
            self._outcome = with_room(self._outcome, max(keys) + 1)
            self._user = with_room(self._user, max(keys) + 1)
            self._outcome[keys] = outcomes
            self._user[keys] = [self._user_numbers.setdefault(user, len(self._user_numbers)) for user in users]
            self.seen = seqs[-1]

    def passing(self, db: Connection, query: TraceQuery) -> Mask:
        """True at the key of each trace that passes. `catch_up` comes first, in the same transaction."""
        if query.spellings or any(getattr(query, name) is not None for name in _ONLY_IN_SQL):
            return self._mask_of(passing_keys(db, query))
        passes = np.ones(len(self._outcome), np.bool_)
        if query.success is not None:
            passes &= self._outcome == _OUTCOMES.index(query.success)
        if query.user_identifier is not None:
            passes &= self._user == self._user_numbers.get(query.user_identifier or None, -1)
        for facet in query.facets():
            passes &= self._holding(db, facet)
        if query.exclude_session is not None:
            passes &= ~self._mask_of(passing_keys(db, TraceQuery(session_id=query.exclude_session)))
        return passes

    def _holding(self, db: Connection, facet: Facet) -> Mask:
        known = self._holders.pop(facet, None)
        if known is None or self.seen - known.seen > _CHUNK:
            sql = "SELECT group_concat(trace) FROM run_facets WHERE name = ? AND value = ?"
            mask = self._mask_of(db.execute(sql, facet).fetchone()[0])
        else:
            mask = with_room(known.mask, len(self._outcome))[: len(self._outcome)]
            for key, has_it in db.execute(
                """SELECT log.trace, EXISTS (SELECT 1 FROM run_facets f INDEXED BY facets_by_trace
                    WHERE f.trace = log.trace AND name = ? AND value = ?)
                FROM trace_filters log WHERE seq > ?""",
                (*facet, known.seen),
            ):
                mask[key] = has_it
        self._holders[facet] = _Holders(self.seen, mask)
        if len(self._holders) > _FACETS_KEPT:
            del self._holders[next(iter(self._holders))]
        return mask

    def _mask_of(self, listed_keys: str | None) -> Mask:
        mask = np.zeros(len(self._outcome), np.bool_)
        mask[numbers_in(listed_keys)] = True
        return mask
