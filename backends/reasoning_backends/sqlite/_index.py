"""The in-memory side of search: what one connection has seen of the file's logs, kept in arrays."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from reasoning_memory.backend import TraceQuery, Vector
from reasoning_memory.backend.sqlite_file import IN_LIST, list_parameter

from ._arrays import Mask, with_room
from ._codes import WORDS
from ._passing import TraceFilters
from ._subsets import Positions, Subset

_CACHE_BYTES = 160 * 2**20
_CHUNK = 4096
_EXACT_CHUNK = 256
# `recall` asks for the successful runs, those with no verdict and those with a lesson by turns.
_SUBSETS_KEPT = 3
# What says that a row is newer. A passage has no time, and its key grows.
_TIME_COLUMNS = {"trace": "started_at", "step": "created_at", "passage": "key"}


class VectorIndex:
    """The codes of one kind of row, and a bounded cache of their full vectors.

    Nothing tells it of a deleted or replaced vector: it finds out when a search reaches for one.
    """

    def __init__(self, kind: str, dimensions: int, cache_bytes: int = _CACHE_BYTES) -> None:
        self.kind = kind
        self.dimensions = dimensions
        self.time_column = _TIME_COLUMNS[kind]
        self._size = 0
        self._seqs = np.zeros(0, np.int64)
        self._traces = np.zeros(0, np.intp)
        self._codes = np.zeros((WORDS, 0), np.uint64)
        self._alive = np.zeros(0, np.bool_)
        # Slot 0 stands for "not cached". The system gives the cache memory only as it is filled.
        self._slots = np.zeros(0, np.int32)
        # For breaking ties, and read only for rows that tie. An id of 0 stands for "not read".
        self._times = np.zeros(0, np.int64)
        self._id_starts = np.zeros(0, np.int64)
        self._cache = np.zeros((max(cache_bytes // (4 * dimensions), _CHUNK + 1), dimensions), np.float32)
        self._next_slot = 1
        self._subsets: dict[object, Subset] = {}

    def __len__(self) -> int:
        return self._size

    def catch_up(self, db: Connection) -> None:
        seen = int(self._seqs[self._size - 1]) if self._size else 0
        unseen = f"FROM {self.kind}_vectors INDEXED BY {self.kind}_codes WHERE seq > ?"
        size = self._size + db.execute(f"SELECT count(*) {unseen}", (seen,)).fetchone()[0]
        if size == self._size:
            return
        self._seqs, self._traces, self._codes, self._alive, self._slots = (
            with_room(array, size) for array in (self._seqs, self._traces, self._codes, self._alive, self._slots)
        )
        cursor = db.execute(f"SELECT seq, trace, code {unseen} ORDER BY seq", (seen,))
        while rows := cursor.fetchmany(_CHUNK):
            seqs, traces, codes = zip(*rows, strict=True)
            new = slice(self._size, self._size + len(rows))
            self._seqs[new], self._traces[new], self._alive[new] = seqs, traces, True
            self._codes[:, new] = np.frombuffer(b"".join(codes), "<u8").reshape(-1, WORDS).T
            self._size = new.stop
        self._subsets.clear()

    def passing(self, db: Connection, filters: TraceFilters, query: TraceQuery) -> Subset:
        """The rows whose traces pass the query."""
        key = (filters.seen, repr(query))
        if key not in self._subsets:
            if len(self._subsets) == _SUBSETS_KEPT:
                del self._subsets[next(iter(self._subsets))]
            # Clipped, because a deleted trace may have gone before its filters were read.
            passes: Mask = filters.passing(db, query).take(self._traces[: self._size], mode="clip")
            self._subsets[key] = Subset(passes & self._alive[: self._size], self._codes[:, : self._size])
        return self._subsets[key]

    def positions_of(self, seqs: Sequence[int]) -> Positions:
        return np.searchsorted(self._seqs[: self._size], seqs)

    def seqs(self, positions: Positions) -> list[int]:
        seqs: list[int] = self._seqs[positions].tolist()
        return seqs

    def cosines(self, db: Connection, positions: Positions, vector: Vector) -> Vector:
        """Minus infinity for a vector that turns out to be gone."""
        # Not `@`, which hands the work to BLAS's threads. They then spin, and take the core of whatever runs next.
        slots = self._slots[positions]
        if slots.all() and 3 * len(slots) > self._next_slot:
            # Scoring all of the cache where it lies is faster than copying a third of it out.
            cosines: Vector = np.vecdot(self._cache[: self._next_slot], vector)[slots]
        else:
            cosines = np.empty(len(positions), np.float32)
            for start in range(0, len(positions), _CHUNK):
                chunk = positions[start : start + _CHUNK]
                cosines[start : start + _CHUNK] = np.vecdot(self._vectors(db, chunk), vector)
        cosines[~self._alive[positions]] = -np.inf
        return cosines

    def exact_cosines(self, db: Connection, positions: Positions, vector: Vector) -> NDArray[np.float64]:
        """In double precision, so that equal vectors tie wherever they stand in the matrix."""
        cosines, precise = np.empty(len(positions)), vector.astype(np.float64)
        for start in range(0, len(positions), _EXACT_CHUNK):
            chunk = slice(start, start + _EXACT_CHUNK)
            cosines[chunk] = np.vecdot(self._vectors(db, positions[chunk]), precise)
        return cosines

    def _vectors(self, db: Connection, positions: Positions) -> Vector:
        if len(missing := positions[self._slots[positions] == 0]):
            if self._next_slot + len(missing) > len(self._cache):
                self._slots[:], self._next_slot, missing = 0, 1, positions
            rows = self._select(db, "seq, vector", missing)
            slots = np.arange(self._next_slot, self._next_slot + len(rows))
            fetched = np.frombuffer(b"".join([row[1] for row in rows]), "<f4")
            self._cache[self._next_slot : self._next_slot + len(rows)] = fetched.reshape(-1, self._cache.shape[1])
            self._slots[self._positions(rows)] = slots
            self._next_slot += len(rows)
        return self._cache.take(self._slots[positions], axis=0)

    def newest_first(self, db: Connection, positions: Positions) -> Positions:
        """Orders `positions` by their rows' time and then id, highest first. Gives indexes into `positions`."""
        self._times, self._id_starts = with_room(self._times, self._size), with_room(self._id_starts, self._size)
        if len(unread := positions[self._id_starts[positions] == 0]):
            rows = db.execute(
                f"""SELECT v.seq, r.{self.time_column}, r.id FROM {self.kind}_vectors v
                JOIN {self.kind}s r ON r.key = v.owner WHERE v.seq {IN_LIST}""",
                list_parameter(self.seqs(unread)),
            ).fetchall()
            found = self._positions(rows)
            self._times[found] = [time for _, time, _ in rows]
            self._id_starts[found] = [1 + (UUID(id).int >> 66) for _, _, id in rows]
        return np.lexsort((self._id_starts[positions], self._times[positions]))[::-1]

    def forget_deleted(self, db: Connection, positions: Positions) -> None:
        self._select(db, "seq", positions)

    def _select(self, db: Connection, columns: str, positions: Positions) -> list[Any]:
        select = f"SELECT {columns} FROM {self.kind}_vectors WHERE seq {IN_LIST}"
        rows = db.execute(select, list_parameter(self.seqs(positions))).fetchall()
        if len(rows) < len(positions):
            self._alive[positions] = False
            self._alive[self._positions(rows)] = True
            self._subsets.clear()
        return rows

    def _positions(self, rows: list[Any]) -> Positions:
        return self.positions_of([row[0] for row in rows])
