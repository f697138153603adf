"""Measures how alike runs are, and joins those that are alike. It never looks at a run's verdict."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...backend import Vector
from .topics import Wording

Matrix = NDArray[np.float32]

#: Two groups are one subject if their runs are this alike on average: 0 is like any two runs, and 1 is the same.
SAME_SUBJECT = 0.12

_MOST_STEMS = 4000
# A word that only one run has is mostly a name or a value, which says less of the subject.
_WEIGHT_OF_UNIQUE_WORD = 0.5
# If any two runs share more than this, most of them are on one subject, which must not be split for being usual.
_MOST_USUAL_IN_WORDS = 0.2
_SMALLEST_RANGE_IN_MEANING = 0.5
_WEIGHT_OF_MEANING = 0.5


def likeness_of(wordings: Sequence[Wording], vectors: Sequence[Vector | None]) -> Matrix:
    """How much more alike each two runs are than is usual among these.

    All requests to one agent share words, so a fixed bar would suit only one kind of agent. `vectors` are those of
    the runs' tasks. One counts as far as the task is the whole request, and a run that has none goes by its words.
    """
    by_words = _by_words(wordings)
    usual = min(_mean_of_pairs(by_words), _MOST_USUAL_IN_WORDS)
    likeness = (by_words - usual) / (1 - usual)
    rows = [row for row, vector in enumerate(vectors) if vector is not None and wordings[row].share_of_first]
    if len(rows) > 1:
        tasks = np.array([vectors[row] for row in rows], np.float32)
        cosines = tasks @ tasks.T
        usual = _mean_of_pairs(cosines)
        by_meaning = (cosines - usual) / max(1 - usual, _SMALLEST_RANGE_IN_MEANING)
        shares = np.sqrt(np.array([wordings[row].share_of_first for row in rows], np.float32))
        pairs = np.ix_(rows, rows)
        likeness[pairs] += _WEIGHT_OF_MEANING * np.outer(shares, shares) * (by_meaning - likeness[pairs])
    return likeness


def clusters_of(likeness: Matrix) -> list[list[int]]:
    """The rows of each subject, by average linkage.

    It follows a chain of nearest neighbours until two clusters are each other's nearest, and joins those. That gives
    the same clusters as always joining the nearest two of all, in quadratic time and not cubic.
    """
    between = likeness.copy()
    np.fill_diagonal(between, -np.inf)
    growing = {row: [row] for row in range(len(between))}
    finished: list[list[int]] = []
    chain: list[int] = []
    while growing:
        chain = chain or [next(iter(growing))]
        last = chain[-1]
        nearest = int(between[last].argmax())
        if between[last, nearest] < SAME_SUBJECT:
            finished.append(growing.pop(chain.pop()))
            between[:, last] = -np.inf
        elif len(chain) > 1 and between[last, chain[-2]] >= between[last, nearest]:
            other, chain = chain[-2], chain[:-2]
            share = len(growing[last]) / (len(growing[last]) + len(growing[other]))
            between[other] = between[:, other] = share * between[last] + (1 - share) * between[other]
            between[:, last] = -np.inf
            growing[other] += growing.pop(last)
        else:
            chain.append(nearest)
    return finished


def _by_words(wordings: Sequence[Wording]) -> Matrix:
    """The cosines of the runs' words, in which rare words count more."""
    runs_with = Counter(stem for wording in wordings for stem in wording.weights)
    shared = [stem for stem, runs in runs_with.most_common(_MOST_STEMS) if runs > 1]
    columns = {stem: column for column, stem in enumerate(shared)}
    # The root keeps a verb that many requests share, such as "cancel", from being outweighed by their details.
    rarity = {
        stem: math.sqrt(math.log(1 + len(wordings) / runs)) * (1 if runs > 1 else _WEIGHT_OF_UNIQUE_WORD)
        for stem, runs in runs_with.items()
    }
    rows = np.zeros((len(wordings), len(columns)), np.float32)
    for row, wording in zip(rows, wordings, strict=True):
        weights = {stem: rarity[stem] * min(weight, math.sqrt(weight)) for stem, weight in wording.weights.items()}
        length = math.hypot(*weights.values())
        for stem in weights.keys() & columns.keys():
            row[columns[stem]] = weights[stem] / length
    return rows @ rows.T


def _mean_of_pairs(square: Matrix) -> float:
    """The mean of all but the diagonal."""
    pairs = square.size - len(square)
    return float(square.sum() - square.trace()) / pairs if pairs else 0
