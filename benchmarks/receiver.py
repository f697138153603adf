"""Eight senders replay the airline runs as OTLP, into `reasoning-memory serve` and into Phoenix, both on SQLite.

Both get the same bytes, and the clock stops when the database has everything. Neither makes vectors. Phoenix needs an
environment of its own: BENCH_PHOENIX_PYTHON names its interpreter.
"""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from reasoning_memory import connect

from .report import at_most, faster

SENDERS = 8
RUNS_IN_A_ROUND = 100
# Less than two runs, so that most batches end in the middle of one.
SPANS_IN_A_BATCH = 32
START = 1_790_000_000 * 10**9

# Its gRPC receiver listens on every interface whatever the host is set to, so that is kept from starting.
PHOENIX = """
from phoenix.server.grpc_server import GrpcServer
async def stay_off(self): pass
GrpcServer.__aenter__ = stay_off
from phoenix.server.main import main
main()
"""
PHOENIX_SETTINGS = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


def flattened(messages, direction):
    """As OpenInference has a model call's messages."""
    for number, message in enumerate(messages):
        prefix = f"llm.{direction}_messages.{number}.message"
        yield from ((f"{prefix}.{name}", message.get(name)) for name in ("role", "content", "tool_call_id"))
        for position, call in enumerate(message.get("tool_calls") or []):
            yield f"{prefix}.tool_calls.{position}.tool_call.id", call["id"]
            for name in ("name", "arguments"):
                yield f"{prefix}.tool_calls.{position}.tool_call.function.{name}", call["function"][name]


def spans_of(messages, number):
    """In the order in which they end: a model call with its whole prompt for each reply, its tools, and the agent."""

    def span(id, start, end, kind, attributes):
        pairs = {"openinference.span.kind": kind, **attributes}
        return Span(
            trace_id=number.to_bytes(16),
            span_id=(number * 1000 + id).to_bytes(8),
            parent_span_id=(number * 1000).to_bytes(8) if id else b"",
            name=attributes.get("tool.name", kind.lower()),
            start_time_unix_nano=START + (number * 1000 + start) * 10**9,
            end_time_unix_nano=START + (number * 1000 + end) * 10**9 - 1000,
            attributes=[{"key": key, "value": {"string_value": text}} for key, text in pairs.items() if text],
        )

    calls = {}
    for at, message in enumerate(messages, 1):
        if message["role"] == "assistant":
            calls |= {call["id"]: call["function"] for call in message.get("tool_calls") or []}
            content = dict([*flattened(messages[: at - 1], "input"), *flattened([message], "output")])
            yield span(at, at, at + 1, "LLM", {"llm.model_name": "gpt-4o", **content})
        elif message["role"] == "tool":
            call = calls[message["tool_call_id"]]
            tool = {"tool.name": call["name"], "tool.id": message["tool_call_id"], "input.value": call["arguments"]}
            yield span(at, at, at + 1, "TOOL", tool | {"output.value": message["content"]})
    task = next(message["content"] for message in messages if message["role"] == "user")
    yield span(0, 0, len(messages) + 2, "AGENT", {"input.value": task, "output.value": "The conversation ended."})


class Load:
    """Each sender's requests, encoded beforehand."""

    def __init__(self, conversations, first_number):
        runs = [list(spans_of(messages, number)) for number, messages in enumerate(conversations, first_number)]
        self.spans = sum(map(len, runs))
        self.requests = []
        for sender in range(SENDERS):
            spans = [span for run in runs[sender::SENDERS] for span in run]
            batches = [spans[start : start + SPANS_IN_A_BATCH] for start in range(0, len(spans), SPANS_IN_A_BATCH)]
            requests = (ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": b}]}]) for b in batches)
            self.requests.append([request.SerializeToString() for request in requests])

    def send(self, port):
        def send_all(requests):
            headers = {"Content-Type": "application/x-protobuf"}
            with httpx.Client(headers=headers, timeout=120, trust_env=False, verify=False) as http:
                for body in requests:
                    while (
                        response := http.post(f"http://127.0.0.1:{port}/v1/traces", content=body)
                    ).status_code == 503:
                        time.sleep(1)
                    assert (response.status_code, response.content) == (200, b""), response.content

        with ThreadPoolExecutor(SENDERS) as senders:
            list(senders.map(send_all, self.requests))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(arguments, port, settings, log):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "PHOENIX_"))}
    environment.pop("REASONING_MEMORY_TOKEN", None)
    with (
        log.open("w") as file,
        subprocess.Popen(arguments, env=environment | settings, stdout=file, stderr=file) as server,
    ):
        try:
            while True:
                assert server.poll() is None, log.read_text()
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


