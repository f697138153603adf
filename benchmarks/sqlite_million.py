"""`find` and `recall` among a million runs on SQLite, by turns with a tenth. RECALL_SCALE_RUNS sets the size."""

import os

from .asking import asking, build, in_turns, median_seconds, saved, share_alike, stores_folder
from .recall_speed import tasks_and_embedder
from .releases import THIS
from .report import Figure, at_least, at_most, duration, megabytes

RUNS = int(os.environ.get("RECALL_SCALE_RUNS", 1_000_000))


async def large_and_small(tasks, embedder, scratch):
    """The files of a store of all the tasks, and of one with a tenth of them."""
    return [
        await build(THIS, stores_folder(scratch) / f"main-{size}.db", tasks[:size], embedder, scratch)
        for size in (RUNS, RUNS // 10)
    ]


async def run(data, scratch):
    tasks, embedder = await tasks_and_embedder(data, RUNS)
    large, small = await large_and_small(tasks, embedder, scratch)
    questions = [text for text, _ in data.metatool("query")]
    files = await saved(scratch, "questions", questions, embedder)
    with (
        asking(THIS, large, *files) as ask_large,
        asking(THIS, small, *files) as ask_small,
        asking(THIS, large, *files, "off") as ask_unpruned,
    ):
        figures = [
            Figure(f"SQLite: the file of {RUNS:,} runs", megabytes(large.stat().st_size)),
            Figure("a client's first recall", duration(ask_large("recall", questions[-1]).seconds)),
        ]
        for method in ("find", "recall"):
            answers = in_turns({"large": ask_large, "small": ask_small}, method, questions)
            # To look up every word takes seconds here, so a quarter of the questions must do.
            alike = share_alike(answers["large"][::4], [ask_unpruned(method, text) for text in questions[::40]])
            figures += [
                at_most(method, *map(median_seconds, answers.values()), f"among {RUNS // 10:,}", 3),
                at_least("the same first three as with every word looked up", alike, 0.99),
            ]
    return figures
