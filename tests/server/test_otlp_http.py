"""The receiver as exporters meet it."""

import asyncio
import gzip
import json
import os
import sqlite3
import subprocess
from contextlib import closing

import httpx
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import StatusCode

from tests.formats.spans.support import calls_by_step, model, openinference, tool
from tests.server.support import BEARER, TOKEN, agent_run, batch, serve_command, served, span
from tests.support.examples import ROOT, everything

JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
ZIPPED = JSON | {"Content-Encoding": "gzip"}


def export_a_run(compression):
    """It is told where to send by the environment alone."""
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(compression=compression)))
    tracer = provider.get_tracer("test")
    extras = {"attempt": 2, "share": 0.5, "is_test": True, "tag.tags": ["a", "b"], "raw.bytes": b"\xff"}
    with tracer.start_as_current_span("agent", attributes=openinference("AGENT", "Find it.", "Nej, 没有.") | extras):
        tracer.start_span("chat", attributes=model(calls=[("c1", "search", {"q": "Oslo"})])).end()
        with tracer.start_span("search", attributes=tool("search", {"q": "Oslo"}, None, "c1")) as search:
            search.record_exception(TimeoutError("too slow"))
            search.set_status(StatusCode.ERROR)
    provider.shutdown()


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
async def test_the_python_exporter(compression, monkeypatch):
    async with served(token=TOKEN) as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.address)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization=Bearer%20{TOKEN}")
        await asyncio.to_thread(export_a_run, compression)
        [run] = await server.runs()
    assert (run.task, run.outcome, run.steps[0].tool_calls[0].error) == ("Find it.", "Nej, 没有.", "too slow")
    assert run.metadata.items() >= {"attempt": 2, "share": 0.5, "is_test": True, "tags": ["a", "b"]}.items()


@pytest.mark.node
async def test_nodes_exporters():
    """`make test-node` installs them."""
    async with served(token=TOKEN) as server:
        settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.address, "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
        settings["OTEL_EXPORTER_OTLP_HEADERS"] = f"Authorization=Bearer%20{TOKEN}"
        script = ["node", ROOT / "tests/server/node/export.mjs"]
        await asyncio.to_thread(subprocess.run, script, env=os.environ | settings, check=True)
        runs = await server.runs()
    assert [(run.session_id, run.task, run.success) for run in runs] == [
        (encoding, "Weather in Tromsø?", True) for encoding in ("json", "protobuf")
    ]
    for run in runs:
        assert calls_by_step(run) == [[("forecast", {"city": "Tromsø"}, "success", "Snow")], []]
        assert run.steps[0].metadata["usage"] == {"prompt_tokens": 12, "completion_tokens": 5}


async def test_requests_that_are_refused_whole():
    good = json.dumps(batch(*agent_run())).encode()
    cases = [
        (b"{", JSON, 400, "not valid JSON"),
        (b"[" * 5000, JSON, 400, "not valid JSON"),
        (b"[]", JSON, 400, "JSON object"),
        (b'{"resourceSpans": [{"scopeSpans": 3}]}', JSON, 400, "scopeSpans"),
        (good, ZIPPED, 400, "not valid gzip"),
        (gzip.compress(good)[:-9], ZIPPED, 400, "not valid gzip"),
        (good + b" " * 10_000, JSON, 413, "10,000 bytes"),
        (gzip.compress(good + b" " * 10_000), ZIPPED, 413, "10,000 bytes"),
        (json.dumps(batch(*[{}] * 11)), JSON, 413, "10 spans"),
        (good, {"Content-Type": "text/plain"}, 415, "Content-Type"),
        (good, JSON | {"Content-Encoding": "br"}, 415, "gzip"),
    ]
    async with served(request_size=10_000, request_spans=10) as server:
        for body, headers, status, reason in cases:
            response = await server.http.post("/v1/traces", content=body, headers=headers)
            assert (response.status_code, reason in response.json()["message"]) == (status, True), response.text
        response = await server.http.post("/v1/traces", content=b"\xff\xff", headers=PROTOBUF)
        assert (response.status_code, response.headers["content-type"]) == (400, PROTOBUF["Content-Type"])
        assert "protobuf" in Status.FromString(response.content).message
        assert (await server.http.get("/v1/traces")).status_code == 405
        assert "OTEL_METRICS_EXPORTER" in (await server.http.post("/v1/metrics", json={})).json()["message"]
        assert await server.runs() == []


