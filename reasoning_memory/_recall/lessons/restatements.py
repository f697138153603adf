"""Tells when two lessons say the same thing.

A lesson and its opposite often differ in one word, and an embedder takes them for the same. So vectors have no part in
this. Two lessons are one only if they have the same words in the same order, once the words that change nothing are
set aside. Those are known for English alone. When in doubt, the lessons count as two.
"""

import re
from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

from ..._index.word_forms import stem_of

_PHRASES = [
    (re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"(?:do not|don't|never) forget to|remember to|(?:make|be) sure(?: to)?|you (?:need|have) to", ""),
        (r"can't|cannot", "can not"),
        (r"(?:do|does|should|must)n't", "not"),
        (r"not always", "sometimes"),
        (r"prior to", "before"),
        (r"so that", "because"),
        (r"rather than|instead of", "not"),
        (r"ask the (?:customer|user)(?!')", "ask"),
        (r"look((?: \w+){0,3}?) up", r"check\1"),
    )
]
_GRAMMAR = "a an the you their its it them this that is are be do does to for of and"
_FILLERS = frozenset(f"{_GRAMMAR} always please should must ensure ever details".split())
_SYNONYMS = {
    **dict.fromkeys(["never", "avoid"], "not"),
    **dict.fromkeys(["verify", "confirm", "fetch", "retrieve", "get"], "check"),
    "customer": "user",
}
_SYNONYMS_BY_STEM = {stem_of(word): meaning for word, meaning in _SYNONYMS.items()}
# A clause that starts with one of these means the same wherever it stands in its sentence.
_CLAUSES = {"before": "before", "after": "after", "if": "if", "when": "if", "whenever": "if", "because": "because"}
_MAIN = "main"
_SENTENCE_END = re.compile(r"[.!;]+(?:\s+|$)|[。\uff01]")
_CLAUSE_END = re.compile(r"[,:](?:\s+|$)")
_LONGEST_ACRONYM = 3
_QUOTED = re.compile(r'`([^`]+)`|"([^"]+)"|“([^”]+)”')


class _Sentence(NamedTuple):
    """The words that matter in each kind of clause, in their order."""

    clauses: dict[str, list[str]]
    says_first: bool
    says_of: bool


def restates(one: str, other: str) -> bool:
    """True if the two lessons surely say the same."""
    ours, theirs = _sentences(one), _sentences(other)
    if len(ours) != len(theirs) or not all(map(_say_the_same, ours, theirs)):
        return False
    # What is quoted counts letter for letter: `make test` is not `make tests`.
    return all(quoted in other for quoted in _quoted_in(one)) and all(quoted in one for quoted in _quoted_in(other))


def main_words(text: str) -> frozenset[str]:
    """Equal for any two lessons that restate each other, so only those need comparing."""
    return frozenset(word for sentence in _sentences(text) for word in sentence.clauses.get(_MAIN, ()))


def _quoted_in(text: str) -> list[str]:
    return ["".join(groups) for groups in _QUOTED.findall(text)]


def _say_the_same(one: _Sentence, other: _Sentence) -> bool:
    for kind in one.clauses.keys() | other.clauses.keys():
        ours, theirs = one.clauses.get(kind, []), other.clauses.get(kind, [])
        if ours == theirs:
            continue
        if one.says_of != other.says_of and _is_one_move_apart(ours, theirs):  # "the fare's class", "class of the fare"
            continue
        terser = other if ours else one
        may_be_left_out = kind == "because" or (kind == "before" and terser.says_first)
        if (ours and theirs) or not may_be_left_out:
            return False
    return True


def _is_one_move_apart(one: list[str], other: list[str]) -> bool:
    """True if two neighbouring stretches of words have changed places, and neither holds a negation."""
    if len(one) != len(other):
        return False
    differing = [place for place, word in enumerate(one) if word != other[place]]
    ours, theirs = (words[differing[0] : differing[-1] + 1] for words in (one, other))
    return "not" not in ours and any(ours[cut:] + ours[:cut] == theirs for cut in range(len(ours)))


@lru_cache(maxsize=4096)
def _sentences(text: str) -> tuple[_Sentence, ...]:
    text = " ".join(text.replace("\u2019", "'").split())
    text = text.lower() if text.isupper() else text
    for phrase, replacement in _PHRASES:
        text = phrase.sub(replacement, text)
    return tuple(_read_sentence(sentence) for sentence in _SENTENCE_END.split(text) if sentence.strip())


def _read_sentence(sentence: str) -> _Sentence:
    clauses: dict[str, list[str]] = defaultdict(list)
    words = [word.strip("\"'`()“”") for word in _CLAUSE_END.sub(" , ", sentence).split()]
    contrasted = _contrasted([word.casefold() for word in words])
    kind = _MAIN
    for place, word in enumerate(words):
        word = word.removesuffix("'s")
        plain = word.casefold()
        # A name is taken as it is: "Anne" is no form of "Ann", and the "A" of "plan A" is no filler.
        is_name = (
            place > 0 and plain != "not" and (word.istitle() or (word.isupper() and len(word) <= _LONGEST_ACRONYM))
        )
        if word == ",":
            kind = _MAIN
        elif not word.isalpha():
            clauses[kind].append(word)  # Numbers, flags and signs count letter for letter.
        elif is_name or plain in contrasted:
            clauses[kind].append(plain)
        elif plain == "then":
            kind = _MAIN if "if" in clauses else "before"
        elif plain in _CLAUSES and place + 1 < len(words):
            kind = _CLAUSES[plain]
        elif plain not in _FILLERS and not (plain == "first" and _is_idle_first(words, place)):
            clauses[kind].append(_meaning_of(plain))
    said = {word.casefold() for word in words}
    return _Sentence(dict(clauses), "first" in said, "of" in said)


def _meaning_of(word: str) -> str:
    return _SYNONYMS_BY_STEM.get(stem := stem_of(word), stem)


def _contrasted(words: list[str]) -> set[str]:
    """Words that mostly mean the same, but not where one is set against the other, as in "use fetch, not get"."""
    if "not" not in map(_meaning_of, words):
        return set()
    spellings = Counter(map(_meaning_of, set(words)))
    return {word for word in words if spellings[_meaning_of(word)] > 1}


def _is_idle_first(words: list[str], place: int) -> bool:
    """True in "ask first", where it only means "beforehand". It counts in "first class" and "pay first and book"."""
    opens = all(word.casefold() in _FILLERS - {"the"} for word in words[:place])
    closes = place + 1 == len(words) or words[place + 1].casefold() in (",", "then", *_CLAUSES)
    return (opens or closes) and "and" not in words
