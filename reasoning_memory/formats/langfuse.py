"""Langfuse's traces, as its web page downloads them or its API gives them."""

from typing import Any

from .._model.errors import InvalidInputError
from .._model.records import ReasoningTrace
from .._model.turns import json_or_text
from . import _shapes
from ._fields import malformed, objects_in, snake_case
from ._messages.usage import cached_in, reasoning_in, total
from ._spans import Event, Span
from ._spans.dialects import kind_of
from ._spans.records import nanoseconds, openinference, read_with
from ._spans.resources import resource_from
from ._spans.scores import grade_from
from ._spans.span import first

__all__ = ["read"]

_FORMAT = "Langfuse trace"
_KINDS = {
    "GENERATION": "LLM",
    "TOOL": "TOOL",
    "RETRIEVER": "RETRIEVER",
    "AGENT": "AGENT",
    "CHAIN": "CHAIN",
    "SPAN": "CHAIN",
    "GUARDRAIL": "GUARDRAIL",
    "EVALUATOR": "EVALUATOR",
    "EMBEDDING": "EMBEDDING",
    "EVENT": "UNKNOWN",
}
_OWN_METADATA = ("attributes", "resourceAttributes", "scope", "tags")
# The id of the span that stands for the trace itself.
_TRACE = "trace"


def read(record: Any) -> list[ReasoningTrace]:
    """The runs in a trace with its observations, a page of the API's, or a list of traces or observations.

    Scores become metrics, and those that are yes or no decide `success`.

    Raises:
        InvalidInputError: The record is malformed, or names its observations without holding them.
    """
    return read_with(spans_of, _FORMAT, record)


def recognises(record: Any) -> bool:
    match record:
        case {"data": [dict(item), *_]}:
            return recognises(item)
        case {"trace": dict(), "observations": list()} | {"trace": {"observations": list()}}:
            return True
        case {"id": _, "observations": list()}:
            return bool(record.keys() & {"timestamp", "projectId", "project_id", "htmlPath", "html_path"})
    return _is_observation(record)


def spans_of(record: Any) -> list[Span]:
    with malformed(_FORMAT, record, _shapes.LANGFUSE):
        if isinstance(record.get("data"), list):
            return [span for item in record["data"] for span in spans_of(item)]
        if _is_observation(record):
            observation = snake_case(record)
            return [_observation_span(observation, observation["trace_id"])]
        trace = snake_case(record.get("trace", record))
        listed = record.get("observations") or trace.get("observations")
        if listed and all(isinstance(item, str) for item in listed):
            raise InvalidInputError(
                "This Langfuse trace lists only the ids of its observations. Fetch each trace with "
                "`langfuse.api.trace.get`, or download it from its page."
            )
        spans = [_observation_span(snake_case(item), trace["id"]) for item in objects_in(listed, "observations")]
        ids = {span.id for span in spans}
        for span in spans:
            if span.parent_id not in ids:  # The parent may have been sent by a service that does not use Langfuse.
                span.parent_id = _TRACE
        scores = objects_in(record.get("scores") or trace.get("scores"), "scores")
        return [_trace_span(trace, spans, list(map(snake_case, scores))), *spans]


def _is_observation(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and str(record.get("type")) in _KINDS
        and bool(record.keys() & {"traceId", "trace_id"})
        and bool(record.keys() & {"startTime", "start_time"})
    )


def _trace_span(trace: dict[str, Any], spans: list[Span], scores: list[dict[str, Any]]) -> Span:
    start = min((span.start for span in spans), default=nanoseconds(trace.get("timestamp")) or 0)
    ends = [span.end for span in spans if span.parent_id == _TRACE]
    attributes = openinference(
        "AGENT",
        _content(trace.get("input")),
        _content(trace.get("output")),
        session=trace.get("session_id"),
        user=trace.get("user_id"),
        metadata=_users_metadata(trace) | {"release": trace.get("release"), "version": trace.get("version")},
        tags=trace.get("tags"),
    )
    end = None if None in ends else max(filter(None, ends), default=start)
    span = Span(str(trace["id"]), _TRACE, None, str(trace.get("name") or ""), start, end, attributes)
    scores = sorted(scores, key=lambda score: str(score.get("timestamp")))
    span.scores = {score["name"]: _score(score) for score in scores}
    # A score on an inner observation judges that step, and not the run.
    inner = {inner.id for inner in spans if inner.parent_id != _TRACE}
    span.grade = grade_from({s["name"]: _score(s) for s in scores if s.get("observation_id") not in inner})
    return span


