"""Pitfalls as text for a prompt. Only those that are `worth_showing` belong there."""

import re

from .._index.failures.patterns import VALUE
from .._model.marker import SHORT_WARNING, marked
from .._model.records import Pitfall
from .lines import VALUE_LENGTH, line

# A small model copies whatever values it is shown, so it is told not to, and is shown no long id.
_OWN_VALUES = "Use the values of your own task, not that run's."
_LONG_NUMBER = re.compile(r"\d{6,}")
_PATTERN_LENGTH = 200
_FIX_LENGTH = 700


def pitfall_text(*pitfalls: Pitfall) -> str:
    """The note that follows an error of these kinds."""
    known = [f"This error is known. {pitfall_line(pitfall)}" for pitfall in pitfalls]
    return marked("\n".join([SHORT_WARNING, *known, _OWN_VALUES]))


def pitfall_line(pitfall: Pitfall) -> str:
    return f"{failure_line(pitfall.tool_name, pitfall.pattern)}. What worked: {fix_line(pitfall)}"


def failure_line(tool_name: str, pattern: str) -> str:
    return f'{line(tool_name, VALUE_LENGTH)} failed with "{line(pattern, _PATTERN_LENGTH)}"'


def fix_line(pitfall: Pitfall) -> str:
    """The fix on one line. Its last sentence says how far to trust it, so a long one is cut before that."""
    what, stop, confirmed = (pitfall.fix or "").rpartition(". ")
    what = _LONG_NUMBER.sub(VALUE, what)
    return f"{line(what + stop, _FIX_LENGTH)} {confirmed}".strip()
