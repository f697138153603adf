"""`recall` beside `find`, and a pitfall lookup, among 100,000 traces on SQLite. The query's vector is ready."""

import random
from datetime import timedelta

import numpy as np

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall, connect

from .data import START, blended
from .growth import LARGE, SMALL
from .report import at_most, median_of

ERRORS = ["No booking K{}N was found", "The seat {}A is taken", "Timed out after {} ms", "Card {} was declined"]


class ByText:
    """An embedder with a vector at hand for each text that it will be given."""

    name, dimensions = "ready", 384

    def __init__(self, vectors):
        self._vectors = vectors

    async def embed(self, texts):
        return np.array([self._vectors[text] for text in texts])


def made_up_runs(tasks, numbers):
    """Each has three calls, of which one in ten fails. Every second run is a success, and one in fifty has a lesson."""
    for number in numbers:
        at, choice = START + timedelta(seconds=number), random.Random(number)
        calls = [ToolCall(tool_name=f"tool{choice.randrange(14)}", arguments={"n": number}) for _ in range(3)]
        for call in calls:
            if choice.random() < 0.1:
                call.status, call.error = "error", choice.choice(ERRORS).format(number)
        yield ReasoningTrace(
            session_id=f"session {number // 10}",
            task=tasks[number],
            success=number % 2 == 0,
            lesson=tasks[number - 1] if number % 50 == 1 else None,
            started_at=at,
            completed_at=at,
            steps=[ReasoningStep(tool_calls=[call]) for call in calls],
        )


async def tasks_and_embedder(data, count):
    """Tasks for that many runs, and an embedder that has their vectors and those of MetaTool's questions."""
    requests = [text for text, _ in data.metatool("store")]
    real, asked = await data.vectors("store"), await data.vectors("query")
    # Each real request stands about seven times, with its own vector pulled a little another way each time.
    tasks = [f"{requests[number % len(requests)]} ({number})" for number in range(count)]
    rows = np.resize(real, (count, real.shape[1])) + 0.3 * blended(real, count)
    questions = [text for text, _ in data.metatool("query")]
    return tasks, ByText(dict(zip(tasks, rows, strict=True)) | dict(zip(questions, asked, strict=True)))


async def run(data, scratch):
    tasks, embedder = await tasks_and_embedder(data, LARGE)
    questions = [text for text, _ in data.metatool("query")]
    questions, warm_up = questions[::20], questions[1::60]
    errors = [(f"tool{number % 14}", ERRORS[number % 4].format(number)) for number in range(100)]
    lookups = []
    async with connect(scratch / "runs.db", embedder=embedder) as store:
        for numbers in (range(SMALL), range(SMALL, LARGE)):
            await store.put_traces(made_up_runs(tasks, numbers))
            await store.flush()  # Otherwise the lookups are timed while the new runs' vectors are being stored.
            seconds, found = await median_of(lambda call: store.get_pitfalls(call[0], error=call[1]), errors, errors)
            assert all(len(pitfalls) == 1 for pitfalls in found)
            lookups.append(seconds)
        finding, _ = await median_of(store.find, questions, warm_up)
        recalling, recalled = await median_of(store.recall, questions, warm_up)
        assert sum(bool(each.text) for each in recalled) > len(questions) / 2
    return [
        at_most("SQLite: recall among 100,000", recalling, finding, "find", 2),
        at_most("SQLite: a pitfall lookup among 100,000", lookups[1], lookups[0], "at 10,000", 1.5),
    ]
