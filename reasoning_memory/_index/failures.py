"""Sorts a run's failed calls into kinds, by a method that knows no tool and no data set.

Indexes hold these patterns, so they are part of their stored format: a change needs a migration that rebuilds them.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._model.records import FAILED_STATUSES, ReasoningTrace, ToolCall, ToolCallStatus, calls_of
from .run_text import plain_text

#: Stands in a pattern for whatever differs between errors of one kind.
VALUE = "<value>"

_READ_AT_EACH_END = 1000
_KEPT_AT_EACH_END = 200
_SHORTEST_ECHO = 3
_MOST_ECHOES = 200
_FEWEST_FIXED_WORDS = 2

_PREFIX = re.compile(r"^(error\s*:\s*)+", re.IGNORECASE)
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_VARYING = re.compile(
    rf"""
    # A short number that is named as a code is the cause itself: 404 is not 500.
    (?P<code>\b(?i:status|code|http|errno|error)[\s:='"]{{0,4}}-?[0-9]{{1,3}}(?![0-9A-Za-z]|[-.:][0-9]))
    | \b[a-z]+://[^\s'"<>]*[\w/]                          # a URL
    | (?<![\w.+-])[\w.+-]+@[\w.-]*\w                      # an address
    | (?<![\w/\\.~-])(?:[A-Z]:|[.~]{{0,2}})[/\\][\w./\\-]*\w  # a path
    | \b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},?\s)?(?:\d{{1,2}}\s{_MONTH}\b|{_MONTH}\s(?=\d))  # a day
    | (?<![A-Za-z0-9_])[-$€£]?(?=[A-Za-z_-]*[0-9])[A-Za-z0-9_]+(?:[-.,:/+][A-Za-z0-9_]+)*  # anything with a digit
    """,
    re.VERBOSE,
)
_SEVERAL_VALUES = re.compile(rf"""{VALUE}(?:[\s,'"]*{VALUE})+""")


class Failure(NamedTuple):
    """One run's errors of one kind from one tool."""

    tool_name: str
    pattern: str
    #: True if the pattern sets aside plain words that the call was given, so that other words may stand there too.
    echoes_words: bool
    errors: int
    #: How many of them the same tool worked after.
    recovered: int


class FailedCall(NamedTuple):
    """A failed call's place among its run's calls, its kind, and the place of its tool's next success."""

    position: int
    pattern: str
    echoes_words: bool
    next_success: int | None


def failures_of(trace: ReasoningTrace) -> list[Failure]:
    calls = calls_of(trace)
    by_kind: dict[tuple[str, str], list[FailedCall]] = {}
    for failed in failed_calls(calls):
        by_kind.setdefault((calls[failed.position].tool_name, failed.pattern), []).append(failed)
    return [
        Failure(
            tool_name,
            pattern,
            echoes_words=any(failed.echoes_words for failed in group),
            errors=len(group),
            recovered=sum(failed.next_success is not None for failed in group),
        )
        for (tool_name, pattern), group in by_kind.items()
    ]


def failed_calls(calls: list[ToolCall]) -> Iterator[FailedCall]:
    """The last comes first."""
    next_success: dict[str, int] = {}
    for position, call in reversed(list(enumerate(calls))):
        if call.status == ToolCallStatus.SUCCESS:
            next_success[call.tool_name] = position
        elif call.status in FAILED_STATUSES:
            plain = pattern_of(call.error or call.result) or f"({call.status})"
            pattern = _without_echoes(plain, call.arguments)
            yield FailedCall(position, pattern, pattern != plain, next_success.get(call.tool_name))


def pattern_of(error: Any) -> str:
    """The error with its ids, numbers, dates, paths and addresses set aside."""
    text = plain_text(error).strip()
    if "Traceback (most recent call last):" in text:
        # The frames differ with the code's version. The error follows the last line that is indented.
        text = re.split(r"\n[ \t].*", text)[-1].strip() or text
    text = _PREFIX.sub("", " ".join(_ends(text, _READ_AT_EACH_END).split()))
    masked = _VARYING.sub(lambda found: found["code"] or VALUE, text)
    return _ends(_SEVERAL_VALUES.sub(VALUE, masked), _KEPT_AT_EACH_END)


def fits_loosely(pattern: str, other: str) -> bool:
    """Whether `other` is `pattern` with a short text in place of each value."""
    first, *later = pattern.split(VALUE)
    if not later or not other.startswith(first):
        return False
    position = len(first)
    for number, fixed in enumerate(later, 1):
        start = len(other) - len(fixed) if number == len(later) else other.find(fixed, position + 1)
        if not (position < start and other.startswith(fixed, start)) or len(other[position:start].split()) > 4:
            return False
        position = start + len(fixed)
    return True


def _without_echoes(pattern: str, arguments: dict[str, Any]) -> str:
    """Sets aside what the error only repeats of the call, such as the name that was not found."""
    echoed = {
        value for text in _texts(arguments) if len(value := pattern_of(text)) >= _SHORTEST_ECHO and value in pattern
    }
    masked = pattern
    for value in sorted(echoed - {VALUE}, key=lambda value: (-len(value), value))[:_MOST_ECHOES]:
        masked = re.sub(rf"(?<![\w<]){re.escape(value)}(?![\w>])", VALUE, masked)
    masked = _SEVERAL_VALUES.sub(VALUE, masked)
    # With too little left, it would be the pattern of every error.
    return masked if len(re.findall(r"\w+", masked.replace(VALUE, " "))) >= _FEWEST_FIXED_WORDS else pattern


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str) and len(value) <= _KEPT_AT_EACH_END:
        yield value


def _ends(text: str, length: int) -> str:
    return text if len(text) <= 2 * length else f"{text[:length]} … {text[-length:]}"
