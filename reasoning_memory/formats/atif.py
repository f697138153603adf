"""The Agent Trajectory Interchange Format: reads v1.x and writes v1.8."""

from importlib.metadata import version
from typing import Any

from .._model.checks import known_id
from .._model.errors import InvalidInputError
from .._model.records import ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus
from .._model.turns import TurnData, closing_messages, own_action, result_text, without_empty
from .._model.values import as_text
from . import _shapes
from ._fields import content_id, malformed, objects_in, parse_time, quoted, split_content
from ._messages.usage import reasoning_in, token_usage
from ._results import end_call, result_value
from ._run import LoggedRun
from ._transcript import Transcript

__all__ = ["read", "write"]

# ATIF has no field for these, so they travel under this key of `extra`.
_OURS = "reasoning_memory"
_TRACE_FIELDS = {"outcome", "success", "error_kind", "metrics", "user_identifier", "started_at", "completed_at"}
_CALL_FIELDS = {"status", "duration_ms", "error"}


def read(record: Any) -> list[ReasoningTrace]:
    """The trajectory, then each embedded sub-agent's as a trace of its own."""
    return [run.trace for run in runs_in(record)]


def runs_in(record: Any) -> list[LoggedRun]:
    with malformed("ATIF trajectory", record, _shapes.ATIF):
        if not record["schema_version"].startswith("ATIF-v1."):
            raise InvalidInputError(f"{quoted(record['schema_version'])} is not supported; ATIF-v1.x is.")
        transcript = Transcript()
        for step in objects_in(record["steps"], "steps"):
            _add(transcript, step)
        extra = dict(record.get("extra") or {})
        ours = {name: value for name, value in extra.pop(_OURS, {}).items() if name in _TRACE_FIELDS}
        if transcript.task is None and transcript.steps:  # The format does not require a user step.
            transcript.task = ""
        trace = transcript.finish(
            known_id(str(record.get("trajectory_id"))) or content_id(record),
            without_empty(model=record["agent"].get("model_name"), agent=record["agent"], extra=extra)
            | without_empty(
                **{name: record.get(name) for name in ("trajectory_id", "notes", "continued_trajectory_ref")}
            ),
            **{"session_id": record.get("session_id") or None, "metrics": record.get("final_metrics"), **ours},
        )
        inherited = {name: record.get(name) for name in ("schema_version", "session_id")}
        children = objects_in(record.get("subagent_trajectories"), "subagent_trajectories")
        run = LoggedRun(trace, warnings=transcript.usage_warnings())
        return [run, *(run for child in children for run in runs_in(inherited | child))]


def _add(transcript: Transcript, step: dict[str, Any]) -> None:
    at = parse_time(step.get("timestamp"))
    results = objects_in((step.get("observation") or {}).get("results"), "observation.results")
    if step["source"] != "agent":
        transcript.say(step["source"], step["message"], at)
        for result in results:
            transcript.say("system", as_text(result.get("content") or result))
        return
    metrics, extra = dict(step.get("metrics") or {}), dict(step.get("extra") or {})
    ours = extra.pop(_OURS, {})
    if ours.get("is_outcome"):
        return
    if step.get("is_copied_context"):  # The work was done in another trajectory, and counts there.
        transcript.say("assistant", step["message"])
        return
    usage = token_usage(
        metrics.pop("prompt_tokens", None),
        metrics.pop("completion_tokens", None),
        cached=metrics.pop("cached_tokens", None),
        reasoning=reasoning_in(metrics["extra"]) if isinstance(metrics.get("extra"), dict) else None,
    )
    added = transcript.assistant(
        step["message"],
        step.get("reasoning_content"),
        at,
        usage=usage,
        metrics=metrics,
        extra=extra,
        model=step.get("model_name"),
    )
    added.action, added.observation = ours.get("action"), ours.get("observation")
    for call in objects_in(step.get("tool_calls"), "tool_calls"):
        transcript.call(call["function_name"], call["arguments"], call["tool_call_id"])
    # Older writers put the flag on a step that has one call.
    step_failed = len(added.tool_calls) == 1 and extra.get("tool_result_is_error")
    unclaimed = []
    for result in results:
        content = result if result.get("content") is None else result["content"]
        failed = step_failed or (result.get("extra") or {}).get("tool_result_is_error")
        status = ToolCallStatus.ERROR if failed else None
        if result.get("source_call_id"):
            transcript.result(content, result["source_call_id"], status=status)
        else:
            unclaimed.append((content, status))
    open_calls = [] if ours else [call for call in added.tool_calls if call.status == ToolCallStatus.PENDING]
    _share_out(transcript, unclaimed, open_calls)
    if len(endings := ours.get("calls", [])) > len(added.tool_calls):
        raise InvalidInputError(f"A step has more `extra.{_OURS}.calls` than `tool_calls`.")
    for position, fields in enumerate(endings):
        known = {name: fields[name] for name in _CALL_FIELDS}
        added.tool_calls[position] = ToolCall.model_validate(vars(added.tool_calls[position]) | known)


