"""One `suggest_tools` call with 199 descriptions, query embedding included, beside the first release."""

import json
from statistics import mean, median
from unittest.mock import patch

import numpy as np

from reasoning_backends.sqlite import _search
from reasoning_memory import connect
from reasoning_memory._embedding.local import LocalEmbedder

from .data import Remembering, blended, fill, run_that_used
from .releases import FIRST_RELEASE, THIS, answer_of, first_release
from .report import Figure, at_most, faster

# The first release stores the runs too, since it cannot open a newer file.
STORE = """
import json, sys, numpy, reasoning_memory as rm
path, rows, vectors = sys.argv[1], json.load(open(sys.argv[2]))["rows"], numpy.load(sys.argv[3])
known = dict(zip((task for task, _ in rows), vectors))
class Ready:
    name, dimensions = "all-MiniLM-L6-v2", 384
    async def embed(self, texts):
        return numpy.array([known[text] for text in texts])
with rm.connect_sync(path, embedder=Ready()) as store:
    for task, tool in rows:
        step = rm.ReasoningStep(tool_calls=[rm.ToolCall(tool_name=tool)])
        store.put_traces([rm.ReasoningTrace(session_id="s", task=task, success=True, steps=[step])])
    store.flush()
print(len(rows))
"""
ASK = """
import asyncio, json, statistics, sys, time, reasoning_memory as rm
async def main(path, given):
    seconds = []
    async with rm.connect(path) as store:
        for task in given["tasks"]:
            started = time.perf_counter()
            assert await store.suggest_tools(task, descriptions=given["descriptions"])
            seconds.append(time.perf_counter() - started)
    print(statistics.median(seconds[len(seconds) // 2 :]))  # The first half warms up.
asyncio.run(main(sys.argv[1], json.load(open(sys.argv[2]))))
"""


async def cost_of_the_tight_bound(path, tasks, descriptions):
    """Suggestions search a large store less far than `get_similar_traces` does. How often does that change them?"""

    async def names():
        async with connect(path) as store:
            found = [await store.suggest_tools(task, descriptions=descriptions) for task in tasks]
        return [[tool.name for tool in tools] for tools in found]

    tight = await names()
    with patch.object(_search, "_NARROW_MARGIN", _search._WIDE_MARGIN):
        wide = await names()
    pairs = list(zip(tight, wide, strict=True))
    same_first = mean(ours[0] == full[0] for ours, full in pairs)
    shared = mean(len(set(ours) & set(full)) / len(full) for ours, full in pairs)
    return Figure("its agreement with the full search", f"first tool {same_first:.3f}; top 5 {shared:.3f}")


async def run(data, scratch):
    release, rows, real = first_release(scratch), data.metatool("store"), await data.vectors("store")
    tasks = [task for task, _ in data.metatool("query")[::10]]
    given = scratch / "given.json"
    given.write_text(json.dumps({"rows": rows, "tasks": tasks, "descriptions": data.tool_descriptions}))
    np.save(scratch / "vectors.npy", await data.vectors("store", full_precision=True))
    answer_of(release, STORE, scratch / "theirs.db", given, scratch / "vectors.npy")
    await fill(scratch / "ours.db", [run_that_used(tool, task) for task, tool in rows], await data.embedder())

    # Each real request stands ten times, with its vector pulled a little another way each time.
    many = [(f"{task} ({copy})", tool) for copy in range(10) for task, tool in rows]
    vectors = np.resize(real, (len(many), real.shape[1])) + 0.3 * blended(real, len(many))
    embedder = Remembering(LocalEmbedder(), {task: vector for (task, _), vector in zip(many, vectors, strict=True)})
    await fill(scratch / "large.db", (run_that_used(tool, task) for task, tool in many), embedder)

    sides = ((release, "theirs.db"), (THIS, "ours.db"), (THIS, "large.db"))
    rounds = [[answer_of(source, ASK, scratch / name, given) for source, name in sides] for _ in range(3)]
    theirs, ours, large = map(median, zip(*rounds, strict=True))
    return [
        faster(f"One suggest_tools call, {len(rows):,} stored", ours, theirs, FIRST_RELEASE, 4),
        at_most(f"the same, {len(many):,} stored", large, ours, f"at {len(rows):,}", 2),
        await cost_of_the_tight_bound(scratch / "large.db", tasks, data.tool_descriptions),
    ]
