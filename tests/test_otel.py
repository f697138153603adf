import base64
import json
import threading

import pytest
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.trace import NonRecordingSpan, SpanContext, StatusCode, TraceFlags, set_span_in_context
from pydantic_ai import Agent
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.test import TestModel

from reasoning_backends.sqlite._backend import SqliteBackend
from reasoning_memory import InvalidInputError, UnavailableError, connect, connect_sync
from reasoning_memory._model.records import calls_of
from reasoning_memory.formats import otlp
from reasoning_memory.otel import ReasoningSpanProcessor
from tests.support.examples import everything, output_of

AGENT = {"openinference.span.kind": "AGENT", "input.value": "Find it.", "output.value": "Found."}
TOOL = {"openinference.span.kind": "TOOL", "tool.name": "find", "input.value": '{"q": 1}', "output.value": "[2]"}
OPENINFERENCE_CALL = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.content": "Find it.",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "find",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"q": 1}',
}
GENAI_CALL = {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Find it."}]}]),
    "gen_ai.output.messages": json.dumps(
        [{"role": "assistant", "parts": [{"type": "tool_call", "name": "find", "id": "c"}]}]
    ),
}


def span(number, parent, start, end, attributes, **fields):
    return {
        "traceId": "ab" * 16,
        "spanId": f"{number:016x}",
        "parentSpanId": parent and base64.b64encode(parent.to_bytes(8)).decode(),
        "startTimeUnixNano": str(start * 10**6),
        "endTimeUnixNano": end * 10**6,
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
        **fields,
    }


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


OTLP_BATCH = batch(span(3, 1, 30, 45, TOOL), span(2, 1, 10, 20, OPENINFERENCE_CALL), span(1, None, 0, 50, AGENT))


@pytest.mark.parametrize("parent", [1, 2], ids=["beside", "inside"])
def test_a_call_that_two_instrumentors_report_counts_once(parent):
    (trace,) = otlp.read([batch(span(4, parent, 11, 19, GENAI_CALL)), OTLP_BATCH, OTLP_BATCH])
    assert (trace.task, trace.success, len(trace.steps)) == ("Find it.", True, 1)
    assert [(c.arguments, c.result, c.duration_ms) for c in calls_of(trace)] == [({"q": 1}, [2], 15)]


