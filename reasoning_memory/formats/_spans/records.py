"""What the readers of files share. Those of tracing tools restate each record as an OpenInference span."""

from collections.abc import Callable
from typing import Any

from ..._model.records import ReasoningTrace, to_micros
from .._fields import malformed, parse_time
from .span import Span
from .traces import traces_from


def read_with(spans_of: Callable[[Any], list[Span]], format: str, record: Any) -> list[ReasoningTrace]:
    """The runs in a record or a list of them, since one run may be spread over several."""
    with malformed(format):
        return traces_from(
            span for item in (record if isinstance(record, list) else [record]) for span in spans_of(item)
        )


def nanoseconds(time: Any) -> int | None:
    """Any spelling of a time, as a span has it."""
    if isinstance(time, int) and time > 10**17:
        return time
    parsed = parse_time(time.isoformat() if hasattr(time, "isoformat") else time)
    return None if parsed is None else 1000 * to_micros(parsed)


def openinference(kind: str | None, input: Any = None, output: Any = None, **others: Any) -> dict[str, Any]:
    """A span's attributes, without those that have no value."""
    keys = {
        "session": "session.id",
        "user": "user.id",
        "metadata": "metadata",
        "tags": "tag.tags",
        "agent": "agent.name",
        "model": "llm.model_name",
        "prompt_tokens": "llm.token_count.prompt",
        "completion_tokens": "llm.token_count.completion",
        "cached_tokens": "llm.token_count.prompt_details.cache_read",
        "reasoning_tokens": "llm.token_count.completion_details.reasoning",
        "call_id": "tool_call.id",
    }
    attributes = {"openinference.span.kind": kind, "input.value": input, "output.value": output}
    attributes |= {keys[name]: value for name, value in others.items()}
    return {key: value for key, value in attributes.items() if value is not None}
