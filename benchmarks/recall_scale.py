"""`recall` and `find` among 100,000 runs on SQLite, by turns with the last release and LanceDB.

The runs are those of `recall_speed`, and the query's vector is ready.
"""

import shutil
import time
from contextlib import ExitStack
from statistics import median

import lancedb
import pyarrow

from reasoning_memory import connect

from .asking import Answer, asking, build, in_turns, median_seconds, saved, share_alike, stores_folder
from .growth import LARGE
from .recall_speed import tasks_and_embedder
from .releases import LAST_RELEASE, THIS, source_of
from .report import Figure, at_least, at_most, duration, faster


async def stores_of(tasks, embedder, release, scratch):
    """Copies of the store as the last release wrote it, and as this one has upgraded it."""
    theirs, ours = (stores_folder(scratch) / f"{name}-{len(tasks)}.db" for name in (LAST_RELEASE, "main"))
    await build(release, theirs, tasks, embedder, scratch)
    if not ours.exists():
        async with connect(shutil.copy(theirs, ours), embedder=None) as store:
            await store.summarize()
    return shutil.copy(theirs, scratch / "theirs.db"), shutil.copy(ours, scratch / "ours.db")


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
        return Answer(time.perf_counter() - started, time.process_time() - cpu, found[:3])

    return ask


def figures_for(method, answers, unpruned):
    wall = {name: median_seconds(rows) for name, rows in answers.items()}
    cpu = {name: median(row.cpu_seconds for row in rows) for name, rows in answers.items()}
    return [
        faster(f"SQLite: {method} among {LARGE:,}", wall["ours"], wall["release"], LAST_RELEASE, 4),
        at_most("the same", wall["ours"], wall["LanceDB"], "LanceDB's hybrid search", 1),
        at_least("the same first three as with every word looked up", share_alike(answers["ours"], unpruned), 0.99),
        Figure("CPU time", duration(cpu.pop("ours")), ", ".join(f"{name}: {duration(cpu[name])}" for name in cpu)),
    ]


async def run(data, scratch):
    release = source_of(LAST_RELEASE, scratch)
    tasks, embedder = await tasks_and_embedder(data, LARGE)
    theirs, ours = await stores_of(tasks, embedder, release, scratch)
    questions = [text for text, _ in data.metatool("query")]
    files = await saved(scratch, "questions", questions, embedder)
    vector_of = dict(zip(questions, await embedder.embed(questions), strict=True))
    figures = []
    with ExitStack() as stack:
        askers = {
            "ours": stack.enter_context(asking(THIS, ours, *files)),
            "release": stack.enter_context(asking(release, theirs, *files)),
            "LanceDB": lance_search(scratch / "lance", tasks, await embedder.embed(tasks), vector_of),
        }
        ask_unpruned = stack.enter_context(asking(THIS, ours, *files, "off"))
        for method in ("find", "recall"):
            answers = in_turns(askers, method, questions)
            figures += figures_for(method, answers, [ask_unpruned(method, text) for text in questions[::10]])
        # As an agent meets it: the run before has to be indexed, and its write has emptied SQLite's cache.
        turns = [
            [askers[name]("recall", text, new_task) for name in ("ours", "release")]
            for text, new_task in zip(questions[2::20], questions[3::20], strict=True)
        ]
    after_a_run = map(median_seconds, zip(*turns, strict=True))
    return [*figures, faster("SQLite: recall just after a run was stored", *after_a_run, LAST_RELEASE, None)]
