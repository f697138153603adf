"""Cuts a JSON or JSON Lines file into records, each with the line that it starts on."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import Any, TextIO

from .._model.errors import InvalidInputError
from ._messages import is_message

MAX_RECORD_SIZE = 128_000_000
# Parsed, each value takes some 60 bytes however short its text was.
MAX_RECORD_VALUES = 8_000_000
_LOOK_AHEAD = 20

#: A line number, and the record there or what is wrong with it.
Found = tuple[int, Any]

_decoder = json.JSONDecoder(parse_constant=str)
_blank = re.compile(r"\s*")


def records(file: TextIO) -> Iterator[Found]:
    """JSON Lines is read a line at a time; any other file is held in memory whole."""
    lines = _lines(file)
    head = list(islice((line for line in lines if line[1] is None or line[1].strip()), 1))
    if head and not _is_whole(head[0][1]):
        size = 0
        for line in islice(lines, _LOOK_AHEAD):
            head.append(line)
            if (size := size + len(line[1] or "")) > MAX_RECORD_SIZE:
                break
        # Inside one JSON document, whole values cannot follow each other, nor can one be the last line.
        whole = [_is_whole(text) for _, text in head if text is None or text.strip()]
        if not any(map(all, pairwise([*whole, len(head) <= _LOOK_AHEAD]))):
            yield from _document(chain(head, lines))
            return
    for number, text in chain(head, lines):
        yield from _values(text, number)


def records_in_line(text: str) -> Iterator[Found]:
    """The records in one line of JSON Lines."""
    return _values(text, 1)


def check_size(text: str | None) -> InvalidInputError | None:
    way_out = "Split it, or write it as JSON Lines with one run on each line."
    if text is None or len(text) > MAX_RECORD_SIZE:
        return InvalidInputError(f"The record is larger than the limit of {MAX_RECORD_SIZE:,} characters. {way_out}")
    if len(text) > MAX_RECORD_VALUES and sum(map(text.count, ",[{")) > MAX_RECORD_VALUES:
        return InvalidInputError(f"The record has more than the limit of {MAX_RECORD_VALUES:,} values. {way_out}")
    return None


def _lines(file: TextIO) -> Iterator[tuple[int, str | None]]:
    """None stands for a line past the limit, which is passed over in pieces."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_SIZE + 1), ""), 1):
        too_long = len(line) > MAX_RECORD_SIZE
        while too_long and line and not line.endswith("\n"):
            line = file.readline(2**20)
        yield number, None if too_long else line


def _is_whole(text: str | None) -> bool:
    if text is None or check_size(text):
        return True
    try:
        return isinstance(_decoder.decode(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _document(lines: Iterator[tuple[int, str | None]]) -> Iterator[Found]:
    first, text = next(lines)
    parts, size = [text or ""], 0
    for _, text in lines:
        if text is None or (size := size + len(text)) > MAX_RECORD_SIZE:
            yield first, check_size(None)
            return
        parts.append(text)
    whole = "".join(parts)
    del parts
    yield from _values(whole, first)


def _values(text: str | None, line: int) -> Iterator[Found]:
    """The values in `text`. An array gives its items, unless they are one conversation's messages."""
    if (problem := check_size(text)) or text is None:
        yield line, problem
        return
    counted = 0

    def line_at(position: int) -> int:
        nonlocal line, counted
        line, counted = line + text.count("\n", counted, position), position
        return line

    position = _skip(text, 0)
    try:
        text.encode()
        while position < len(text):
            if text[position] == "[" and not _opens_conversation(text, position):
                position = _skip(text, position + 1)
                while not text.startswith("]", position):
                    value, end = _decoder.raw_decode(text, position)
                    yield line_at(position), value
                    position = _skip(text, end)
                    if not text.startswith((",", "]"), position):
                        raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
                    position = _skip(text, position + text.startswith(",", position))
                end = position + 1
            else:
                value, end = _decoder.raw_decode(text, position)
                yield line_at(position), value
            position = _skip(text, end)
    except UnicodeEncodeError as error:
        yield line_at(error.start), InvalidInputError("The text is not UTF-8. Save the file as UTF-8.")
    except json.JSONDecodeError as error:
        where = line_at(max(counted, min(error.pos, len(text.rstrip()))))
        rest = " Nothing after it could be read." if "\n" in text[error.pos :].rstrip() else ""
        yield where, InvalidInputError(f"Not valid JSON: {error.msg} (column {error.colno}).{rest}")
    except RecursionError:
        yield line_at(position), InvalidInputError("The record is nested too deeply.")
    except ValueError:
        yield line_at(position), InvalidInputError("Not valid JSON: a number has too many digits.")


def _opens_conversation(text: str, position: int) -> bool:
    first = _skip(text, position + 1)
    return text.startswith("{", first) and is_message(_decoder.raw_decode(text, first)[0])


def _skip(text: str, position: int) -> int:
    blank = _blank.match(text, position)
    return blank.end() if blank else position
