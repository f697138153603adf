"""Simulated runs go through the loop, in a world where the true effect of a lesson is known."""

import random

import pytest

from reasoning_memory import UnavailableError, connect
from reasoning_memory._ingest.loop import Loop
from tests.support.examples import START, made

EASY, HARD = "What time does the shop open?", "Split a refund between two cards"
LESSON = "Refund each card in proportion."


@pytest.fixture
async def store():
    async with connect(":memory:", embedder=None) as store:
        yield store


async def simulate(store, runs, play):
    """`play(memory, chance)` gives a run's success. The draws are seeded here, since the loop's own cannot be."""
    loop, chance, traces = Loop(lambda work: work(store), recall=3, holdout=0.5), random.Random(1), []
    for _ in range(runs):
        memory = loop.begin("ann")
        memory.continue_from({"recall": chance.choice(["shown", "withheld"]), "holdout": 0.5})
        success = await play(memory, chance)
        traces.append(
            made("s", "", steps=[], success=success, completed_at=START, metadata=memory.draw | memory.lessons)
        )
    await store.put_traces(traces)


@pytest.mark.parametrize(("worth", "finding"), [(0, "cannot tell"), (0.2, "higher")])
async def test_a_lesson_for_hard_tasks_is_compared_with_hard_tasks(store, worth, finding):
    async def play(memory, chance):
        task = chance.choice([EASY, HARD, HARD])
        was_told = LESSON in await memory.recall([task])
        return chance.random() < (0.3 if task == HARD else 0.9) + worth * was_told

    lesson = await store.teach(LESSON, when=HARD)
    await simulate(store, 600, play)
    effect = await store.effect(lesson_id=lesson.id)
    success = effect.measures["success"]
    assert success.finding == finding and success.low < worth < success.high and effect.beside_errors == 0
    assert success.shown < (await store.summarize())[0].success_rate  # By this alone it would look harmful.
    assert await store.list_lessons() == [lesson]


@pytest.mark.parametrize(
    ("worth", "spares_easy_runs", "finding"),
    [(0, True, "cannot tell"), pytest.param(0.2, False, "higher", marks=pytest.mark.long)],
)
async def test_a_lesson_beside_an_error_is_not_blamed_for_who_still_meets_it(store, worth, spares_easy_runs, finding):
    async def play(memory, chance):
        is_hard = chance.random() < 0.6
        is_spared = spares_easy_runs and not is_hard and memory.draw["recall"] == "shown"
        was_told = not is_spared and chance.random() < 0.9 and LESSON in await memory.pitfall("refund", "Declined")
        return chance.random() < (0.2 if is_hard else 0.8) + worth * was_told

    lesson = await store.teach(LESSON, tool="refund")
    await simulate(store, 700, play)
    effect = await store.effect(lesson_id=lesson.id)
    success = effect.measures["success"]
    assert success.finding == finding and success.low < worth < success.high
    assert effect.beside_errors == effect.shown.runs + effect.withheld.runs
    assert (success.difference < -0.1) == spares_easy_runs


async def test_a_withheld_runs_failed_lookup_costs_it_no_other_answer(store):
    async def use_store(work):
        asked.append(work)
        if len(asked) == 1:
            raise UnavailableError("It is away.")
        return await work(store)

    asked = []
    memory = Loop(use_store, recall=1, holdout=1).begin(None)
    assert await memory.recall([HARD]) == await memory.pitfall("refund", "Declined") == "" and len(asked) == 1
    assert await memory.lookups.ask("the lessons", lambda store: store.list_lessons()) == []
