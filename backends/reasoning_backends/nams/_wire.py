"""Steps and calls as the service's flat routes spell them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any
from uuid import NAMESPACE_URL, UUID, uuid5

from reasoning_memory import ReasoningStep, ReasoningTrace, StorageError, ToolCall, ToolCallStatus
from reasoning_memory.backend import calls_of, from_json, known_id, storable, to_json

from ._http import Json

_OLD_STATUSES = {"completed": "success", "failed": "failure"}


def step_body(step: ReasoningStep) -> Json:
    # The service requires the first two, so a space stands for none.
    body = {"reasoning": step.thought or " ", "actionTaken": step.action or " "}
    return body if step.observation is None else {**body, "result": step.observation}


def call_body(call: ToolCall) -> Json:
    body = {
        "toolName": call.tool_name,
        "input": to_json(call.arguments),
        "output": None if call.result is None else to_json(call.result),
        "status": call.status.value,
        "durationMs": call.duration_ms,
    }
    return {name: value for name, value in body.items() if value is not None}


def same_step(remote: Json, body: Json) -> bool:
    return _same(remote, body, ("reasoning", "actionTaken", "result"))


def same_call(remote: Json, body: Json) -> bool:
    return _same(remote, body, ("toolName", "input", "output", "status", "durationMs"))


def _same(remote: Json, body: Json, names: tuple[str, ...]) -> bool:
    # An unset field may read back absent, null, empty or zero.
    return all((remote.get(name) or None) == (body.get(name) or None) for name in names)


def as_uuid(remote_id: str) -> UUID:
    """The service's ids are UUIDs in practice, but its schema only says text."""
    return known_id(remote_id) or uuid5(NAMESPACE_URL, f"nams:{remote_id}")


class Conversation:
    """One reading of a conversation's steps and calls, oldest first."""

    def __init__(self, body: Json) -> None:
        with expected_shape():
            self.steps: list[Json] = sorted(body.get("steps") or [], key=created)
            self.calls: defaultdict[str, list[Json]] = defaultdict(list)
            for call in sorted(body.get("toolCalls") or [], key=created):
                self.calls[call.get("stepId", "")].append(call)
            self.ids: set[str] = {row["id"] for rows in (self.steps, *self.calls.values()) for row in rows}

    def step(self, remote: Json, trace_id: UUID, number: int) -> ReasoningStep:
        step_id = as_uuid(remote["id"])
        with expected_shape():
            return ReasoningStep(
                id=step_id,
                trace_id=trace_id,
                step_number=number,
                thought=_text(remote.get("reasoning")),
                action=_text(remote.get("actionTaken")),
                observation=storable(remote.get("result") or None),
                created_at=created(remote),
                tool_calls=[read_call(call, step_id) for call in self.calls[remote["id"]]],
            )


def read_call(remote: Json, step_id: UUID) -> ToolCall:
    arguments = _value(remote.get("input"))
    status = remote.get("status") or "success"
    with expected_shape():
        return ToolCall(
            id=as_uuid(remote["id"]),
            step_id=step_id,
            tool_name=remote["toolName"],
            arguments=arguments if isinstance(arguments, dict) else {} if arguments is None else {"input": arguments},
            result=_value(remote.get("output")),
            status=ToolCallStatus(_OLD_STATUSES.get(status, status)),
            duration_ms=remote.get("durationMs"),
            created_at=created(remote),
        )


def created(remote: Json) -> datetime:
    # Parsed, because the service drops trailing zeros and text order would be wrong.
    with expected_shape():
        return datetime.fromisoformat(remote["createdAt"])


@contextmanager
def expected_shape() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise StorageError(f"NAMS sent a reply of an unexpected shape: {error!r}") from error


def _text(text: str | None) -> Any:
    return None if text in (None, "", " ") else storable(text)


def _value(text: str | None) -> Any:
    """Other clients send a text result as it is."""
    try:
        return storable(from_json(text)) if text else None
    except (ValueError, RecursionError):
        return storable(text)


def lost_fields(trace: ReasoningTrace) -> set[str]:
    """What the service alone cannot give back."""
    kept = {
        "trace": {"session_id", "steps", "steps_omitted", "generate_embedding"},
        "step": {"trace_id", "step_number", "thought", "action", "observation", "tool_calls", "generate_embedding"},
        "call": {"step_id", "tool_name", "arguments", "result", "status", "duration_ms"},
    }
    rows: dict[str, list[Any]] = {"trace": [trace], "step": trace.steps, "call": calls_of(trace)}
    private = {
        f"{kind}.generate_embedding" for kind in ("trace", "step") for row in rows[kind] if not row.generate_embedding
    }
    return private | {
        f"{kind}.{name}"
        for kind in rows
        for row in rows[kind]
        for name, value in vars(row).items()
        if name not in kept[kind] and value not in (None, [], {})
    }
