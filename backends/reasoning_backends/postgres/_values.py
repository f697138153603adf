"""How values cross the wire. This is part of the stored format.

PostgreSQL's text cannot hold NUL, and its JSON functions fail on a document that has one anywhere. So NUL is stored
as "␀". A real "␀" is stored with U+FFFF before it, and so is U+FFFF itself. Each character is escaped alone, so one
text holds another if and only if it does so once stored, give or take false matches that the core weeds out.
"""

import re
import struct
from typing import Any, NamedTuple

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.pq import Format

from reasoning_memory.backend import Row, Vector, from_micros

_NUL_SIGN, _ESCAPE = "␀", "\uffff"
_ESCAPED = re.compile(f"{_ESCAPE}(.)|{_NUL_SIGN}")
_BACKSLASH_OR_NUL_IN_JSON = re.compile(r"(\\\\)|\\u0000")
_JSON_FIELDS = frozenset({"metrics", "related_entities", "metadata", "arguments", "result", "touched_entities"})
_TIME_FIELDS = frozenset({"started_at", "completed_at", "graded_at", "created_at"})
_MICROS_FROM_1970_TO_2000 = 946_684_800_000_000
_REAL = psycopg.postgres.types["float4"]
# An array is sent as its dimensions, whether it has nulls, its items' type, its length and first index, and then
# the size and bytes of each item.
_ARRAY_HEADER = struct.Struct(">5i")
_ARRAY_ITEM = [("size", ">i4"), ("value", ">f4")]


class JsonText(str):
    """JSON text, in which NUL is spelled as an escape."""


class Reals(NamedTuple):
    """A vector, to be sent as `real[]`."""

    vector: Vector


def as_parameters(row: Row) -> Row:
    """Changes one of the core's rows so that its JSON and times suit their columns."""
    for name in _JSON_FIELDS.intersection(row):
        if row[name] is not None:
            row[name] = JsonText(row[name])
    for name in _TIME_FIELDS.intersection(row):
        if row[name] is not None:
            row[name] = from_micros(row[name])
    return row


def _escaped(text: str) -> str:
    if text.isascii():
        return text.replace("\0", _NUL_SIGN)
    return text.replace(_ESCAPE, 2 * _ESCAPE).replace(_NUL_SIGN, _ESCAPE + _NUL_SIGN).replace("\0", _NUL_SIGN)


def _unescaped(data: Buffer, nul: str) -> str:
    text = str(data, "utf-8")
    return _ESCAPED.sub(lambda found: found[1] or nul, text) if _NUL_SIGN in text or _ESCAPE in text else text


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return _escaped(obj).encode()


class _JsonDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        text = _escaped(obj)
        if "\\u0000" in text:
            text = _BACKSLASH_OR_NUL_IN_JSON.sub(lambda found: found[1] or _NUL_SIGN, text)
        return text.encode()


class _RealsDumper(Dumper):
    format = Format.BINARY
    oid = _REAL.array_oid

    def dump(self, obj: Reals) -> bytes:
        import numpy as np  # Recording never loads it.

        items = np.empty(len(obj.vector), _ARRAY_ITEM)
        items["size"], items["value"] = 4, obj.vector
        return _ARRAY_HEADER.pack(1, 0, _REAL.oid, len(items), 1) + items.tobytes()


class _TextLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return _unescaped(data, "\0")


class _JsonLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return _unescaped(data, "\\u0000")


class _MicrosLoader(Loader):
    """Gives a time as the core's rows have it, whatever the session's time zone."""

    format = Format.BINARY

    def load(self, data: Buffer) -> int:
        return int.from_bytes(data, signed=True) + _MICROS_FROM_1970_TO_2000


class _RealsLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> Any:
        import numpy as np

        return np.frombuffer(data, _ARRAY_ITEM, offset=_ARRAY_HEADER.size)["value"].astype(np.float32)


#: For our connections alone. Results must be asked for in binary.
ADAPTERS = AdaptersMap(psycopg.adapters)
ADAPTERS.register_dumper(str, _TextDumper)
ADAPTERS.register_dumper(JsonText, _JsonDumper)
ADAPTERS.register_dumper(Reals, _RealsDumper)
ADAPTERS.register_loader("text", _TextLoader)
ADAPTERS.register_loader("json", _JsonLoader)
ADAPTERS.register_loader("timestamptz", _MicrosLoader)
ADAPTERS.register_loader(_REAL.array_oid, _RealsLoader)
