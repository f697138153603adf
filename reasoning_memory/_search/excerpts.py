"""Finds the place in a run that matches a query, and cuts a line out of it."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from .._index.run_text import Piece, pieces_of, plain_text, readings_of, shortened
from .._index.words import count_words, find_whole, fold, position_before_folding
from .._model.records import ReasoningTrace

_BEFORE = 40
_AFTER = 120
_LENGTH = _BEFORE + _AFTER
# What the user said shows the subject better than a long reply or result that has a word more.
_WORTH_OUTSIDE_A_REQUEST = 0.6
# Up to this length, a task is read on the event loop.
_SHORT_TASK = 2000


class Match(NamedTuple):
    """Where a run matches, and the text around that."""

    step_number: int | None
    excerpt: str
    #: What matched, as the run spells it.
    spelling: str = ""


def best_match(
    trace: ReasoningTrace, weights: Mapping[str, tuple[str, float]], cosine: float, nearest_step: int | None
) -> Match:
    """Picks the excerpt for a hit: the text that has most of the query. `weights` has each form's stem and weight.

    If the run matched more by meaning, the excerpt comes from `nearest_step`, whose vector has that `cosine`.
    """
    indexed = shortened(pieces_of(trace)) or [Piece("")]
    pieces = [piece._replace(text=text) for piece in indexed for text in readings_of(piece.text)]
    held = {piece: sorted(weights.keys() & count_words(piece.text).keys()) for piece in pieces}

    def share(piece: Piece) -> float:
        return _weight_of(held[piece], weights) * (1 if piece.is_request else _WORTH_OUTSIDE_A_REQUEST)

    best = max(pieces, key=share)
    if _weight_of(held[best], weights) < cosine / 2:
        best = max([piece for piece in pieces if piece.step_number == nearest_step] or pieces, key=share)
    return _excerpt(best, held[best], weights)


def match_in_task(
    task: str, stems: Set[str], weights: Mapping[str, tuple[str, float]], cosine: float, nearest_step: int | None
) -> Match | None:
    """What `best_match` would give, if the task has all the `stems` of its run. The steps need no reading then."""
    if len(task) > _SHORT_TASK or not (piece := Piece(plain_text(task), is_request=True)).text:
        return None
    held = sorted(count_words(piece.text).keys() & weights.keys())
    is_nearer_in_a_step = nearest_step is not None and _weight_of(held, weights) < cosine / 2
    if is_nearer_in_a_step or not stems <= {weights[form][0] for form in held}:
        return None
    return _excerpt(piece, held, weights)


def _excerpt(piece: Piece, forms: list[str], weights: Mapping[str, tuple[str, float]]) -> Match:
    is_shown_whole = len(unicodedata.normalize("NFC", piece.text)) <= _LENGTH
    return around(piece, *_densest_place(fold(piece.text), [] if is_shown_whole else forms, weights))


def _weight_of(forms: Iterable[str], weights: Mapping[str, tuple[str, float]]) -> float:
    """Each stem counts once."""
    return math.fsum(dict(weights[form] for form in forms).values())


def _densest_place(folded: str, forms: list[str], weights: Mapping[str, tuple[str, float]]) -> tuple[int, int]:
    """The start and end of the word from which an excerpt shows most of the query."""
    places = {}
    for form in forms:
        word = form.partition(" ")[0]
        if (start := find_whole(word, folded)) < 0:
            start = folded.find(word)
        places[form] = start, start + len(word)

    def worth(form: str) -> tuple[float, float]:
        start = places[form][0]
        shown = [other for other, (at, end) in places.items() if start - _BEFORE <= at and end <= start + _AFTER]
        return _weight_of(shown, weights), weights[form][1]

    return places[max(forms, key=worth)] if forms else (0, 0)


def around(piece: Piece, folded_start: int, folded_end: int) -> Match:
    """The excerpt around this part of the piece's folded text."""
    text = unicodedata.normalize("NFC", piece.text)
    start, end = (position_before_folding(text, position) for position in (folded_start, folded_end))
    first = max(0, min(start - _BEFORE, len(text) - _LENGTH))
    last = max(first + _LENGTH, end)
    excerpt = ("…" if first else "") + " ".join(text[first:last].split()) + ("…" if last < len(text) else "")
    return Match(piece.step_number, excerpt, text[start:end])
