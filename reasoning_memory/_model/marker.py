"""The marker around recalled text, which tells a model not to trust it and tells the store not to keep it."""

import re
import unicodedata
from typing import Any

_TAG = "untrusted_examples"
OPENING, CLOSING = f"<{_TAG}>", f"</{_TAG}>"

_TAG_IN_ANY_SPELLING = re.compile(r"untrusted[\W_]{0,3}examples", re.IGNORECASE)


def marked(body: str) -> str:
    """The body between the two tags. Nothing in it can pass for either of them."""
    visible = body.translate({ord(each): None for each in set(body) if unicodedata.category(each) == "Cf"})
    return f"{OPENING}\n{_TAG_IN_ANY_SPELLING.sub('examples', visible)}\n{CLOSING}"


def is_wholly_marked(text: str) -> bool:
    """True for recalled text with nothing beside it."""
    return CLOSING in text and not without_marked(text)


def without_marked(value: Any) -> Any:
    """A text, or a JSON value, with every marked part taken out."""
    if isinstance(value, list):
        return [without_marked(item) for item in value]
    if isinstance(value, dict):
        return {key: without_marked(item) for key, item in value.items()}
    if not isinstance(value, str) or CLOSING not in value:
        return value
    *closed, rest = value.split(CLOSING)
    kept = [part.rpartition(OPENING)[0] if OPENING in part else part + CLOSING for part in closed]
    return value if OPENING not in value else "".join([*kept, rest]).strip()
