"""Chooses the words of a query that are worth looking up. A common word costs most to look up, and tells least."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, Self

from .ranking import Ranking, Relevance, WordCounts

MOST_WORDS_LOOKED_UP = 60
_MOST_POSTINGS = 20_000
# So many are always read, which finds a rare name or code wherever it stands.
_FEW_POSTINGS = 300
# A token's gain is that in a run of average length.
_GAIN_IN_A_SHORT_RUN = 1.2
#: Recall passes over duplicates, so it reaches further down than the number of runs that it shows.
FEWEST_PLACES = 10
# An index gives the nearest tasks, steps and passages apart, so the farthest of them says little of the runs left out.
_PLACES_TO_THE_EDGE = 3


class Bar(NamedTuple):
    """What a run that has not been found yet must reach, to be among the best."""

    ranking: Ranking
    score: float
    #: It is taken to be no nearer in meaning than this. None if runs are matched by words alone.
    cosine: float | None

    @classmethod
    def set_by(cls, found: Collection[Relevance], ranking: Ranking, places: int) -> Self:
        """The bar for so many places, after a first look. It is 0 if that found too few runs."""
        if len(found) < places:
            return cls(ranking, 0, None)
        cosines = sorted(run.cosine for run in found if run.cosine is not None)[-_PLACES_TO_THE_EDGE * places :]
        return cls(ranking, sorted(run.score for run in found)[-places], min(cosines, default=None))

    def is_reached_by(self, by_words: float) -> bool:
        """Whether a run with this word score could reach it, with a vector or without."""
        score = self.ranking.score
        return score(by_words, self.cosine) >= self.score or score(by_words, None) >= self.score


def tokens_that_matter(gains: Mapping[str, float], counts: WordCounts, could_win: Callable[[float], bool]) -> list[str]:
    """Leaves out the dearest tokens, as long as a run that held all of those and no other could not win.

    This is the MaxScore method. `gains` has what each token adds to a word score, and `could_win` takes such a score.
    """
    held = held_tokens(gains, counts)
    gain_left, postings = sum(gains[token] for token in held), 0
    chosen: list[str] = []
    for token in held[:MOST_WORDS_LOOKED_UP]:
        postings += counts.of(token)
        if postings > _FEW_POSTINGS and not could_win(_GAIN_IN_A_SHORT_RUN * gain_left):
            break
        if chosen and postings > _MOST_POSTINGS:
            break
        chosen.append(token)
        gain_left -= gains[token]
    return chosen


def cheap_tokens(gains: Mapping[str, float], counts: WordCounts) -> list[str]:
    """The most telling tokens, as far as they have few postings. There is at least one, if any run holds any."""
    return tokens_that_matter(gains, counts, could_win=lambda gain: False) or held_tokens(gains, counts)[:1]


def held_tokens(gains: Mapping[str, float], counts: WordCounts) -> list[str]:
    """The tokens that any run holds, with those first that tell most for each of their postings."""
    return sorted(filter(counts.of, gains), key=lambda token: (counts.of(token) / gains[token], token))