def _share_out(transcript: Transcript, results: list[tuple[Any, ToolCallStatus | None]], calls: list[ToolCall]) -> None:
    """Results that name no call go to the step's open calls in order, or else stand for all of them together."""
    if len(results) == len(calls):
        for call, (content, status) in zip(calls, results, strict=True):
            end_call(call, result_value(content), status)
    elif results:
        for content, _ in results:
            transcript.observe(content)
        for call in calls:
            end_call(call, None, next((status for _, status in results if status), None))


def write(trace: ReasoningTrace) -> dict[str, Any]:
    """The ATIF trajectory of a whole trace, ready for `json.dumps`."""
    opening = [{"role": "system", "content": prompt}] if (prompt := trace.metadata.get("system_prompt")) else []
    steps = [*map(_said, opening), {"source": "user", "message": trace.task, "timestamp": trace.started_at.isoformat()}]
    for step in trace.steps:
        steps += [*map(_said, TurnData(step).messages_before), _agent_step(step)]
    # A trace recorded through the store's methods has its answer only as the outcome.
    if trace.outcome and not any(TurnData(step).content is not None for step in trace.steps):
        steps.append({"source": "agent", "message": trace.outcome, "extra": {_OURS: {"is_outcome": True}}})
    steps += map(_said, closing_messages(trace))
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": trace.session_id,
        "trajectory_id": str(trace.id),
        "agent": {"name": "reasoning-memory", "version": version("reasoning-memory")}
        | without_empty(model_name=trace.metadata.get("model")),
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "extra": {_OURS: trace.model_dump(mode="json", include=_TRACE_FIELDS)},
    }


def _said(message: dict[str, Any]) -> dict[str, Any]:
    source = "user" if message["role"] == "user" else "system"
    return {"source": source, "message": split_content(message.get("content"))[0]}


def _agent_step(step: ReasoningStep) -> dict[str, Any]:
    calls = [
        {"tool_call_id": str(call.id), "function_name": call.tool_name, "arguments": call.arguments}
        for call in step.tool_calls
    ]
    ended = [call for call in step.tool_calls if call.status != ToolCallStatus.PENDING]
    results = [{"source_call_id": str(call.id), "content": result_text(call)} for call in ended]
    loose = TurnData(step).loose_results or ([] if calls or not step.observation else [step.observation])
    results += [{"content": as_text(result)} for result in loose]
    usage = TurnData(step).usage
    statuses = [call.model_dump(mode="json", include=_CALL_FIELDS) for call in step.tool_calls]
    return {
        "source": "agent",
        "timestamp": step.created_at.isoformat(),
        "message": split_content(TurnData(step).content)[0] or own_action(step) or "",
    } | without_empty(
        reasoning_content=step.thought,
        tool_calls=calls,
        observation=without_empty(results=results),
        metrics=without_empty(
            **{name: usage.get(name) for name in ("prompt_tokens", "completion_tokens", "cached_tokens")},
            extra=without_empty(reasoning_tokens=usage.get("reasoning_tokens")),
        ),
        extra={_OURS: without_empty(action=step.action, observation=step.observation, calls=statuses)},
    )
