"""SQLite with ten times the traces, and with ten times the steps to search."""

import asyncio
import json
import subprocess
import sys
import time

import numpy as np

from reasoning_memory import connect

from .data import Ready, blended, numbered_traces, recall, row_of
from .report import Figure, at_least, at_most, duration, median_of, megabytes

QUERIES = 200


async def run(data, scratch):
    from .growth import LARGE, SMALL, add_traces, compare_by_turns  # Here, to keep the viewer out of the fresh process.

    async with (
        connect(scratch / "small.db", embedder=None) as small,
        connect(scratch / "large.db", embedder=None) as large,
    ):
        ids = [await add_traces(small, range(SMALL)), await add_traces(large, range(LARGE))]
        figures = await compare_by_turns("SQLite", (small, large), ids)
    vectors, queries = (
        blended(await data.vectors("store"), 1_000_000),
        (await data.vectors("query"))[::4][: 2 * QUERIES],
    )
    np.save(scratch / "queries.npy", queries)
    results = []
    for numbers in (range(10_000), range(10_000, 100_000)):
        async with connect(scratch / "steps.db", embedder=Ready(vectors, queries)) as store:
            for start in numbers[::500]:
                await store.put_traces(numbered_traces(range(start, start + 500), steps=10))
                await store.flush()
        command = [sys.executable, "-m", __name__, scratch / "steps.db", scratch / "queries.npy"]
        results.append(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
    small, large = results
    found = recall(large["found"], vectors, np.arange(len(vectors)) // 10 % 2 == 0, queries[::2])
    return [
        at_most("SQLite: top 10 of 1,000,000 steps, half pass", large["median"], small["median"], "at 100,000", 10),
        at_least("its recall@10", found, 0.99),
        Figure("its peak resident memory", megabytes(large["peak"]), target="400 MB", met=large["peak"] <= 400e6),
        Figure("its first answer, from opening", duration(large["first"]), target="3 s", met=large["first"] <= 3),
        *figures,
    ]


def peak_memory():
    """Of this program alone. `ru_maxrss` would count the parent that it was forked from."""
    with open("/proc/self/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


async def search_in_a_fresh_process(path, queries):
    texts = [f"query {number}" for number in range(2 * QUERIES)]
    started = time.perf_counter()
    async with connect(path, embedder=Ready(None, np.load(queries))) as store:
        await store.search_steps(texts[1], threshold=0)
        first = time.perf_counter() - started
        median, answers = await median_of(lambda text: store.search_steps(text, threshold=0), texts[::2], texts[1::2])
    found = [[row_of(hit.step.thought) for hit in hits] for hits in answers]
    print(json.dumps({"first": first, "median": median, "found": found, "peak": peak_memory()}))


if __name__ == "__main__":
    asyncio.run(search_in_a_fresh_process(*sys.argv[1:]))
