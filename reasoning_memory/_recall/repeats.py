"""Takes out of recalled text what a model has been shown already. Every stored text in it is on a line of its own."""

import re
from collections.abc import Callable

from .._model.marker import BETWEEN_PARTS

_BLOCK = re.compile(r"^(?P<opening><(?P<tag>\w+)>\n.*)(?P<body>(?s:.*?))\n(?P<closing></(?P=tag)>)$", re.MULTILINE)
# An example from its date on, a lesson, or a pitfall.
_ENTRY = re.compile(
    r"^(?:(?P<example>\((?:imported )?\d{4}-.*\nTask: .*)(?:\n.+)*|(?:- |This error is known\. ).*)",
    re.MULTILINE,
)
# A pitfall is the same one when another run has confirmed it meanwhile.
_CONFIRMATION = re.compile(r" Confirmed by [^.]*\.$")


def without_repeats(text: str, is_new: Callable[[str], bool]) -> str:
    """The text with only the new examples, lessons and pitfalls, or "" if there are none.

    `is_new` is asked once about each, with words that are the same whenever that one is shown.
    """
    blocks = []
    for block in _BLOCK.finditer(text):
        body = _new_part(block["body"], is_new)
        if _ENTRY.search(body):
            blocks.append(f"{block['opening']}{body}\n{block['closing']}")
    return BETWEEN_PARTS.join(blocks)


def _new_part(body: str, is_new: Callable[[str], bool]) -> str:
    """The words between two entries are a heading, which goes if all its entries do."""
    kept, heading, end = "", "", 0
    for entry in _ENTRY.finditer(body):
        between, end = body[end : entry.start()], entry.end()
        gap = between[len(between.rstrip("\n")) :]
        heading = between.rstrip("\n") or heading
        if is_new(entry["example"] or _CONFIRMATION.sub("", entry[0])):
            kept, heading = f"{kept}{heading}{gap}{entry[0]}", ""
    return kept + body[end:]
