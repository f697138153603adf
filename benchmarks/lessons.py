"""`recall` with 10,000 taught lessons beside the same store with none, on SQLite. The query's vector is ready.

Every lesson is for every user and scope, so each recall has to consider them all.
"""

import shutil
import statistics

from reasoning_memory import Lesson, connect

from .data import blended, fill
from .recall_speed import ByText, made_up_runs
from .report import Figure, at_most, by_turns, duration, timed

LESSONS = RUNS = 10_000


async def run(data, scratch):
    requests, questions = data.metatool("store"), [text for text, _ in data.metatool("query")]
    tasks, real = [text for text, _ in requests], await data.vectors("store")
    # A lesson is for one real request. It says what that request's tool is for, and has a vector near the request's.
    lessons = [
        Lesson(
            text=f"Rule {number}: {data.tool_descriptions.get(tool, tool)[:500]}".strip(), when=task.strip(), tool=tool
        )
        for number, (task, tool) in enumerate(requests[-LESSONS:])
    ]
    near = real[-LESSONS:] + 0.3 * blended(real, LESSONS)
    embedder = ByText(
        dict(zip(tasks, real, strict=True))
        | dict(zip(map(str.strip, tasks), real, strict=True))
        | dict(zip(questions, await data.vectors("query"), strict=True))
        | {lesson.text: vector for lesson, vector in zip(lessons, near, strict=True)}
    )
    plain, taught = scratch / "plain.db", scratch / "taught.db"
    await fill(plain, made_up_runs(tasks, range(RUNS)), embedder)
    shutil.copy(plain, taught)
    async with connect(taught, embedder=embedder) as store:
        await store.put_lessons(lessons)
        await store.flush()

    figures = []
    for name, used in (("by meaning", embedder), ("by words", None)):
        async with connect(plain, embedder=used) as without, connect(taught, embedder=used) as store:
            first = [(await timed(each.recall(questions[1])))[0] for each in (store, without)]
            await by_turns([store.recall, without.recall], questions[2::60])
            (ours, recalled), (base, _) = await by_turns([store.recall, without.recall], questions[::10])
        assert sum(bool(each.lesson_ids) for each in recalled) > len(recalled) / 2
        work = f"SQLite: recall {name} among 10,000 runs, with 10,000 lessons"
        figures.append(at_most(work, statistics.median(ours), statistics.median(base), "with none", 1.3))
        figures.append(Figure("a client's first such recall", duration(first[0]), f"with none: {duration(first[1])}"))
    return figures
