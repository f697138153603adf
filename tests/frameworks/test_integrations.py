"""One suite of scenarios on the three integrations and on our own agent. Each must give the same traces."""

import asyncio
import json
from contextlib import nullcontext

import pytest
from opentelemetry.sdk.trace import TracerProvider

from reasoning_memory import TraceOutcome
from reasoning_memory._model.marker import OPENING
from reasoning_memory._runtime.threads import in_thread
from reasoning_memory.otel import ReasoningSpanProcessor
from tests.frameworks import drivers
from tests.frameworks.drivers import INSTRUCTIONS, NO_SUCH_PORT
from tests.frameworks.integrated import FRAMEWORKS, LangChain, OpenAIAgents, OurAgent, PydanticAI
from tests.frameworks.model_server import COMPLETION_TOKENS, PROMPT_TOKENS, Reply, calling

pytestmark = pytest.mark.xdist_group("frameworks")
on_all = pytest.mark.parametrize("face", [*FRAMEWORKS, OurAgent])
on_frameworks = pytest.mark.parametrize("face", FRAMEWORKS)

TASK = "How is the tide in the harbour today?"
OBAN, ATLANTIS = calling("tide", port="Oban"), calling("tide", port="Atlantis")
FAILED = ("tide", {"port": "Atlantis"}, "error", NO_SUCH_PORT)


def high_tide(port):
    return ("tide", {"port": port}, "success", {"port": port, "tide": "high"})


def calls(trace):
    """An error is given without its class, which is each framework's own."""
    return [
        [
            (c.tool_name, c.arguments, c.status, c.error.split(": ")[-1] if c.error else c.result)
            for c in step.tool_calls
        ]
        for step in trace.steps
    ]


def ending(trace):
    return trace.task, trace.success, trace.error_kind


def prompt(request):
    """The role and text of each message but the system's and the model's own."""
    items = request.get("messages") or request["input"]
    told = [(item.get("role", "tool"), item.get("content") or item.get("output")) for item in items]
    return [(role, text) for role, text in told if role in ("user", "tool") and text]


def raising(face, match):
    """Our agent gives a run that has reached its limit back, where the frameworks raise."""
    return nullcontext() if face is OurAgent else pytest.raises(Exception, match=match)


def run_blocking(framework):
    """Two of the frameworks use the thread's event loop, and their connections must be closed on it."""
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    try:
        framework.run_sync(framework.agent(), TASK)
    finally:
        loop.run_until_complete(framework.http_async_client.aclose())
        loop.close()


@on_all
@pytest.mark.parametrize("way", ["run", "stream", "run_sync"])
async def test_a_run_that_gets_past_an_error(face, way, integrate, model_server, store, caplog):
    framework = integrate(face, metadata={"version": 2})
    model_server.will_say(ATLANTIS, Reply(calls=[("tide", {"port": port}) for port in ("Oban", "Wick")]), "It is high.")
    if way == "run_sync":
        await in_thread(lambda: run_blocking(framework))
    else:
        await getattr(framework, way)(framework.agent(), TASK)
    (trace,) = store.iter_traces()
    assert (*ending(trace), trace.outcome) == (TASK, True, None, "It is high.")
    assert calls(trace) == [[FAILED], [high_tide("Oban"), high_tide("Wick")], []]
    expected = {"model": "scripted", "system_prompt": INSTRUCTIONS, "recall": "shown", "version": 2}
    assert expected.items() <= trace.metadata.items()
    usages = [step.metadata["usage"] for step in trace.steps]
    assert [(u["prompt_tokens"], u["completion_tokens"]) for u in usages] == [(PROMPT_TOKENS, COMPLETION_TOKENS)] * 3
    assert [step.action for step in trace.steps][::2] == ['tide({"port":"Atlantis"})', "It is high."]
    assert all(call.duration_ms is not None for step in trace.steps for call in step.tool_calls)
    assert [entry.message for entry in caplog.records if entry.name == "reasoning_memory"] == []


@on_all
async def test_recalled_text_that_the_model_repeats_is_not_stored(face, integrate, model_server, store):
    framework = integrate(face)
    model_server.will_say(
        OBAN, "High.", lambda request: Reply(prompt(request)[0][1].removesuffix(TASK) + "Still high.")
    )
    for _ in range(2):
        await framework.run(framework.agent(), TASK)
    _, second = store.iter_traces()
    assert second.outcome == "Still high." and OPENING not in second.model_dump_json()


@on_all
async def test_a_run_that_is_held_out_is_told_nothing(face, integrate, model_server, store):
    framework = integrate(face, holdout=1)
    model_server.will_say(*[ATLANTIS, OBAN, "It is high."] * 2)
    await framework.chat(TASK, TASK)
    assert OPENING not in json.dumps(model_server.requests)
    assert [trace.metadata["recall"] for trace in store.iter_traces()] == ["withheld"] * 2


