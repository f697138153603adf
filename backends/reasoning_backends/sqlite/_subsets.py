"""The rows of a vector index that pass a filter, and their codes."""

import numpy as np
from numpy.typing import NDArray

from reasoning_memory.backend import Vector

from ._codes import distances, encode

Positions = NDArray[np.intp]

_MOST_CODES_COPIED = 600_000


class Subset:
    """`passes` says which columns of `codes` are in it. The next search often has the same filter, and reuses it."""

    def __init__(self, passes: NDArray[np.bool_], codes: NDArray[np.uint64]) -> None:
        self.positions: Positions = np.flatnonzero(passes)
        self._all_codes = codes
        self._own_codes: NDArray[np.uint64] | None = None
        self._was_searched = False

    def distances(self, vector: Vector) -> NDArray[np.uint16]:
        """In how many bits the code of each of its rows differs from the vector's."""
        code = encode(vector[None])[0]
        if self._own_codes is None and self._is_worth_a_copy():
            self._own_codes = self._all_codes.take(self.positions, axis=1)
        self._was_searched = True
        if self._own_codes is not None:
            return distances(self._own_codes, code)
        of_all = distances(self._all_codes, code)
        return of_all if len(of_all) == len(self.positions) else of_all.take(self.positions)

    def _is_worth_a_copy(self) -> bool:
        """To copy a code takes longer than to compare it. That pays if few rows pass, or the filter comes again."""
        share = len(self.positions) / self._all_codes.shape[1]
        return len(self.positions) <= _MOST_CODES_COPIED and share <= (2 / 3 if self._was_searched else 1 / 4)
