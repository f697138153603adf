"""What a run leaves in the store, on each backend."""

import asyncio
import json
import signal
import subprocess
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import pytest

from reasoning_agent import Agent, ProviderError, Tool, events
from reasoning_agent.testing import Reply, ScriptedModel
from reasoning_backends.nams.testing import Fault
from reasoning_memory import AuthenticationError, ReasoningMemoryError, TraceOutcome, connect, connect_sync
from reasoning_memory._model.records import calls_of
from reasoning_memory._store.engine_access import engine_of
from tests.support.examples import command, program

from ..llm.streams import add, chunk, sse

CALL = Reply(reasoning="I should add.", tool_calls=[("add", {"a": 1, "b": 2})])


def only_trace(store, session="s"):
    (trace,) = store.get_session_traces(session)
    return trace


def test_each_turn_is_written_as_it_happens(scripted, store):
    def look():
        return [(call.tool_name, call.status) for call in calls_of(only_trace(store))]

    script = [CALL, Reply(tool_calls=[("look", {}), ("look", {})]), Reply("It is 3.", "Done.")]
    agent, _ = scripted(script, [add, Tool("look", "", {}, look)], store=store, system_prompt="Be brief.", model="m")
    run = agent.run("Add.", session_id="s", user_identifier="u")
    trace = only_trace(store)
    first, second, last = trace.steps
    assert (trace.id, trace.success, trace.outcome, trace.user_identifier) == (run.trace_id, True, "It is 3.", "u")
    assert (trace.metadata["model"], trace.metadata["system_prompt"]) == ("m", "Be brief.")
    assert (first.thought, first.action, first.observation) == ("I should add.", 'add({"a":1,"b":2})', "3")
    assert [["add", "success"], ["look", "pending"], ["look", "pending"]] in [call.result for call in second.tool_calls]
    assert last.metadata["content"] == "It is 3." and last.metadata["usage"]["completion_tokens"] == 4
    assert last.metadata["duration_ms"] >= last.metadata["first_token_ms"] >= 0


@pytest.mark.parametrize(
    ("script", "kind", "statuses"),
    [
        ([CALL, CALL], "step_limit", ["success"] * 2),
        ([Reply(tool_calls=[("add", {"a": 1})], finish_reason="length")], "cut_off", ["cancelled"]),
        ([Reply(raw=[sse(chunk(content="half an ans"))])], "cut_off", []),
        ([Reply()], "empty_reply", []),
    ],
)
def test_a_run_with_no_answer_is_a_failure(scripted, store, caplog, script, kind, statuses):
    run = scripted(script, [add], store=store, max_steps=2)[0].run("task", session_id="s")
    trace = only_trace(store)
    assert (run.final_answer, run.success, run.error_kind) == ("", False, kind) and run.error in caplog.text
    assert (trace.success, trace.error_kind, [call.status for call in calls_of(trace)]) == (False, kind, statuses)


def test_a_providers_error_is_recorded_and_raised(scripted, store):
    with pytest.raises(ProviderError, match="no such model"):
        scripted([CALL, Reply("no such model", status=404)], [add], store=store)[0].run("task", session_id="s")
    assert (only_trace(store).error_kind, len(only_trace(store).steps)) == ("provider_error", 1)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_turn_that_fails_is_stored_as_far_as_it_got(scripted, store, api):
    script = [Reply("Half an", "I think so.", error="overloaded"), replace(CALL, error="overloaded"), "fine"]
    agent, _ = scripted(script, [add], Agent, store=store, api=api)
    for _ in range(2):
        with pytest.raises(ProviderError, match="overloaded"):
            agent.run("task", "s")
    calling, answering = store.get_session_traces("s")
    assert (answering.steps[0].thought, answering.steps[0].metadata["content"]) == ("I think so.", "Half an")
    assert [(call.arguments, call.status) for call in calls_of(calling)] == [({"a": 1, "b": 2}, "cancelled")]
    assert [(run.error_kind, run.final_response) for run in agent.get_reasoning_history("s")] == [
        ("provider_error", "")
    ] * 2
    assert agent.run("again", "s")[0] == "fine"


@pytest.mark.parametrize("last", [events.ReasoningDelta, events.TurnEnded, events.ToolCallStarted])
async def test_leaving_at_any_event_stores_what_had_come(scripted, store, last):
    agent, _ = scripted([replace(CALL, tool_calls=[("add", {"a": 1})] * 2)], [add], store=store)
    async with aclosing(agent.astream("task", session_id="s")) as stream:
        async for event in stream:
            if isinstance(event, last):
                break
    (step,) = only_trace(store).steps
    expected = ("I ", []) if last is events.ReasoningDelta else ("I should add.", ["cancelled"] * 2)
    assert (step.thought, [call.status for call in step.tool_calls]) == expected


