"""What is read from spans and their resource, by each way in."""

import asyncio
import json

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from reasoning_memory import connect
from reasoning_memory._redaction.redactor import Redactor
from reasoning_memory.formats import import_files, otlp
from tests.formats.spans.support import calls_by_step, model, openinference
from tests.server.support import agent_run, batch, on_disk, served, span, until
from tests.server.test_receiver import nothing_waits
from tests.server.ways_in import batch_from, on_each_way

AGENT = openinference("AGENT", "Find it.", "Found.")
SERVICE = {"service.name": "desk", "deployment.environment.name": "staging"}
RESOURCE = SERVICE | {"user.id": "ann", "session.id": "s", "reasoning_memory.scope": "travel", "process.command": "a"}


def labels(run):
    return run.user_identifier, run.session_id, run.metadata.get("scope")


@on_each_way
async def test_the_resource_gives_what_the_spans_do_not(way):
    [run] = await way(agent_run(), RESOURCE)
    assert labels(run) == ("ann", "s", "travel") and run.metadata.items() >= SERVICE.items()
    assert "process.command" not in run.metadata and len(bytes.fromhex(run.metadata["otel_trace_id"])) == 16


@on_each_way
@pytest.mark.parametrize(
    "scope", [{"scope": "own"}, {"reasoning_memory.scope": "own"}, {"metadata": '{"scope": "own"}'}]
)
async def test_a_span_around_the_run_goes_before_the_resource(way, scope):
    request = span(99, None, 0, 100, {"user.id": "bob", "session.id": "t"} | scope)
    [run] = await way([*agent_run(parent=99), request], RESOURCE)
    assert labels(run) == ("bob", "t", "own")


async def test_a_span_that_comes_after_the_timeout_goes_before_the_resource():
    *calls, _ = agent_run()
    ending = span(1, None, 5, 70, AGENT | {"user.id": "bob", "session.id": "t", "scope": "own"})
    async with served(run_timeout=0.1) as server:
        await server.http.post("/v1/traces", json=batch_from(RESOURCE, *calls))
        await until(nothing_waits)
        await server.http.post("/v1/traces", json=batch_from(RESOURCE, ending))
        assert [labels(run) for run in await server.runs()] == [("bob", "t", "own")]


def test_calls_from_two_users_programs_are_two_runs():
    calls = {user: span(id, 1, id, id + 1, model("Found.")) for id, user in enumerate(("ann", "bob"), 2)}
    runs = otlp.read([batch_from({"user.id": user}, call) for user, call in calls.items()])
    assert [run.user_identifier for run in runs] == ["ann", "bob"]


async def test_the_resource_comes_through_protobuf_and_is_redacted():
    def export(address):
        provider = TracerProvider(
            resource=Resource.create(RESOURCE | {"db.password": "hunter2"}), shutdown_on_exit=False
        )
        provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{address}/v1/traces")))
        provider.get_tracer("test").start_span("agent", attributes=AGENT).end()
        provider.shutdown()

    async with served(redact="secrets") as server:
        await asyncio.to_thread(export, server.address)
        [run] = await server.runs()
        assert (labels(run), run.metadata["service.name"]) == (("ann", "s", "travel"), "desk")
        assert b"hunter2" not in on_disk()


@pytest.mark.parametrize(
    ("cached", "reasoning", "dialect"),
    [
        ("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.reasoning.output_tokens", {}),
        ("gen_ai.usage.cache_read_input_tokens", "llm.usage.reasoning_tokens", {}),
        ("gen_ai.usage.details.cache_read_tokens", "gen_ai.usage.details.reasoning_tokens", {}),
        ("llm.token_count.prompt_details.cache_read", "llm.token_count.completion_details.reasoning", {}),
        ("ai.usage.cachedInputTokens", "ai.usage.reasoningTokens", {"ai.operationId": "ai.generateText.doGenerate"}),
    ],
)
def test_cached_and_reasoning_tokens_are_kept(cached, reasoning, dialect):
    counts = {"gen_ai.usage.input_tokens": "9", "gen_ai.usage.output_tokens": "5", cached: "7", reasoning: "3"}
    [run] = otlp.read(batch(span(2, None, 1, 2, model("Found.") | counts | dialect)))
    expected = {"prompt_tokens": 9, "completion_tokens": 5, "cached_tokens": 7, "reasoning_tokens": 3}
    assert run.steps[0].metadata["usage"] == expected


def adk(**values):
    return {f"gcp.vertex.agent.{name}": json.dumps(value) for name, value in values.items()}


