"""The words by which a lesson is matched with a task, or with another lesson."""

import math
from collections.abc import Set
from functools import lru_cache

from ..._index.word_forms import stem_of
from ..subjects import single_subject_words

# Advice of any kind has these, and so has many a request.
_COMMON_WORDS = """always never before after first when whenever until unless only must any each every some their there
    which who where why because instead without into out up use make get give more other own same way new"""
_OF_ANY_ADVICE = frozenset(_COMMON_WORDS.split())
_MUCH_ALIKE = 0.5

_stem = lru_cache(maxsize=32_768)(stem_of)


def terms_of(text: str) -> frozenset[str]:
    """The stems of the words that say what the text is about."""
    return frozenset(map(_stem, single_subject_words(text) - _OF_ANY_ADVICE))


def overlap(one: Set[str], other: Set[str]) -> float:
    """From 0 for no term in common, to 1 for the same terms."""
    return len(one & other) / math.sqrt(len(one) * len(other)) if one and other else 0


def are_much_alike(one: Set[str], other: Set[str]) -> bool:
    """True if two lessons' terms show them to be on the same matter."""
    return overlap(one, other) > _MUCH_ALIKE
