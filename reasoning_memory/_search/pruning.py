"""Chooses the words of a query that are worth looking up. A common word costs most to look up, and tells least."""

from collections.abc import Callable, Mapping

from .ranking import WordCounts

MOST_WORDS_LOOKED_UP = 60
#: So many postings are always read. It takes a millisecond or two, and means that nothing is skipped in a small store.
FEW_POSTINGS = 1000
_MOST_POSTINGS = 20_000


def cheap_tokens(gains: Mapping[str, float], counts: WordCounts) -> list[str]:
    """The most telling of the tokens that any run holds, as far as they have few postings. There is at least one."""
    return tokens_that_matter(gains, counts, could_win=lambda gain: False)


def tokens_that_matter(gains: Mapping[str, float], counts: WordCounts, could_win: Callable[[float], bool]) -> list[str]:
    """Leaves out the dearest tokens, as long as a run that held all of those and no other could not win.

    This is the MaxScore method. `gains` has what each token adds to a word score, and `could_win` takes such a score.
    """
    held = held_tokens(gains, counts)
    gain_left, postings = sum(gains[token] for token in held), 0
    chosen: list[str] = []
    for token in held[:MOST_WORDS_LOOKED_UP]:
        postings += counts.of(token)
        if chosen and postings > FEW_POSTINGS and (postings > _MOST_POSTINGS or not could_win(gain_left)):
            break
        chosen.append(token)
        gain_left -= gains[token]
    return chosen


def held_tokens(gains: Mapping[str, float], counts: WordCounts) -> list[str]:
    """The tokens that any run holds, with those first that tell most for each of their postings."""
    return sorted(filter(counts.of, gains), key=lambda token: (counts.of(token) / gains[token], token))
