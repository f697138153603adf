"""The data sets, and stand-ins made from them."""

import csv
import gzip
import json
from datetime import UTC, datetime, timedelta
from functools import cached_property
from uuid import uuid4

import numpy as np

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus, connect
from reasoning_memory._embedding.embedders import CheckedEmbedder
from reasoning_memory._embedding.local import FULL_PRECISION_FILE, LocalEmbedder, Model, fetch
from reasoning_memory.formats import chat
from reasoning_memory.formats._results import end_call

START = datetime(2026, 1, 1, tzinfo=UTC)


class Data:
    def __init__(self, folder, cache):
        self.folder, self._cache = folder, cache

    def tau_runs(self):
        """With new ids each time."""
        records = json.loads((self.folder / "tau-bench/gpt-4o-airline.json").read_bytes())
        return [chat.read({**record, "id": str(uuid4())})[0] for record in records]

    def coding_runs(self):
        """In order of time. They have no prompts and no verdicts."""
        with gzip.open(self.folder / "coding/runs.jsonl.gz", "rt", encoding="utf-8") as file:
            return [
                ReasoningTrace(
                    session_id=row["session"],
                    task="A coding turn",
                    started_at=row["started_at"],
                    steps=[ReasoningStep(tool_calls=list(map(_coding_call, step))) for step in row["steps"]],
                )
                for row in map(json.loads, file)
            ]

    def metatool(self, name):
        with (self.folder / f"metatool/{name}.csv").open(encoding="utf-8", newline="") as file:
            return [(row["Query"], row["Tool"]) for row in csv.DictReader(file)]

    @cached_property
    def tool_descriptions(self):
        return json.loads((self.folder / "metatool/plugin_des.json").read_bytes())

    async def vectors(self, name, full_precision=False):
        """MetaTool's requests through the default embedder, or through that of the first release."""
        path = self._cache / f"{name}-{'fp32' if full_precision else 'int8'}.npy"
        if not path.exists():
            embedder = CheckedEmbedder(FullPrecision() if full_precision else "local", timeout=600)
            np.save(path, await embedder.embed([text for text, _ in self.metatool(name)]))
        return np.load(path)

    async def embedder(self, full_precision=False):
        """One of those two, which has the vectors of MetaTool's stored requests ready."""
        texts = [text for text, _ in self.metatool("store")]
        known = dict(zip(texts, await self.vectors("store", full_precision), strict=True))
        return Remembering(FullPrecision() if full_precision else LocalEmbedder(), known)


def _coding_call(fields):
    """As an import would store it."""
    call = ToolCall(tool_name=fields["tool"], arguments=fields["arguments"])
    end_call(call, fields["output"], ToolCallStatus(fields["status"]))
    return call


class FullPrecision:
    """The default embedder as the first release ran it."""

    name, dimensions = LocalEmbedder.name, LocalEmbedder.dimensions

    def __init__(self):
        self._model = Model(fetch(FULL_PRECISION_FILE), fetch("tokenizer.json"))

    async def embed(self, texts):
        return [self._model.vector_of(text) for text in texts]


class Remembering:
    """Asks an embedder for each text only once."""

    def __init__(self, embedder, known=None):
        self.name, self.dimensions = embedder.name, embedder.dimensions
        self._embedder, self._vectors = embedder, known or {}

    async def embed(self, texts):
        if new := [text for text in texts if text not in self._vectors]:
            self._vectors.update(zip(new, await self._embedder.embed(new), strict=True))
        return [self._vectors[text] for text in texts]


async def fill(path, traces, embedder):
    """Stores the traces with all of their vectors."""
    async with connect(path, embedder=embedder, embedder_timeout=600) as store:
        await store.put_traces(traces)
        await store.flush()


def run_that_used(tool, task):
    return ReasoningTrace(
        session_id="s", task=task, success=True, steps=[ReasoningStep(tool_calls=[ToolCall(tool_name=tool)])]
    )


def blended(real, count):
    """More vectors than there are real ones: each is a real one, pulled towards a second, with some noise."""
    random = np.random.default_rng(0)
    vectors = np.empty((count, real.shape[1]), np.float32)
    for block in np.array_split(vectors, max(1, count // 20_000)):
        first, second = real[random.integers(len(real), size=(2, len(block)))]
        block[:] = first + 0.5 * second + 0.02 * random.standard_normal(block.shape, np.float32)
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return vectors


class Ready:
    """An embedder with its vectors at hand: "row 7" and "query 7" name them."""

    name, dimensions = "ready", 384

    def __init__(self, rows, queries):
        self._vectors = {"row": rows, "query": queries}

    async def embed(self, texts):
        return np.array([self._vectors[kind][int(number)] for kind, number in (text.split()[-2:] for text in texts)])


def numbered_traces(numbers, steps=0, calls=False):
    """Every second trace is a success, and one in a hundred is both that and the user "rare"'s."""
    for number in numbers:
        at = START + timedelta(seconds=number)
        yield ReasoningTrace(
            session_id=f"session {number // 10}",
            task=f"row {number}",
            success=number % 2 == 0,
            user_identifier="rare" if number % 100 == 0 else "common",
            started_at=at,
            completed_at=at,
            steps=[
                ReasoningStep(
                    thought=f"row {number * steps + step}",
                    tool_calls=[ToolCall(tool_name=f"tool{number % 14}", result="ok", duration_ms=5)] if calls else [],
                )
                for step in range(steps)
            ],
        )


def recall(found, vectors, passing, queries):
    """The share of the true top 10 that was found. A row that ties with the tenth counts."""
    hits = 0
    for rows, query in zip(found, queries, strict=True):
        cosines = vectors @ query
        tenth = np.partition(cosines[passing], -10)[-10]
        hits += sum(bool(passing[row] and cosines[row] >= tenth - 1e-5) for row in rows)
    return hits / (10 * len(queries))


def row_of(text):
    return int(text.split()[-1])


async def record_step_by_step(store, runs):
    """Works on our stores and on neo4j-agent-memory's alike."""
    for run in runs:
        trace = await store.start_trace(run.session_id, run.task)
        for step in run.steps:
            added = await store.add_step(
                trace.id, thought=step.thought, action=step.action, observation=step.observation
            )
            for call in step.tool_calls:
                await store.record_tool_call(
                    added.id, call.tool_name, call.arguments, result=call.result, status=call.status
                )
        await store.complete_trace(trace.id, outcome=run.outcome, success=run.success)


def steps_per_second(runs):
    return lambda seconds: f"{sum(len(run.steps) for run in runs) / seconds:,.0f} steps/s"
