"""OpenTelemetry spans as JSON: OTLP batches, or flat spans with an `attributes` object.

These rules hold for spans from a file, the span processor and the server, and for Langfuse, LangSmith and MLflow.

- **A trace** is each outermost agent, chain or workflow span, and each `Runner.run` in an OpenAI Agents `trace(...)`.
  The model and tool calls of an OpenTelemetry trace that are inside none are one run. A span that names another user
  than the span around it begins a run of its own, and a chain that holds several users' agents is no run itself. The id
  derives from the spans', so reading a run again replaces it.
- **Its task** is that span's input, or the newest question if that is a conversation; else the last user message of the
  first model call that has a system prompt.
- **Its session** is `session.id`; else `session_id` or `thread_id` in the metadata; else the resource's `session.id`;
  else `gen_ai.conversation.id`; else the trace id.
- **Its user** is `user.id`, `enduser.id` or `gen_ai.user.id`; else `user_id` in the metadata; else the resource's user.
  Like the session, it may be on a span around the run.
- **Its scope** is `reasoning_memory.scope` or `scope`, on a span, in its metadata, or else on the resource.
- **Its metadata** has `agent`, `model`, `system_prompt` and `otel_trace_id`, the instrumentor's metadata and tags, and
  short attributes with no dot in their names. The resource's short attributes follow, but not those of the host,
  process or SDK. Evaluation results become metrics.
- **A step** is each model call. One that two instrumentors report counts once. Its metadata has `agent`, `span_id`,
  `usage` and, for a sub-agent or a guardrail, `called_by`.
- **A call** is each tool or retriever span, and each call that a model asks for. One with no span takes its result from
  the next prompt, or stays pending. It has failed if its span, its tool message or its MCP result says so, or if its
  text starts as an error's does.
- **A success** ended with an answer: its span's output, a last reply with no call, or a call to `final_result` or
  `final_answer`.
- **A failure** has a span that ended in an error, or no answer and an error in its last agent, node or model call. Its
  `error_kind` is the span's `error.type`, unless that only repeats the exception's class; else `step_limit`,
  `guardrail`, `interrupted`, `provider_error` or `cut_off`; else that class.
- **No verdict** goes to a run with no answer, one whose span never ended, and one that paused for approval. A paused
  run's call is pending, and the resumed run holds that call's result.
- **Scores** on the run as a whole decide `success` if they are yes or no: any no makes it a failure, and otherwise any
  yes a success. That means a boolean, or a label such as `pass` or `incorrect`. A number is neither, since 1 may be the
  worst of five. LangSmith keeps booleans as numbers, so there a 0 or 1 counts if its name suggests a verdict. For a
  name that means a fault, such as `hallucination`, yes is a failure and no decides nothing.
- **A value** of over 16 million characters or a million items, or nested over 180 deep, is kept as the first million
  characters of its text, and marked.
"""

import base64
import re
from functools import cache
from typing import Any, NamedTuple

from pydantic.alias_generators import to_snake

from .._model.records import ReasoningTrace
from . import _shapes
from ._fields import malformed, objects_in
from ._spans import Event, Span
from ._spans.records import nanoseconds, read_with
from ._spans.resources import resource_from

__all__ = ["read"]

_FORMAT = "OpenTelemetry record"
_FAILED = (2, "2", "ERROR", "STATUS_CODE_ERROR")
_snake_case = cache(to_snake)


class Origin(NamedTuple):
    """Where a span comes from: its instrumentor's name, and its resource as `resource_from` gives it."""

    scope: str
    resource: dict[str, Any]


def read(record: Any) -> list[ReasoningTrace]:
    """The runs in a batch, a span, or a list of them, since one run may be spread over several.

    What the spans lack is logged as a warning.

    Raises:
        InvalidInputError: A span is malformed.
    """
    return read_with(spans_of, _FORMAT, record)


