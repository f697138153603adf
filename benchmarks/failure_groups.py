"""Failures by subject: whether the groups follow the data sets' own labels, and the time among 100,000 runs."""

import json
import time
from collections import Counter
from datetime import timedelta
from statistics import fmean

from reasoning_memory import ReasoningTrace, connect
from reasoning_memory._embedding.local import LocalEmbedder

from .data import START, Remembering
from .growth import LARGE
from .report import Figure, duration

# As many as are ever grouped at once.
RUNS = 1000


def labelled_runs(data):
    """The held-out requests of Snips and MetaTool, each with its tool, and the airline runs, each with its task."""
    snips = map(json.loads, (data.folder / "snips/query.jsonl").read_text("utf-8").splitlines())
    requests = {"Snips": [(row["task"], row["tool"]) for row in snips], "MetaTool": data.metatool("query")[::2][:RUNS]}
    sets = {
        name: [(ReasoningTrace(session_id=str(number), task=task), tool) for number, (task, tool) in enumerate(rows)]
        for name, rows in requests.items()
    }
    records = json.loads((data.folder / "tau-bench/gpt-4o-airline.json").read_bytes())
    return {"Airline": list(zip(data.tau_runs(), (record["task_id"] for record in records), strict=True))} | sets


def agreement(groups, label_of):
    """B-cubed: for the mean run, the share of its group that has its label, and of its label that is in its group."""
    with_label = Counter(label_of.values())
    shares = [
        (alike / len(group), alike / with_label[label])
        for group in groups
        for label, alike in Counter(map(label_of.get, group)).items()
        for _ in range(alike)
    ]
    precision, recall = map(fmean, zip(*shares, strict=True))
    return f"{precision:.2f} / {recall:.2f} in {len(groups)} groups"


async def groups_of(runs, embedder):
    """Every run counts as failed, so that each is in a group."""
    async with connect(":memory:", embedder=embedder, embedder_timeout=600) as store:
        await store.put_traces([run.model_copy(update={"success": False}) for run in runs])
        if embedder:
            await store.get_similar_traces("Makes the tasks' vectors")
        found = await store.group_failures(limit=len(runs))
    return [group.trace_ids for group in found.groups] + [[id] for id in found.without_subject]


async def seconds_among_many(data, scratch):
    """MetaTool's stored requests over and over, with every fifth a failure."""
    tasks = [task for task, _ in data.metatool("store")]
    runs = (
        ReasoningTrace(
            session_id=str(number),
            task=tasks[number * 7919 % len(tasks)],
            success=number % 5 > 0,
            started_at=START + timedelta(minutes=number),
        )
        for number in range(LARGE)
    )
    async with connect(scratch / "large.db", embedder=None) as store:
        await store.put_traces(runs)
        wall, cpu = time.perf_counter(), time.process_time()
        await store.group_failures()
        return time.perf_counter() - wall, time.process_time() - cpu


async def run(data, scratch):
    figures = []
    for name, labelled in labelled_runs(data).items():
        runs, label_of = [run for run, _ in labelled], {run.id: label for run, label in labelled}
        with_vectors = agreement(await groups_of(runs, Remembering(LocalEmbedder())), label_of)
        by_words = agreement(await groups_of(runs, None), label_of)
        work = f"{name}, {len(runs):,} runs with {len(set(label_of.values()))} labels: precision / recall"
        figures.append(Figure(work, with_vectors, f"no embedder: {by_words}"))
    wall, cpu = await seconds_among_many(data, scratch)
    return [*figures, Figure(f"group_failures among {LARGE:,} runs", duration(wall), f"CPU: {duration(cpu)}")]