@on_all
async def test_arguments_that_the_tool_refuses_are_a_failed_call(face, integrate, model_server, store):
    framework = integrate(face)
    model_server.will_say(calling("tide", harbour="Oban"), "I cannot tell.")
    await framework.run(framework.agent(), TASK)
    (trace,) = store.iter_traces()
    (call,), () = (step.tool_calls for step in trace.steps)
    assert (call.tool_name, call.arguments, call.status) == ("tide", {"harbour": "Oban"}, "error") and call.error


@on_all
@pytest.mark.parametrize(("way", "turns_before"), [("run", 0), ("stream", 1)])
async def test_a_providers_error(face, way, turns_before, integrate, model_server, store):
    framework = integrate(face)
    model_server.will_say(*[OBAN] * turns_before, Reply(refusal="The prompt is too long."))
    with pytest.raises(Exception, match="too long"):
        await getattr(framework, way)(framework.agent(), TASK)
    (trace,) = store.iter_traces()
    assert ending(trace) == (TASK, False, "provider_error") and "The prompt is too long" in trace.outcome
    assert calls(trace) == [[high_tide("Oban")]] * turns_before


@on_all
async def test_the_turn_limit(face, integrate, model_server, store):
    framework = integrate(face)
    model_server.will_say(*[OBAN] * 3)
    with raising(face, "limit|Max turns"):
        await framework.run(framework.agent(), TASK, max_turns=2)
    (trace,) = store.iter_traces()
    assert (ending(trace), calls(trace)) == ((TASK, False, "step_limit"), [[high_tide("Oban")]] * 2)


@on_all
async def test_a_run_that_is_cancelled_in_a_tool(face, integrate, model_server, store):
    started = asyncio.Event()

    async def wait() -> str:
        """Waits for the tide to turn."""
        started.set()
        await asyncio.Event().wait()

    framework = integrate(face)
    model_server.will_say(OBAN, calling("wait"))
    job = asyncio.create_task(framework.run(framework.agent(tools=[framework.as_tool(wait)]), TASK))
    await started.wait()
    job.cancel()
    with pytest.raises(asyncio.CancelledError):
        await job
    (trace,) = store.iter_traces()
    assert ending(trace) == (TASK, False, "interrupted")
    assert calls(trace) == [[high_tide("Oban")], [("wait", {}, "cancelled", "The run was interrupted.")]]


@on_all
async def test_many_runs_at_once_keep_their_own_steps(face, integrate, model_server, store):
    def reply(request):
        role, text = prompt(request)[-1]
        return calling("tide", port=text) if role == "user" else Reply("High.")

    framework, ports = integrate(face, recall=0), [f"Port {number}" for number in range(8)]
    model_server.will_say(*[reply] * 2 * len(ports))
    agent = framework.agent()
    await asyncio.gather(*(framework.run(agent, port) for port in ports))
    assert {t.task: calls(t) for t in store.iter_traces()} == {port: [[high_tide(port)], []] for port in ports}


@on_all
async def test_the_judge_and_redaction(face, integrate, model_server, store):
    async def judge(run):
        return TraceOutcome(success=False, error_kind="wrong", metrics={"steps": len(run.steps)})

    framework, key = integrate(face, judge=judge, redact="secrets"), "sk-" + "a1B2" * 12
    model_server.will_say(calling("tide", port=key), f"It is {key}.")
    await framework.run(framework.agent(), f"Use {key}.")
    (trace,) = store.iter_traces()
    assert (trace.success, trace.error_kind, trace.metrics) == (False, "wrong", {"steps": 2})
    assert "a1B2" not in trace.model_dump_json() and key in json.dumps(model_server.requests[0])


@on_frameworks
async def test_a_stream_that_is_abandoned(face, integrate, model_server, store):
    framework = integrate(face)
    model_server.will_say(*[OBAN] * 9)
    await framework.abandon(framework.agent(), TASK)
    (trace,) = store.iter_traces()
    assert (ending(trace), calls(trace)[0]) == ((TASK, False, "interrupted"), [high_tide("Oban")])


@on_frameworks
async def test_a_tools_exception_is_stored_with_its_real_text(face, integrate, model_server, store):
    def sound() -> str:
        """Measures the depth."""
        raise OSError("The line broke.")

    framework = integrate(face)
    model_server.will_say(calling("sound"), "I cannot tell.")
    # That SDK tells the model only that something went wrong. The others raise.
    with nullcontext() if face is OpenAIAgents else pytest.raises(OSError, match="broke"):
        await framework.run(framework.agent(tools=[framework.as_tool(sound)]), TASK)
    (trace,) = store.iter_traces()
    assert trace.steps[0].tool_calls[0].error == "OSError: The line broke."
    assert trace.error_kind == (None if face is OpenAIAgents else "OSError")


@on_frameworks
@pytest.mark.parametrize("approve", [True, False])
async def test_a_run_that_waits_for_approval_is_one_trace(face, approve, integrate, model_server, store):
    def pay(payee: str) -> str:
        """Pays the harbour dues."""
        return "Paid."

    framework = integrate(face, holdout=0.5)
    model_server.will_say(OBAN, calling("pay", payee="Oban"), "Done.")
    (paused,), (trace,) = [list(store.iter_traces()) async for _ in framework.pay_after_approval(pay, approve)]
    assert (paused.success, calls(paused)[1]) == (None, [("pay", {"payee": "Oban"}, "pending", None)])
    assert (trace.id, *ending(trace), trace.outcome) == (paused.id, "Pay the dues.", True, None, "Done.")
    statuses = [[call.status for call in step.tool_calls] for step in trace.steps]
    assert statuses == [["success"], ["success" if approve else "cancelled"], []]
    assert trace.steps[0] == paused.steps[0] and trace.started_at == paused.started_at
    assert trace.metadata["recall"] == paused.metadata["recall"] and "paused_at" not in trace.metadata


