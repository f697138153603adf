"""Undoes one layer of the escapes that tools put on text, and finds the way back to the escaped text.

They are those of JSON, `repr` and shells, percent-encoding, HTML entities, colour codes and UTF-16.
"""

import html
import re
from bisect import bisect_left, bisect_right
from functools import lru_cache

#: The start and end of a piece of text.
Span = tuple[int, int]

# A colour code may stand between two words or inside one, so it fades over layers and the text is read both ways.
# It becomes an invisible character. One that starts a colour, being likelier to start a word, lasts a layer longer.
_LASTS_TWO_LAYERS, _LASTS_ONE_LAYER = "\u2060", "\u200b"
_STARTS_A_COLOUR = re.compile(r"\x1b\[0*[1-9][0-9;:]*m")
_CONTROLS = {"a": "\a", "b": "\b", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

# Each escape starts with one of these. Looking for them is many times quicker than the pattern.
_SIGNS_OF_AN_ESCAPE = "\\%&\x1b\u2060\u200b\x00"
_ESCAPE = re.compile(
    r"""
      (?P<waiting> \\{1,16} ) (?= &[a-z\#0-9]{2,8}; )  # Backslashes stay until the quote that they may escape shows.
    | \\ (?: u[0-9a-fA-F]{4} | U000[0-9a-fA-F]{5} | x[0-9a-fA-F]{2} | [0-7]{3} | [abefnrtv0"'/\\] )  # JSON, repr
    | % [0-9a-fA-F]{2}                                                 # URLs
    | & (?: \#[0-9]{1,6} | \#[xX][0-9a-fA-F]{1,5} | [a-zA-Z]{2,8} ) ;  # HTML and XML
    | \x1b (?: \[ [0-9;:?]{0,40} [a-zA-Z] | \(B )                      # terminals
    | [\u2060\u200b]
    | \x00 (?: (?= [^\x00] \x00 ) | (?<= \x00 [^\x00] \x00 ) )         # UTF-16, read as UTF-8
    """,
    re.VERBOSE,
)


def unescaped(text: str) -> str:
    """The text with one layer of every kind of escape undone."""
    return _ESCAPE.sub(_replacement, text) if any(sign in text for sign in _SIGNS_OF_AN_ESCAPE) else text


def spans_before_unescaping(text: str, spans: list[Span]) -> list[Span]:
    """Takes spans of `unescaped(text)`, and gives the spans of `text` that they came from."""
    # Where each escape's meaning starts and ends in the unescaped text, and how much shorter the text is by then.
    starts, ends, shortened = [], [], [0]
    for escape in _ESCAPE.finditer(text):
        length = len(_replacement(escape))
        starts.append(escape.start() - shortened[-1])
        ends.append(starts[-1] + length)
        shortened.append(shortened[-1] + len(escape[0]) - length)
    return [
        (start + shortened[bisect_right(ends, start)], end + shortened[bisect_left(starts, end)])
        for start, end in spans
    ]


def _replacement(escape: re.Match[str]) -> str:
    return escape["waiting"] or _meaning(escape[0])


@lru_cache(maxsize=1024)
def _meaning(escape: str) -> str:
    kind, rest = escape[0], escape[1:]
    if kind == "%":
        return chr(int(rest, 16))
    if escape.startswith("&#"):  # html.unescape would drop a control character.
        number = escape[2:-1].lower()
        return chr(int(number[1:], 16) if number.startswith("x") else int(number))
    if kind == "&":
        return html.unescape(escape)
    if kind == "\x1b":
        return _LASTS_TWO_LAYERS if _STARTS_A_COLOUR.match(escape) else _LASTS_ONE_LAYER
    if kind == _LASTS_TWO_LAYERS:
        return _LASTS_ONE_LAYER
    if kind != "\\":
        return ""
    if rest[0] in "uUx":
        return chr(int(rest[1:], 16))
    return chr(int(rest, 8)) if rest.isdigit() else _CONTROLS.get(rest, rest)
