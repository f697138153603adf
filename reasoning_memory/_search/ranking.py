"""Scores runs against a text, on one scale for every backend.

Words are scored by BM25F, whose two fields are what the user said and the rest of the run.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import NamedTuple

from .._index.descriptions import MOST_WORDS
from .._index.run_words import RunWords, code_of, counts_among, token_for
from .._index.words import count_words


class Relevance(NamedTuple):
    """How well one run matches. `cosine` and `step_number` are those of its closest vector, if it has any."""

    score: float
    by_words: float = 0
    cosine: float | None = None
    step_number: int | None = None


class WordCounts(NamedTuple):
    """How many runs a store has, and how many of them hold each token."""

    runs: int
    runs_with: Mapping[str, int]

    def of(self, token: str) -> int:
        """How many runs hold the token."""
        return min(self.runs_with.get(token, 0), self.runs)

    def rarity(self, holders: float) -> float:
        """BM25's weight for a word that so many runs hold."""
        return math.log(1 + (self.runs - holders + 0.5) / (holders + 0.5))


class Bm25(NamedTuple):
    """The method's constants. What the user said has the weight 1."""

    saturation: float
    length_effect: float
    weight_of_rest: float

    def worth_of_fields(self, words: RunWords, average_lengths: tuple[float, float]) -> tuple[float, float]:
        """What one occurrence counts for in this run's request, and in its rest."""
        (request, rest), (usual_request, usual_rest) = words.lengths(), average_lengths
        return (
            1 / (1 + self.length_effect * (request / usual_request - 1)),
            self.weight_of_rest / (1 + self.length_effect * (rest / usual_rest - 1)),
        )

    def saturated(self, frequency: float) -> float:
        """1 for a word that the user of a run of average length said once, and ever less for each repeat."""
        return frequency * (self.saturation + 1) / (frequency + self.saturation)


def average_lengths(runs: Iterable[RunWords]) -> tuple[float, float]:
    """The mean length of the runs' requests, and of their rest. Neither is 0."""
    requests, rests = zip(*[words.lengths() for words in runs] or [(1, 1)], strict=True)
    return fmean(requests) or 1, fmean(rests) or 1


class Ranking(ABC):
    """One way to score runs against one text. `weigh` comes before the other methods."""

    #: The text to compare by meaning.
    gist: str
    #: The tokens whose counts `weigh` needs.
    tokens: list[str]

    @abstractmethod
    def weigh(self, counts: WordCounts, has_vector: bool) -> dict[str, float]:
        """Weighs the words. Gives the tokens to look up, each with what holding it once adds to a word score.

        `has_vector` is False if the text has none, so that every run is matched by its words alone.
        """

    @abstractmethod
    def by_words(self, words: RunWords, average_lengths: tuple[float, float]) -> float:
        """A run's word score. It is 1 if the user of a run of average length said each word once, and can be more."""

    @abstractmethod
    def score(self, by_words: float, cosine: float | None) -> float:
        """The whole score, which rises with each part. `cosine` is None for a run with no vector."""

    def other_forms(self) -> list[str]:
        """The tokens of other forms of the words. A large store looks them up only if the rest lead to too few runs."""
        return []


class TaskRanking(Ranking):
    """Compares one task with another, for `recall`: words as they are written, with the textbook constants."""

    _BM25 = Bm25(saturation=1.2, length_effect=0.75, weight_of_rest=0.5)

    def __init__(self, text: str) -> None:
        self.gist = text
        self.tokens = tokens_of(text)
        self._codes = frozenset(map(code_of, self.tokens))
        self._weights: dict[int, float] = {}

    def weigh(self, counts: WordCounts, has_vector: bool) -> dict[str, float]:
        weights = shares_of({token: counts.rarity(counts.of(token)) for token in self.tokens})
        self._weights = {code_of(token): weight for token, weight in weights.items()}
        return weights

    def by_words(self, words: RunWords, average_lengths: tuple[float, float]) -> float:
        request_worth, rest_worth = self._BM25.worth_of_fields(words, average_lengths)
        score, saturated = 0.0, self._BM25.saturated
        for code, in_request, in_rest in counts_among(words, self._codes):
            score += self._weights[code] * saturated(in_request * request_worth + in_rest * rest_worth)
        return score

    def score(self, by_words: float, cosine: float | None) -> float:
        return round(by_words if cosine is None else (by_words + max(cosine, 0)) / 2, 6)


def tokens_of(text: str) -> list[str]:
    """The tokens that an index holds for a query's words."""
    return list(dict.fromkeys(map(token_for, list(count_words(text))[:MOST_WORDS])))


def shares_of(weights: Mapping[str, float]) -> dict[str, float]:
    """The weights, scaled to add up to 1."""
    total = sum(weights.values())
    return {key: weight / total for key, weight in weights.items()}
