"""What each integration adds to a step, beside its bare framework, with a model that answers at once.

Four setups take turns: the bare framework, hooks that do nothing, recording alone, and recording with recall. Each
makes runs of two lengths, and the difference tells what a further step costs from what a run costs once.
"""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple

from reasoning_memory import connect_sync

from .report import Figure, duration

STEPS, RUNS_IN_A_ROUND, ROUNDS = 10, 10, 12
FEW_STEPS = 2
TARGET_SHARE = 1 / 3
HARBOURS = count()
ANSWER = "It is high."
NO_UPLOADS = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}


class Setup(NamedTuple):
    """How an agent is made. With no store and no empty hooks it is the bare framework's."""

    store: Path | str | None = None
    recall: int = 3
    steps: int = STEPS
    #: The hooks that our integration needs, with nothing in them: what the framework itself charges for those.
    has_empty_hooks: bool = False


def tide(port: str) -> str:
    """The tide in a port."""
    return f"High water in {port} is at 14:05, 3.9 m. " * 10


def langchain(setup):
    from langchain.agents import create_agent
    from langchain.agents.middleware import AgentMiddleware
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
            reply = AIMessage("", tool_calls=[call]) if step < setup.steps else AIMessage(ANSWER)
            return ChatResult(generations=[ChatGeneration(message=reply)])

    class EmptyMiddleware(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request)

        def wrap_tool_call(self, request, handler):
            return handler(request)

    middleware = [EmptyMiddleware()] if setup.has_empty_hooks else []
    if setup.store:
        from reasoning_memory.integrations.langchain import ReasoningMiddleware

        middleware.append(ReasoningMiddleware(setup.store, embedder=None, recall=setup.recall))
    agent = create_agent(Model(), [tide], middleware=middleware)
    return lambda task: agent.invoke({"messages": [("user", task)]})["messages"][-1].text


def openai_agents(setup):
    from agents import Agent, Model, ModelResponse, RunConfig, RunHooks, Runner, Usage, function_tool
    from agents.testing import assistant_message, function_call

    from reasoning_memory.integrations.openai_agents import ReasoningRunner

    class InstantModel(Model):
        async def get_response(self, system_instructions, input, *arguments, **options):
            step = sum(item.get("type") == "function_call" for item in input) + 1
            call = function_call("tide", {"port": f"Port {step}"}, call_id=f"call-{step}")
            return ModelResponse([call if step < setup.steps else assistant_message(ANSWER)], Usage(), None)

        def stream_response(self, *arguments, **options):
            raise NotImplementedError("The benchmark does not stream.")

    agent = Agent(name="harbour", model=InstantModel(), tools=[function_tool(tide)])
    runner = ReasoningRunner(setup.store, embedder=None, recall=setup.recall) if setup.store else Runner
    empty = {"hooks": RunHooks(), "run_config": RunConfig(call_model_input_filter=lambda data: data.model_data)}
    options = empty if setup.has_empty_hooks else {}
    return lambda task: runner.run_sync(agent, task, max_turns=setup.steps, **options).final_output


def pydantic_ai(setup):
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.models.function import FunctionModel

    from reasoning_memory.integrations.pydantic_ai import ReasoningCapability

    async def reply(messages, info):
        step = sum(isinstance(message, ModelResponse) for message in messages) + 1
        call = ToolCallPart("tide", {"port": f"Port {step}"})
        return ModelResponse([call if step < setup.steps else TextPart(ANSWER)])

    class EmptyCapability(AbstractCapability):
        async def for_run(self, ctx):
            return EmptyCapability()

        async def wrap_run(self, ctx, *, handler):
            return await handler()

        async def prepare_model_request(self, ctx, request_context):
            return request_context

        async def after_model_request(self, ctx, *, request_context, response):
            return response

        async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
            return await handler(args)

    capabilities = [EmptyCapability()] if setup.has_empty_hooks else []
    if setup.store:
        capabilities.append(ReasoningCapability(setup.store, embedder=None, recall=setup.recall))
    agent = Agent(FunctionModel(reply), name="harbour", tools=[tide], capabilities=capabilities)
    return lambda task: agent.run_sync(task).output


