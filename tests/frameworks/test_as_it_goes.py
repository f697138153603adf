"""An integration stores a run while it is under way."""

import subprocess
import time

import pytest

from reasoning_memory import connect_sync
from reasoning_memory._model.records import calls_of
from tests.frameworks.integrated import FRAMEWORKS
from tests.frameworks.model_server import Reply, calling
from tests.support.examples import python

pytestmark = pytest.mark.xdist_group("frameworks")
on_frameworks = pytest.mark.parametrize("face", FRAMEWORKS)


def wait_for_calls(store, statuses):
    deadline = time.monotonic() + 60
    while [[call.status for call in calls_of(run)] for run in store.iter_traces()] != [statuses]:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return next(store.iter_traces())


@on_frameworks
async def test_a_tool_sees_the_steps_before_it_and_on_trace_hears_only_of_the_end(face, integrate, model_server, store):
    def look() -> str:
        """Looks at the store."""
        seen.append(wait_for_calls(store, ["success", "pending"]))
        return "seen"

    seen, announced = [], []
    framework = integrate(face, on_trace=announced.append)
    model_server.will_say(calling("tide", port="Oslo"), calling("look"), "High.")
    await framework.run(framework.agent(tools=[framework.as_tool(look)]), "How is the tide?")
    (running,), (ended,) = seen, store.iter_traces()
    assert (running.id, running.task, running.success, running.completed_at) == (ended.id, ended.task, None, None)
    assert announced == [ended] and ended.success and ended.steps[1].observation == "seen"


@on_frameworks
@pytest.mark.parametrize("deletes", [False, True])
async def test_what_is_done_to_a_paused_run_while_it_resumes_stands(face, deletes, integrate, model_server, store):
    def pay() -> str:
        """Pays."""
        return "paid"

    def meanwhile(request):
        assert store.delete_trace(paused.id) if deletes else store.grade(paused.id, False, lesson="Ask first.")
        return Reply("Paid.")

    model_server.will_say(calling("pay"), meanwhile)
    stages = integrate(face).pay_after_approval(pay, approve=True)
    await anext(stages)
    (paused,) = store.list_traces()
    assert [stage async for stage in stages] == [None]
    left = [(run.success, run.lesson, run.outcome, len(run.steps)) for run in store.iter_traces()]
    assert left == ([] if deletes else [(False, "Ask first.", "Paid.", 2)])


@pytest.mark.slow
def test_a_killed_process_keeps_the_steps_so_far():
    code = """import time
from pydantic_ai import Agent, ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from reasoning_memory.integrations.pydantic_ai import ReasoningCapability
def nap(seconds: int):
    time.sleep(seconds)
reply = lambda messages, info: ModelResponse([ToolCallPart("nap", {"seconds": 600 * (len(messages) > 3)})])
memory = ReasoningCapability("runs.db", embedder=None)
Agent(FunctionModel(reply), tools=[nap], capabilities=[memory]).run_sync("Rest.")"""
    with connect_sync("runs.db", embedder=None) as store, subprocess.Popen(python(code)) as process:
        try:
            wait_for_calls(store, ["success", "success", "pending"])
        finally:
            process.kill()
    with connect_sync("runs.db", embedder=None) as store:
        assert [(run.task, len(run.steps)) for run in store.iter_traces(status="running")] == [("Rest.", 3)]


@on_frameworks
async def test_a_service_that_cannot_replace_gets_each_step_once_and_finished(face, integrate, model_server, nams_url):
    def slow() -> str:
        """Takes its time."""
        time.sleep(0.15)
        return "done"

    model_server.will_say(calling("slow"), calling("slow"), "Over.")
    framework = integrate(face, store=nams_url, recall=0)
    await framework.run(framework.agent(tools=[framework.as_tool(slow)]), "Wait.")
    with connect_sync(nams_url, embedder=None) as stranger:
        (run,) = stranger.iter_traces()
    assert [(step.observation, len(step.tool_calls)) for step in run.steps] == [("done", 1), ("done", 1), (None, 0)]
