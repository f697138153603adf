"""Turns whatever a tool returned into JSON values and valid text."""

import dataclasses
import json
import math
from collections import deque
from collections.abc import Mapping, Set, ValuesView
from datetime import date, time
from enum import Enum
from typing import Any

from pydantic import BaseModel

from .errors import InvalidInputError, describe

MAX_VALUE_SIZE = 32_000_000
MAX_DEPTH = 200
_KEPT_WHEN_CUT = 1_000_000
# What one number or container counts towards the size. It bounds the memory that a copy takes.
_ITEM_SIZE = 16
# Python refuses to print longer integers (sys.int_info.default_max_str_digits).
_MAX_INT_BITS = 14_000

_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
_decoder = json.JSONDecoder(parse_constant=str)


class TooLargeError(InvalidInputError):
    """A value is past the limit on size or nesting."""


def to_json(value: Any) -> str:
    """Compact JSON text, with other scripts left as they are. `value` must be made of JSON types."""
    return _encoder.encode(value)


def from_json(text: str) -> Any:
    """The value in JSON text, with NaN and Infinity read as text. Raises `ValueError` if it is not JSON."""
    return _decoder.decode(text)


def storable(value: Any, what: str = "The value") -> Any:
    """A copy of `value` made of JSON types. Past the limits it raises `InvalidInputError`, naming `what`."""
    if value is None or (type(value) is str and len(value) <= MAX_VALUE_SIZE):
        return value and valid_text(value)
    return _Converter(what).convert(value, 0)


def within_limit(value: Any) -> Any:
    """Like `storable`, but a value that a store would refuse becomes its text, cut and marked if that is long."""
    if value is None or (type(value) is str and len(value) <= _KEPT_WHEN_CUT):
        return value and valid_text(value)
    try:  # It leaves room, since it may have to share the limits with other fields.
        return _Converter("The value", MAX_VALUE_SIZE // 2).convert(value, MAX_DEPTH // 10)
    except TooLargeError:
        try:
            text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
        except (RecursionError, TypeError, ValueError):
            return f"[a {type(value).__name__} that was cut, as it is too large or nested too deeply]"
    mark = f"… [cut from {len(text):,} characters]" if len(text) > _KEPT_WHEN_CUT else ""
    return valid_text(text[:_KEPT_WHEN_CUT]) + mark


def fields_within_limit(fields: dict[Any, Any]) -> dict[str, Any]:
    """Like `within_limit`, but it stays a mapping: each field is cut, and if that is not enough, the whole."""
    try:
        return dict(storable({name: within_limit(value) for name, value in fields.items()}))
    except TooLargeError:
        return {"cut": within_limit(fields)}


def as_text(value: Any, what: str = "The value") -> str:
    """`value` as a person or a model would read it: text as it is, all else as JSON."""
    plain = storable(value, what)
    return plain if isinstance(plain, str) else to_json(plain)


def valid_text(text: str) -> str:
    """Spells out lone surrogates, which no database or terminal takes."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def clip(text: str, length: int) -> str:
    """The text, or its start and an ellipsis, in at most `length` characters."""
    return text if len(text) <= length else text[: length - 1] + "…"


def one_line(text: str, length: int) -> str:
    """The text on one line, cut to `length` characters. It suits a driver's message inside an error of ours."""
    return clip(" ".join(text[: length * 10].split()), length)


class _Converter:
    def __init__(self, what: str, room: int = MAX_VALUE_SIZE) -> None:
        self._what = what
        self._room = room
        self._ancestors: set[int] = set()

    def convert(self, value: Any, depth: int) -> Any:
        kind = type(value)
        self._room -= len(value) if kind is str else _ITEM_SIZE
        if self._room < 0:
            raise self._too_large()
        if kind is str:
            return value if value.isascii() else valid_text(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if value.bit_length() < _MAX_INT_BITS else self.convert(hex(value), depth)
        if kind is float:
            return value if math.isfinite(value) else json.dumps(value)
        if id(value) in self._ancestors:
            return "<circular reference>"
        if depth > MAX_DEPTH:
            raise TooLargeError(f"{self._what} is nested deeper than the limit of {MAX_DEPTH} levels.")
        self._ancestors.add(id(value))
        try:
            plain = value if kind is dict or kind is list else self._simplify(value)
            if type(plain) is list:
                return [self.convert(item, depth + 1) for item in plain]
            if type(plain) is not dict:
                return self.convert(plain, depth + 1)
            converted: dict[str, Any] = {}
            for key, item in plain.items():
                if type(key) is str and key.isascii():
                    self._room -= len(key)
                else:
                    key = self._name(key, plain, converted, depth + 1)
                if type(item) is str and item.isascii():  # Most values are, and the call would double their cost.
                    self._room -= len(item)
                    converted[key] = item
                else:
                    converted[key] = self.convert(item, depth + 1)
            if self._room < 0:
                raise self._too_large()
            return converted
        finally:
            self._ancestors.discard(id(value))

    def _name(self, key: Any, source: dict[Any, Any], converted: dict[str, Any], depth: int) -> str:
        plain = self.convert(key, depth)
        name = plain if type(plain) is str else to_json(plain)
        # 1 and "1" are two keys in Python and one in JSON.
        while name in converted or (name != key and name in source):
            name += "_"
        return name

    def _too_large(self) -> TooLargeError:
        return TooLargeError(f"{self._what} is larger than the limit of {MAX_VALUE_SIZE:,} characters.")

    def _simplify(self, value: Any) -> Any:
        try:
            if type(value).__module__.partition(".")[0] == "numpy" and hasattr(value, "tolist"):
                if value.size * _ITEM_SIZE > self._room:  # Refused before it is unpacked.
                    raise self._too_large()
                unpacked = value.tolist()
                return str(value) if type(unpacked) is type(value) or value.dtype.kind == "M" else unpacked
            return _one_step_plainer(value)
        except TooLargeError:
            raise
        except Exception as error:
            return f"<unprintable {type(value).__name__}: {type(error).__name__}>"


def _one_step_plainer(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value[: MAX_VALUE_SIZE + 1]).decode("utf-8", "backslashreplace")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, BaseModel):
        return value.model_dump(warnings=False)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda item: (0, item) if isinstance(item, int | float) else (1, str(item)))
    if isinstance(value, list | tuple | deque | Set | ValuesView):
        return list(value)
    if isinstance(value, BaseException):
        return describe(value)
    return str.__str__(value if isinstance(value, str) else str(value))
