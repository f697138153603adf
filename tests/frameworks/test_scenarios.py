"""The same scenarios on each real framework. What is stored must be what the script did."""

import asyncio
import json

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from reasoning_memory.formats import import_files
from tests.formats.spans.support import calls_by_step
from tests.frameworks.drivers import NO_SUCH_PORT, LangChain, LangChainOpenLLMetry, OpenAIAgents, PydanticAI
from tests.frameworks.model_server import (
    CACHED_TOKENS,
    COMPLETION_TOKENS,
    PROMPT_TOKENS,
    REASONING_TOKENS,
    Reply,
    calling,
)

# One worker imports the frameworks.
pytestmark = pytest.mark.xdist_group("frameworks")

TASK = "How is the tide?"


def high_tide(port):
    return ("tide", {"port": port}, "success", {"port": port, "tide": "high"})


@pytest.fixture(params=[LangChain, LangChainOpenLLMetry, OpenAIAgents, PydanticAI])
def recording(request, record):
    return record(request.param)


async def run(recording, *replies, task=TASK, **options):
    recording.model.will_say(*replies)
    return await recording.framework.run(recording.framework.agent(), task, **options)


async def test_a_success(recording, caplog):
    await run(recording, calling("tide", port="Oban"), "It is high.")
    trace = recording.only_trace()
    assert (trace.task, trace.success, trace.outcome, trace.error_kind) == (TASK, True, "It is high.", None)
    assert (trace.metadata["agent"], trace.metadata["model"]) == ("harbour", "scripted")
    assert calls_by_step(trace) == [[high_tide("Oban")], []]
    usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": COMPLETION_TOKENS}
    if isinstance(recording.framework, OpenAIAgents):  # Only the scripted Responses API gives the details.
        usage |= {"cached_tokens": CACHED_TOKENS, "reasoning_tokens": REASONING_TOKENS}
    assert [step.metadata["usage"] for step in trace.steps] == [usage, usage]
    assert [entry.message for entry in caplog.records if entry.name == "reasoning_memory"] == []


async def test_a_streamed_run(recording):
    recording.model.will_say(calling("tide", port="Oban"), "It is high.")
    await recording.framework.stream(recording.framework.agent(), TASK)
    trace = recording.only_trace()
    assert (trace.task, trace.success, trace.outcome) == (TASK, True, "It is high.")
    assert calls_by_step(trace) == [[high_tide("Oban")], []]


async def test_a_tool_fails_and_is_tried_again(recording):
    await run(recording, calling("tide", port="Atlantis"), calling("tide", port="Oban"), "It is high.")
    trace = recording.only_trace()
    failed = ("tide", {"port": "Atlantis"}, "error", NO_SUCH_PORT)
    assert (trace.success, calls_by_step(trace)) == (True, [[failed], [high_tide("Oban")], []])
    assert NO_SUCH_PORT in trace.steps[0].tool_calls[0].error


async def test_arguments_that_the_tool_refuses_are_a_failed_call(recording):
    await run(recording, calling("tide", harbour="Oban"), "I cannot tell.")
    (call,), () = (step.tool_calls for step in recording.only_trace().steps)
    assert (call.tool_name, call.arguments, call.status) == ("tide", {"harbour": "Oban"}, "error")


async def test_parallel_calls_each_get_their_own_result(recording):
    ports = ["Oban", "Leith", "Wick", "Oban"]
    await run(recording, Reply(calls=[("tide", {"port": port}) for port in ports]), "All high.")
    assert calls_by_step(recording.only_trace()) == [[high_tide(port) for port in ports], []]


@pytest.mark.parametrize("turns_before", [0, 1])
async def test_a_providers_error(recording, turns_before):
    with pytest.raises(Exception, match="The prompt is too long"):
        await run(recording, *[calling("tide", port="Oban")] * turns_before, Reply(refusal="The prompt is too long."))
    trace = recording.only_trace()
    assert (trace.success, trace.error_kind) == (False, "provider_error")
    assert "The prompt is too long" in trace.outcome and "Traceback" not in trace.outcome
    assert calls_by_step(trace) == [[high_tide("Oban")]] * turns_before + [[]]
    # That SDK's instrumentor records a request only together with its response.
    task_is_on_no_span = isinstance(recording.framework, OpenAIAgents) and not turns_before
    assert trace.task == ("Agent workflow" if task_is_on_no_span else TASK)


