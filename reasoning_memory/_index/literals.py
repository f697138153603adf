"""Queries that are meant letter for letter: a code, a name from a program, a path, or text with no spaces."""

import re
from dataclasses import dataclass

from .words import UNSPACED, count_words, fold

# What people put around a term: quotes, brackets, sentence marks, and other search engines' operators.
_AROUND = "\"'`“”\u2018\u2019«»「」()[]{}<>*+-~^#!?,;:。、\uff1f\uff01"
_SHORTEST_WITH_A_DIGIT = 3
_SHORTEST_IN_CAPITALS = 5


@dataclass(frozen=True)
class Literal:
    """A query of one term."""

    #: The query without the marks around it.
    term: str
    #: The term as it stands in folded text.
    folded: str
    #: True if it can only be an identifier. Then only the runs that hold it match.
    is_identifier: bool
    #: True if it is letters alone, and so is an ordinary word unless the runs spell it as a code.
    is_word: bool


def literal_of(query: str) -> Literal | None:
    """The query as one term to match exactly, or None if it has several words or none."""
    term = query.strip().strip(_AROUND).rstrip(_AROUND + ".").removeprefix("./").removesuffix("'s")
    if len(term.split()) != 1 or not count_words(term):
        return None
    folded = fold(term)
    if re.search(f"[{UNSPACED}]", term):
        return Literal(term, folded, is_identifier=False, is_word=False)
    has_digit = len(term) >= _SHORTEST_WITH_A_DIGIT and bool(re.search(r"\d", term))
    is_joined = bool(re.search(r"\w[_./\\:@]+\w|^[/_]\w", term))
    return Literal(
        term, folded, has_digit or is_joined or is_spelled_as_code(term), is_word=not re.search(r"\w-\w", term)
    )


def is_spelled_as_code(word: str) -> bool:
    """Whether the word is in capitals or camel case, as `ZFAXYB` and `getUser` are."""
    return (word.isupper() and len(word) >= _SHORTEST_IN_CAPITALS) or bool(re.search("[a-z][A-Z]", word))
