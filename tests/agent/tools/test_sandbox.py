"""The model's code cannot swell the agent's process, and does not outlive its call."""

import asyncio
import math
import os
import subprocess
import time

import pytest

from reasoning_agent import DEFAULT_TOOLS
from reasoning_agent.testing import Reply
from tests.support.examples import output_of

get_math_answer, _, python_exec, _ = (tool.func for tool in DEFAULT_TOOLS)

ENORMOUS = [
    "x = 'a' * 10**6\n[x] * 2000",
    "x = [1]\nfor _ in range(40): x = [x, x]\nx",
    "class Box:\n    def __init__(self): self.items = ['a' * 10**6] * 2000\n{'box': Box()}",
    "'a' * 10**7",
]


@pytest.mark.slow
def test_an_enormous_value_is_cut_within_the_limits():
    code = f"""import resource
from reasoning_agent import DEFAULT_TOOLS
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for code in {ENORMOUS!r}:
    text = DEFAULT_TOOLS[2].func(code)
    print(len(text) < 2_100_000, text[:3], text.splitlines()[-1][:10])"""
    assert output_of(code).splitlines() == [f"True {start} [truncated" for start in ("['a", "[[[", "{'b", "'aa")]


def test_a_value_within_the_limit_is_whole():
    assert python_exec("{'é': list(range(50_000))}") == repr({"é": list(range(50_000))})
    assert [get_math_answer(text) for text in ("divmod(7, 2)", "-1e308 * 10")] == [(3, 1), -math.inf]
    with pytest.raises(ValueError, match="4,000 digits"):
        get_math_answer("10 ** 5000")


def processes():
    """Each living process's id, with its parent's id and its command."""
    listing = subprocess.run(["ps", "-eo", "pid=,ppid=,stat=,comm="], capture_output=True, text=True, check=True)
    rows = (line.split(maxsplit=3) for line in listing.stdout.splitlines())
    return {int(pid): (int(parent), command) for pid, parent, state, command in rows if not state.startswith("Z")}


def own_sandboxes():
    living = processes()
    family = {os.getpid()} | {pid for pid, (parent, _) in living.items() if parent == os.getpid()}
    return {pid for pid, (parent, command) in living.items() if parent in family and command.endswith("monty")}


@pytest.mark.parametrize("ending", ["interrupt", "timeout"])
@pytest.mark.slow
async def test_the_code_stops_with_its_call(scripted, ending):
    script = [Reply(tool_calls=[("python_exec", {"code": "while True: pass", "timeout": 60})]), "done"]
    agent, _ = scripted(script, DEFAULT_TOOLS, tool_timeout=2 if ending == "timeout" else None)
    running = asyncio.create_task(agent.arun("task"))
    while not (sandboxes := own_sandboxes()) and not running.done():
        await asyncio.sleep(0.02)
    if ending == "interrupt":
        assert sandboxes
        running.cancel()
    await asyncio.wait([running])
    deadline = time.monotonic() + 20
    while sandboxes & processes().keys() or own_sandboxes():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.02)
