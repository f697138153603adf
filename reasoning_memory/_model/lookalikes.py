"""Finds a marker's name in a text however it is spelled, and puts another in its place."""

import re
import unicodedata
from functools import lru_cache

#: Stands in a skeleton for a letter or symbol outside ASCII. No table is needed: any of them may look like any letter.
_ANY = "?"
_OPENING_BRACKETS = "<\u2039\u00ab\u02c2\u1438\u276c\u276e\u2770\u27e8\u29fc\u3008"
_CLOSING_BRACKETS = ">\u203a\u00bb\u02c3\u1433\u276d\u276f\u2771\u27e9\u29fd\u3009"
# Letters and symbols by their category, but they show nothing.
_BLANKS = "\u115f\u1160\u2800\u3164\uffa0"
_ASCII_LOOKALIKES = {
    "l": "[l1i?]",
    "o": "[o0?]",
    "g": "[g9?]",
    "m": "(?:[m?]|rn)",
    "s": "[s5?]",
    "e": "[e3?]",
    "t": "[t7?]",
    "a": "[a4?]",
}
_NAMES = (("untrusted", "examples"), ("taught", "lessons"))
_FEWEST_REAL_LETTERS = 8
# It is no longer than a word that it replaces. No name holds a "q" or starts with its end, so none can form anew.
_REPLACEMENT = "quoted"


def _spellings(word: str) -> str:
    return "".join(_ASCII_LOOKALIKES.get(letter, f"[{letter}?]") for letter in word)


# A lookahead, so that overlapping names are all found. Each try has a bounded length, so the time is linear.
_SPELLED = {first: re.compile(rf"(?=({_spellings(first)}\??{_spellings(second)}))") for first, second in _NAMES}


def without_marker_name(text: str) -> str:
    """The text with no invisible formatting, and with "quoted" for the first word wherever it spells a marker's name.

    The result is never longer than the text, and no part of it spells a name.
    """
    text = text.translate({ord(each): None for each in set(text) if unicodedata.category(each) == "Cf"})
    skeleton_of = {character: _skeleton(character) for character in set(text)}
    skeleton = text.translate({ord(character): letters for character, letters in skeleton_of.items()})
    first_words = sorted(
        (found.start(), found.start() + len(first))
        for first, name in _SPELLED.items()
        for found in name.finditer(skeleton)
        if _passes_for_name(skeleton, *found.span(1))
    )
    if not first_words:
        return text
    places = [place for place, character in enumerate(text) for _ in skeleton_of[character]]
    characters = list(text)
    replaced_to = 0
    for start, end in first_words:
        if start >= replaced_to:  # A name that starts inside a replaced word has lost its start.
            replaced_to = end
            for place in places[start:replaced_to]:
                characters[place] = ""
            characters[places[start]] = _REPLACEMENT
    return "".join(characters)


@lru_cache(maxsize=4096)
def _skeleton(character: str) -> str:
    """The character as small ASCII letters, a bracket or `_ANY`; or "" if a reader could pass over it."""
    plain = unicodedata.normalize("NFKD", character).lower()
    if plain[0] in _OPENING_BRACKETS + _CLOSING_BRACKETS:
        return "<" if plain[0] in _OPENING_BRACKETS else ">"
    if letters := "".join(each for each in plain if each.isascii() and each.isalnum()):
        return letters[:2]  # As in a ligature. More could make a replacement longer than what it replaces.
    is_wide = unicodedata.east_asian_width(character) in "WF"
    if plain.isascii() or is_wide or character in _BLANKS or unicodedata.category(character)[0] not in "LNS":
        return ""
    return _ANY


def _passes_for_name(skeleton: str, start: int, end: int) -> bool:
    """Any sentence in another script fits the pattern, so it takes some real letters, or brackets around it."""
    real_letters = end - start - skeleton.count(_ANY, start, end)
    is_in_brackets = "<" in skeleton[max(start - 2, 0) : start] and skeleton[end : end + 1] == ">"
    return real_letters >= _FEWEST_REAL_LETTERS or is_in_brackets
