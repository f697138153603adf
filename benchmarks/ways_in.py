"""Recording by each way in, beside the last release. Both sides run this file, in processes of their own, by turns."""

import asyncio
import json
import logging
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from reasoning_memory import connect, connect_sync
from reasoning_memory.formats import import_files

from . import frameworks
from .data import Data, record_step_by_step
from .releases import LAST_RELEASE, THIS, environment_for, source_of
from .report import at_most

ROUNDS, RUNS = 9, 20


def through_the_api(data, url):
    async def record():
        async with connect(url, embedder=None) as store:
            await record_step_by_step(store, runs)

    runs = data.tau_runs()[:RUNS]
    return lambda: asyncio.run(record())


def by_import(data, url):
    async def read():
        async with connect(f"{url}{time.monotonic_ns()}", embedder=None) as store:
            assert (await import_files(store, data.folder / "tau-bench/gpt-4o-airline.json")).imported == 200

    return lambda: asyncio.run(read())


def by_spans(data, url):
    from opentelemetry.sdk.trace import TracerProvider

    from reasoning_memory.otel import ReasoningSpanProcessor

    def record():
        for _ in range(5 * RUNS):
            with start("agent", attributes={kind: "AGENT", "input.value": "The tide?", "output.value": "High."}):
                for _ in range(frameworks.STEPS):
                    with start("tide", attributes={kind: "TOOL", "output.value": frameworks.tide("Oslo")}):
                        pass
        assert provider.force_flush()

    provider, kind = TracerProvider(), "openinference.span.kind"
    provider.add_span_processor(ReasoningSpanProcessor(url, embedder=None))
    start = provider.get_tracer("benchmark").start_as_current_span
    return record


def by_our_agent(data, url):
    from reasoning_agent import VisibleReasoningAgent, tool
    from reasoning_agent.testing import Reply, ScriptedModel

    logging.getLogger("reasoning_agent").setLevel(logging.ERROR)  # Each run ends at its step limit, on purpose.
    model = ScriptedModel(lambda request: Reply(tool_calls=[("tide", {"port": "Oslo"})]))
    options = {"store": connect_sync(url, embedder=None), "show_reasoning": False}
    agent = VisibleReasoningAgent([tool(frameworks.tide)], "m", "none", model.base_url, frameworks.STEPS, **options)
    return lambda: [agent.run("How is the tide?") for _ in range(RUNS // 4)]


def by_integration(framework):
    return lambda data, url: lambda: frameworks.one_round(framework, frameworks.Setup(url, recall=0))


WAYS = {
    "The store's methods": through_the_api,
    "Import": by_import,
    "The span processor": by_spans,
    "Our agent": by_our_agent,
    "LangChain": by_integration(frameworks.langchain),
    "OpenAI Agents SDK": by_integration(frameworks.openai_agents),
    "pydantic-ai": by_integration(frameworks.pydantic_ai),
}


def serve_rounds(way, folder):
    """Does one round for each line that it reads, and prints its seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        one_round = WAYS[way](Data(Path(folder), Path(scratch)), f"{scratch}/runs.db")
        for _ in sys.stdin:
            started = time.perf_counter()
            one_round()
            print(time.perf_counter() - started, flush=True)


def medians(way, data, sources):
    def one_round(process):
        print(file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    # Each side takes the benchmarks from here, and the library from its own source.
    code = f"""import sys; sys.path.insert(0, {str(THIS)!r}); import benchmarks; del sys.path[0]
from {__name__} import serve_rounds; serve_rounds(*sys.argv[1:])"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-P", "-c", code, way, data.folder]
    with ExitStack() as stack:
        sides = [stack.enter_context(subprocess.Popen(command, env=environment_for(s), **pipes)) for s in sources]
        rounds = [list(map(one_round, sides)) for _ in range(1 + ROUNDS)]
    return map(median, zip(*rounds[1:], strict=True))


async def run(data, scratch):
    sources = THIS, source_of(LAST_RELEASE, scratch)
    return [at_most(f"Recording: {way}", *medians(way, data, sources), LAST_RELEASE, 1.1) for way in WAYS]
