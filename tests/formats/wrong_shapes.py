"""A small record of each format, and every way to give one of its fields another shape."""

from reasoning_memory.formats import jsonl
from tests.support.examples import rich_trace

from . import test_chat, test_claude_code, test_codex, test_codex_scripts, test_dialects, test_token_counts
from .spans import test_tracing_tools as tracing
from .test_atif import agent_step, trajectory

OTHER_VALUES = (None, 5, "x", ["x"], [{"a": 1}], {"a": 1})


def otlp():
    def text(key, value):
        return {"key": key, "value": {"stringValue": value}}

    attributes = [
        text("openinference.span.kind", "AGENT"),
        text("input.value", "Hi"),
        {"key": "n", "value": {"intValue": "1"}},
        {"key": "tag.tags", "value": {"arrayValue": {"values": [{"stringValue": "a"}]}}},
        {"key": "more", "value": {"kvlistValue": {"values": [text("a", "b")]}}},
    ]
    span = {"traceId": "0a", "spanId": "0b", "parentSpanId": "", "startTimeUnixNano": "1", "endTimeUnixNano": "2"}
    span |= {"attributes": attributes, "status": {"code": 1}, "events": [{"name": "e"}], "droppedAttributesCount": 0}
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "s"}, "spans": [span]}]}]}


def saved_run():
    step = {
        "content": "On it.",
        "timestamp": 1,
        "usage": {"prompt_tokens": 1},
        "tool_calls": [{"id": "a", "function": {"name": "ls", "arguments": "{}"}}],
        "tool_results": [{"tool_call_id": "a", "content": "a.txt"}],
        "tool_outcomes": [{"status": "success"}],
    }
    return {"task": "List.", "steps": [step], "final_answer": "Done.", "metadata": {"a": 1}, "session_id": "s"}


def atif():
    ours = {"reasoning_memory": {"calls": [{"status": "success", "duration_ms": 1, "error": None}], "action": "a"}}
    results = [{"source_call_id": "a", "content": "ok", "extra": {"b": 1}}]
    step = agent_step("On it.", "a", metrics={"prompt_tokens": 1}, extra=ours) | {"observation": {"results": results}}
    return trajectory(step, extra={"reasoning_memory": {"success": True}}, subagent_trajectories=[trajectory()])


def records():
    flat_span = {"context": {"trace_id": "0a", "span_id": "0b"}, "parent_id": None, "start_time": 1, "end_time": 2}
    feedback = [{"name": "ok", "feedback": {"value": True}, "span_id": "0a"}]
    return {
        **test_dialects.CONVERSATIONS,
        **{f"{name} with usage": lines for name, lines in test_token_counts.logs().items()},
        "chat": {"id": 1, "messages": test_chat.MESSAGES, "metadata": {}, "reward": 1, "success": True},
        "Claude Code": test_claude_code.SESSION[:8],
        "Codex": test_codex.ROLLOUT[:14],
        "Codex scripts": test_codex_scripts.ROLLOUT[:7],
        "Langfuse": tracing.langfuse_download([{"name": "ok", "dataType": "BOOLEAN", "value": 1}], tracing.RUN[:2]),
        "LangSmith": tracing.langsmith_runs(feedback_stats={"ok": {"avg": 1}}, tags=["a"])[:3],
        "MLflow": tracing.mlflow_trace(assessments=feedback),
        "OTLP": otlp(),
        "flat span": flat_span | {"attributes": {"openinference.span.kind": "AGENT", "input.value": "Hi"}},
        "ATIF": atif(),
        "saved run": saved_run(),
        "export": jsonl.write(rich_trace(0).model_copy(update={"steps": []})),
    }


def reshaped(value, path=()):
    """Each copy of `value` that has one field of another shape, with the path to that field."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        here = [((*path, key), other) for other in OTHER_VALUES if other != value[key]]
        for place, changed in [*here, *reshaped(value[key], (*path, key))]:
            copy = value.copy()
            copy[key] = changed
            yield place, copy
