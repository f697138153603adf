"""The same spans by each way in: a file, the receiver and the span processor."""

import json

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import set_span_in_context

from reasoning_memory import connect, connect_sync
from reasoning_memory.formats import import_files, otlp
from reasoning_memory.otel import ReasoningSpanProcessor
from tests.server.support import batch, served


def batch_from(resource, *spans):
    sent = batch(*spans)
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in (resource or {}).items()]
    sent["resourceSpans"][0]["resource"] = {"attributes": attributes}
    return sent


async def by_file(spans, resource=None):
    with open("spans.json", "w") as file:
        json.dump(batch_from(resource, *spans), file)
    async with connect(":memory:", embedder=None) as store:
        assert (await import_files(store, "spans.json")).problems == []
        return [trace async for trace in store.iter_traces()]


async def by_receiver(spans, resource=None):
    async with served(store_time=60) as server:
        for one in spans:
            assert (await server.http.post("/v1/traces", json=batch_from(resource, one))).json() == {}
        return await server.runs()


async def by_processor(spans, resource=None):
    """The spans are given in the order in which they end."""
    given = {span.id: span for span in otlp.spans_of(batch(*spans))}
    with connect_sync(":memory:", embedder=None) as store:
        provider = TracerProvider(resource=Resource(resource or {}), shutdown_on_exit=False)
        provider.add_span_processor(ReasoningSpanProcessor(store))
        live = {}
        for id, span in sorted(given.items(), key=lambda item: (item[1].start, -item[1].end)):
            parent = set_span_in_context(live[span.parent_id]) if span.parent_id in live else None
            live[id] = provider.get_tracer("test").start_span(
                span.name, parent, attributes=span.attributes, start_time=span.start
            )
        for id, span in given.items():
            live[id].end(span.end)
        assert provider.force_flush()
        provider.shutdown()
        return list(store.iter_traces())


on_each_way = pytest.mark.parametrize("way", [by_file, by_receiver, by_processor])
