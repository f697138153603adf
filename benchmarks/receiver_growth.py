"""The receiver's CPU time for one long run, beside that for a run of a tenth of the steps. Both go to SQLite.

The server runs in this process, and the requests are encoded beforehand, so the process's CPU time is the server's.
"""

import json
import statistics
import time

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from reasoning_memory import connect
from reasoning_memory._server.app import team_app
from reasoning_memory._server.receiver.limits import Limits

from .receiver import START, flattened
from .report import at_most

STEPS_AND_BATCHES = ((500, 10), (5000, 512))


def spans_of(steps, trace):
    """In the order in which they end: each model call and its tool, and last the agent."""

    def span(id, start, end, kind, attributes):
        pairs = {"openinference.span.kind": kind, **attributes}
        return Span(
            trace_id=trace.to_bytes(16),
            span_id=id.to_bytes(8),
            parent_span_id=(1).to_bytes(8) if id > 1 else b"",
            start_time_unix_nano=START + start * 10**6,
            end_time_unix_nano=START + end * 10**6,
            attributes=[{"key": key, "value": {"string_value": text}} for key, text in pairs.items() if text],
        )

    for step in range(1, steps + 1):
        at, arguments = 4 * step, json.dumps({"page": step})
        reply = {
            "role": "assistant",
            "tool_calls": [{"id": f"c{step}", "function": {"name": "read", "arguments": arguments}}],
        }
        messages = [*flattened([{"role": "user", "content": "Read it."}], "input"), *flattened([reply], "output")]
        yield span(at, at, at + 1, "LLM", dict(messages))
        tool = {"tool.name": "read", "tool.id": f"c{step}", "input.value": arguments, "output.value": "A page. " * 50}
        yield span(at + 2, at + 2, at + 3, "TOOL", tool)
    yield span(1, 0, 4 * steps + 4, "AGENT", {"input.value": "Read it.", "output.value": "Read."})


async def cpu_seconds(http, store, steps, batch_size, trace):
    spans = list(spans_of(steps, trace))
    batches = [spans[start : start + batch_size] for start in range(0, len(spans), batch_size)]
    requests = [ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": batch}]}]) for batch in batches]
    bodies = [request.SerializeToString() for request in requests]
    started = time.process_time()
    for body in bodies:
        response = await http.post("/v1/traces", content=body, headers={"Content-Type": "application/x-protobuf"})
        assert (response.status_code, response.content) == (200, b""), response.content
    seconds = time.process_time() - started
    [run] = await store.get_session_traces(f"{trace:032x}")
    run = await store.get_trace_with_steps(run.id)
    assert (run.success, sum(call.status == "success" for step in run.steps for call in step.tool_calls)) == (
        True,
        steps,
    )
    return seconds


async def run(data, scratch):
    path, figures, traces = str(scratch / "runs.db"), [], iter(range(1, 100))
    async with (
        connect(path, embedder=None) as store,
        team_app(store, path, None, Limits(store_time=600)) as app,
        httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http,
    ):
        for steps, size in STEPS_AND_BATCHES:
            short = statistics.median(
                [await cpu_seconds(http, store, steps // 10, size, next(traces)) for _ in range(3)]
            )
            long = await cpu_seconds(http, store, steps, size, next(traces))
            work = f"Receiver's CPU: one run of {steps:,} steps, {size} spans a batch"
            figures.append(at_most(work, long, short, f"{steps // 10} steps", 12))
    return figures