@on_each_way
async def test_googles_adk_with_parallel_calls_of_which_one_fails(way, caplog):
    def call_llm(*parts):
        contents = [{"role": "user", "parts": [{"text": "Tides?"}]}]
        usage = {"prompt_token_count": 9, "candidates_token_count": 2, "cached_content_token_count": 4}
        request = {"config": {"system_instruction": "Be brief."}, "contents": contents}
        return adk(
            llm_request=request, llm_response={"content": {"role": "model", "parts": parts}, "usage_metadata": usage}
        )

    def execute_tool(name, id, **values):
        named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.id": id}
        return named | adk(llm_request={}, llm_response={}, **values)

    asks = [{"function_call": {"id": port, "name": "tide", "args": {"port": port}}} for port in ("Oban", "Ys")]
    [run] = await way(
        [
            span(
                4,
                3,
                12,
                13,
                execute_tool("tide", "Oban", tool_call_args={"port": "Oban"}, tool_response={"result": "high"}),
            ),
            span(
                5,
                3,
                12,
                14,
                execute_tool("tide", "Ys", tool_call_args={"port": "Ys"}, tool_response={"error": "Sunk."}),
            ),
            span(6, 3, 15, 16, execute_tool("(merged tools)", "event", tool_response={"content": {}})),
            span(3, 2, 11, 19, {"gen_ai.operation.name": "generate_content"}),
            span(2, 1, 10, 20, call_llm(*asks)),
            span(7, 1, 30, 40, call_llm({"text": "High."})),
            span(1, None, 5, 50, {"gen_ai.operation.name": "invoke_agent"}),
        ]
    )
    assert (run.task, run.success, run.outcome, run.metadata["system_prompt"]) == ("Tides?", True, "High.", "Be brief.")
    assert calls_by_step(run) == [
        [("tide", {"port": "Oban"}, "success", "high"), ("tide", {"port": "Ys"}, "error", "Sunk.")],
        [],
    ]
    assert run.steps[0].metadata["usage"] == {"prompt_tokens": 9, "completion_tokens": 2, "cached_tokens": 4}
    assert caplog.text == ""


async def test_googles_adk_as_it_was_recorded(sample_data):
    async with connect(":memory:", embedder=None) as store:
        report = await import_files(store, sample_data / "adk/adk_live_spans.json")
        [run] = [run async for run in store.iter_traces()]
    assert (report.warnings, run.task, run.outcome) == (
        [],
        "What is 15 multiplied by 37?",
        "15 multiplied by 37 is 555.",
    )
    assert calls_by_step(run) == [[("calculator", {"expression": "15 * 37"}, "success", "555")], []]
    assert run.steps[0].metadata["usage"] == {"prompt_tokens": 157, "completion_tokens": 51, "reasoning_tokens": 32}


@pytest.mark.parametrize("kind", [{"gen_ai.operation.name": "chat"}, {}], ids=["a model call", "a span of no kind"])
def test_messages_and_tokens_under_unknown_names_are_named_in_a_warning(kind, caplog):
    unknown = {
        "acme.request": '[{"role": "user", "content": "Hello"}]',
        "acme.inputTokens": "7",
        "acme.max_tokens": "9",
    }
    otlp.read(batch(span(2, 1, 1, 2, kind | unknown), span(1, None, 0, 9, AGENT)))
    assert [record.message.rpartition(": ")[2] for record in caplog.records] == ["acme.inputTokens, acme.request"]


def test_parallel_calls_with_one_id_get_their_results_in_order():
    asks = model(calls=[("c", "tide", {"port": port}) for port in ("Oban", "Wick")])
    answers = model("Both.", results=[("c", "high"), ("c", "low")])
    [run] = otlp.read(batch(span(2, 1, 1, 2, asks), span(3, 1, 3, 4, answers), span(1, None, 0, 9, AGENT)))
    assert [call.result for call in run.steps[0].tool_calls] == ["high", "low"]


async def test_cookies_are_masked_in_the_span_file_and_the_store():
    cookies = "theme=dark; sid=opensesame"
    attributes = {"http.request.header.cookie": cookies, "http.response.header.set-cookie": cookies, "cookie": cookies}
    async with served(redact="secrets") as server:
        await server.send(span(1, None, 5, 70, AGENT | attributes))
        assert len(await server.runs()) == 1 and b"opensesame" not in on_disk()


@pytest.mark.parametrize(
    "value",
    [
        "GET /\r\nCookie: a=1; sid=opensesame\r\nAccept: kept",
        'Set-Cookie: a="1"; sid=opensesame; Path=/\nkept',
        "curl -H 'cookie: a=1; sid=opensesame' kept",
        "{'Cookie': 'a=1; sid=opensesame', 'kept': 1}",
        {"http.request.header.cookie": ["opensesame"], "kept": 1},
        [["Cookie", "a=1; sid=opensesame"], "kept"],
        {"cookies": {"sid": "opensesame"}, "kept": 1},
        {"cookies": [{"name": "sid", "value": "opensesame"}], "kept": 1},
    ],
    ids=str,
)
def test_cookies_are_masked_in_any_form(value):
    masked = Redactor("secrets").value(value)
    assert "opensesame" not in str(masked) and "kept" in str(masked) and Redactor("secrets").value(masked) == masked


@pytest.mark.parametrize(
    "value", ["Best cookie: ginger snaps", {"cookie": "ginger"}, {"cookies": {"ginger": 12}}], ids=str
)
def test_a_biscuit_is_not_masked(value):
    assert Redactor("secrets").value(value) == value
