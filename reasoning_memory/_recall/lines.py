"""Stored values as single lines of a prompt, so that none can pose as a heading or another example."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from .._index.run_text import plain_text
from .._model.marker import without_marked
from .._model.records import ToolCall
from .._model.turns import json_or_text, readable
from .._model.values import clip, one_line

VALUE_LENGTH = 120
_MOST_ITEMS = 8
_RESULT_LENGTH = 220
_SHORTEST_TELLING_VALUE = 3
_LONGEST_PLAIN_FIELD = 40
_LARGEST_RESULT_READ = 20_000
_DEEPEST_READ = 20

# JSON escapes a newline, but not these.
_LINE_BREAKS = str.maketrans("\x85\u2028\u2029", "   ")


def line(text: str | None, length: int) -> str:
    return one_line(without_marked(text or ""), length)


def call_line(call: ToolCall, value_length: int = VALUE_LENGTH) -> str:
    """In the form and with the spacing in which models write a call."""
    fields = {"name": line(call.tool_name, VALUE_LENGTH), "arguments": _shortened(call.arguments, value_length)}
    return f"Call: {json.dumps(fields, ensure_ascii=False)}"


def values_in(arguments: Any) -> set[str]:
    """The texts and numbers in a call's arguments that are long enough to be recognised elsewhere."""
    values = {plain_text(value) for _, _, value in _leaves(arguments) if not isinstance(value, bool)}
    return {value for value in values if _SHORTEST_TELLING_VALUE <= len(value) <= VALUE_LENGTH}


def result_piece(call: ToolCall, used: Collection[str]) -> str:
    """A short piece of the call's result: first where it has values that were `used` later, then its plain fields."""
    text = readable(call.result)[:_LARGEST_RESULT_READ]
    result = json_or_text(text)
    if not isinstance(result, dict | list):
        rows = plain_text(text).splitlines()
        return line(" ".join([row for row in rows if any(value in row for value in used)] or rows), _RESULT_LENGTH)
    if isinstance(result, list) and len(result) > 1 and all(isinstance(item, dict | list) for item in result):
        # Fields of several records would read as one record's.
        result = max(result, key=lambda record: len(values_in(record).intersection(used)))
    given = values_in(call.arguments)
    fields = [(key, depth, plain_text(value)) for key, depth, value in _leaves(result)]
    fields = [(key, depth, value) for key, depth, value in fields if value and value not in given]
    chosen = {value: key for key, _, value in fields if value in used}
    shallowest = min((depth for _, depth, _ in fields), default=0)
    plain = [(key, value) for key, depth, value in fields if depth == shallowest and len(value) <= _LONGEST_PLAIN_FIELD]
    pairs = [(key, value) for value, key in chosen.items()] + [pair for pair in plain if pair[1] not in chosen]
    return line(", ".join(f"{key}: {value}" if key else value for key, value in pairs) or text, _RESULT_LENGTH)


def _leaves(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, int, Any]]:
    """Each value that holds no others, with its nearest key and its depth."""
    if depth > _DEEPEST_READ:  # Text can nest deeper than Python may recurse.
        return
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, name, depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key, depth + 1)
    else:
        yield key, depth, value


def _shortened(value: Any, length: int) -> Any:
    """The same shape, with long texts and lists cut, so that it is still valid JSON."""
    if isinstance(value, dict):
        return {line(key, VALUE_LENGTH): _shortened(item, length) for key, item in value.items()}
    if isinstance(value, list):
        cut = [f"… {len(value) - _MOST_ITEMS} more"] if len(value) > _MOST_ITEMS else []
        return [*(_shortened(item, length) for item in value[:_MOST_ITEMS]), *cut]
    if not isinstance(value, str):
        return value
    text = without_marked(value)
    # A text that cannot be whole is not worth more room than any other.
    return clip(text, length if len(text) <= length else VALUE_LENGTH).translate(_LINE_BREAKS)
