"""The viewer's overview among 100,000 runs on SQLite, by turns with the last release. It needs no vectors.

A run is recorded before each view, so no answer can be one that was kept from the view before.
"""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from statistics import median

from .releases import LAST_RELEASE, THIS, environment_for, output_of, source_of
from .report import faster

ROUNDS = 7
PAGES = [
    ("grouped by a metadata key", "/overview?group=prompt", 2),
    ("of one tool's runs", "/overview?group=prompt&tool=tool3", None),
]

FILL = """
import json, sys, reasoning_memory as rm
from benchmarks.viewer import runs_to_view
with rm.connect_sync(sys.argv[1], embedder=None) as store:
    store.put_traces(runs_to_view(json.load(open(sys.argv[2]))))
    store.summarize()
"""
# For each path on its standard input, it prints the CPU time that the page took.
VIEW = """
import asyncio, sys, time, httpx, reasoning_memory as rm
from benchmarks.data import START
from reasoning_memory._server.viewer.app import build_app
async def main():
    async with rm.connect(sys.argv[1], embedder=None) as store:
        await store.list_traces(status="running", limit=1)  # Indexes what an upgrade has left waiting.
        client = httpx.AsyncClient(transport=httpx.ASGITransport(build_app(store)), base_url="http://localhost")
        for path in sys.stdin:
            await store.put_traces([rm.ReasoningTrace(session_id="new", task="New", success=True, started_at=START)])
            started = time.process_time()
            assert "metadata.prompt=v" in (await client.get(path.strip())).raise_for_status().text
            print(time.process_time() - started, flush=True)
asyncio.run(main())
"""


def seconds_to_view(viewer, path):
    print(path, file=viewer.stdin, flush=True)
    return float(viewer.stdout.readline())


def measure(stores):
    """`stores` has the file for each source: this checkout's first, and then the release's."""
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        viewers = [
            stack.enter_context(
                subprocess.Popen([sys.executable, "-c", VIEW, file], cwd=source, env=environment_for(source), **pipes)
            )
            for source, file in stores.items()
        ]
        first = [seconds_to_view(viewer, "/overview?group=prompt") for viewer in viewers]
        figures = [faster("The overview's first view, in CPU time", *first, LAST_RELEASE, None)]
        for name, path, target in PAGES:
            rounds = [[seconds_to_view(viewer, path) for viewer in viewers] for _ in range(ROUNDS)]
            ours, theirs = map(median, zip(*rounds, strict=True))
            figures.append(faster(f"The overview, {name}, in CPU time", ours, theirs, LAST_RELEASE, target))
        return figures


async def run(data, scratch):
    release, requests = source_of(LAST_RELEASE, scratch), scratch / "requests.json"
    requests.write_text(json.dumps([text for text, _ in data.metatool("store")]))
    output_of(release, FILL, scratch / "theirs.db", requests)
    shutil.copy(scratch / "theirs.db", scratch / "ours.db")
    return measure({THIS: scratch / "ours.db", release: scratch / "theirs.db"})
