"""The forms of an English word, so that "cancel" meets "cancelled" and "cancellation".

An index counts words as they were written, and a query asks for each form. So an index that an earlier release made,
or that was made with another release of the stemmer, matches the same forms as a new one.
"""

from functools import lru_cache

import Stemmer

_ENDINGS = (
    *("", "s", "es", "e", "ed", "ing", "ings", "y", "ies", "ied", "ly", "al", "als", "ive", "ness"),
    *("ion", "ions", "ation", "ations", "ate", "ates", "ated", "ating", "ment", "ments", "ement", "ements"),
    *("ance", "ence", "able", "ity", "er", "ers", "ize", "ized", "ization"),
)
_AFTER_A_DOUBLED_LETTER = ("ed", "ing", "ation", "ations")
_SHORTEST = 3
_LONGEST = 30


@lru_cache(maxsize=16_384)
def stem_of(word: str) -> str:
    """Snowball's English stem of a folded word. Anything but a plain word in the Latin script is its own stem."""
    if not (_SHORTEST <= len(word) <= _LONGEST and word.isascii() and word.isalpha()):
        return word
    # A stemmer must not be shared among threads, and is cheap to make.
    stem: str = Stemmer.Stemmer("english", 0).stemWord(word)
    return stem


@lru_cache(maxsize=4096)
def forms_of(word: str) -> tuple[str, ...]:
    """The word, and then the spellings that have its stem. Many of those are no words, and so no run holds them."""
    stem = stem_of(word)
    if len(stem) < _SHORTEST or not (stem.isascii() and stem.isalpha()):
        return (word,)
    bases = [stem, stem[:-1], stem[:-1] + "y"] if stem[-1] in "ie" else [stem]
    spellings = [base + ending for base in bases for ending in _ENDINGS]
    spellings += [stem + stem[-1] + ending for ending in _AFTER_A_DOUBLED_LETTER]
    spellings = [spelling for spelling in spellings if len(spelling) <= _LONGEST]
    stems = Stemmer.Stemmer("english", 0).stemWords(spellings)
    with_that_stem = (spelling for spelling, its_stem in zip(spellings, stems, strict=True) if its_stem == stem)
    return tuple(dict.fromkeys([word, *with_that_stem]))
