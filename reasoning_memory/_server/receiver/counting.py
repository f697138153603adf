"""Counts a body's spans and other parts before it is decoded. Two bytes can stand for an object of two hundred."""

import re
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from ..json_size import structure_of
from .limits import Limits

#: For each tag of a message that holds another message, the layout of that one.
Layout = dict[int, Any]

# Real spans take ten bytes or more for each part. A large body with far less than that is refused at once.
_BYTES_FOR_A_PART = 4
_PARTS_OF_ANY_SIZE = 200_000
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
# The items of an embedding. There may be millions, and they take little more room when they are decoded.
_DOUBLES = re.compile(rb"(?:\x0a\x09\x21.{8})*+", re.DOTALL)
# The brackets that are open where a span begins: {"resourceSpans": [{"scopeSpans": [{"spans": [{
_PATH_OF_SPAN = b"{[{[{[{"


class TooManyError(Exception):
    """The body holds more than a batch may."""


def check_protobuf(body: bytes, limits: Limits) -> None:
    """Raises `TooManyError`, or `DecodeError` for a body that cannot be counted."""
    outer: list[tuple[Layout, int]] = []
    layout, at, end = _REQUEST, 0, len(body)
    spans = parts = 0
    try:
        while at < end or outer:
            if at >= end:
                layout, end = outer.pop()
                continue
            parts += 1
            if not parts % 1024:
                _check_parts(parts, at, limits)
            tag, at = (body[at], at + 1) if body[at] < 128 else _varint(body, at)
            if tag & 7 not in (_VARINT, _LENGTH_DELIMITED):
                at += _FIXED_SIZES[tag & 7]
                continue
            number, at = (body[at], at + 1) if body[at] < 128 else _varint(body, at)
            if (inner := layout.get(tag)) is None:
                at += number if tag & 7 == _LENGTH_DELIMITED else 0
                continue
            if at + number < end:  # Otherwise the two end together.
                outer.append((layout, end))
            layout, end = inner, at + number
            if inner is _SPAN:
                _check_spans(spans := spans + 1, limits)
            elif inner is _ARRAY and (doubles := _DOUBLES.match(body, at, min(end, len(body)))):
                at = doubles.end()
    except LookupError:
        raise DecodeError from None


def check_json(body: bytes, limits: Limits) -> None:
    """Raises `TooManyError`. The body must be UTF-8."""
    brackets = []
    for parts, bytes_read, of_chunk in structure_of(body):
        _check_parts(parts, bytes_read, limits)
        brackets.append(of_chunk)
    path, spans = bytearray(), 0
    for bracket in b"".join(brackets):
        if bracket in b"{[":
            path.append(bracket)
            if path == _PATH_OF_SPAN:
                _check_spans(spans := spans + 1, limits)
        elif path:
            path.pop()


def _check_spans(count: int, limits: Limits) -> None:
    if count > limits.request_spans:
        raise TooManyError(f"A batch may have {limits.request_spans:,} spans. Send smaller ones.")


def _check_parts(count: int, bytes_read: int, limits: Limits) -> None:
    if count > min(limits.request_parts, _PARTS_OF_ANY_SIZE + bytes_read // _BYTES_FOR_A_PART):
        raise TooManyError("The batch has too many spans, attributes, events or other parts. Send smaller ones.")


def _varint(body: bytes, at: int) -> tuple[int, int]:
    """The number that starts there, and where it ends."""
    number = 0
    for shift in range(0, 70, 7):
        number |= (body[at] & 127) << shift
        at += 1
        if body[at - 1] < 128:
            return number, at
    raise IndexError("The number has no end.")


def _layout_of(message: Descriptor, known: dict[str, Layout]) -> Layout:
    if message.name not in known:
        known[message.name] = {}
        for field in message.fields:
            if field.message_type:
                known[message.name][field.number << 3 | _LENGTH_DELIMITED] = _layout_of(field.message_type, known)
    return known[message.name]


_LAYOUTS: dict[str, Layout] = {}
_REQUEST = _layout_of(ExportTraceServiceRequest.DESCRIPTOR, _LAYOUTS)
_SPAN, _ARRAY = _LAYOUTS["Span"], _LAYOUTS["ArrayValue"]