def _score(score: dict[str, Any]) -> Any:
    match score.get("data_type"):
        case "BOOLEAN":
            return bool(score["value"])
        case "CATEGORICAL":
            return score.get("string_value") or score.get("value")
    return first(score, "value", "string_value")


def _observation_span(observation: dict[str, Any], trace_id: str) -> Span:
    type = observation["type"]
    original = _metadata(observation).get("attributes")
    original = original if isinstance(original, dict) else {}
    # A span's own attributes know best: Langfuse types some tools as SPAN, and some wrappers as GENERATION.
    is_known = kind_of(original) is not None
    attributes = original | openinference(
        None if is_known else _KINDS.get(type, "UNKNOWN"),
        _content(observation.get("input")),
        _content(observation.get("output")),
        metadata=_users_metadata(observation) | {"prompt_version": observation.get("prompt_version")},
        session=observation.get("session_id"),
        user=observation.get("user_id"),
        agent=observation.get("name") if type == "AGENT" and not is_known else None,
        model=first(observation, "model", "provided_model_name") if kind_of(original) in (None, "model") else None,
        **_tokens(observation) if type == "GENERATION" else {},
    )
    start = nanoseconds(observation["start_time"]) or 0
    end = nanoseconds(observation.get("end_time"))
    resource = _metadata(observation).get("resourceAttributes")
    message = str(observation.get("status_message") or "")
    has_failed = observation.get("level") == "ERROR"
    # Many programs never end an observation, though they give it its output.
    has_ended = has_failed or type == "EVENT" or observation.get("output") is not None
    return Span(
        str(trace_id),
        observation["id"],
        observation.get("parent_observation_id"),
        str(observation.get("name") or ""),
        start,
        start if end is None and has_ended else end,
        attributes,
        message if has_failed else None,
        [Event("exception", {"exception.type": "GraphInterrupt"})] if message.startswith("(Interrupt(") else [],
        resource=resource_from(resource) if isinstance(resource, dict) else {},
    )


def _tokens(observation: dict[str, Any]) -> dict[str, Any]:
    """The buckets do not overlap: cached tokens are counted apart from `input`, and reasoning apart from `output`."""
    buckets = json_or_text(observation.get("usage_details"))
    if not (buckets and isinstance(buckets, dict)):
        usage = observation["usage"] if isinstance(observation.get("usage"), dict) else {}
        buckets = {
            "input": usage.get("input") or first(observation, "input_usage", "prompt_tokens"),
            "output": usage.get("output") or first(observation, "output_usage", "completion_tokens"),
        }
    prompt, completion = (
        buckets.get(other_name) or total(buckets, *(name for name in buckets if side in name))
        for side, other_name in (("input", "prompt_tokens"), ("output", "completion_tokens"))
    )
    if not (prompt or completion):
        return {}
    details = {"cached_tokens": cached_in(buckets), "reasoning_tokens": reasoning_in(buckets)}
    return {"prompt_tokens": prompt or 0, "completion_tokens": completion or 0} | details


def _content(value: Any) -> Any:
    """A download has JSON text in place of every value, even of one that is text."""
    return json_or_text(value) if isinstance(value, str) and value.startswith('"') else value


def _metadata(fields: dict[str, Any]) -> dict[str, Any]:
    metadata = json_or_text(fields.get("metadata"))
    return metadata if isinstance(metadata, dict) else {}


def _users_metadata(fields: dict[str, Any]) -> dict[str, Any]:
    """Langfuse's own `scope` is an object that names the instrumentor. One that is text is the user's."""
    return {
        name: value
        for name, value in _metadata(fields).items()
        if name not in _OWN_METADATA or (name == "scope" and isinstance(value, str) and not value.startswith("{"))
    }
