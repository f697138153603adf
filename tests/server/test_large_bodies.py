"""A small body that unpacks into millions of parts is refused before any of them is built."""

import gzip
import re
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.server.support import agent_run, batch, serve_command, served

SIZE = 60 * 1024 * 1024
PROTOBUF, JSON = "application/x-protobuf", "application/json"


def field(number, content):
    length, size = b"", len(content)
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def in_protobuf(*path, item=b""):
    """The last field of the path is repeated."""
    one = field(path[-1], item)
    content = one * (SIZE // len(one))
    for number in reversed(path[:-1]):
        content = field(number, content)
    return PROTOBUF, content


def in_json(*path, item="{}"):
    opening = "".join(f'{{"{name}":[' for name in path)
    return JSON, (opening + f"{item}," * (SIZE // (len(item) + 1)) + item + "]}" * len(path)).encode()


TO_SPANS = ("resourceSpans", "scopeSpans", "spans")
BODIES = {
    "resources": lambda: in_protobuf(1),
    "scopes": lambda: in_protobuf(1, 2),
    "spans": lambda: in_protobuf(1, 2, 2),
    "named spans": lambda: in_protobuf(1, 2, 2, item=field(5, b"a name that is long enough")),
    "attributes": lambda: in_protobuf(1, 2, 2, 9),
    "named attributes": lambda: in_protobuf(1, 2, 2, 9, item=field(1, b"a longer name")),
    "a resource's attributes": lambda: in_protobuf(1, 1, 1),
    "events": lambda: in_protobuf(1, 2, 2, 11),
    "links": lambda: in_protobuf(1, 2, 2, 13),
    "an array's items": lambda: in_protobuf(1, 2, 2, 9, 2, 5, 1),
    "JSON resources": lambda: in_json("resourceSpans"),
    "JSON spans": lambda: in_json(*TO_SPANS),
    "JSON named spans": lambda: in_json(
        *TO_SPANS,
        item='{"name":"a name, with \\"quotes\\" and {brackets}, long enough to pass for a real one"}',
    ),
    "JSON events": lambda: in_json(*TO_SPANS, "events"),
    "JSON texts": lambda: in_json("unknown", item='""'),
}


def size_of(process, what):
    return 1024 * int(re.search(rf"{what}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


@pytest.mark.skipif(sys.platform != "linux", reason="It caps another process's memory, which only Linux can.")
@pytest.mark.slow
def test_bodies_of_countless_parts_are_refused_under_a_cap_on_memory():
    with (
        serve_command() as (process, address),
        httpx.Client(base_url=address, timeout=120, trust_env=False) as http,
        ThreadPoolExecutor(1) as other_sender,
    ):
        http.post("/v1/traces", json=batch(*agent_run())).raise_for_status()
        before, cap = size_of(process, "VmRSS"), size_of(process, "VmData") + 5 * SIZE
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (cap, cap))
        for trace, (name, make) in enumerate(BODIES.items(), 2):
            media_type, body = make()
            headers, packed = {"Content-Type": media_type, "Content-Encoding": "gzip"}, gzip.compress(body, 1)
            other = other_sender.submit(http.post, "/v1/traces", json=batch(*agent_run(trace)))
            response = http.post("/v1/traces", content=packed, headers=headers)
            assert (response.status_code, other.result().status_code) == (413, 200), name
        assert size_of(process, "VmHWM") - before < 5 * SIZE


async def test_text_that_looks_like_parts_and_an_embeddings_numbers_are_not_counted():
    spans = agent_run(found='\\"{[{[{[{},' * 5000 + "\\")
    numbers = {"key": "embedding.vector", "value": {"array_value": {"values": [{"double_value": 0.5}] * 5000}}}
    ids = {"trace_id": b"t" * 16, "span_id": b"s" * 8, "start_time_unix_nano": 1, "end_time_unix_nano": 2}
    embedding = ExportTraceServiceRequest(
        resource_spans=[{"scope_spans": [{"spans": [{**ids, "attributes": [numbers]}]}]}]
    )
    async with served(request_spans=4, request_parts=1000) as server:
        assert await server.send(*spans) is None
        response = await server.http.post(
            "/v1/traces", content=embedding.SerializeToString(), headers={"Content-Type": PROTOBUF}
        )
        assert (response.status_code, response.content) == (200, b"")
