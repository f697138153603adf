"""`recall` and `find` among 100,000 runs on SQLite, by turns with the last release, LanceDB and a smaller store.

The runs are those of `recall_speed`, and the query's vector is ready. RECALL_SCALE_RUNS sets another size. The stores
take minutes to build, so RECALL_SCALE_STORES may name a folder that keeps them.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean, median

import lancedb
import numpy as np
import pyarrow

from reasoning_memory import connect

from .growth import LARGE
from .recall_speed import tasks_and_embedder
from .releases import LAST_RELEASE, THIS, environment_for, output_of, source_of
from .report import Figure, at_least, at_most, duration, faster

# Both scripts run on either release.
STORE = """
import json, sys, numpy, reasoning_memory as rm
from benchmarks.recall_speed import ByText, made_up_runs
path, texts, vectors = sys.argv[1:]
tasks = json.load(open(texts))
with rm.connect_sync(path, embedder=ByText(dict(zip(tasks, numpy.load(vectors))))) as store:
    store.put_traces(made_up_runs(tasks, range(len(tasks))))
    store.summarize()
    store.flush()
"""
ANSWER = """
import asyncio, json, sys, time, numpy, reasoning_memory as rm
from benchmarks.recall_speed import ByText
async def main(path, texts, vectors, pruning="on"):
    if pruning == "off":
        from reasoning_backends.sqlite import _search
        from reasoning_memory._search import pruning
        pruning.Bar.is_reached_by, pruning._MOST_POSTINGS = lambda bar, by_words: True, float("inf")
        _search._NARROW_MARGIN = _search._WIDE_MARGIN
    async with rm.connect(path, embedder=ByText(dict(zip(json.load(open(texts)), numpy.load(vectors))))) as store:
        for method, text in map(json.loads, sys.stdin):
            started, cpu = time.perf_counter(), time.process_time()
            found = await getattr(store, method)(text)
            seconds = time.perf_counter() - started, time.process_time() - cpu
            ids = [hit.trace.id for hit in found] if method == "find" else found.trace_ids
            print(json.dumps([*seconds, list(map(str, ids[:3]))]), flush=True)
asyncio.run(main(*sys.argv[1:]))
"""


async def saved(scratch, name, texts, embedder):
    """Two files, from which another process reads the texts and their vectors."""
    (scratch / f"{name}.json").write_text(json.dumps(texts))
    np.save(scratch / f"{name}.npy", await embedder.embed(texts))
    return scratch / f"{name}.json", scratch / f"{name}.npy"


async def stores_of(tasks, embedder, release, folder, scratch):
    """The store as the last release wrote it, and a copy that this one has upgraded."""
    theirs, ours = (folder / f"{name}-{len(tasks)}.db" for name in (LAST_RELEASE, "main"))
    if not theirs.exists():
        output_of(release, STORE, theirs, *await saved(scratch, "tasks", tasks, embedder))
    if not ours.exists():
        shutil.copy(theirs, ours)
    async with connect(ours, embedder=None) as store:
        await store.summarize()
    return theirs, ours


@contextmanager
def asking(source, *arguments):
    """A function that asks a process of that release. It gives the seconds, the CPU seconds and the first three ids."""
    command = [sys.executable, "-c", ANSWER, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=source, env=environment_for(source), text=True, **pipes) as process:

        def ask(method, text):
            print(json.dumps([method, text]), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def lance_search(path, tasks, rows, vector_of):
    """Its hybrid search over the tasks alone, with a vector index and a full-text index. It gives ten rows."""
    vectors = pyarrow.FixedSizeListArray.from_arrays(pyarrow.array(rows.ravel()), rows.shape[1])
    success = [number % 2 == 0 for number in range(len(tasks))]
    table = lancedb.connect(path).create_table(
        "runs", pyarrow.table({"task": tasks, "success": success, "vector": vectors})
    )
    table.create_index(metric="cosine", index_type="IVF_SQ")
    table.create_scalar_index("success", index_type="BITMAP")
    table.create_fts_index("task")

    def ask(method, text):
        started, cpu = time.perf_counter(), time.process_time()
        query = table.search(query_type="hybrid").vector(vector_of[text]).text(text.replace('"', " "))
        if method == "recall":
            query = query.where("success = true", prefilter=True)
        found = query.distance_type("cosine").limit(10).to_arrow()["task"].to_pylist()
        return time.perf_counter() - started, time.process_time() - cpu, found[:3]

    return ask


def figures_for(method, size, answers):
    wall, cpu = ({name: median(row[at] for row in rows) for name, rows in answers.items()} for at in (0, 1))

    def share_like(other):
        return fmean(ours[2] == theirs[2] for ours, theirs in zip(answers["ours"], answers[other], strict=True))

    return [
        faster(f"SQLite: {method} among {size:,}", wall["ours"], wall["release"], LAST_RELEASE, 4),
        at_most("the same", wall["ours"], wall["LanceDB"], "LanceDB's hybrid search", 1),
        at_most("the same", wall["ours"], wall["tenth"], f"among {size // 10:,}", 3),
        at_least("the same first three as with every word looked up", share_like("unpruned"), 0.99),
        Figure("CPU time", duration(cpu.pop("ours")), ", ".join(f"{name}: {duration(cpu[name])}" for name in cpu)),
    ]


async def run(data, scratch):
    size, folder = int(os.environ.get("RECALL_SCALE_RUNS", LARGE)), Path(os.environ.get("RECALL_SCALE_STORES", scratch))
    release = source_of(LAST_RELEASE, scratch)
    tasks, embedder = await tasks_and_embedder(data, size)
    theirs, ours = await stores_of(tasks, embedder, release, folder.resolve(), scratch)
    _, tenth = await stores_of(tasks[: size // 10], embedder, release, folder.resolve(), scratch)
    questions = [text for text, _ in data.metatool("query")]
    files = await saved(scratch, "questions", questions, embedder)
    vector_of = dict(zip(questions, await embedder.embed(questions), strict=True))
    figures = []
    with ExitStack() as stack:
        askers = {
            "ours": stack.enter_context(asking(THIS, ours, *files)),
            "release": stack.enter_context(asking(release, theirs, *files)),
            "tenth": stack.enter_context(asking(THIS, tenth, *files)),
            "unpruned": stack.enter_context(asking(THIS, ours, *files, "off")),
            "LanceDB": lance_search(scratch / "lance", tasks, await embedder.embed(tasks), vector_of),
        }
        for method in ("find", "recall"):
            for text in questions[1::60]:
                for name in askers.keys() - {"unpruned"}:
                    askers[name](method, text)
            turns = [{name: ask(method, text) for name, ask in askers.items()} for text in questions[::20]]
            figures += figures_for(method, size, {name: [turn[name] for turn in turns] for name in askers})
    return figures
