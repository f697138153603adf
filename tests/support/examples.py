"""Traces, an embedder and a way to run commands, for any test."""

import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

from reasoning_memory import EntityRef, ReasoningStep, ReasoningTrace, ToolCall, connect
from reasoning_memory.testing._support import START, AngleEmbedder, made

__all__ = ["START", "AngleEmbedder", "made"]

ROOT = Path(__file__).parents[2]


def rich_trace(number):
    """Every field is set. The stored samples in `tests/samples` hold these, so they must not change."""
    id, at = uuid5(NAMESPACE_URL, f"sample {number}"), START + timedelta(minutes=number, microseconds=123_456)
    step_ids = [uuid5(id, str(position)) for position in range(2)]
    calls = [
        ToolCall(
            id=uuid5(id, status),
            step_id=step_ids[0],
            tool_name=name,
            arguments={"q": {"nested": [None, 1.5]}},
            result=result,
            status=status,
            duration_ms=duration_ms,
            error=None if status == "success" else "it broke",
            message_id=uuid5(id, "message"),
            touched_entities=[EntityRef(name="Oslo", type="CITY")],
            created_at=at,
            metadata={"call_id": status},
        )
        for name, status, result, duration_ms in (("search", "success", [], 12), ("book", "error", "a\x00中文", None))
    ]
    first = {"thought": f"@{number} think", "action": "act", "observation": "see", "metadata": {"content": "said"}}
    return ReasoningTrace(
        id=id,
        session_id=f"session {number % 2}",
        task=f"@{number} task",
        steps=[
            ReasoningStep(id=step_ids[0], trace_id=id, step_number=1, tool_calls=calls, created_at=at, **first),
            ReasoningStep(id=step_ids[1], trace_id=id, step_number=2, created_at=at),
        ],
        outcome="done",
        success=(True, False, None)[number % 3],
        error_kind="kind",
        metrics={"cost": 0.5},
        user_identifier="user",
        triggered_by_message_id="message-1",
        related_entities=[EntityRef(id="e1")],
        started_at=at,
        completed_at=at + timedelta(seconds=1),
        metadata={"model": "m"},
    )


async def fill(url, traces, embedder=None):
    async with connect(url, embedder=embedder) as store:
        await store.put_traces(traces)


async def everything(url):
    async with connect(url, embedder=None) as store:
        return [trace async for trace in store.iter_traces()]


def program(name):
    return str(Path(sys.executable).with_name(name))


def command(*arguments, name="reasoning-memory", status=0, input="", **options):
    done = subprocess.run([program(name), *map(str, arguments)], input=input, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def python(code, *arguments):
    """The command line that runs `code` with the tests importable."""
    return [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{code}", *map(str, arguments)]


def output_of(code, *arguments, **options):
    done = subprocess.run(python(code, *arguments), capture_output=True, text=True, timeout=180, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
