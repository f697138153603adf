"""Large SQLite stores of `recall_speed`'s runs, and processes that are asked about them, for either release."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from .releases import environment_for, output_of

_STORE = """
import json, sys, numpy, reasoning_memory as rm
from benchmarks.recall_speed import ByText, made_up_runs
path, texts, vectors = sys.argv[1:]
tasks = json.load(open(texts))
with rm.connect_sync(path, embedder=ByText(dict(zip(tasks, numpy.load(vectors))))) as store:
    store.put_traces(made_up_runs(tasks, range(len(tasks))))
    store.summarize()
    store.flush()
"""
_ANSWER = """
import asyncio, json, sys, time, numpy, reasoning_memory as rm
from benchmarks.recall_speed import ByText
async def main(url, texts, vectors, pruning="on"):
    if pruning == "off":
        from reasoning_backends.sqlite import _search
        from reasoning_memory._search import pruning
        pruning.Bar.is_reached_by, pruning._MOST_POSTINGS = lambda bar, by_words: True, float("inf")
        _search._NARROW_MARGIN = _search._WIDE_MARGIN
    async with rm.connect(url, embedder=ByText(dict(zip(json.load(open(texts)), numpy.load(vectors))))) as store:
        for method, text, new_task in map(json.loads, sys.stdin):
            if new_task:
                await store.put_traces([rm.ReasoningTrace(session_id="new", task=new_task, success=True)])
            started, cpu = time.perf_counter(), time.process_time()
            found = await getattr(store, method)(text)
            seconds = time.perf_counter() - started, time.process_time() - cpu
            ids = [hit.trace.id for hit in found] if method == "find" else found.trace_ids
            print(json.dumps([*seconds, list(map(str, ids[:3]))]), flush=True)
asyncio.run(main(*sys.argv[1:]))
"""


class Answer(NamedTuple):
    seconds: float
    cpu_seconds: float
    first_three: list[str]


def stores_folder(scratch):
    """The stores take long to build, so RECALL_SCALE_STORES may name a folder that keeps them."""
    return Path(os.environ.get("RECALL_SCALE_STORES", scratch)).resolve()


async def saved(scratch, name, texts, embedder):
    """Two files, from which another process reads the texts and their vectors."""
    (scratch / f"{name}.json").write_text(json.dumps(texts))
    np.save(scratch / f"{name}.npy", await embedder.embed(texts))
    return scratch / f"{name}.json", scratch / f"{name}.npy"


async def build(source, path, tasks, embedder, scratch):
    """Has the code in `source` write the store, unless it is there."""
    if not path.exists():
        output_of(source, _STORE, path, *await saved(scratch, "tasks", tasks, embedder))
    return path


@contextmanager
def asking(source, *arguments):
    """A function that gets an `Answer` from a process of that release. With `new_task`, a run is stored first."""
    command = [sys.executable, "-c", _ANSWER, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=source, env=environment_for(source), text=True, **pipes) as process:

        def ask(method, text, new_task=None):
            print(json.dumps([method, text, new_task]), file=process.stdin, flush=True)
            return Answer(*json.loads(process.stdout.readline()))

        yield ask


def in_turns(askers, method, questions):
    """Each asker's answers to 200 questions, after 200 others."""
    turns = [{name: ask(method, text) for name, ask in askers.items()} for text in questions[1::10] + questions[::10]]
    return {name: [turn[name] for turn in turns[len(questions[1::10]) :]] for name in askers}


def median_seconds(answers):
    return median(answer.seconds for answer in answers)


def share_alike(answers, others):
    return fmean(one.first_three == other.first_three for one, other in zip(answers, others, strict=True))
