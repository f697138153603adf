"""Numbers from the file as numpy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Mask = NDArray[np.bool_]


def numbers_in(listed: str | None) -> Numbers:
    """Reads what `group_concat` gave. One text is several times quicker to fetch than a row for each number."""
    return np.fromstring(listed or "", np.int64, sep=",")


def with_room(array: NDArray[Any], size: int) -> NDArray[Any]:
    """Grows along the last axis, by enough that appending stays cheap."""
    if size <= array.shape[-1]:
        return array
    grown = np.zeros((*array.shape[:-1], size + size // 4), array.dtype)
    grown[..., : array.shape[-1]] = array
    return grown
