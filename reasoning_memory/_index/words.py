"""Cuts text into the words that search matches, in the same way for every backend.

Indexes hold what this gives, so it is part of their stored format: a change needs a migration that rebuilds them.
"""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

# Scripts that are written without spaces, or with endings attached: Thai, Lao, Myanmar, Khmer, kana, Han and Hangul.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
)
# The scripts of India and Tibet write vowels as marks, which `\w` does not take for letters.
_WITH_VOWEL_MARKS = "\u0900-\u0963\u0966-\u0df3\u0f71-\u0fbc"
#: A pattern for one letter or digit of the scripts that have spaces.
LETTER = f"(?:[^\\W_{UNSPACED}]|[{_WITH_VOWEL_MARKS}])"
#: A pattern for any place that is not between two such letters.
WORD_EDGE = f"(?!(?<={LETTER}){LETTER})"

_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_WORD = re.compile(rf"[\w{_WITH_VOWEL_MARKS}]+")
# A word, or words that are joined as in `sup-48207` or a path. An underscore has been made a hyphen by then.
_COMPOUND = re.compile(rf"{_WORD.pattern}(?:[-./\\:@]+{_WORD.pattern})*")
# Text in ASCII is cut into compounds several times as fast by this table, which leaves spaces between them.
_ASCII_COMPOUNDS = "".join(
    "-" if letter in "-_./\\:@" else letter if letter.isalnum() else " " for letter in map(chr, range(128))
)
# The accents of Latin, Greek and Cyrillic, the vowel points of Hebrew and Arabic, and the soft hyphen.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670\u00ad]")
# Unicode does not take these for a letter with an accent, though people who search do.
_STROKED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"})


class _Folds(dict[int, str]):
    """A table for `str.translate` that works each character out when it first meets it."""

    def __missing__(self, code: int) -> str:
        plain = _ACCENT.sub("", unicodedata.normalize("NFKD", chr(code))).casefold().translate(_STROKED)
        self[code] = unicodedata.normalize("NFC", plain)
        return self[code]


_folds = _Folds()


def fold(text: str) -> str:
    """The text in lower case and without accents."""
    if text.isascii():
        return text.lower()
    # Composed again afterwards, for half-width kana, whose voicing marks are characters of their own.
    return unicodedata.normalize("NFC", unicodedata.normalize("NFC", text).translate(_folds))


def position_before_folding(text: str, position: int) -> int:
    """Turns a position in `fold(text)` into the position in `text`, which must be in NFC."""
    if text.isascii():
        return position
    for index, character in enumerate(text):
        position -= len(_folds[ord(character)])
        if position < 0:
            return index
    return len(text)


def find_whole(term: str, text: str) -> int:
    """Like `text.find(term)`, but passes over places where the term is part of a longer word or number."""
    start = text.find(term)
    while start >= 0 and not is_whole(text, start, start + len(term)):
        start = text.find(term, start + 1)
    return start


def is_whole(text: str, start: int, end: int) -> bool:
    """Whether that part of the text neither starts nor ends inside a word or a number."""
    # What is looked for stays out of the pattern, because each new pattern with `LETTER` takes milliseconds to compile.
    edge = re.compile(WORD_EDGE)
    return bool(edge.match(text, start) and edge.match(text, end))


def plain_words(text: str) -> list[str]:
    """The folded words of a text in order, without the marks between them. Text with no spaces stays in one piece."""
    return _WORD.findall(fold(text).replace("_", " "))


def count_words(text: str) -> Counter[str]:
    """The folded words of a text, with how often each occurs.

    Joined words also give each neighbouring pair, such as "sup 48207", so that an identifier is a rare word although
    its parts are common. A script without spaces gives each character and each neighbouring pair.
    """
    folded = fold(text)
    words: dict[str, int] = {}
    if folded.isascii():
        compounds = folded.translate(_ASCII_COMPOUNDS).split()
    else:
        unspaced = Counter[str]()
        for run in _UNSPACED_RUN.findall(folded):
            unspaced.update(run)
            unspaced.update(first + second for first, second in pairwise(run))
        words.update(unspaced)
        compounds = _COMPOUND.findall(_UNSPACED_RUN.sub(" ", folded).replace("_", "-"))
    for compound, count in Counter(compounds).items():
        if compound.isalnum():
            words[compound] = words.get(compound, 0) + count
            continue
        parts = _WORD.findall(compound)
        for word in (*parts, *map(" ".join, pairwise(parts))):
            words[word] = words.get(word, 0) + count
    return Counter(words)
