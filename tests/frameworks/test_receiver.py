"""Real frameworks' spans through the Python exporter and the server."""

import asyncio

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.formats.spans.support import calls_by_step
from tests.frameworks.drivers import LangChain, LangChainOpenLLMetry, OpenAIAgents, PydanticAI
from tests.frameworks.model_server import calling
from tests.server.support import served

pytestmark = pytest.mark.xdist_group("frameworks")


@pytest.mark.parametrize("driver", [LangChain, LangChainOpenLLMetry, OpenAIAgents, PydanticAI])
@pytest.mark.slow
async def test_a_span_at_a_time_gives_what_the_processor_stores(driver, record):
    recording, ended = record(driver), InMemorySpanExporter()
    recording.provider.add_span_processor(SimpleSpanProcessor(ended))
    recording.model.will_say(calling("ask_pilot", input="Is it safe?"), calling("tide", port="Oban"), "Yes.", "Sail.")
    await recording.framework.run(recording.framework.agent_with_helper(), "May I sail?")
    expected = recording.only_trace()

    async with served() as server:
        exporter = OTLPSpanExporter(f"{server.address}/v1/traces")
        for span in ended.get_finished_spans():
            assert await asyncio.to_thread(exporter.export, [span]) is SpanExportResult.SUCCESS
        exporter.shutdown()
        [run] = await server.runs()
    assert (run.task, run.success, run.outcome, len(calls_by_step(run))) == ("May I sail?", True, "Sail.", 4)
    assert run == expected
