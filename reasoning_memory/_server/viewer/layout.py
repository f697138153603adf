"""Lays a stored value out for reading. Only white space and escapes change: numbers and repeated keys stay."""

import json
from typing import Any

from ..._model.values import to_json
from ..._runtime.terminal import inert

_LINE_LENGTH = 88
# Nobody reads more than this, and laying it out would hold the page up.
_LONGEST_LAID_OUT = 200_000


class _Number(str):
    """A number as its text spells it."""


class _Object(list[tuple[str, Any]]):
    """An object's keys and values, in order and with any repeats."""


_decoder = json.JSONDecoder(object_pairs_hook=_Object, parse_float=_Number, parse_int=_Number, parse_constant=_Number)


def laid_out(value: Any) -> str:
    """Text as it is, and a structure or the JSON text of one over as many lines as it needs."""
    text = value if isinstance(value, str) else to_json(value)
    if not text.strip():
        return to_json(text)
    if len(text) > _LONGEST_LAID_OUT or not text.lstrip().startswith(("{", "[")):
        return inert(text)
    try:
        return inert(_lines(_decoder.decode(text)))
    except (ValueError, RecursionError):
        return inert(text)


def _lines(node: Any) -> str:
    if isinstance(node, _Object):
        return _enclosed("{", [f"{to_json(key)}: {_lines(item)}" for key, item in node], "}")
    if isinstance(node, list):
        return _enclosed("[", [_lines(item) for item in node], "]")
    if isinstance(node, _Number):
        return node
    if isinstance(node, str) and "\n" in node:  # Code and terminal output keep their own lines.
        return f'"""\n{node}"""'
    return to_json(node)


def _enclosed(opening: str, items: list[str], closing: str) -> str:
    inline = ", ".join(items)
    if len(inline) <= _LINE_LENGTH and "\n" not in inline:
        return opening + inline + closing
    indented = ",\n".join(items).replace("\n", "\n  ")
    return f"{opening}\n  {indented}\n{closing}"