@pytest.mark.slow
def test_ctrl_c_during_step_two(url, store):
    script = [Reply(tool_calls=[("get_current_time", {})]), Reply(reasoning="pondering " * 10_000, delay=0.01)]
    with ScriptedModel(script) as model:
        arguments = [
            "run",
            "task",
            "--base-url",
            model.base_url,
            "--store",
            url,
            "--session",
            "s",
            "--embedder",
            "none",
        ]
        restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731 (a background job inherits SIG_IGN)
        with subprocess.Popen(
            [program("reasoning-agent"), *arguments], stdout=subprocess.PIPE, preexec_fn=restore
        ) as process:
            shown = b""
            while b"pondering" not in shown:
                shown += process.stdout.read1()
                assert process.poll() is None
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)
    trace = only_trace(store)
    assert (process.returncode, trace.success, trace.error_kind, len(trace.steps)) == (130, False, "interrupted", 2)
    assert trace.steps[1].thought.startswith("pondering")
    assert "delete" not in store.capabilities or store.delete_trace(trace.id)


def test_an_interrupt_inside_a_tool_cancels_its_call(scripted, store):
    def interrupt():
        raise KeyboardInterrupt

    agent, _ = scripted([Reply(tool_calls=[("stop", {})]), "fine"], [Tool("stop", "", {}, interrupt)], store=store)
    with pytest.raises(KeyboardInterrupt):
        agent.run("task", session_id="s")
    assert (only_trace(store).error_kind, calls_of(only_trace(store))[0].status) == ("interrupted", "cancelled")
    assert agent.run("again").success


async def test_leaving_the_stream_or_cancelling_marks_the_run(scripted, sqlite_url):
    async with connect(sqlite_url, embedder=None) as store:
        agent, model = scripted([CALL, Reply("slow " * 1000, delay=0.01)], [add], store=store)
        async with aclosing(agent.astream("left")) as stream:
            async for event in stream:
                if isinstance(event, events.ToolCallStarted):
                    break
        running = asyncio.create_task(agent.arun("cancelled"))
        while len(model.requests) < 2:
            await asyncio.sleep(0.01)
        running.cancel()
        await asyncio.wait([running])
        assert [trace.error_kind for trace in await store.list_traces()] == ["interrupted"] * 2


async def test_run_blocks_inside_a_loop_unless_that_would_deadlock(scripted):
    assert scripted(["fine"])[0].run("task").success
    async with connect(":memory:", embedder=None) as store:
        agent, _ = scripted(["fine"], store=store)
        with pytest.raises(ReasoningMemoryError, match="connect_sync"):
            agent.run("task")
        assert (await asyncio.to_thread(agent.run, "task")).success


async def accepts(run):
    return run.final_answer == "3"


@pytest.mark.parametrize(
    ("judge", "success", "kind"),
    [
        (accepts, True, None),
        (lambda run: False, False, "rejected"),
        (lambda run: TraceOutcome(success=False, error_kind="wrong"), False, "wrong"),
        (lambda run: 1 / 0, None, None),
    ],
)
def test_the_judge_decides(scripted, judge, success, kind):
    response, reasoning = scripted(["3"], face=Agent, judge=judge)[0].run("task")
    assert (response, reasoning.final_response, reasoning.success, reasoning.error_kind) == ("3", "3", success, kind)


def test_a_run_outlives_its_store_and_can_be_imported(scripted, sqlite_url, monkeypatch, caplog):
    async def failing(*arguments):
        raise AuthenticationError("the password has changed")

    with connect_sync(sqlite_url, embedder=None) as store:
        monkeypatch.setattr(engine_of(store).backend, "extend_trace", failing)
        run = scripted([CALL, "It is 3."], [add], store=store)[0].run("task", trace_dir="saved", session_id="s")
        assert run.success and "the password has changed" in caplog.text and only_trace(store).completed_at is None
        for imported in (1, 0):
            assert (
                json.loads(command("import", "saved", "--store", sqlite_url, "--embedder", "none", "--json").stdout)[
                    "imported"
                ]
                == imported
            )
        trace = only_trace(store)
        assert (trace.id, trace.success, [call.result for call in calls_of(trace)]) == (run.trace_id, True, [3])


def test_the_reasoning_object_is_whole_when_the_service_fails(scripted, nams):
    nams.faults = lambda method, path: Fault(status=403) if method == "POST" else None
    response, reasoning = scripted([CALL, "3"], [add], face=Agent, store=nams.url)[0].run("task")
    assert (response, reasoning.steps[0].tools[0].result) == ("3", 3)
    assert Path("traces", f"{reasoning.trace_id}.json").exists()


async def test_a_call_that_ended_unheard_keeps_its_result(scripted, sqlite_url):
    async def cancels_itself():
        raise asyncio.CancelledError

    async with connect(sqlite_url, embedder=None) as store:
        calls = [("odd", {}), ("add", {"a": 1}), ("add", {"a": 2})]
        agent, _ = scripted([Reply(tool_calls=calls)], [add, Tool("odd", "", {}, cancels_itself)], store=store)
        async with aclosing(agent.astream("task", session_id="s")) as stream:
            async for event in stream:
                if isinstance(event, events.ToolCallEnded):
                    await asyncio.sleep(1)
                    break
        (trace,) = await store.get_session_traces("s")
    assert [(call.status, call.result) for call in calls_of(trace)] == [("error", None), ("success", 1), ("success", 2)]
