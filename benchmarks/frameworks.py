"""What each integration adds to a step, beside its bare framework, with a model that answers at once."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import count
from statistics import median

from reasoning_memory import connect_sync

from .report import Figure, duration

STEPS, RUNS_IN_A_ROUND, ROUNDS = 10, 10, 12
TARGET_SECONDS = 0.002
HARBOURS = count()
ANSWER = "It is high."
NO_UPLOADS = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}


def tide(port: str) -> str:
    """The tide in a port."""
    return f"High water in {port} is at 14:05, 3.9 m. " * 10


def langchain(store, recall):
    from langchain.agents import create_agent
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Model(BaseChatModel):
        _llm_type = "instant"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *arguments, **options):
            step = sum(isinstance(message, AIMessage) for message in messages) + 1
            call = {"id": f"call-{step}", "name": "tide", "args": {"port": f"Port {step}"}}
            reply = AIMessage("", tool_calls=[call]) if step < STEPS else AIMessage(ANSWER)
            return ChatResult(generations=[ChatGeneration(message=reply)])

    middleware = []
    if store:
        from reasoning_memory.integrations.langchain import ReasoningMiddleware

        middleware.append(ReasoningMiddleware(store, embedder=None, recall=recall))
    agent = create_agent(Model(), [tide], middleware=middleware)
    return lambda task: agent.invoke({"messages": [("user", task)]})["messages"][-1].text


def openai_agents(store, recall):
    from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool
    from agents.testing import assistant_message, function_call

    from reasoning_memory.integrations.openai_agents import ReasoningRunner

    class InstantModel(Model):
        async def get_response(self, system_instructions, input, *arguments, **options):
            step = sum(item.get("type") == "function_call" for item in input) + 1
            call = function_call("tide", {"port": f"Port {step}"}, call_id=f"call-{step}")
            return ModelResponse([call if step < STEPS else assistant_message(ANSWER)], Usage(), None)

        def stream_response(self, *arguments, **options):
            raise NotImplementedError("The benchmark does not stream.")

    agent = Agent(name="harbour", model=InstantModel(), tools=[function_tool(tide)])
    runner = ReasoningRunner(store, embedder=None, recall=recall) if store else Runner
    return lambda task: runner.run_sync(agent, task, max_turns=STEPS).final_output


def pydantic_ai(store, recall):
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    from reasoning_memory.integrations.pydantic_ai import ReasoningCapability

    async def reply(messages, info):
        step = sum(isinstance(message, ModelResponse) for message in messages) + 1
        return ModelResponse([ToolCallPart("tide", {"port": f"Port {step}"}) if step < STEPS else TextPart(ANSWER)])

    capabilities = [ReasoningCapability(store, embedder=None, recall=recall)] if store else []
    agent = Agent(FunctionModel(reply), name="harbour", tools=[tide], capabilities=capabilities)
    return lambda task: agent.run_sync(task).output


@cache
def agent_of(framework, store, recall):
    os.environ.update(NO_UPLOADS)
    return framework(store, recall)


def one_round(framework, store, recall=3):
    """A step's wall time, and its CPU time on all threads."""
    ask = agent_of(framework, store, recall)
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(RUNS_IN_A_ROUND):
        assert ask(f"How is the tide on the way to harbour {next(HARBOURS)}?") == ANSWER
    steps = RUNS_IN_A_ROUND * STEPS
    return (time.perf_counter() - wall) / steps, (time.process_time() - cpu) / steps


def rounds(framework, store):
    """Ours and the bare framework's, in turns, after one of each to warm up.

    Each side has a process of its own, since importing the middleware adds callbacks to every chain in the process.
    """
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh) as ours, ProcessPoolExecutor(1, fresh) as bare:
        pairs = [
            [side.submit(one_round, framework, url).result() for side, url in ((ours, store), (bare, None))]
            for _ in range(1 + ROUNDS)
        ]
    with connect_sync(store, embedder=None) as stored:
        traces = list(stored.iter_traces())
    assert [len(trace.steps) for trace in traces] == [STEPS] * (1 + ROUNDS) * RUNS_IN_A_ROUND
    assert all(trace.metadata["recalled"] for trace in traces[RUNS_IN_A_ROUND:])
    return zip(*pairs[1:], strict=True)


def added(work, ours, bare):
    cost = median(ours) - median(bare)
    beside, target = f"bare: {duration(median(bare))}", f"at most {duration(TARGET_SECONDS)} more"
    return Figure(work, duration(median(ours)), beside, f"{1000 * cost:+.2f} ms", target, cost <= TARGET_SECONDS)


async def run(data, scratch):
    figures = []
    for name, framework in {
        "LangChain": langchain,
        "OpenAI Agents SDK": openai_agents,
        "pydantic-ai": pydantic_ai,
    }.items():
        ours, bare = rounds(framework, scratch / f"{framework.__name__}.db")
        for position, clock in enumerate(["wall time", "CPU time"]):
            times = ([times[position] for times in side] for side in (ours, bare))
            figures.append(added(f"{name}: a step, {clock}", *times))
    return figures
