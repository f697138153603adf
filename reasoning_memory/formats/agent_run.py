"""The JSON that `AgentRun.save` writes, ours or nemotron-think's."""

from typing import Any

from .._model.checks import known_id
from .._model.errors import InvalidInputError
from .._model.records import ReasoningTrace, ToolCall
from .._model.turns import without_empty
from . import _shapes
from ._fields import content_id, malformed, objects_in, parse_time
from ._messages.usage import read_whole_usage
from ._transcript import Transcript

__all__ = ["read"]


def read(record: Any) -> list[ReasoningTrace]:
    """A file with no `success` field has an unknown outcome."""
    with malformed("saved agent run", record, _shapes.SAVED_RUN):
        transcript = Transcript()
        transcript.say("user", record["task"], parse_time(record.get("created_at")))
        for step in objects_in(record["steps"], "steps"):
            at = parse_time(step.get("timestamp"))
            kept = {"usage": read_whole_usage(step.get("usage")), "signed_reasoning": step.get("signed_reasoning")}
            added = transcript.assistant(step.get("content"), step.get("reasoning"), at, **kept)
            for call in objects_in(step.get("tool_calls"), "tool_calls"):
                transcript.call(call["function"]["name"], call["function"].get("arguments"), call.get("id"))
            for result in objects_in(step.get("tool_results"), "tool_results"):
                transcript.result(result.get("content"), result.get("tool_call_id"))
            if len(outcomes := objects_in(step.get("tool_outcomes"), "tool_outcomes")) > len(added.tool_calls):
                raise InvalidInputError("A step has more `tool_outcomes` than `tool_calls`.")
            for position, outcome in enumerate(outcomes):
                added.tool_calls[position] = ToolCall.model_validate(vars(added.tool_calls[position]) | outcome)
        trace = transcript.finish(
            known_id(str(record.get("trace_id"))) or content_id(record),
            (record.get("metadata") or {})
            | without_empty(**{name: record.get(name) for name in ("model", "config", "system_prompt", "recalled")})
            | without_empty(recovered=record.get("recovered") or None),
            outcome=record.get("final_answer") or record.get("error") or None,
            **{name: record.get(name) for name in ("session_id", "user_identifier", "success", "error_kind")},
        )
        return [trace]
