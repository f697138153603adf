"""The two agents' own APIs, the helpers, the display and the command."""

import json
import time
from datetime import datetime
from itertools import groupby
from pathlib import Path

import pytest

from reasoning_agent import Agent, AgentRun, Reasoning, ReasoningTrace, VisibleReasoningAgent, helpers
from reasoning_agent.testing import Reply, ScriptedModel
from tests.cli.test_commands import HOSTILE
from tests.support.examples import command

from .llm.streams import add

SCRIPT = [Reply(reasoning="Add them up.", tool_calls=[("add", {"a": 1, "b": 2}), ("add", {})]), Reply("It is 3.")]


def test_a_run_saves_loads_and_prints(scripted, capsys):
    agent, _ = scripted(SCRIPT, [add], model="m")
    run = agent.run("Sum.", 64, True, 3, True, "steps")
    first, second = run.steps
    assert (run.task, run.model, run.final_answer, run.total_tool_calls) == ("Sum.", "m", "It is 3.", 2)
    assert run.config == {"reasoning_budget": 64, "low_effort": True, "max_steps": 3}
    assert datetime.fromisoformat(run.created_at) <= datetime.fromisoformat(first.timestamp)
    assert (first.step, first.user_message, second.user_message, first.reasoning) == (1, "Sum.", None, "Add them up.")
    assert first.tool_results[0] == {"role": "tool", "tool_call_id": first.tool_calls[0]["id"], "content": "3"}
    assert (first.trace.prompt, first.trace.reasoning_chunks) == ("Sum.", ["Add ", "them ", "up."])
    assert first.trace.raw_tool_acc[0] == {"id": "call_1_0", "name": "add", "arguments": '{"a": 1, "b": 2}'}
    assert [helpers.load_trace(path)["final_content"] for path in sorted(Path("steps").iterdir())] == ["", "It is 3."]
    assert capsys.readouterr().out == ""
    run.save("new/run.json")
    assert AgentRun.load("new/run.json") == AgentRun.from_json(run.to_json()) == run
    assert list(json.loads(run.to_json()))[:7] == [
        "task",
        "model",
        "steps",
        "final_answer",
        "total_tool_calls",
        "config",
        "created_at",
    ]
    agent.pretty_print_step(first, show_reasoning=False)
    shown = capsys.readouterr().out
    assert "new/run.json" in shown and "→ add" in shown and "Add them up." not in shown


def test_the_reasoning_object_and_its_history(scripted):
    agent, _ = scripted([*SCRIPT, "Hello."], face=Agent)
    before = time.time()
    response, reasoning = agent.add_tools([add]).run("Sum.", session_id="chat")
    assert (response, reasoning.query, reasoning.final_response, reasoning.total_steps) == (
        "It is 3.",
        "Sum.",
        "It is 3.",
        2,
    )
    assert [(step.step_number, step.thinking) for step in reasoning.steps] == [(1, "Add them up."), (2, "")]
    worked, failed = reasoning.steps[0].tools
    assert (worked.name, worked.inputs, worked.result) == ("add", {"a": 1, "b": 2}, 3) and failed.result.startswith(
        "Error: "
    )
    assert before - 1 < reasoning.start_timestamp < reasoning.end_timestamp < time.time() + 1
    assert Reasoning.from_dict(json.loads(json.dumps(reasoning.to_dict()))) == reasoning
    _, later = agent.clear_tools().run("Hi.", "chat")
    assert (agent.get_reasoning_history("chat"), agent.get_reasoning("chat")) == ([reasoning, later], later)
    assert (agent.get_reasoning_history("unknown"), agent.get_reasoning("unknown")) == ([], Reasoning())


@pytest.mark.parametrize("face", [VisibleReasoningAgent, Agent])
async def test_events_come_in_order(scripted, face):
    names = [type(event).__name__ async for event in scripted(SCRIPT, [add], face=face)[0].astream("Sum.")]
    assert " ".join(name for name, _ in groupby(names)) == (
        "RunStarted ReasoningDelta ToolCallDelta TurnEnded ToolCallStarted ToolCallEnded StepEnded "
        "ContentDelta TurnEnded StepEnded RunEnded"
    )


