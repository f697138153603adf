"""Models as flat rows of text and numbers, the form in which the built-in backends keep them.

Ids are text, times are microseconds since 1970, and containers are JSON text, or None when empty.
This is part of each backend's stored format.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar
from uuid import UUID

from .._model.errors import StorageError
from .._model.records import EntityRef, Model, ReasoningStep, ReasoningTrace, ToolCall, calls_of, from_micros, to_micros
from .._model.values import from_json, to_json

M = TypeVar("M", bound=Model)
#: A model's fields by name, each of them text, a number, a bool or None.
Row = dict[str, Any]

#: The fields of a trace that only replacing it can change.
FIXED_TRACE_FIELDS = ("session_id", "user_identifier", "task", "started_at")
#: The fields that `Backend.update_trace` may change.
CHANGING_TRACE_FIELDS = (
    *("outcome", "success", "error_kind", "metrics", "related_entities", "completed_at"),
    *("triggered_by_message_id", "metadata", "lesson", "graded_at"),
)
#: The fields that `Backend.update_step` may change.
CHANGING_STEP_FIELDS = ("thought", "action", "observation", "metadata")
#: The fields that `Backend.update_call` may change.
CHANGING_CALL_FIELDS = ("result", "status", "duration_ms", "error")


def trace_row(trace: ReasoningTrace) -> Row:
    """The trace's fields as a row, without its steps."""
    return {
        "id": str(trace.id),
        "session_id": trace.session_id,
        "task": trace.task,
        "outcome": trace.outcome,
        "success": trace.success,
        "error_kind": trace.error_kind,
        "metrics": _json(trace.metrics),
        "user_identifier": trace.user_identifier,
        "triggered_by_message_id": _text(trace.triggered_by_message_id),
        "related_entities": _entities(trace.related_entities),
        "started_at": to_micros(trace.started_at),
        "completed_at": trace.completed_at and to_micros(trace.completed_at),
        "metadata": _json(trace.metadata),
        "lesson": trace.lesson,
        "graded_at": trace.graded_at and to_micros(trace.graded_at),
        "generate_embedding": trace.generate_embedding,
    }


def step_row(step: ReasoningStep) -> Row:
    """The step's fields as a row, without its calls."""
    return {
        "id": str(step.id),
        "trace_id": str(step.trace_id),
        "step_number": step.step_number,
        "thought": step.thought,
        "action": step.action,
        "observation": step.observation,
        "created_at": to_micros(step.created_at),
        "metadata": _json(step.metadata),
        "generate_embedding": step.generate_embedding,
    }


def call_row(call: ToolCall) -> Row:
    """The call's fields as a row."""
    return {
        "id": str(call.id),
        "step_id": str(call.step_id),
        "tool_name": call.tool_name,
        "arguments": _json(call.arguments),
        "result": None if call.result is None else to_json(call.result),
        "status": call.status.value,
        "duration_ms": call.duration_ms,
        "error": call.error,
        "message_id": _text(call.message_id),
        "touched_entities": _entities(call.touched_entities),
        "created_at": to_micros(call.created_at),
        "metadata": _json(call.metadata),
    }


def same_trace(one: ReasoningTrace, other: ReasoningTrace) -> bool:
    """Whether two whole traces are equal as stored. `==` will not do, because in Python 1 == 1.0 == True."""
    return _all_rows(one) == _all_rows(other)


def _all_rows(trace: ReasoningTrace) -> list[Row]:
    rows = [trace_row(trace), *map(step_row, trace.steps), *map(call_row, calls_of(trace))]
    # Left out, because a backend need not give it back: it keeps that with its vectors.
    return [row | {"generate_embedding": None} for row in rows]


def read_trace(row: Mapping[str, Any]) -> ReasoningTrace:
    """The trace of a `trace_row`, with no steps. Raises `StorageError` if the row is damaged."""
    return _read(
        ReasoningTrace, row, ("metrics", "related_entities", "metadata"), ("started_at", "completed_at", "graded_at")
    )


def read_step(row: Mapping[str, Any]) -> ReasoningStep:
    """The step of a `step_row`, with no calls. Raises `StorageError` if the row is damaged."""
    return _read(ReasoningStep, row, ("metadata",), ("created_at",))


def read_call(row: Mapping[str, Any]) -> ToolCall:
    """The call of a `call_row`. Raises `StorageError` if the row is damaged."""
    return _read(ToolCall, row, ("arguments", "result", "touched_entities", "metadata"), ("created_at",))


def attach_calls(steps: Iterable[ReasoningStep], calls: Iterable[ToolCall]) -> None:
    """Appends each call to its step, in the order given. A call of any other step is passed over."""
    by_id = {step.id: step for step in steps}
    for call in calls:
        if call.step_id in by_id:
            by_id[call.step_id].tool_calls.append(call)


def attach_steps(traces: Iterable[ReasoningTrace], steps: Iterable[ReasoningStep]) -> None:
    """Appends each step to its trace, in the order given. A step of any other trace is passed over."""
    by_id = {trace.id: trace for trace in traces}
    for step in steps:
        if step.trace_id in by_id:
            by_id[step.trace_id].steps.append(step)


def _read(model: type[M], row: Mapping[str, Any], json_fields: tuple[str, ...], time_fields: tuple[str, ...]) -> M:
    fields = dict(row)
    try:
        for name in json_fields:
            if (text := fields.pop(name, None)) is not None:
                fields[name] = from_json(text)
        for name in time_fields:
            if (micros := fields.get(name)) is not None:
                fields[name] = from_micros(micros)
        return model.model_validate(fields)
    except (TypeError, ValueError) as error:
        raise StorageError(f"The stored {model.__name__} {row.get('id')} is damaged: {error}") from error


def _json(container: Any) -> str | None:
    return to_json(container) if container else None


def _entities(entities: list[EntityRef]) -> str | None:
    return _json([vars(entity) for entity in entities])


def _text(id: UUID | str | None) -> str | None:
    return None if id is None else str(id)