def recognises(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    is_sdk_span = isinstance(record.get("context"), dict) and "span_id" in record["context"]
    return is_sdk_span or bool(record.keys() & {"resourceSpans", "resource_spans", "span_id"})


def spans_of(record: Any) -> list[Span]:
    with malformed(_FORMAT, record, _shapes.SPANS):
        if not record.keys() & {"resourceSpans", "resource_spans"}:
            return [flat_span(record)]
        return [otlp_span(span, origin) for span, origin in spans_in_batch(record)]


def spans_in_batch(batch: dict[str, Any]) -> list[tuple[dict[str, Any], Origin]]:
    """Each span's fields, with where it comes from."""
    spans = []
    for sender in objects_in(_field(batch, "resourceSpans"), "resourceSpans"):
        resource = _resource(sender)
        for scope in objects_in(_field(sender, "scopeSpans"), "scopeSpans"):
            origin = Origin(str((scope.get("scope") or {}).get("name", "")), resource)
            spans += [(span, origin) for span in objects_in(scope.get("spans"), "spans")]
    return spans


def flat_span(span: dict[str, Any]) -> Span:
    """Also as the SDK's console exporter writes one, with its ids under `context`."""
    ids = {**span, **(span.get("context") or {})}
    return Span(
        hexadecimal(ids["trace_id"]),
        hexadecimal(ids["span_id"]),
        hexadecimal(span.get("parent_span_id") or span.get("parent_id") or "") or None,
        str(span.get("name", "")),
        nanoseconds(span["start_time"]) or 0,
        nanoseconds(span["end_time"]),
        _attributes(span.get("attributes")),
        _error(span),
        _events(span),
        resource=_resource(span),
    )


def hexadecimal(id: str) -> str:
    """The specification says hexadecimal, but protobuf's own JSON writer uses base64."""
    return id.lower().removeprefix("0x") if re.fullmatch("(0x)?[0-9a-fA-F]*", id) else base64.b64decode(id).hex()


def otlp_span(span: dict[str, Any], origin: Origin) -> Span:
    return Span(
        hexadecimal(_required(span, "traceId")),
        hexadecimal(_required(span, "spanId")),
        hexadecimal(_field(span, "parentSpanId") or "") or None,
        str(span.get("name", "")),
        int(_required(span, "startTimeUnixNano")),
        int(_required(span, "endTimeUnixNano")),
        _attributes(span.get("attributes")),
        _error(span),
        _events(span),
        origin.scope,
        int(_field(span, "droppedAttributesCount") or 0),
        resource=origin.resource,
    )


def _field(fields: dict[str, Any], name: str) -> Any:
    """Protobuf's JSON writer can also keep the schema's own names, which are in snake case."""
    return fields[name] if name in fields else fields.get(_snake_case(name))


def _required(fields: dict[str, Any], name: str) -> Any:
    if (value := _field(fields, name)) is None:
        raise KeyError(name)
    return value


def _error(span: dict[str, Any]) -> str | None:
    status = span.get("status") or {}
    if not isinstance(status, dict):
        status = {"code": status}
    if status.get("code", status.get("status_code", span.get("status_code"))) not in _FAILED:
        return None
    return str(status.get("message") or status.get("description") or span.get("status_message") or "")


def _events(span: dict[str, Any]) -> list[Event]:
    events = objects_in(span.get("events") or span.get("span_events"), "events")
    return [Event(str(one.get("name") or one.get("event_name")), _attributes(one.get("attributes"))) for one in events]


def _resource(holder: dict[str, Any]) -> dict[str, Any]:
    """A flat span may have the resource's attributes with no `attributes` around them."""
    resource = holder.get("resource")
    if not isinstance(resource, dict):
        return {}
    is_bare = "attributes" not in resource and "span_id" in holder
    return resource_from(resource if is_bare else _attributes(resource.get("attributes")))


def _attributes(pairs: Any) -> dict[str, Any]:
    if isinstance(pairs, dict):
        return dict(pairs)
    return {str(pair["key"]): _value(pair.get("value") or {}) for pair in objects_in(pairs, "attributes")}


def _value(wrapped: dict[str, Any]) -> Any:
    kind, value = next(iter(wrapped.items()), (None, None))
    match kind:
        case "intValue" | "int_value":
            return int(wrapped[kind])
        case "arrayValue" | "array_value":
            return [_value(item) for item in wrapped[kind].get("values", [])]
        case "kvlistValue" | "kvlist_value":
            return _attributes(wrapped[kind].get("values"))
    return value
