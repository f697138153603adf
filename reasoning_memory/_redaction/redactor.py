"""Removes secrets from text and JSON values before they are stored or embedded.

It takes linear time, and redacting a second time changes nothing. It keeps the text around a secret, numbers under
names such as `max_tokens`, and base64 that holds no secret, such as images and reasoning signatures.
"""

import base64
import logging
import re
from collections.abc import Callable, Iterator
from copy import copy
from functools import cache, partial
from typing import Any, Literal

from .._model.errors import InvalidInputError
from .._model.values import valid_text
from .escapes import Span, spans_before_unescaping, unescaped
from .secret_names import named_secrets, secret_fields, secret_items
from .secret_shapes import SHORTEST_KEY_LENGTH, has_long_token, shaped_secrets

logger = logging.getLogger("reasoning_memory")

Redact = Callable[[str], str] | Literal["secrets"] | None

REDACTED = "[REDACTED]"

# Both limits keep the time linear.
_LAYERS_OF_ESCAPES = 8
_PASSES = 5
# Most keys and values are such. It is too short for any key's shape, and has no mark to part a name from its value.
_SHORT_WORD = re.compile(rf"[\w.-]{{0,{SHORTEST_KEY_LENGTH - 1}}}", re.ASCII)
_BASE64 = re.compile(r"([A-Za-z0-9+/_-]{20,})={0,2}")


class Redactor:
    """Applies the `redact` setting of `connect`."""

    def __init__(self, redact: Redact) -> None:
        if redact != "secrets" and not callable(redact):
            raise InvalidInputError('redact must be None, "secrets" or a function from text to text.')
        self._text: Callable[[str], str] = partial(_checked, redact if callable(redact) else _without_secrets)
        self._built_in = not callable(redact)
        self._warned_of: set[str] = set()

    def remembering(self) -> "Redactor":
        """A copy that works on each distinct text once. It holds them all, so keep it for one batch only."""
        twin = copy(self)
        twin._text = cache(self._text)
        return twin

    def value(self, value: Any) -> Any:
        """Redacts each text in a JSON value, keys included."""
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            places = secret_items(value) if self._built_in else set()
            return [REDACTED if place in places else self.value(item) for place, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        secret_keys = secret_fields(value) if self._built_in else set()
        redacted: dict[str, Any] = {}
        repeats: dict[str, int] = {}
        for key, item in value.items():
            name = masked = self._text(key)
            while name in redacted:  # Two keys were masked alike.
                repeats[masked] = repeats.get(masked, 0) + 1
                name = f"{masked} ({repeats[masked] + 1})"
            redacted[name] = REDACTED if key in secret_keys else self.value(item)
        return redacted

    def warn_if_secret(self, name: str, what: str) -> None:
        """For a name that rows are looked up by, which is stored as it is. Warns once for each `what`."""
        if self._built_in and what not in self._warned_of and _without_secrets(name) != name:
            self._warned_of.add(what)
            logger.warning("A %s looks like a secret, and that field is not redacted. Pass a hash of it instead.", what)


def _checked(redact: Callable[[str], str], text: str) -> str:
    try:
        redacted = redact(text)
    except Exception as error:
        # The cause is dropped: its message may quote the very text that was to be hidden.
        raise InvalidInputError(f"The redact function raised {type(error).__name__}; nothing was stored.") from None
    if not isinstance(redacted, str):
        raise InvalidInputError(f"The redact function gave {type(redacted).__name__}, not text.")
    return valid_text(redacted)


def _without_secrets(text: str) -> str:
    """Gives a text that a second call leaves as it is, since a migration compares what it redacts with what is stored.

    A mask can change how the text around it reads, so masking is repeated until nothing changes.
    """
    if _SHORT_WORD.fullmatch(text):
        return text
    for _ in range(_PASSES):
        spans = _secrets(text, _LAYERS_OF_ESCAPES)
        if not spans or (masked := _masked(text, spans)) == text:
            return text
        text = masked
    return REDACTED


def _secrets(text: str, layers: int) -> list[Span]:
    """Looks at the text as it is, and again under each layer of escapes: what seems an escape may be none."""
    spans = [*shaped_secrets(text), *named_secrets(text)]
    if not layers:
        return spans
    plainer = unescaped(text)
    if plainer == text:
        spans += _secrets_in_base64(text, layers - 1)
    elif hidden := _secrets(plainer, layers - 1):
        spans += spans_before_unescaping(text, hidden)
    return spans


def _secrets_in_base64(text: str, layers: int) -> Iterator[Span]:
    """Only base64 of readable text counts, so images and signatures stay whole."""
    for found in _BASE64.finditer(text) if has_long_token(text) else ():
        try:
            decoded = base64.urlsafe_b64decode(found[1] + "==").decode()
        except ValueError:
            continue
        if _secrets(decoded, layers):
            yield found.span()


def _masked(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join(pieces) + text[done:]
