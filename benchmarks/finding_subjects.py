"""Whether `find` gives runs on the subject that a query describes in the third person.

An airline run is right if the benchmark's own solution calls the query's tool, whatever the agent did. A request of
Snips or MetaTool is right if it is labelled with that tool. Those are stored without their calls, which would give the
label away.
"""

import json
from statistics import fmean

from reasoning_memory import ReasoningTrace, connect
from reasoning_memory._embedding.local import LocalEmbedder
from reasoning_memory.backend import calls_of
from reasoning_memory.formats import chat

from . import subject_queries
from .data import Remembering, fill
from .report import Figure, at_least

TARGET = 0.85
STRONG = 0.5


def airline_runs(data):
    """Each run with the tools that its task's solution calls."""
    records = json.loads((data.folder / "tau-bench/gpt-4o-airline.json").read_bytes())
    return [
        (chat.read(record)[0], {action["name"] for action in record["info"]["task"]["actions"]}) for record in records
    ]


def snips_runs(data):
    rows = map(json.loads, (data.folder / "snips/store.jsonl").read_text(encoding="utf-8").splitlines())
    return [(ReasoningTrace(session_id="s", task=row["task"]), {row["tool"]}) for row in rows]


def metatool_runs(data):
    return [(ReasoningTrace(session_id="s", task=task), {tool}) for task, tool in data.metatool("store")]


async def shares_right(store, tools_of, queries):
    """The share of the top ten that is right, and that of the strong matches among the top 25."""
    top, strong = [], []
    for tool, texts in queries.items():
        for text in texts:
            hits = await store.find(text, limit=25)
            top.append(sum(tool in tools_of[hit.trace.id] for hit in hits[:10]) / 10)
            strong += [tool in tools_of[hit.trace.id] for hit in hits if hit.score >= STRONG]
    return fmean(top), fmean(strong or [0])


def share_right_by_calls(runs, queries):
    """What a search would reach that knew each query's tool, and gave the runs in which the agent called it."""
    return fmean(
        fmean(tool in tools for trace, tools in runs if any(call.tool_name == tool for call in calls_of(trace)))
        for tool, texts in queries.items()
        for _ in texts
    )


async def run(data, scratch):
    by_calls = share_right_by_calls(airline_runs(data), subject_queries.AIRLINE)
    figures = [Figure("Airline: right among the runs that called the query's tool", f"{by_calls:.3f}")]
    for name, runs, queries, embedder in (
        ("Airline", airline_runs(data), subject_queries.AIRLINE, Remembering(LocalEmbedder())),
        ("Snips", snips_runs(data), subject_queries.SNIPS, LocalEmbedder()),
        ("MetaTool", metatool_runs(data), subject_queries.METATOOL, await data.embedder()),
    ):
        path, tools_of = scratch / f"{name}.db", {trace.id: tools for trace, tools in runs}
        await fill(path, [trace for trace, _ in runs], embedder)
        async with connect(path, embedder=embedder) as store, connect(path, embedder=None) as bare:
            top, strong = await shares_right(store, tools_of, queries)
            by_words, _ = await shares_right(bare, tools_of, queries)
        figures += [
            at_least(f"{name}: right among the top ten", top, TARGET),
            Figure("the same with no embedder", f"{by_words:.3f}"),
            Figure("right among the strong matches", f"{strong:.3f}"),
        ]
    return figures
