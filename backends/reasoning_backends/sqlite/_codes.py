"""A 512-bit sketch of a vector: on which side of each of 512 fixed random planes it lies.

Two vectors at an angle θ differ in each bit with probability θ / π, whatever embedder made them.
So the number of differing bits is binomial, and `max_distance` can say how far a search must look.
"""

import hashlib
import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from reasoning_memory.backend import Vector

BITS = 512
WORDS = BITS // 64
_BLOCK = 32_768


@lru_cache(maxsize=4)
def _planes(dimensions: int) -> Vector:
    # Part of the file format, hence a hash and not numpy's generator, whose stream may change.
    noise = np.frombuffer(hashlib.shake_256(b"reasoning-memory planes").digest(dimensions * BITS * 8), "<u2")
    near_normal = noise.reshape(dimensions, BITS, 4).sum(axis=2) - 2 * 65_535.0
    planes: Vector = near_normal.astype(np.float32)
    return planes


def encode(vectors: Vector) -> NDArray[np.uint64]:
    """One row of `WORDS` words for each vector."""
    return np.packbits(vectors @ _planes(vectors.shape[1]) > 0, axis=1).view("<u8")


def distances(codes: NDArray[np.uint64], code: NDArray[np.uint64]) -> NDArray[np.uint16]:
    """Differing bits between `code` and each column of `codes`, in blocks that fit the processor's cache."""
    result = np.empty(codes.shape[1], np.uint16)
    for start in range(0, len(result), _BLOCK):
        block = slice(start, start + _BLOCK)
        np.bitwise_count(codes[:, block] ^ code[:, None]).sum(axis=0, dtype=np.uint16, out=result[block])
    return result


def max_distance(cosine: float, margin: float) -> int:
    """The distance within which vectors of at least this cosine lie, with a margin in standard deviations."""
    share = math.acos(min(max(cosine, -1), 1)) / math.pi
    return math.ceil(BITS * share + margin * math.sqrt(BITS * share * (1 - share))) + 1