@pytest.mark.parametrize("environment", [{"FORCE_COLOR": "1"}, {"FORCE_COLOR": "1", "NO_COLOR": "1"}, {}])
def test_colours_and_hostile_text(scripted, capsys, monkeypatch, environment):
    for name, value in {"TERM": "xterm-256color", "COLORTERM": "", **environment}.items():
        monkeypatch.setenv(name, value)
    scripted(
        [Reply(reasoning="think", tool_calls=[("add", HOSTILE)]), Reply(HOSTILE, HOSTILE)], [add], show_reasoning=True
    )[0].run("t")
    shown = capsys.readouterr().out
    assert "[bold red]x[/nope]" in shown and not any(part in shown for part in ("\x1b]", "\x1b[2J", "\x9b", "\x07"))
    if environment == {"FORCE_COLOR": "1"}:
        assert "\x1b[32mthink" in shown and "\x1b[38;5;208m→ add" in shown
    else:
        assert "\x1b" not in shown


def test_a_loop_of_ones_own_from_the_helpers(monkeypatch, capsys):
    cut_off = Reply(tool_calls=[("add", {"a": 1})], finish_reason="length")
    with ScriptedModel([*SCRIPT, Reply("Yes.", "Hm."), cut_off]) as model:
        monkeypatch.setenv("NVIDIA_BASE_URL", model.base_url)
        monkeypatch.setenv("NVIDIA_API_KEY", "nvapi-key")
        with helpers.get_client(helpers.get_api_key()) as client:
            messages = [{"role": "user", "content": "Sum."}]
            acc = helpers.stream_reasoning_content(helpers.create_stream(client, messages, tools=[add]))
            calls, results = helpers.execute_local_tools(acc, {"add": lambda a, b: a + b})
            assert [result["content"][:5] for result in results] == ["3", "Error"] and calls[0]["id"] == results[0][
                "tool_call_id"
            ]
            trace = helpers.stream_and_capture(client, messages, {"seed": 1}, print_output=False)
            assert helpers.ask_with_thinking(client, "Sure?", reasoning_budget=9) == "Yes."
            acc = helpers.stream_reasoning_content(helpers.create_stream(client, messages))
            assert "cut off" in helpers.execute_local_tools(acc, {"add": add})[1][0]["content"]
    helpers.save_trace(trace, "trace.json")
    assert ReasoningTrace(**helpers.load_trace("trace.json")) == trace and trace.final_content == "It is 3."
    assert (model.requests[1]["seed"], model.requests[2]["reasoning_budget"]) == (1, 9)
    assert "Add them up." in (shown := capsys.readouterr().out) and "It is 3." not in shown


@pytest.mark.slow
def test_the_command_runs_and_replays():
    def agent(*arguments, **options):
        return command(*arguments, name="reasoning-agent", **options)

    calculate = Reply(reasoning="Multiply.", tool_calls=[("get_math_answer", {"expression": "17 * 23"})])
    with ScriptedModel([calculate, "It is 391.", calculate]) as model:
        options = ["--base-url", model.base_url, "--model", "nemotron", "--embedder", "none"]
        assert (
            "← get_math_answer: 391"
            in agent("run", "17*23?", *options, "--budget", 5, "--low-effort", "--save-trace", "run.json").stdout
        )
        assert "limit of 1 steps" in agent("run", "again", *options, "--max-steps", 1, status=1).stderr
        agent("run", "past the script", *options, "--save-trace", "failed.json", status=1)
    assert (model.requests[0]["reasoning_budget"], AgentRun.load("failed.json").error_kind) == (5, "provider_error")
    for source in ("run.json", str(AgentRun.load("run.json").trace_id)[:8]):
        assert all(part in agent("replay", source).stdout for part in ("Multiply.", "← 391", "Answer: It is 391."))
    assert "Multiply." not in agent("replay", "run.json", "--no-reasoning").stdout
    assert len(json.loads(agent("tools", "--json").stdout)) == 4