async def test_the_turn_limit(recording):
    with pytest.raises(Exception, match=r"limit|Max turns"):
        await run(recording, *[calling("tide", port="Oban")] * 3, max_turns=2)
    trace = recording.only_trace()
    assert (trace.task, trace.success, trace.error_kind) == (TASK, False, "step_limit")
    assert calls_by_step(trace) == [[high_tide("Oban")]] * 2


async def test_a_run_that_is_cancelled_in_a_tool_was_interrupted(recording):
    started = asyncio.Event()

    async def wait() -> str:
        """Waits for the tide to turn."""
        started.set()
        await asyncio.Event().wait()

    framework, tasks_before = recording.framework, asyncio.all_tasks()
    recording.model.will_say(calling("wait"))
    job = asyncio.create_task(framework.run(framework.agent(tools=[framework.as_tool(wait)]), TASK))
    await started.wait()
    job.cancel()
    await asyncio.wait(asyncio.all_tasks() - tasks_before, timeout=5)  # The tool's span may end after the run's.
    trace = recording.only_trace()
    assert (trace.task, trace.success, trace.error_kind) == (TASK, False, "interrupted")
    assert [call.status for call in trace.steps[0].tool_calls] == ["cancelled"]


async def test_a_second_turn_has_its_own_question_and_steps(recording):
    history = await run(recording, calling("tide", port="Oban"), "It is high.")
    await run(recording, calling("tide", port="Wick"), "High there too.", task="And in Wick?", history=history)
    assert [(trace.task, trace.outcome, calls_by_step(trace)) for trace in recording.traces()] == [
        (TASK, "It is high.", [[high_tide("Oban")], []]),
        ("And in Wick?", "High there too.", [[high_tide("Wick")], []]),
    ]


async def test_a_sub_agents_steps_name_it(recording):
    recording.model.will_say(calling("ask_pilot", input="Is it safe?"), calling("tide", port="Oban"), "Safe.", "Sail.")
    await recording.framework.run(recording.framework.agent_with_helper(), TASK)
    trace = recording.only_trace()
    assert (trace.task, trace.success, trace.outcome) == (TASK, True, "Sail.")
    assert [step.metadata["agent"] for step in trace.steps] == ["harbour", "pilot", "pilot", "harbour"]
    asked = ("ask_pilot", {"input": "Is it safe?"}, "success", "Safe.")
    assert calls_by_step(trace) == [[asked], [high_tide("Oban")], [], []]


async def test_runs_inside_a_web_request_are_stored_before_it_ends(recording):
    attributes = {"http.route": "/chat", "user.id": "ann", "session.id": "s1"}
    with recording.provider.get_tracer("web").start_as_current_span("GET /chat", attributes=attributes):
        await run(recording, calling("tide", port="Oban"), "It is high.")
        assert recording.only_trace().success is True
        await run(recording, "Yes.", task="Sure?")
        traces = recording.traces()
    assert [(t.task, t.user_identifier, t.session_id) for t in traces] == [(TASK, "ann", "s1"), ("Sure?", "ann", "s1")]
    assert recording.traces() == traces


async def test_a_run_in_a_task_that_outlives_its_request(recording):
    with recording.provider.get_tracer("web").start_as_current_span("POST /jobs", attributes={"user.id": "ann"}):
        job = asyncio.create_task(run(recording, calling("tide", port="Oban"), "It is high."))
    await job
    trace = recording.only_trace()
    assert (trace.success, trace.user_identifier, len(trace.steps)) == (True, "ann", 2)


async def test_a_file_of_the_same_spans_is_the_same_run_even_if_it_was_first_imported_in_mid_run(recording, tmp_path):
    exporter = InMemorySpanExporter()
    recording.provider.add_span_processor(SimpleSpanProcessor(exporter))
    recording.model.will_say(calling("ask_pilot", input="Is it safe?"), calling("tide", port="Oban"), "Safe.", "Sail.")
    await recording.framework.run(recording.framework.agent_with_helper(), TASK)
    recorded, store = recording.only_trace(), recording.store
    lines = [json.dumps(json.loads(span.to_json())) for span in exporter.get_finished_spans()]
    for written in range(3, len(lines)):
        store.delete_trace(recorded.id)
        for count in (written, len(lines)):
            (tmp_path / "spans.jsonl").write_text("\n".join(lines[:count]))
            assert (await import_files(store, tmp_path / "spans.jsonl")).problems == []
        (imported,) = store.iter_traces()
        assert (imported.id, imported.task, imported.success) == (recorded.id, TASK, True)
        assert calls_by_step(imported) == calls_by_step(recorded)
