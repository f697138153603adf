"""Marks a search's words in a text, matching them as `find` does: in any letter case, with or without accents."""

import re
import unicodedata
from itertools import islice

from markupsafe import Markup, escape

from ..._index.literals import literal_of
from ..._index.words import LETTER, UNSPACED, WORD_EDGE, count_words, fold, position_before_folding

# Shorter words, such as "a" and "to", would light up every line.
_SHORTEST_WORD = 3
_MOST_WORDS = 50
_MOST_MARKS = 50


def pattern_for(query: str, as_typed: bool = False) -> re.Pattern[str] | None:
    """Matches the query's words in folded text, or with `as_typed` the whole query anywhere. None if it has none."""
    if as_typed:
        return re.compile(re.escape(fold(query))) if fold(query) else None
    if literal := literal_of(query):
        return re.compile(WORD_EDGE + re.escape(literal.folded) + WORD_EDGE)
    words = sorted(list(count_words(query))[:_MOST_WORDS], key=len, reverse=True)
    choices = [word for word in words if re.match(f"[{UNSPACED}]", word)]
    spaced = [re.escape(word) for word in words if word not in choices and len(word) >= _SHORTEST_WORD]
    if spaced:  # One pair of bounds for them all, since each takes milliseconds to compile.
        choices.append(f"(?<!{LETTER})(?:{'|'.join(spaced)})(?!{LETTER})")
    return re.compile("|".join(choices)) if choices else None


def highlighted(text: str, pattern: re.Pattern[str] | None) -> Markup:
    """The text as HTML, in which the only elements are the `<mark>`s."""
    matches = list(islice(pattern.finditer(fold(text)), _MOST_MARKS)) if pattern else []
    if not matches:
        return escape(text)
    text = unicodedata.normalize("NFC", text)
    pieces, shown_to = [], 0
    for match in matches:
        start, end = (position_before_folding(text, position) for position in match.span())
        pieces += [text[shown_to:start], Markup("<mark>{}</mark>").format(text[start:end])]
        shown_to = end
    return Markup().join([*pieces, text[shown_to:]])
