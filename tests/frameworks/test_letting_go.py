"""A run that has ended is freed at once, with its results, and does not wait for the garbage collector."""

import asyncio
import gc
import time
import weakref

import pytest

from reasoning_memory._ingest.frameworks.run import active_run
from tests.frameworks.integrated import FRAMEWORKS
from tests.frameworks.model_server import calling

pytestmark = pytest.mark.xdist_group("frameworks")


@pytest.fixture
def without_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("face", FRAMEWORKS)
async def test_an_ended_run_is_freed_without_the_collector(face, integrate, model_server, without_collector):
    def look() -> str:
        """Looks around."""
        runs.append(weakref.ref(active_run()))
        return "seen"

    runs = []
    framework = integrate(face)
    model_server.will_say(calling("look"), "High.")
    await framework.run(framework.agent(tools=[framework.as_tool(look)]), "How is the tide?")
    (run,), deadline = runs, time.monotonic() + 5
    while run() is not None:
        assert time.monotonic() < deadline
        await asyncio.sleep(0.01)
