"""The rows of a vector index that pass a filter, and their codes."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reasoning_memory.backend import Vector

from ._codes import distances, encode

Positions = NDArray[np.intp]

_MOST_CODES_COPIED = 250_000


class Subset:
    """`passes` says which columns of `codes` are in it. The next search often has the same filter, and reuses it."""

    def __init__(self, passes: NDArray[np.bool_], codes: NDArray[np.uint64]) -> None:
        self.positions: Positions = np.flatnonzero(passes)
        self._all_codes = codes

    def distances(self, vector: Vector) -> NDArray[np.uint16]:
        """In how many bits the code of each of its rows differs from the vector's."""
        code = encode(vector[None])[0]
        # Comparing only the rows that pass pays for a copy of their codes, unless most rows pass.
        if len(self.positions) > min(_MOST_CODES_COPIED, self._all_codes.shape[1] * 2 // 3):
            return distances(self._all_codes, code).take(self.positions)
        return distances(self._own_codes, code)

    @cached_property
    def _own_codes(self) -> NDArray[np.uint64]:
        return self._all_codes.take(self.positions, axis=1)
