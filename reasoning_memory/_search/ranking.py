"""Scores runs by their words, on one scale for every backend.

The method is BM25F with the textbook constants. Its two fields are what the user said and the rest of the run.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from uuid import UUID

from ..backend import RunWords

_SATURATION = 1.2
_LENGTH_EFFECT = 0.75
_FIELD_WEIGHTS = (1.0, 0.5)


def word_weights(tokens: Sequence[str], runs: int, runs_with: Mapping[str, int]) -> dict[str, float]:
    """Gives each token its share of the query. Rarer tokens get more, and the shares add up to 1."""
    rarities = {}
    for token in tokens:
        holders = min(runs_with.get(token, 0), runs)
        rarities[token] = math.log(1 + (runs - holders + 0.5) / (holders + 0.5))
    total = sum(rarities.values())
    return {token: rarity / total for token, rarity in rarities.items()}


def word_scores(weights: Mapping[str, float], runs: Mapping[UUID, RunWords]) -> dict[UUID, float]:
    """Scores each run. One of average length whose user said each word once gets 1, and others can get more."""
    lengths = {id: words.lengths() for id, words in runs.items()}
    averages = [fmean(field) or 1 for field in zip(*lengths.values(), strict=True)]
    scores = {}
    for id, words in runs.items():
        request_worth, rest_worth = (
            weight / (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * length / average)
            for weight, length, average in zip(_FIELD_WEIGHTS, lengths[id], averages, strict=True)
        )
        score = 0.0
        for token, weight in weights.items():
            in_request, in_rest = words.occurrences(token)
            frequency = in_request * request_worth + in_rest * rest_worth
            score += weight * frequency * (_SATURATION + 1) / (frequency + _SATURATION)
        scores[id] = score
    return scores
