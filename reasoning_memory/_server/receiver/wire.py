"""OTLP's requests and responses, as protobuf and as JSON."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2
from starlette.requests import Request
from starlette.responses import Response

from ..._model.errors import InvalidInputError
from ..._model.values import one_line, valid_text
from ...formats import otlp
from ...formats._fields import malformed
from ...formats._shapes import SPANS
from ...formats._spans import Event, Span
from ...formats._spans.resources import resource_from
from ..bodies import media_type_of
from .counting import check_json, check_protobuf
from .limits import Limits

PROTOBUF, JSON = "application/x-protobuf", "application/json"

_TRACE_ID, _SPAN_ID = re.compile("(?!0+$)[0-9a-f]{32}"), re.compile("(?!0+$)[0-9a-f]{16}")
_MOST_REASONS = 3


def span_readers(body: bytes, media_type: str, limits: Limits) -> Iterator[Callable[[], Span]]:
    """A function for each span, so that a bad one can be refused alone.

    Raises:
        InvalidInputError: The body as a whole cannot be read.
        TooManyError: It holds more than a batch may.
    """
    if media_type == JSON:
        check_json(body, limits)
        return (partial(_from_json, fields, origin) for fields, origin in _json_spans(body))
    try:
        check_protobuf(body, limits)
        batch = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise InvalidInputError("The body is not an ExportTraceServiceRequest in protobuf.") from None
    return (partial(_from_protobuf, span, origin) for span, origin in _protobuf_spans(batch))


def accepted(request: Request, refusals: Sequence[str]) -> Response:
    """A 200, which is a partial success if any span was refused."""
    if not refusals:
        return _response(request, 200, ExportTraceServiceResponse())
    reasons = " ".join(one_line(reason, 300) for reason in list(dict.fromkeys(refusals))[:_MOST_REASONS])
    partly = ExportTracePartialSuccess(rejected_spans=len(refusals), error_message=valid_text(reasons))
    return _response(request, 200, ExportTraceServiceResponse(partial_success=partly))


def failure(request: Request, status: int, reason: str, headers: Mapping[str, str] | None = None) -> Response:
    """An error in the form that exporters read."""
    return _response(request, status, Status(message=valid_text(reason)), headers)


def _response(request: Request, status: int, message: Message, headers: Mapping[str, str] | None = None) -> Response:
    if media_type_of(request) == PROTOBUF:
        return Response(message.SerializeToString(), status, headers, PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, headers, JSON)


def _json_spans(body: bytes) -> list[tuple[dict[str, Any], otlp.Origin]]:
    try:
        batch = json.loads(body.decode("utf-8-sig", "surrogatepass") or "{}")  # It was counted as UTF-8.
    except (ValueError, RecursionError):
        raise InvalidInputError("The body is not valid JSON.") from None
    if not isinstance(batch, dict):
        raise InvalidInputError("The body must be a JSON object with `resourceSpans`.")
    with malformed("OTLP request", batch, SPANS):
        return otlp.spans_in_batch(batch)


def _from_json(fields: dict[str, Any], origin: otlp.Origin) -> Span:
    with malformed("span", fields, SPANS):
        return _checked(otlp.otlp_span(fields, origin))


def _protobuf_spans(batch: ExportTraceServiceRequest) -> Iterator[tuple[trace_pb2.Span, otlp.Origin]]:
    for sender in batch.resource_spans:
        resource = resource_from(_attributes(sender.resource.attributes)) if sender.scope_spans else {}
        for scope in sender.scope_spans:
            origin = otlp.Origin(scope.scope.name, resource)
            yield from ((span, origin) for span in scope.spans)


def _from_protobuf(span: trace_pb2.Span, origin: otlp.Origin) -> Span:
    return _checked(
        Span(
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex() or None,
            span.name,
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            _attributes(span.attributes),
            span.status.message if span.status.code == trace_pb2.Status.STATUS_CODE_ERROR else None,
            [Event(event.name, _attributes(event.attributes)) for event in span.events],
            origin.scope,
            span.dropped_attributes_count,
            resource=origin.resource,
        )
    )


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()  # As JSON has them.
    return getattr(value, kind)


def _checked(span: Span) -> Span:
    if span.parent_id == "0" * 16:  # Some exporters write that for a root.
        span.parent_id = None
    if not _TRACE_ID.fullmatch(span.trace_id):
        raise InvalidInputError("A span's trace id must be 16 bytes, and not all zero.")
    if not all(_SPAN_ID.fullmatch(id) for id in (span.id, span.parent_id or span.id)):
        raise InvalidInputError("A span's id and its parent's must be 8 bytes, and not all zero.")
    if not all(time and 0 < time < 2**64 for time in (span.start, span.end)):
        raise InvalidInputError("A span needs a start and an end, in nanoseconds since 1970.")
    return span
