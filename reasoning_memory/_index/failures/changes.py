"""What differs between two texts, or between the arguments of two calls. The time that it takes is bounded."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from enum import Enum
from typing import Any, NamedTuple

from ..facets import canonical

_LONGEST_TEXT = 100_000
_MOST_TOKENS_ALIGNED = 400
_TOKENS_OF_CONTEXT = 4
_ALIKE = 0.6
_TOKEN = re.compile(r"\s*(?:\w+|[^\w\s])")


class Absent(Enum):
    """The value of an argument that a call does not have."""

    ABSENT = "absent"


class Change(NamedTuple):
    """One value that differs. `name` is its path among the arguments, such as "legs[0].day"."""

    name: str
    before: Any
    after: Any


class Hunk(NamedTuple):
    """One place where two texts differ, with the few words on each side that are the same."""

    lead: str
    removed: str
    added: str
    trail: str


def changes_between(before: Any, after: Any, name: str = "") -> Iterator[Change]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            values = before.get(key, Absent.ABSENT), after.get(key, Absent.ABSENT)
            yield from changes_between(*values, f"{name}.{key}" if name else key)
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for position, items in enumerate(zip(before, after, strict=True)):
            yield from changes_between(*items, f"{name}[{position}]")
    elif Absent.ABSENT in (before, after) or canonical(before) != canonical(after):
        yield Change(name, before, after)


def hunks_between(before: str, after: str) -> list[Hunk]:
    """A lead or a trail has an ellipsis where the text goes on."""
    old, new = _TOKEN.findall(_squeezed(before)), _TOKEN.findall(_squeezed(after))
    start = _common_start(old, new)
    end = _common_start(old[start:][::-1], new[start:][::-1])
    old_middle, new_middle = old[start : len(old) - end], new[start : len(new) - end]
    spans = [(0, len(old_middle), 0, len(new_middle))] if old_middle or new_middle else []
    if spans and max(len(old_middle), len(new_middle)) <= _MOST_TOKENS_ALIGNED:
        groups = SequenceMatcher(None, old_middle, new_middle).get_grouped_opcodes(_TOKENS_OF_CONTEXT)
        differing = [[code for code in group if code[0] != "equal"] for group in groups]
        spans = [(codes[0][1], codes[-1][2], codes[0][3], codes[-1][4]) for codes in differing]
    hunks = []
    for span in spans:
        old_start, old_end, new_start, new_end = (start + position for position in span)
        first, last = max(old_start - _TOKENS_OF_CONTEXT, 0), old_end + _TOKENS_OF_CONTEXT
        lead = "…" * (first > 0) + "".join(old[first:old_start])
        trail = "".join(old[old_end:last]) + "…" * (last < len(old))
        hunks.append(Hunk(lead, "".join(old[old_start:old_end]), "".join(new[new_start:new_end]), trail))
    return hunks


def changed_lines(before: str, after: str) -> tuple[list[str], list[str]]:
    """The lines that only the first text has, and those that only the second has.

    Indentation is left out, unless nothing else changed. Then it is spelled out.
    """
    sides = [[line for line in text[:_LONGEST_TEXT].splitlines() if line.strip()] for text in (before, after)]
    old, new = (Counter(map(str.strip, lines)) for lines in sides)
    if old == new:
        old, new = (Counter(map(_with_indentation_spelled, lines)) for lines in sides)
    return list(old - new), list(new - old)


def words_in(text: str) -> list[str]:
    return re.findall(r"\w+", text[:_LONGEST_TEXT].lower())


def shared_words(one: str, other: str) -> float:
    """The share of their words that two texts have in common, from 0 to 1."""
    first, second = Counter(words_in(one)), Counter(words_in(other))
    return 2 * (first & second).total() / (first.total() + second.total() or 1)


def is_respelling(one: str, other: str) -> bool:
    """Whether two short values could name the same thing. Of paths and URLs, the last part decides."""
    first, second = (re.split(r"[/\\]", text[-200:].lower().rstrip("/"))[-1] for text in (one, other))
    if first == second:
        return True
    first, second = (re.sub(r"(?<=\w)\.[a-z]{1,5}$", "", text) for text in (first, second))
    if "/" not in one and re.sub(r"\d+", "0", first) == re.sub(r"\d+", "0", second):
        # The next order is not a misspelling of this one.
        return re.findall(r"[1-9]\d*", first) == re.findall(r"[1-9]\d*", second)
    # An ending that many names share, such as "_test", makes no two of them alike.
    if "_" in first and "_" in second and first.rpartition("_")[2] == second.rpartition("_")[2]:
        first, second = first.rpartition("_")[0], second.rpartition("_")[0]
    shorter, longer = sorted((first, second), key=len)
    is_one_end = len(shorter) > 1 and (longer.startswith(shorter) or longer.endswith(shorter))
    return is_one_end or SequenceMatcher(None, first, second).ratio() >= _ALIKE


def _with_indentation_spelled(line: str) -> str:
    indentation = line.removesuffix(line.lstrip())
    counts = {"tab": indentation.count("\t"), "space": indentation.count(" ")}
    return "".join(f"<{count} {name}{'s' * (count > 1)}>" for name, count in counts.items() if count) + line.strip()


def _squeezed(text: str) -> str:
    """On one line. Of a huge text, the two ends."""
    ends = text if len(text) <= 2 * _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} {text[-_LONGEST_TEXT:]}"
    return " ".join(ends.split())


def _common_start(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((position for position, (a, b) in pairs if a != b), min(len(one), len(other)))
