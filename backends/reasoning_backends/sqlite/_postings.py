"""Ranks runs by their words as FTS5's `bm25` does, but in memory. FTS5 spends microseconds on each run that has a word.

A token's postings are the runs that hold it, and how often. They are read from the full-text table once, and from then
on mended from the log of changed traces. The lengths come from two of the tables that FTS5 documents as its own.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from sqlite3 import Connection
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from reasoning_memory.backend import RunWords
from reasoning_memory.backend.sqlite_file import IN_LIST, list_parameter

from ._arrays import Mask, Numbers, numbers_in, with_room
from ._reads import last_change, uuid_of

# FTS5's own constants.
_SATURATION, _LENGTH_EFFECT, _LEAST_RARITY = 1.2, 0.75, 1e-6
# Each takes 9 bytes.
_MOST_POSTINGS_KEPT = 3_000_000
_MOST_TOKENS_KEPT = 10_000
# Postings that have missed more changes than this are read again.
_CHANGES_KEPT = 64
_CHUNK = 4096


class _Postings(NamedTuple):
    """A token's, when the log stood at `seen`."""

    seen: int
    keys: Numbers
    repeats: NDArray[np.uint8]


class _Change(NamedTuple):
    """A row of the log, with the text that the full-text table now has for its run."""

    seq: int
    key: int
    tokens: str


class WordRanker:
    """Belongs to one connection's thread, and runs inside its read transactions."""

    def __init__(self) -> None:
        self._seen = 0
        #: The number of tokens in each run, by its key.
        self._lengths = np.zeros(1, np.int32)
        self._is_known = np.zeros(1, np.bool_)
        #: How many of each the full-text table has.
        self._runs = self._tokens = 0
        #: The least recently used come first.
        self._postings: dict[str, _Postings] = {}
        self._kept = 0
        #: All the changes to runs' words after the `seq` in `_changes_after`.
        self._changes: list[_Change] = []
        self._changes_after = 0

    def best(self, db: Connection, tokens: Sequence[str], passes: Mask, limit: int) -> list[UUID]:
        """The best of the runs that pass and hold any of the tokens. Of equals, the newer comes first."""
        self._catch_up(db)
        keys, scores = self._scores(db, tokens, passes)
        is_best = scores >= (np.partition(scores, -limit)[-limit] if len(scores) > limit else 0)
        score_of = dict(zip(keys[is_best].tolist(), scores[is_best].tolist(), strict=True))
        rows = db.execute(f"SELECT key, started_at, id FROM traces WHERE key {IN_LIST}", list_parameter(score_of))
        ranked = sorted(rows, key=lambda row: (score_of[row[0]], row[1]), reverse=True)
        return [uuid_of(id) for _, _, id in ranked[:limit]]

    def _scores(self, db: Connection, tokens: Sequence[str], passes: Mask) -> tuple[Numbers, NDArray[np.float64]]:
        """The keys of the runs that pass and hold a token, and their scores."""
        postings = [self._postings_of(db, token) for token in tokens]
        sizes = [len(each.keys) for each in postings]
        if not any(sizes):
            return np.empty(0, np.int64), np.empty(0)
        rarities = [math.log((self._runs - size + 0.5) / (size + 0.5)) for size in sizes]
        keys = np.concatenate([each.keys for each in postings])
        kept = np.flatnonzero(passes[keys])
        keys = keys[kept]
        repeats = np.concatenate([each.repeats for each in postings])[kept]
        rarity = np.repeat(np.maximum(rarities, _LEAST_RARITY), sizes)[kept]
        length = 1 - _LENGTH_EFFECT + _LENGTH_EFFECT * self._lengths[keys] * (self._runs / self._tokens)
        distinct, places = np.unique(keys, return_inverse=True)
        return distinct, np.bincount(places, rarity * repeats / (repeats + _SATURATION * length)).astype(np.float64)

    def _postings_of(self, db: Connection, token: str) -> _Postings:
        known = self._postings.pop(token, None)
        self._kept -= len(known.keys) if known else 0
        postings = self._mended(token, known) if known and known.seen >= self._changes_after else self._read(db, token)
        while self._postings and (self._kept > _MOST_POSTINGS_KEPT or len(self._postings) >= _MOST_TOKENS_KEPT):
            self._kept -= len(self._postings.pop(next(iter(self._postings))).keys)
        self._postings[token] = postings
        self._kept += len(postings.keys)
        return postings

    def _read(self, db: Connection, token: str) -> _Postings:
        (listed,) = db.execute("SELECT group_concat(doc) FROM temp.run_tokens WHERE term = ?", (token,)).fetchone()
        keys, repeats = np.unique(numbers_in(listed), return_counts=True)
        return _Postings(self._seen, keys, repeats.astype(np.uint8))

    def _mended(self, token: str, old: _Postings) -> _Postings:
        if old.seen == self._seen:
            return old
        missed = {change.key: change.tokens for change in self._changes if change.seq > old.seen}
        # All tokens are equally long, so one is never part of another.
        repeats = np.array([tokens.count(token) for tokens in missed.values()], np.uint8)
        changed = np.array(list(missed), np.int64)
        stays = ~np.isin(old.keys, changed)
        return _Postings(
            self._seen,
            np.concatenate([old.keys[stays], changed[repeats > 0]]),
            np.concatenate([old.repeats[stays], repeats[repeats > 0]]),
        )

    def _catch_up(self, db: Connection) -> None:
        # It has a row for each token in each run. It goes with the connection, which is opened anew after a fork.
        db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.run_tokens USING fts5vocab (main, run_text, instance)")
        expected_runs = self._runs + self._read_lengths(db)
        (totals,) = db.execute("SELECT block FROM run_text_data WHERE id = 1").fetchone()
        self._runs, self._tokens = _varints(totals) or (0, 0)
        if self._runs != expected_runs:  # Runs were deleted. The log does not say which.
            self._postings, self._kept = {}, 0
        latest = max(last_change(db), self._seen)
        if self._postings and latest - self._seen <= _CHANGES_KEPT:
            sql = "SELECT seq, trace, words FROM trace_filters JOIN run_words USING (trace) WHERE seq > ? ORDER BY seq"
            rows = db.execute(sql, (self._seen,))
            self._changes += [_Change(seq, key, RunWords(words).tokens()) for seq, key, words in rows]
            while len(self._changes) > _CHANGES_KEPT:
                self._changes_after = self._changes.pop(0).seq
        else:
            self._changes, self._changes_after = [], latest
        self._seen = latest

    def _read_lengths(self, db: Connection) -> int:
        """Those of the runs that have changed. Gives how many of them are new."""
        sql = "SELECT trace, sz FROM trace_filters CROSS JOIN run_text_docsize ON id = trace WHERE seq > ?"
        cursor, new = db.execute(sql, (self._seen,)), 0
        while rows := cursor.fetchmany(_CHUNK):
            keys = np.array([key for key, _ in rows])
            self._lengths, self._is_known = (
                with_room(array, keys.max() + 1) for array in (self._lengths, self._is_known)
            )
            new += int(np.count_nonzero(~self._is_known[keys]))
            self._lengths[keys], self._is_known[keys] = [_varints(size)[0] for _, size in rows], True
        return new


@lru_cache(maxsize=4096)
def _varints(packed: bytes) -> tuple[int, ...]:
    """The numbers in one of FTS5's records. Each has seven bits to a byte, whose top bit says that more follow."""
    numbers, number = [], 0
    for byte in packed:
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            numbers.append(number)
            number = 0
    return tuple(numbers)
