"""Marks a search's words in a text, matching them as `find` does: in any form and case, with or without accents."""

import re
import unicodedata
from itertools import islice

from markupsafe import Markup, escape

from ..._index.descriptions import description_of
from ..._index.literals import literal_of
from ..._index.word_forms import forms_of
from ..._index.words import LETTER, UNSPACED, WORD_EDGE, fold, plain_words, position_before_folding

# Shorter words, such as "a" and "to", would light up every line.
_SHORTEST_WORD = 3
_MOST_WORDS = 50
_MOST_MARKS = 50


def pattern_for(query: str, as_typed: bool = False) -> re.Pattern[str] | None:
    """Matches the whole query and its subject's words in folded text; with `as_typed`, just the query, anywhere."""
    if as_typed:
        return re.compile(re.escape(fold(query))) if fold(query) else None
    if literal := literal_of(query):
        forms = (literal.folded,) if literal.is_identifier else forms_of(literal.folded)
        return re.compile(f"{WORD_EDGE}(?:{'|'.join(map(re.escape, forms))}){WORD_EDGE}")
    words = sorted(description_of(query).subject_words()[:_MOST_WORDS], key=len, reverse=True)
    choices = [word for word in words if re.match(f"[{UNSPACED}]", word)]
    long_enough = [word for word in words if word not in choices and len(word) >= _SHORTEST_WORD]
    spaced = [re.escape(form) for word in long_enough for form in forms_of(word)]
    if 1 < len(phrase := plain_words(query)) <= _MOST_WORDS:
        spaced.insert(0, r"[\W_]{1,3}".join(map(re.escape, phrase)))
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