@cache
def agent_of(framework, setup):
    os.environ.update(NO_UPLOADS)
    return framework(setup)


class Times(NamedTuple):
    """The seconds that a run takes. `cpu` is that of all threads."""

    wall: float
    cpu: float


def one_round(framework, setup):
    ask = agent_of(framework, setup)
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(RUNS_IN_A_ROUND):
        assert ask(f"How is the tide on the way to harbour {next(HARBOURS)}?") == ANSWER
    return Times((time.perf_counter() - wall) / RUNS_IN_A_ROUND, (time.process_time() - cpu) / RUNS_IN_A_ROUND)


def median_times(framework, setups):
    """For each setup, the median of its rounds. They take turns, after a round of each to warm up.

    Those with a store have a process apart, since importing the middleware adds callbacks to every chain in a process.
    """
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh) as ours, ProcessPoolExecutor(1, fresh) as bare:
        _, *rounds = [
            {setup: (ours if setup.store else bare).submit(one_round, framework, setup).result() for setup in setups}
            for _ in range(1 + ROUNDS)
        ]
    return {
        setup: Times(median(each[setup].wall for each in rounds), median(each[setup].cpu for each in rounds))
        for setup in setups
    }


def check_stored(setup):
    with connect_sync(setup.store, embedder=None) as stored:
        traces = list(stored.iter_traces())
    assert [len(trace.steps) for trace in traces] == [setup.steps] * (1 + ROUNDS) * RUNS_IN_A_ROUND
    assert all(bool(trace.metadata.get("recalled")) == bool(setup.recall) for trace in traces[RUNS_IN_A_ROUND:])


def setups_of(steps, folder):
    """By their labels."""
    return {
        "bare": Setup(steps=steps),
        "empty hooks": Setup(steps=steps, has_empty_hooks=True),
        "recording": Setup(folder / f"recording-{steps}.db", recall=0, steps=steps),
        "with recall": Setup(folder / f"recall-{steps}.db", steps=steps),
    }


def added(work, ours, bare, target=None):
    """`ours` and `bare` are the seconds of a step."""
    share = (ours - bare) / bare
    result = f"{1000 * (ours - bare):+.2f} ms, {share:.2f} of a bare step"
    wanted, met = ("", None) if target is None else (f"at most {target:.2f}", share <= target)
    return Figure(work, duration(ours), f"bare: {duration(bare)}", result, wanted, met)


def parts(work, added_to_long, added_to_short):
    """A further step also pays for what it adds to the last write, and to indexing and recalling its run."""
    further_step = (added_to_long - added_to_short) / (STEPS - FEW_STEPS)
    once = added_to_long - STEPS * further_step
    return Figure(work, f"{1000 * further_step:+.2f} ms a further step", f"{1000 * once:+.2f} ms once a run")


def figures_of(name, framework, folder):
    long, short = setups_of(STEPS, folder), setups_of(FEW_STEPS, folder)
    times = median_times(framework, [*long.values(), *short.values()])
    for setup in times:
        if setup.store:
            check_stored(setup)
    for clock, words in {"wall": "wall time", "cpu": "CPU time"}.items():
        seconds = {setup: getattr(times[setup], clock) for setup in times}
        bare, bare_short = seconds[long["bare"]], seconds[short["bare"]]
        for label in ("with recall", "recording", "empty hooks"):
            ours, ours_short = seconds[long[label]], seconds[short[label]]
            target = TARGET_SHARE if (label, clock) == ("with recall", "wall") else None
            yield added(f"{name}, {label}: a step, {words}", ours / STEPS, bare / STEPS, target)
            if long[label].store:
                yield parts("its parts", ours - bare, ours_short - bare_short)


async def run(data, scratch):
    figures = []
    for name, framework in {
        "LangChain": langchain,
        "OpenAI Agents SDK": openai_agents,
        "pydantic-ai": pydantic_ai,
    }.items():
        (folder := scratch / framework.__name__).mkdir()
        figures += figures_of(name, framework, folder)
    return figures
