"""One stored text or value, ready for a page."""

import re
from typing import Any, NamedTuple

from markupsafe import Markup

from ..._model.values import one_line, to_json
from ..._runtime.terminal import inert
from .highlighting import highlighted
from .images import without_pictures
from .layout import laid_out

# The characters and lines from which a text is folded: what people say, and what tools are given and give.
_LONG_PROSE = (1200, 20)
_LONG_DATA = (400, 8)
_START_LENGTH = 160


class Block(NamedTuple):
    """A long one is folded, and shows only its `start`."""

    html: Markup
    is_data: bool
    is_long: bool
    start: str
    #: As in "40 lines".
    size: str
    pictures: list[str]

    @property
    def has_match(self) -> bool:
        """True if a search's word is marked in it. Stored text cannot pass for that, since it is escaped."""
        return "<mark>" in self.html


def block_of(value: Any, is_data: bool = False, pattern: re.Pattern[str] | None = None) -> Block:
    """`pattern` is what to mark. Any value but text is data."""
    is_data = is_data or not isinstance(value, str)
    text, pictures = without_pictures(value if isinstance(value, str) else to_json(value))
    text = laid_out(text) if is_data else inert(text)
    most_characters, most_lines = _LONG_DATA if is_data else _LONG_PROSE
    lines = text.count("\n") + 1
    return Block(
        highlighted(text, pattern),
        is_data,
        is_long=len(text) > most_characters or lines > most_lines,
        start=one_line(text, _START_LENGTH),
        size=f"{lines:,} lines" if lines > most_lines else f"{len(text):,} characters",
        pictures=pictures,
    )
