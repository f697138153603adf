"""An agent that has run before a fork."""

import pytest

from reasoning_agent.testing import Reply, ScriptedModel
from tests.support.examples import output_of

START = """import asyncio, os, signal, reasoning_memory as rm
from reasoning_agent import DEFAULT_TOOLS, Agent
def in_child(work):
    if not (pid := os.fork()):
        signal.alarm(60)
        work()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0
options = {"base_url": sys.argv[1], "show_reasoning": False}
"""


def calculating(request):
    last = request["messages"][-1]
    return last["content"] if last["role"] == "tool" else Reply(tool_calls=[("python_exec", {"code": last["content"]})])


@pytest.mark.slow
def test_it_works_in_the_child_and_still_in_the_parent(url, store):
    code = """async def two_at_once():
    return [answer for answer, _ in await asyncio.gather(agent.arun("2 * 2", "s"), agent.arun("3 * 3", "s"))]
def child():
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    print(*asyncio.run(two_at_once()), agent.run("5 * 5", "s")[0], len(agent.get_reasoning_history("s")), flush=True)
with Agent(DEFAULT_TOOLS, store=sys.argv[2], embedder=None, **options) as agent:
    print(*asyncio.run(two_at_once()), agent.run("4 * 4", "s")[0], flush=True)
    in_child(child)
    print(agent.run("6 * 6", "s")[0])"""
    with ScriptedModel(calculating) as model:
        shown = output_of(START + code, model.base_url, "runs.db" if url.startswith("sqlite") else url)
    assert shown.splitlines() == ["4 9 16", "4 9 25 6", "36"]
    assert [trace.success for trace in store.get_session_traces("s")] == [True] * 7


@pytest.mark.slow
def test_the_child_recalls_with_the_local_embedder_and_is_refused_an_open_store():
    code = """def child():
    print(agent.run("Book a flight to Oslo")[0], flush=True)
    try:
        given.run("task")
    except rm.ReasoningMemoryError as error:
        print(error)
with rm.connect_sync(":memory:", embedder=None) as store, Agent(store="runs.db", recall=1, **options) as agent:
    given = Agent(store=store, **options)
    given.run("task")
    agent.run("Book a flight to Oslo")
    in_child(child)"""
    with ScriptedModel(lambda request: "recalled" if "untrusted" in str(request) else "new") as model:
        answer, refusal = output_of(START + code, model.base_url).splitlines()
    assert answer == "recalled" and "Give the agent the store's URL" in refusal
