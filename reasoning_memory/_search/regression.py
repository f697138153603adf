"""A small kernel ridge regression over texts, by their vectors and their rare words."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._embedding.embedders import MAX_EMBEDDED_CHARACTERS
from ..backend import Vector

_WORD_OVERLAP_SHARE = 0.3
_RIDGE = 0.1
# The first six letters of each word.
_STEM = re.compile(r"(\w{1,6})\w*")


class Text(NamedTuple):
    """A text's vector and word stems, which are all that the regression compares."""

    vector: Vector
    stems: frozenset[str]

    @classmethod
    def of(cls, text: str, vector: Vector) -> Self:
        return cls(vector, frozenset(_STEM.findall(text[:MAX_EMBEDDED_CHARACTERS].lower())))


def regress(request: Text, examples: Sequence[Text]) -> tuple[list[float], list[float]]:
    """Gives two lists: each example's weight in predicting the request, and its likeness to the request."""
    vectors = np.array([text.vector for text in (request, *examples)])
    overlap = _word_overlap([text.stems for text in (request, *examples)])
    likeness = (1 - _WORD_OVERLAP_SHARE) * (vectors @ vectors.T) + _WORD_OVERLAP_SHARE * overlap
    kernel = np.exp(likeness - 1)
    weights = np.linalg.solve(kernel[1:, 1:] + _RIDGE * np.eye(len(examples)), kernel[0, 1:])
    return weights.tolist(), likeness[0, 1:].tolist()


def _word_overlap(texts: Sequence[frozenset[str]]) -> NDArray[np.float32]:
    """Cosines between the texts' word stems, rare stems counting more. It catches names that a vector blurs."""
    # One item for each stem of each text: the number of the text, and the number of the stem.
    numbers: dict[str, int] = {}
    text_of = np.repeat(np.arange(len(texts)), [len(stems) for stems in texts])
    stem_of = np.array([numbers.setdefault(stem, len(numbers)) for stems in texts for stem in stems], np.intp)
    frequency = np.bincount(stem_of)
    rarity = np.log((len(texts) + 1) / frequency)[stem_of]
    weight = rarity / np.sqrt(np.bincount(text_of, rarity**2))[text_of]

    # A stem that only one text has adds to no cosine, so it gets no column.
    column_of_stem = np.cumsum(frequency > 1) - 1
    shared = frequency[stem_of] > 1
    matrix = np.zeros((len(texts), np.count_nonzero(frequency > 1)), np.float32)
    matrix[text_of[shared], column_of_stem[stem_of[shared]]] = weight[shared]
    overlap = matrix @ matrix.T
    np.fill_diagonal(overlap, 1)
    return overlap
