"""Keeps stored text and a model's text from acting on a terminal."""

import re

from .._model.values import valid_text

# Controls other than tab and newline, line separators, and the marks that reverse the order of text.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """The text with its control characters written as escapes, so that it is safe to print."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], valid_text(text).replace("\r\n", "\n"))


def inert_json(text: str) -> str:
    """Like `inert`, for JSON text. It uses JSON's escapes, so the values stay the same."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
