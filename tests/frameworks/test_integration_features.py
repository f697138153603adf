"""What one framework has and the others lack, under its integration."""

import asyncio
import json

import pytest
from pydantic import BaseModel

from reasoning_memory import connect
from tests.frameworks.integrated import LangChain, OpenAIAgents, PydanticAI
from tests.frameworks.model_server import calling
from tests.frameworks.test_integrations import OBAN, TASK, calls, high_tide

pytestmark = pytest.mark.xdist_group("frameworks")


class Tide(BaseModel):
    metres: float


@pytest.mark.parametrize("face", [LangChain, OpenAIAgents, PydanticAI])
async def test_a_structured_answer_is_stored_as_json(face, integrate, model_server, store):
    from langchain.agents.structured_output import ToolStrategy

    options, reply = {
        LangChain: ({"response_format": ToolStrategy(Tide)}, calling("Tide", metres=3.9)),
        OpenAIAgents: ({"output_type": Tide}, '{"metres": 3.9}'),
        PydanticAI: ({"output_type": Tide}, calling("final_result", metres=3.9)),
    }[face]
    framework = integrate(face)
    model_server.will_say(reply)
    await framework.run(framework.agent(**options), TASK)
    (trace,) = store.iter_traces()
    assert (trace.success, json.loads(trace.outcome)) == (True, {"metres": 3.9})
    assert [call.status for call in trace.steps[0].tool_calls] == ([] if face is OpenAIAgents else ["success"])


async def test_langchains_config_names_the_user_and_earlier_middleware_hides_no_error(integrate, model_server, store):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware

    def sound() -> str:
        """Measures the depth."""
        raise OSError("The line broke.")

    framework = integrate(LangChain)
    hiding = ToolRetryMiddleware(max_retries=0, on_failure=lambda error: "Sorry.")
    agent = create_agent(framework.model(), [sound], middleware=[hiding, framework.integration])
    model_server.will_say(calling("sound"), "I cannot tell.")
    await agent.ainvoke({"messages": [("user", TASK)]}, {"configurable": {"user_id": "ann"}})
    (trace,) = store.iter_traces()
    assert (trace.user_identifier, trace.steps[0].tool_calls[0].error) == ("ann", "OSError: The line broke.")


async def test_a_blocking_langchain_run_on_the_stores_own_loop_does_not_deadlock(integrate, model_server):
    stored = asyncio.Event()
    loop = asyncio.get_running_loop()
    async with connect(":memory:", embedder=None) as store:
        framework = integrate(LangChain, store=store, on_trace=lambda trace: loop.call_soon_threadsafe(stored.set))
        model_server.will_say(OBAN, "High.")
        framework.run_sync(framework.agent(), TASK)
        await stored.wait()
        assert [trace.outcome for trace in await store.list_traces()] == ["High."]


async def test_a_handoff_is_one_trace_and_the_users_hooks_still_hear_of_it(integrate, model_server, store):
    from agents import RunHooks

    class Listener(RunHooks):
        async def on_handoff(self, context, from_agent, to_agent):
            heard.append(to_agent.name)

    framework, heard = integrate(OpenAIAgents), []
    model_server.will_say(calling("transfer_to_pilot"), OBAN, "High.")
    await framework.integration.run(framework.agent(handoffs=[framework.agent("pilot")]), TASK, hooks=Listener())
    (trace,) = store.iter_traces()
    assert calls(trace) == [[("transfer_to_pilot", {}, "success", "pilot")], [high_tide("Oban")], []]
    assert ([step.metadata["agent"] for step in trace.steps], heard) == (["harbour", "pilot", "pilot"], ["pilot"])


async def test_an_agent_as_a_tool_is_one_call(integrate, model_server, store):
    framework = integrate(OpenAIAgents)
    model_server.will_say(calling("ask_pilot", input="Is it safe?"), OBAN, "Safe.", "Sail.")
    await framework.run(framework.agent(tools=[framework.agent("pilot").as_tool("ask_pilot", "Asks.")]), TASK)
    (trace,) = store.iter_traces()
    assert calls(trace) == [[("ask_pilot", {"input": "Is it safe?"}, "success", "Safe.")], []]