@contextmanager
def phoenix(scratch):
    """Gives a function that stores a load. Phoenix answers before it has written, so its table is watched."""
    port, sent = free_port(), 0

    def store(load):
        nonlocal sent
        load.send(port)
        sent += load.spans
        deadline = time.monotonic() + 600
        with closing(sqlite3.connect(scratch / "phoenix.db", timeout=60)) as db:
            while (stored := db.execute("SELECT count(*) FROM spans").fetchone()[0]) < sent:
                assert time.monotonic() < deadline, f"Phoenix stored {stored} of {sent} spans."
                time.sleep(0.1)

    settings = PHOENIX_SETTINGS | {"PHOENIX_PORT": str(port), "PHOENIX_WORKING_DIR": str(scratch)}
    with running([os.environ["BENCH_PHOENIX_PYTHON"], "-c", PHOENIX, "serve"], port, settings, scratch / "phoenix.log"):
        yield store


@contextmanager
def ours(path, *options):
    """Likewise. Its answer means that it has written."""
    port = free_port()
    command = [Path(sys.executable).with_name("reasoning-memory"), "serve", "--store", path, "--port", str(port)]
    with running([*command, "--embedder", "none", *options], port, {}, path.with_suffix(".log")):
        yield lambda load: load.send(port)


async def check_nothing_is_lost(path, conversations):
    """Each run has ended, and has a step for each reply and a timed call for each result."""
    async with connect(path, embedder=None) as store:
        runs = [run async for run in store.iter_traces()]
    for run, messages in zip(runs, conversations, strict=True):
        roles = [message["role"] for message in messages]
        calls = [call for step in run.steps for call in step.tool_calls if call.duration_ms]
        assert (run.success, len(run.steps), len(calls)) == (True, roles.count("assistant"), roles.count("tool"))


async def run(data, scratch):
    if "BENCH_PHOENIX_PYTHON" not in os.environ:
        sys.exit("Set BENCH_PHOENIX_PYTHON to a Python that has arize-phoenix. `make bench` does that.")
    records = json.loads((data.folder / "tau-bench/gpt-4o-airline.json").read_bytes())
    conversations = [record["traj"] for record in records]
    first = conversations[:SENDERS]
    warm_up = Load(first, 1)
    loads = [
        Load(conversations[start : start + RUNS_IN_A_ROUND], len(first) + 1 + start)
        for start in range(0, len(conversations), RUNS_IN_A_ROUND)
    ]
    seconds = Counter()
    with (
        ours(scratch / "plain.db") as plain,
        ours(scratch / "redacted.db", "--redact") as redacting,
        phoenix(scratch) as theirs,
    ):
        # They take turns, so that whatever else the machine does falls on all three.
        for load in (warm_up, *loads):
            for store in (plain, redacting, theirs):
                started = time.perf_counter()
                store(load)
                if load is not warm_up:
                    seconds[store] += time.perf_counter() - started
    for name in ("plain.db", "redacted.db"):
        await check_nothing_is_lost(scratch / name, first + conversations)
    spans = sum(load.spans for load in loads)

    def rate(seconds):
        return f"{spans / seconds:,.0f} spans/s"

    work = f"OTLP receiver: {SENDERS} senders, {spans:,} spans"
    return [
        faster(work, seconds[plain], seconds[theirs], "Phoenix", 3, rate),
        faster(f"{work}, with --redact", seconds[redacting], seconds[theirs], "Phoenix", 3, rate),
        at_most("its time beside no redaction", seconds[redacting], seconds[plain], "without", 1.33, rate),
    ]