@on_frameworks
async def test_a_run_reads_only_its_own_users_traces(face, integrate, model_server, store, caplog):
    framework = integrate(face, user_identifier=face.user_in)
    ann, nobody = {"user": "ann"}, {"name": "ann"}
    for context, is_told in [(ann, False), ({"user": 7}, False), (ann, True), (nobody, False)]:
        model_server.will_say("High.")
        await framework.run_for(framework.agent(), TASK, context)
        assert (OPENING in json.dumps(model_server.requests)) == is_told
    assert [trace.user_identifier for trace in store.iter_traces()] == ["ann", "7", "ann"]
    assert "its user is unknown. KeyError: 'user'" in caplog.text


@on_frameworks
async def test_a_sub_agent_is_a_run_of_its_own_for_the_same_user(face, integrate, model_server, store):
    users = iter(["ann", None])
    framework = integrate(face, user_identifier=lambda context: next(users))
    model_server.will_say(calling("ask_pilot", input="Is it safe?"), OBAN, "Safe.", "Sail.")
    await framework.run(framework.agent_with_helper(), TASK)
    outer, inner = store.iter_traces()
    assert calls(outer) == [[("ask_pilot", {"input": "Is it safe?"}, "success", "Safe.")], []]
    assert (inner.task, inner.user_identifier, calls(inner)) == ("Is it safe?", "ann", [[high_tide("Oban")], []])
    assert (inner.metadata["agent"], inner.metadata["parent_trace_id"]) == ("pilot", str(outer.id))


@on_frameworks
async def test_on_trace_gives_the_id_to_grade_by_and_cannot_stop_the_agent(
    face, integrate, model_server, store, caplog
):
    async def keep(trace):
        seen.append((trace, asyncio.get_running_loop()))

    def grade(trace):
        store.grade(trace.id, False, lesson="Ask for the port.")
        raise RuntimeError("The pager is off.")

    seen = []
    for on_trace in (keep, grade):
        framework = integrate(face, on_trace=on_trace)
        model_server.will_say("High.")
        await framework.run(framework.agent(), TASK)
    first, second = store.iter_traces()
    assert seen == [(first, asyncio.get_running_loop())]
    assert (second.success, second.lesson) == (False, "Ask for the port.") and "The pager is off" in caplog.text


@pytest.mark.parametrize(
    ("face", "driver"),
    [
        (LangChain, drivers.LangChain),
        (LangChain, drivers.LangChainOpenLLMetry),
        (OpenAIAgents, drivers.OpenAIAgents),
        (PydanticAI, drivers.PydanticAI),
    ],
)
async def test_opentelemetry_stores_only_the_runs_that_no_integration_does(
    face, driver, integrate, model_server, clients, store
):
    framework, bare = integrate(face), driver(model_server.url, *clients)
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(ReasoningSpanProcessor(store))
    model_server.will_say(*[OBAN, "High."] * 3, Reply(refusal="Too long."))
    with bare.instrumented(provider), provider.get_tracer("web").start_as_current_span("GET /chat"):
        await framework.run(framework.agent(), TASK)
        await bare.run(bare.agent(), "And in Wick?")
        await framework.stream(framework.agent(), TASK)
        with pytest.raises(Exception, match="Too long"):
            await framework.run(framework.agent(), TASK)
    provider.shutdown()
    found = [(trace.task, "recall" in trace.metadata) for trace in store.iter_traces()]
    assert found == [(TASK, True), ("And in Wick?", False), (TASK, True), (TASK, True)]
    assert len({trace.metadata["otel_trace_id"] for trace in store.iter_traces()}) == 1


@on_frameworks
async def test_opentelemetry_keeps_a_bare_agent_whose_tool_runs_a_recorded_one(
    face, integrate, model_server, clients, store
):
    async def ask_pilot(input: str) -> str:
        """Asks the pilot."""
        await framework.run(framework.agent("pilot"), input)
        return "Safe."

    framework, bare = integrate(face), getattr(drivers, face.__name__)(model_server.url, *clients)
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(ReasoningSpanProcessor(store))
    model_server.will_say(calling("ask_pilot", input="Is it safe?"), OBAN, "Safe.", "Sail.")
    with bare.instrumented(provider):
        await bare.run(bare.agent(tools=[bare.as_tool(ask_pilot)]), TASK)
    provider.shutdown()
    assert {trace.task: calls(trace) for trace in store.iter_traces()} == {
        TASK: [[("ask_pilot", {"input": "Is it safe?"}, "success", "Safe.")], []],
        "Is it safe?": [[high_tide("Oban")], []],
    }
