"""What `postgres_recall` and `bolt_recall` share: the store of `recall_speed`, asked beside the last release.

The release fills a store, and this checkout upgrades a copy. Each side has a process of its own, and they take turns.
"""

import asyncio
import json
import pickle
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from statistics import median

from tests.support.proxy import Proxy

from .growth import LARGE
from .recall_speed import tasks_and_embedder
from .releases import LAST_RELEASE, THIS, environment_for, output_of
from .report import Figure, faster

_PRELUDE = """
import json, pickle, sys, time
from benchmarks.recall_speed import ByText, made_up_runs
from reasoning_memory import connect_sync
with open(sys.argv[2], "rb") as file:
    tasks, vectors = pickle.load(file)
store = connect_sync(sys.argv[1], embedder=ByText(vectors))
"""
# The tasks' vector index comes with the first vector. It is dropped then, since building it afterwards is far quicker.
_FILL = f"""{_PRELUDE}
from tests.support import neo4j_server, postgres_server
run_statement = neo4j_server.cypher if sys.argv[1].startswith("bolt") else postgres_server.sql
with store:
    store.put_traces(made_up_runs(tasks, range(1)))
    store.flush()
    run_statement(sys.argv[1], "DROP INDEX " + sys.argv[3])
    store.put_traces(made_up_runs(tasks, range(1, len(tasks))))
    store.summarize()  # It has the runs indexed. A search would too, but needs the vector index.
    store.flush()
"""
_CATCH_UP = f"""{_PRELUDE}
with store:
    store.find(tasks[0])
    store.flush()
"""
_ANSWER = f"""{_PRELUDE}
with store:
    for line in sys.stdin:
        started = time.perf_counter()
        recalled = store.recall(json.loads(line))
        print(json.dumps([time.perf_counter() - started, list(map(str, recalled.trace_ids))]), flush=True)
"""


async def save_texts(data, scratch):
    """Gives the file from which each process reads the tasks and the ready vectors."""
    tasks, embedder = await tasks_and_embedder(data, LARGE)
    texts = [*tasks, *(text for text, _ in data.metatool("query"))]
    vectors = dict(zip(texts, await embedder.embed(texts), strict=True))
    (scratch / "texts").write_bytes(pickle.dumps((tasks, vectors)))
    return scratch / "texts"


def fill(release, url, texts, vector_index):
    """Leaves the store without that index."""
    output_of(release, _FILL, url, texts, vector_index)


def catch_up(source, url, texts):
    """Opens the store, which upgrades it if need be, and has all that waits indexed."""
    output_of(source, _CATCH_UP, url, texts)


@contextmanager
def _asking(source, url, texts):
    """Gives a function from a question to the seconds that `recall` took, and the runs that it showed."""

    def ask(question):
        print(json.dumps(question), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", _ANSWER, url, texts]
    with subprocess.Popen(command, cwd=source, env=environment_for(source), **pipes) as process:
        yield ask


async def _round_trips(source, url, texts, questions):
    """The median for one recall. A proxy counts them, so they are not timed."""
    async with Proxy(url) as proxy:
        with ExitStack() as stack:
            ask, counts = stack.enter_context(_asking(source, proxy.url, texts)), []
            for question in questions:
                before = proxy.round_trips
                await asyncio.to_thread(ask, question)
                counts.append(proxy.round_trips - before)
            await asyncio.to_thread(stack.close)
    return median(counts[1:])


async def compare(name, data, texts, url, release, released_url):
    questions = [text for text, _ in data.metatool("query")]
    questions, warm_up = questions[::20], questions[1::10]
    sides = [(THIS, url, texts), (release, released_url, texts)]
    with _asking(*sides[0]) as ask_ours, _asking(*sides[1]) as ask_theirs:
        turns = [(ask_ours(question), ask_theirs(question)) for question in warm_up + questions][len(warm_up) :]
    ours, theirs = (median(seconds for seconds, _ in side) for side in zip(*turns, strict=True))
    same = sum(our_runs[:3] == their_runs[:3] for (_, our_runs), (_, their_runs) in turns) / len(turns)
    our_trips, their_trips = [await _round_trips(*side, questions[::4]) for side in sides]
    return [
        faster(f"{name}: recall among {LARGE:,}", ours, theirs, LAST_RELEASE, 2),
        Figure("its round trips", f"{our_trips:g}", f"{LAST_RELEASE}: {their_trips:g}"),
        Figure("the same first three runs", f"{same:.2f}"),
    ]