async def test_empty_and_partly_bad_requests():
    bad = [span(0, None, 1, 2, {}), span(7, None, 1, 2, {}) | {"traceId": "abc"}, {"name": "no ids"}]
    bad.append(span(8, None, 1, 2, {}) | {"endTimeUnixNano": "1" + "0" * 30})
    spans = [one | {"aFieldOfTheFuture": 1} for one in agent_run(found="half an emoji: \ud83d")]
    async with served() as server:
        empty = await server.http.post("/v1/traces", content=b"", headers=PROTOBUF)
        assert (empty.status_code, empty.content) == (200, b"")
        assert (await server.http.post("/v1/traces", json={})).json() == {}

        response = await server.http.post("/v1/traces", content=json.dumps(batch(*bad, *spans)), headers=JSON)
        assert (response.status_code, response.json()["partialSuccess"]["rejectedSpans"]) == (200, "4")
        assert [run.success for run in await server.runs()] == [True]

        request = service.ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{"name": "bare"}]}]}])
        response = await server.http.post("/v1/traces", content=request.SerializeToString(), headers=PROTOBUF)
        partly = service.ExportTraceServiceResponse.FromString(response.content).partial_success
        assert (partly.rejected_spans, "trace id" in partly.error_message) == (1, True)


@pytest.mark.slow
async def test_a_locked_store_gives_503_and_the_exporter_gets_through_afterwards(monkeypatch, caplog):
    async with served(store_time=0.2) as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.address)
        with closing(sqlite3.connect("runs.db")) as db:
            db.execute("BEGIN IMMEDIATE")
            exporting = asyncio.create_task(asyncio.to_thread(export_a_run, Compression.Gzip))
            while "answered with 503" not in caplog.text:
                await asyncio.sleep(0.02)
            response = await server.http.post("/v1/traces", json=batch(*agent_run()))
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
            assert (await server.http.get("/health")).status_code == 200
        await exporting
        assert [run.outcome for run in await server.runs()] == ["Nej, 没有."]


@pytest.mark.slow
async def test_an_overloaded_server_gives_503_until_a_stalled_upload_is_cut_off():
    async with served(size_in_flight=10_000, upload_time=1) as server:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.http.base_url.port)
        with closing(writer):
            head = "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            writer.write(f"{head}Content-Length: 9999\r\n\r\n{' ' * 9000}".encode())
            await server.http.get("/health")
            response = await server.http.post("/v1/traces", json=batch(*agent_run()))
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
            assert b"408" in await reader.readline()
        assert await server.send(*agent_run()) is None


@pytest.mark.slow
async def test_an_unfinished_run_survives_kill_9():
    def send(address, spans):
        httpx.post(f"{address}/v1/traces", json=batch(*spans), headers=BEARER, trust_env=False).raise_for_status()

    spans = agent_run(found="seat 12A, password=hunter2hunter2")
    with serve_command("--redact", token=TOKEN) as (process, address):
        send(address, spans[:2])
        process.kill()
    with serve_command("--redact", token=TOKEN) as (process, address):
        send(address, spans[2:])
        assert httpx.get(address, headers={"Authorization": f"Bearer {TOKEN}x"}, trust_env=False).status_code == 401
        process.terminate()
        printed = process.stdout.read()
    [run] = await everything("runs.db")
    assert calls_by_step(run) == [[("search", {"q": "Oslo"}, "success", "seat 12A, password=[REDACTED]")], []]
    assert (run.success, run.steps[0].tool_calls[0].duration_ms, process.returncode) == (True, 10, 0)
    with open("server.log") as log:
        assert log.read() == "" and TOKEN not in printed
