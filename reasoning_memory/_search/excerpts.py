"""Finds the place in a run that matches a query, and cuts a line out of it."""

import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from .._index.run_text import Piece, pieces_of, readings_of, shortened
from .._index.words import count_words, find_whole, fold, position_before_folding
from .._model.records import ReasoningTrace

_BEFORE = 40
_LENGTH = 160


class Match(NamedTuple):
    """Where a run matches, and the text around that."""

    step_number: int | None
    excerpt: str
    #: What matched, as the run spells it.
    spelling: str = ""


def literal_match(trace: ReasoningTrace, folded_term: str) -> Match | None:
    """The first place that holds the term, other than as part of a longer word or number."""
    for piece in pieces_of(trace):
        for text in readings_of(piece.text):
            if (start := find_whole(folded_term, fold(text))) >= 0:
                return _around(piece._replace(text=text), start, start + len(folded_term))
    return None


def best_match(trace: ReasoningTrace, weights: Mapping[str, float], cosine: float, nearest_step: int | None) -> Match:
    """Picks the excerpt for a hit: the text that has most of the query's words, weighed by `weights`.

    If the run matched more by meaning, the excerpt comes from `nearest_step`, whose vector has that `cosine`.
    """
    indexed = shortened(pieces_of(trace)) or [Piece("")]
    pieces = [piece._replace(text=text) for piece in indexed for text in readings_of(piece.text)]
    held = {piece: weights.keys() & count_words(piece.text).keys() for piece in pieces}

    def share(piece: Piece) -> float:
        return sum(weights[word] for word in held[piece])

    best = max(pieces, key=share)
    if share(best) < cosine / 2:
        best = max([piece for piece in pieces if piece.step_number == nearest_step] or pieces, key=share)
    if not held[best]:
        return _around(best, 0, 0)
    rarest = max(sorted(held[best]), key=weights.__getitem__).partition(" ")[0]
    folded = fold(best.text)
    if (start := find_whole(rarest, folded)) < 0:
        start = folded.find(rarest)
    return _around(best, start, start + len(rarest))


def _around(piece: Piece, folded_start: int, folded_end: int) -> Match:
    text = unicodedata.normalize("NFC", piece.text)
    start, end = (position_before_folding(text, position) for position in (folded_start, folded_end))
    first = max(0, min(start - _BEFORE, len(text) - _LENGTH))
    last = max(first + _LENGTH, end)
    excerpt = ("…" if first else "") + " ".join(text[first:last].split()) + ("…" if last < len(text) else "")
    return Match(piece.step_number, excerpt, text[start:end])
