"""Tells whether a model that was trained on English can read a text.

To such a model all German sentences look alike, and so do all Thai ones. Their cosines are high, and mean nothing.
"""

import re
from collections.abc import Callable

_LOOKED_AT = 600
# Small words that English sentences are full of, and that other languages in the Latin script seldom have.
_ENGLISH = re.compile(
    r"the|and|to|of|for|you|your|that|this|these|those|with|from|what|which|where|when|why|how|who|please|can|could"
    r"|would|should|have|does|did|are|it|its|my|our|their|they|there|about|into|some|any|not|be|been|need|want|like"
)
# Those of the commonest other languages. The vocabulary has most strings that are this short, so it cannot tell.
_NOT_ENGLISH = re.compile(
    r"der|die|das|de[mns]?|ist|mit|eine?|und|ich|wie|bitte|het|een|wat|les?|la|du|qui|que|est|une?|el|los|las|por|il|di"
)
_FEWEST_FOREIGN_WORDS = 2
_FOREIGN_SHARE = 0.3
_NOT_LATIN = re.compile(r"[^\W\d_A-Za-z\u00c0-\u024f\u1e00-\u1eff]")
_LETTER = re.compile(r"[^\W\d_]")
# Letters alone, so that paths, addresses and ids are left out.
_PLAIN_WORD = re.compile(r"""(?<![^\s"'(¿¡])[^\W\d_]+(?=[.,;:!?"')]*(?:\s|$)|['\u2019])""")


def is_readable(text: str, has_token: Callable[[str], bool]) -> bool:
    """`has_token` says whether the model's vocabulary has a word whole, and need not spell it in pieces."""
    text = text[:_LOOKED_AT]
    if len(_NOT_LATIN.findall(text)) > _FOREIGN_SHARE * len(_LETTER.findall(text)):
        return False
    words = _PLAIN_WORD.findall(text.lower())
    # A tokenizer drops accents, so a word that has one only seems to be known.
    foreign = sum(not word.isascii() or bool(_NOT_ENGLISH.fullmatch(word)) or not has_token(word) for word in words)
    # English has unknown words too, such as names and jargon. Each of its small words makes up for a few of those.
    foreign -= 2 * count_english_words(text)
    return foreign < _FEWEST_FOREIGN_WORDS or foreign < _FOREIGN_SHARE * len(words)


def count_english_words(text: str) -> int:
    """How many of the small words of English it has. A terse English text may have none."""
    return sum(bool(_ENGLISH.fullmatch(word)) for word in _PLAIN_WORD.findall(text[:_LOOKED_AT].lower()))
