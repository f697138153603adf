"""MLflow's traces, as `Trace.to_json()` writes them in its versions 2 and 3."""

from typing import Any

from .._model.errors import InvalidInputError
from .._model.records import ReasoningTrace
from .._model.turns import json_or_text
from . import _shapes
from ._fields import malformed, objects_in
from ._messages.usage import cached_in, reasoning_in
from ._spans import Span
from ._spans.dialects import kind_of
from ._spans.records import openinference, read_with
from ._spans.scores import grade_from
from ._spans.span import first
from .otlp import flat_span, hexadecimal

__all__ = ["read"]

_FORMAT = "MLflow trace"
_KINDS = {
    "LLM": "LLM",
    "CHAT_MODEL": "LLM",
    "TOOL": "TOOL",
    "RETRIEVER": "RETRIEVER",
    "AGENT": "AGENT",
    "CHAIN": "CHAIN",
    "WORKFLOW": "CHAIN",
    "TASK": "CHAIN",
    "UNKNOWN": "CHAIN",
    "GUARDRAIL": "GUARDRAIL",
    "EVALUATOR": "EVALUATOR",
}
_SESSION, _USER = "mlflow.trace.session", "mlflow.trace.user"


def read(record: Any) -> list[ReasoningTrace]:
    """The runs in a trace, or in a list of them.

    Feedback among the assessments becomes metrics, and that which is yes or no decides `success`.

    Raises:
        InvalidInputError: The trace is malformed, or was saved without its spans.
    """
    return read_with(spans_of, _FORMAT, record)


def recognises(record: Any) -> bool:
    match record:
        case {"info": dict(info), "data": dict() | None} | {"trace": {"trace_info": dict(info)}}:
            return bool(info.keys() & {"trace_id", "request_id"})
        case {"spans": [{"attributes": dict(attributes)}, *_]}:
            return any(key.startswith("mlflow.") for key in attributes)
    return False


def spans_of(record: Any) -> list[Span]:
    with malformed(_FORMAT, record, _shapes.MLFLOW):
        if isinstance(record.get("trace"), dict) and "trace_info" in record["trace"]:
            record = record["trace"]
        # A row of `search_traces` has the fields of `info` and `data` side by side.
        info = record.get("info") or record.get("trace_info") or record
        listed = objects_in((record.get("data") or record).get("spans"), "spans")
        if not listed:
            raise InvalidInputError("This MLflow trace has no spans. Fetch it with `mlflow.get_trace`.")
        trace_id = str(first(info, "trace_id", "request_id") or "").removeprefix("tr-")
        spans = [_span(span, trace_id) for span in listed]
        with malformed(_FORMAT, info, _shapes.MLFLOW_INFO):
            for root in (span for span in spans if span.parent_id is None):
                _add_info(root, info)
        return spans


def _span(fields: dict[str, Any], trace_id: str) -> Span:
    given = fields.get("attributes") or {}
    # Each attribute is JSON text, even the span's type, unless the file was made from the spans' objects.
    is_encoded = str(first(given, "mlflow.spanType", "mlflow.traceRequestId")).startswith('"')
    given = {key: json_or_text(value) if is_encoded else value for key, value in given.items()}
    span = flat_span(
        {
            "trace_id": "",
            "start_time": first(fields, "start_time_unix_nano", "start_time_ns", "start_time"),
            **fields,
            "end_time": first(fields, "end_time_unix_nano", "end_time_ns", "end_time"),
        }
    )
    span.trace_id = trace_id or span.trace_id
    # Spans that came through OpenTelemetry keep their own attributes. Those without a namespace are a call's options.
    original = {key: value for key, value in given.items() if "." in key and not key.startswith("mlflow.")}
    kind = _KINDS.get(str(given.get("mlflow.spanType") or fields.get("span_type") or "UNKNOWN"), "UNKNOWN")
    if kind == "CHAIN" and span.parent_id is None:
        kind = "AGENT"  # It is a run even if it called nothing.
    usage = given.get("mlflow.chat.tokenUsage")
    usage = usage if kind == "LLM" and isinstance(usage, dict) else {}
    span.attributes = original | openinference(
        None if kind_of(original) else kind,
        given.get("mlflow.spanInputs", fields.get("inputs")),
        given.get("mlflow.spanOutputs", fields.get("outputs")),
        metadata=given.get("metadata") if kind != "LLM" else None,
        agent=given.get("name") or span.name if kind == "AGENT" else None,
        model=first(given, "mlflow.llm.model", "model") if kind == "LLM" else None,
        prompt_tokens=usage.get("input_tokens"),
        completion_tokens=usage.get("output_tokens"),
        cached_tokens=cached_in(usage),
        reasoning_tokens=reasoning_in(usage),
        call_id=given.get("tool_call_id"),
    )
    return span


def _add_info(root: Span, info: dict[str, Any]) -> None:
    """`mlflow.user` is the login of whoever ran the program, and not the run's user."""
    labels = {**(first(info, "trace_metadata", "request_metadata") or {}), **(info.get("tags") or {})}
    own = root.attributes.get("metadata")
    metadata = {name: value for name, value in labels.items() if not name.startswith("mlflow.")}
    root.attributes = {
        **root.attributes,
        **openinference(
            None,
            session=labels.get(_SESSION),
            user=labels.get(_USER),
            metadata=(own if isinstance(own, dict) else {}) | metadata,
        ),
    }
    if root.error is None and first(info, "state", "status") == "ERROR":
        root.error = ""
    feedback = [
        item
        for item in objects_in(info.get("assessments"), "assessments")
        if item.get("valid") is not False and (item.get("feedback") or {}).get("value") is not None
    ]
    feedback.sort(key=lambda item: str(first(item, "create_time", "create_time_ms")))
    root.scores = _values(feedback)
    # Feedback on an inner span judges that step, and not the run.
    on_the_run = [item for item in feedback if hexadecimal(item.get("span_id") or root.id) == root.id]
    root.grade = grade_from(_values(on_the_run))


def _values(feedback: list[dict[str, Any]]) -> dict[str, Any]:
    return {str(first(item, "assessment_name", "name")): item["feedback"]["value"] for item in feedback}
