"""Finds the secrets that show by their own shape, in text with no escapes."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from .escapes import Span

# Repeats are bounded or cannot overlap, so a long text takes linear time. In a URL's query a space is a plus.
_KEY = re.compile(
    r"""(?<![A-Za-z0-9]) (?:
      (?: sk- | [sr]k_(?:live|test)_ | nvapi- | nams_ | gh[pousr]_ | github_pat_ | glpat- | xox[abprs]- | hf_ | gsk_
        | AIza ) [\w-]{16,}
    | (?:AKIA|ASIA) [0-9A-Z]{16} (?![A-Za-z0-9])
    )""",
    re.VERBOSE | re.ASCII,
)
#: Shorter text is not searched for a key, so a new shape above may have to lower this.
SHORTEST_KEY_LENGTH = len("sk-0123456789abcdef")
# Each shape stands with a word that any match of it holds. Looking for that is many times quicker than the pattern.
_OTHER_SHAPES = [
    (sign, re.compile(pattern, re.ASCII))
    for sign, pattern in (
        (
            "-----begin",
            r"(-----BEGIN[A-Z +]{1,30}PRIVATE[ +]KEY[A-Z +]{0,6}-----[\s\S]*?"
            r"(?:-----END[A-Z +]{1,30}PRIVATE[ +]KEY[A-Z +]{0,6}-----|\Z))",
        ),
        ("eyj", r"(eyJ(?<![\w-]eyJ)[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"),
        ("bearer", r"(?i)\bbearer[\s+]{1,3}(?=[a-z]{0,40}[0-9._-]\w)([\w.~+/=-]{12,})"),
        ("authorization", r"(?i)\bauthorization(?! token)\W{1,5}(?:basic|bearer|token)[\s+]{1,3}+([\w.~+/=-]+)"),
        ("://", r'://[^\s/:@"]{0,200}:([^\s/"]{1,200})(?=@)'),
    )
]
# Such as hf_hub_download_with_retry.
_WORDS = re.compile(r"[a-z]{1,15}(?:[_-][a-z]{1,15})+")
_LONG_BASE64 = [re.compile(r"[A-Za-z0-9+/]{120,}"), re.compile(r"[A-Za-z0-9_-]{120,}")]
_RANDOM_LENGTH = 24
_TOKEN_AS_X = bytes(ord("x" if re.fullmatch(rb"[\w+/-]", bytes([code])) else " ") for code in range(256))


def has_long_token(text: str) -> bool:
    """False if the text has no room for a key or for base64. It is many times quicker than their patterns."""
    return b"x" * SHORTEST_KEY_LENGTH in text.encode(errors="replace").translate(_TOKEN_AS_X)


def shaped_secrets(text: str) -> Iterator[Span]:
    """Keys with a well-known prefix, private keys, JWTs, bearer tokens, and passwords in URLs."""
    lowered = text.lower()
    for sign, shape in _OTHER_SHAPES:
        if sign in lowered:
            yield from (found.span(1) for found in shape.finditer(text))
    if not has_long_token(text):
        return
    if keys := [found.span() for found in _KEY.finditer(text) if not _WORDS.fullmatch(found[0])]:
        blobs = [[found.span() for found in alphabet.finditer(text)] for alphabet in _LONG_BASE64]
        yield from (key for key in keys if not any(_is_chance(text, key, spans) for spans in blobs))


def _is_chance(text: str, key: Span, blobs: list[Span]) -> bool:
    """Long random base64, such as a provider's signature, now and then holds the prefix of a key."""
    start, end = key
    earlier_blobs = bisect_right(blobs, start - _RANDOM_LENGTH, key=lambda blob: blob[0])
    if not earlier_blobs or blobs[earlier_blobs - 1][1] < end:
        return False
    before = text[start - _RANDOM_LENGTH : start]
    return min(sum(map(str.isupper, before)), sum(map(str.islower, before))) >= 3