def test_results_are_taken_from_the_next_prompt_where_tools_have_no_spans():
    told = [{"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "there"}]}]
    second = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(told)}
    (trace,) = otlp.read(
        batch(span(1, None, 0, 9, {}, status={"code": 2}), span(2, 1, 1, 2, GENAI_CALL), span(3, 1, 3, 4, second))
    )
    assert (trace.task, trace.success, calls_of(trace)[0].result) == ("Find it.", False, "there")


def providing(processor):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(processor)
    return provider


async def test_a_real_pydantic_ai_run_is_found_by_search(sqlite_url):
    provider = providing(ReasoningSpanProcessor(sqlite_url))
    agent = Agent(TestModel())
    agent.instrument = InstrumentationSettings(tracer_provider=provider)

    @agent.tool_plain
    def forecast(city: str) -> dict:
        return {"city": city, "sky": "clear"}

    answer = (await agent.run("What is the weather like in Oslo?")).output
    provider.shutdown()
    with connect_sync(sqlite_url) as store:
        (found,) = store.get_similar_traces("Is it raining in Oslo?")
        trace = store.get_trace_with_steps(found.id)
    assert (trace.outcome, len(trace.steps)) == (answer, 2) and trace.steps[0].metadata["usage"]["prompt_tokens"]
    assert [(c.tool_name, c.arguments, c.result) for c in calls_of(trace)] == [
        ("forecast", {"city": "a"}, {"city": "a", "sky": "clear"})
    ]


def test_sessions_users_errors_and_other_spans(url):
    with connect_sync(url, embedder=None) as store:
        provider = providing(ReasoningSpanProcessor(store))
        start = provider.get_tracer("test").start_as_current_span
        with start("not an agent's"), start("SELECT"):
            pass
        with start("request", attributes={"session.id": "s", "user.id": "u"}):
            with start("agent", attributes=AGENT), start("tool", attributes=TOOL) as tool:
                tool.set_status(StatusCode.ERROR, "broke")
            with start("agent", attributes=AGENT) as failing:
                failing.set_status(StatusCode.ERROR, "gave up")
        assert provider.force_flush()
        provider.shutdown()
        good, bad = store.iter_traces()
    assert (good.session_id, good.user_identifier, good.success, calls_of(good)[0].error) == ("s", "u", True, "broke")
    assert (bad.success, bad.outcome) == (False, "gave up")


def test_a_stuck_store_neither_blocks_the_host_nor_grows_the_buffer(caplog):
    release = threading.Event()
    with connect_sync(":memory:", embedder=None, redact=lambda text: release.wait(60) and text) as store:
        processor = ReasoningSpanProcessor(store, max_spans=10)
        start = providing(processor).get_tracer("test").start_as_current_span
        with start("never-ending root"):
            for _ in range(500):
                with start("agent", attributes=AGENT):
                    pass
            said_at_once = caplog.text
        release.set()
        assert "dropped" in said_at_once and processor.force_flush() is False
        processor.shutdown()
        stored = len(store.list_traces())
        assert 0 < stored <= 11 and f"{500 - stored} agent runs have been lost" in caplog.text


def test_a_bad_store_only_warns(caplog):
    provider = providing(ReasoningSpanProcessor("nowhere://"))
    provider.get_tracer("test").start_span("agent", attributes=AGENT).end()
    assert provider.force_flush() is False and "Unknown store scheme" in caplog.text
    provider.shutdown()


def test_the_last_run_is_written_when_the_program_exits(url):
    code = f"""from opentelemetry.sdk.trace import TracerProvider
from reasoning_memory.otel import ReasoningSpanProcessor
provider = TracerProvider()
provider.add_span_processor(ReasoningSpanProcessor(sys.argv[1]))
provider.get_tracer("test").start_span("agent", attributes={AGENT}).end()"""
    output_of(code, url)
    with connect_sync(url, embedder=None) as store:
        assert [trace.task for trace in store.iter_traces()] == ["Find it."]


async def test_an_async_store_waits_for_the_last_run_before_it_closes():
    async with connect("runs.db", embedder=None) as store:
        provider = providing(ReasoningSpanProcessor(store))
        provider.get_tracer("test").start_span("agent", attributes=AGENT).end()
        provider.shutdown()
    assert len(await everything("runs.db")) == 1


async def test_a_forked_worker_records_too():
    code = f"""import os
from opentelemetry.sdk.trace import TracerProvider
from reasoning_memory.otel import ReasoningSpanProcessor
provider = TracerProvider()
provider.add_span_processor(ReasoningSpanProcessor("runs.db"))
provider.force_flush()
if os.fork():
    os.wait()
provider.get_tracer("test").start_span("agent", attributes={AGENT}).end()"""
    output_of(code)
    assert len(await everything("runs.db")) == 2


class Live:
    """A processor on a store of its own, and spans that start and end when the test says."""

    def __init__(self, store, limits=None, **options):
        self.store = store
        self.processor = ReasoningSpanProcessor(store, **options)
        self.provider = TracerProvider(shutdown_on_exit=False, span_limits=limits)
        self.provider.add_span_processor(self.processor)

    def start(self, parent=None, attributes=None, scope="test"):
        context = parent and set_span_in_context(parent)
        return self.provider.get_tracer(scope).start_span("span", context, attributes=attributes)

    def stored(self):
        assert self.provider.force_flush()
        return list(self.store.iter_traces())


@pytest.fixture
def live():
    """Makes a `Live`."""
    made = []
    with connect_sync(":memory:", embedder=None, redact="secrets") as store:
        yield lambda **options: made.append(Live(store, **options)) or made[-1]
        for one in made:
            one.provider.shutdown()


def results_of(trace):
    return [(call.arguments, call.result) for call in calls_of(trace)]


def test_a_run_is_stored_while_its_request_is_open_and_learns_its_user_later(live):
    spans = live()
    request = spans.start(attributes={"http.route": "/chat"})
    spans.start(request, AGENT).end()
    assert [(trace.success, trace.user_identifier) for trace in spans.stored()] == [(True, None)]
    request.set_attributes({"enduser.id": "ann", "session.id": "s"})
    request.end()
    assert [(t.success, t.user_identifier, t.session_id) for t in spans.stored()] == [(True, "ann", "s")]


def test_a_run_that_outlives_its_request_has_the_requests_user(live):
    spans = live()
    request = spans.start(attributes={"user.id": "ann"})
    request.end()
    agent = spans.start(request, AGENT)
    spans.start(agent, TOOL).end()
    agent.end()
    assert [(trace.user_identifier, len(calls_of(trace))) for trace in spans.stored()] == [("ann", 1)]


def test_concurrent_runs_under_one_remote_parent_stay_apart(live):
    spans = live()
    remote = NonRecordingSpan(SpanContext(7, 8, is_remote=True, trace_flags=TraceFlags(TraceFlags.SAMPLED)))
    agents = [spans.start(remote, AGENT | {"user.id": user}) for user in ("ann", "bob")]
    for number, agent in enumerate(agents):
        spans.start(agent, TOOL | {"output.value": f"[{number}]"}).end()
    for agent in agents:
        agent.end()
    found = [(trace.user_identifier, results_of(trace)) for trace in spans.stored()]
    assert found == [("ann", [({"q": 1}, [0])]), ("bob", [({"q": 1}, [1])])]


@pytest.mark.parametrize("starts_late", [False, True])
def test_a_span_that_ends_after_its_run_joins_it_and_the_grade_stands(live, starts_late):
    spans = live()
    agent = spans.start(attributes=AGENT | {"user.id": "ann"})
    spans.start(agent, OPENINFERENCE_CALL).end()
    tool = None if starts_late else spans.start(agent, TOOL)
    agent.end()
    (early,) = spans.stored()
    spans.store.complete_trace(early.id, success=False)
    (tool or spans.start(agent, TOOL)).end()
    (trace,) = spans.stored()
    assert (trace.id, trace.user_identifier, trace.success, trace.outcome) == (early.id, "ann", False, "Found.")
    assert (len(trace.steps), results_of(trace), trace.steps[0].observation) == (1, [({"q": 1}, [2])], "[2]")


@pytest.mark.parametrize("max_spans", [1, 4, 7])
@pytest.mark.parametrize("root", ["agent", "labelled at its end", "no agent"])
def test_a_run_past_the_limit_is_stored_whole_as_if_there_were_none(live, max_spans, root):
    spans = live(max_spans=max_spans)
    owner = {"user.id": "ann"}
    outer = spans.start(attributes={"agent": AGENT | owner, "no agent": owner}.get(root))
    answer = {**OPENINFERENCE_CALL, "llm.output_messages.0.message.content": "Found."}
    del answer["llm.output_messages.0.message.tool_calls.0.tool_call.function.name"]
    for attributes in [OPENINFERENCE_CALL, TOOL] * 10 + [answer]:
        inner = spans.start(outer, None if root == "labelled at its end" else attributes)
        inner.set_attributes(attributes)
        inner.end()
    assert [trace.success for trace in spans.stored()] == [None]
    if root == "labelled at its end":
        outer.set_attributes(AGENT | owner)
    outer.end()
    (trace,) = spans.stored()
    assert (trace.task, trace.user_identifier, trace.success, trace.outcome) == ("Find it.", "ann", True, "Found.")
    assert (len(trace.steps), results_of(trace)) == (11, [({"q": 1}, [2])] * 10)


def test_calls_in_no_agent_are_one_run_when_the_span_around_them_ends(live):
    spans = live()
    loop = spans.start()
    for attributes in (OPENINFERENCE_CALL, TOOL):
        inner = spans.start(loop)
        spans.start(inner, attributes).end()
        inner.end()
    assert spans.stored() == []
    loop.end()
    assert [(trace.task, results_of(trace)) for trace in spans.stored()] == [("Find it.", [({"q": 1}, [2])])]


@pytest.mark.parametrize("in_request", [True, False], ids=["beside", "in a trace of its own"])
@pytest.mark.parametrize("ends_first", [True, False])
def test_a_second_instrumentors_report_outside_the_run_makes_no_run(live, in_request, ends_first):
    spans = live()
    request = spans.start(attributes={"http.route": "/"}) if in_request else None
    agent = spans.start(request, AGENT)
    usage = {"gen_ai.usage.input_tokens": 5}
    reports = [spans.start(agent, OPENINFERENCE_CALL), spans.start(request, GENAI_CALL | usage, scope="second")]
    for span in [*(reversed(reports) if ends_first else reports), agent, *([request] if request else [])]:
        span.end()
    (trace,) = spans.stored()
    assert [step.metadata["usage"] for step in trace.steps] == [{"prompt_tokens": 5}]


def test_an_unfinished_run_is_stored_as_unknown_at_shutdown(live):
    spans = live()
    spans.start(spans.start(attributes=AGENT | {"user.id": "ann"}), TOOL).end()
    spans.provider.shutdown()
    assert [(t.task, t.user_identifier, t.success) for t in spans.stored()] == [("Find it.", "ann", None)]


def test_a_wrapper_that_passes_on_only_ended_spans_still_records(live):
    spans = live()

    class OnlyEnds(SpanProcessor):
        def on_end(self, span):
            spans.processor.on_end(span)

    start = providing(OnlyEnds()).get_tracer("test").start_as_current_span
    with start("request", attributes={"user.id": "ann"}), start("agent", attributes=AGENT), start("", attributes=TOOL):
        pass
    assert [(trace.user_identifier, len(calls_of(trace))) for trace in spans.stored()] == [("ann", 1)]


@pytest.mark.parametrize("is_async", [False, True])
def test_on_trace_gets_the_trace_as_it_was_stored(live, caplog, is_async):
    given = []

    def keep(trace):
        given.append(trace)
        raise ValueError("the callback broke")

    async def keep_later(trace):
        keep(trace)

    spans = live(on_trace=keep_later if is_async else keep)
    for _ in range(2):
        spans.start(attributes=AGENT | {"input.value": "Use sk-" + "a1" * 20}).end()
    assert spans.stored() == given and len(given) == 2 and "sk-" not in given[0].task
    assert "the callback broke" in caplog.text


def test_on_trace_must_be_a_function():
    with pytest.raises(InvalidInputError, match="on_trace"):
        ReasoningSpanProcessor(on_trace="print")


@pytest.mark.parametrize(
    ("limits", "setting"),
    [
        (SpanLimits(max_span_attributes=4), "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"),
        (SpanLimits(max_span_attribute_length=60), "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT"),
    ],
)
def test_content_that_the_sdk_lost_gets_one_warning_that_names_the_setting(live, caplog, limits, setting):
    spans = live(limits=limits)
    for _ in range(3):
        agent = spans.start(attributes=AGENT)
        spans.start(agent, {"a.b": 1, "c.d": 2} | GENAI_CALL).end()
        agent.end()
    assert len(spans.stored()) == 3 and caplog.text.count(setting) == 1


@pytest.fixture
def store_is_up(monkeypatch):
    """While this is clear, SQLite is as good as locked."""
    is_up, merge_traces = threading.Event(), SqliteBackend.merge_traces

    async def merge_or_fail(*arguments):
        if not is_up.is_set():
            raise UnavailableError("The database is locked.")
        await merge_traces(*arguments)

    monkeypatch.setattr(SqliteBackend, "merge_traces", merge_or_fail)
    return is_up


def test_runs_wait_for_a_store_that_is_away(live, store_is_up, caplog):
    spans = live()
    for _ in range(20):
        spans.start(attributes=AGENT).end()
    while "will be tried again" not in caplog.text:
        assert spans.processor.force_flush(10) is False
    store_is_up.set()
    assert len(spans.stored()) == 20 and "lost" not in caplog.text


def test_runs_that_the_store_never_takes_are_counted_at_shutdown(live, store_is_up, caplog):
    spans = live(shutdown_timeout=0.3)
    assert spans.stored() == []
    for _ in range(20):
        spans.start(attributes=AGENT).end()
    spans.provider.shutdown()
    assert "20 agent runs have been lost" in caplog.text and spans.provider.force_flush(10) is False


def test_a_store_without_whole_traces_is_written_to(nams_url):
    with connect_sync(nams_url, embedder=None) as store:
        spans = Live(store)
        agent = spans.start(attributes=AGENT)
        spans.start(agent, TOOL).end()
        agent.end()
        assert spans.provider.force_flush()
        spans.provider.shutdown()
