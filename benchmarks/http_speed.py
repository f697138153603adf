"""`recall` over HTTP beside the local call, and 32 clients beside one, among 100,000 runs on SQLite.

Both sides embed each question with the default model. BENCH_RUNS gives a smaller store, to try the suite out.
"""

import asyncio
import itertools
import os
import statistics
import time
from contextlib import AsyncExitStack

import httpx

from reasoning_memory import connect
from reasoning_memory._embedding.local import LocalEmbedder

from .data import fill
from .growth import LARGE
from .recall_speed import made_up_runs, tasks_and_embedder
from .report import Figure, at_most, by_turns
from .serving import Server

RUNS = int(os.environ.get("BENCH_RUNS", LARGE))
CLIENTS, TURNS_IN_A_ROUND = 32, 320


async def recall(http, task):
    (await http.post("/api/v1/recall", json={"task": task})).raise_for_status()


async def recall_record_and_grade(http, task):
    await recall(http, task)
    messages = [{"role": "user", "content": task}, {"role": "assistant", "content": "Done."}]
    recorded = (await http.post("/api/v1/record_run", json={"messages": messages})).raise_for_status()
    (await http.post("/api/v1/grade", json={"trace_id": recorded.json()["id"], "success": True})).raise_for_status()


async def one_round(clients, turn, tasks):
    """The seconds in which the clients together take a turn for each task, and the errors that they got."""
    remaining, errors = iter(tasks), []

    async def work(http):
        for task in remaining:
            try:
                await turn(http, task)
            except httpx.HTTPError as error:
                errors.append(error)

    started = time.perf_counter()
    await asyncio.gather(*map(work, clients))
    return time.perf_counter() - started, errors


async def many_beside_one(clients, turn, tasks):
    """One, many, many, one: a store that grows or a machine that slows then weighs on both alike."""
    seconds, errors = {1: 0, CLIENTS: 0}, []
    for count in (1, CLIENTS, CLIENTS, 1):
        took, failed = await one_round(clients[:count], turn, list(itertools.islice(tasks, TURNS_IN_A_ROUND)))
        seconds[count] += took
        errors += failed
    one, many = (2 * TURNS_IN_A_ROUND / seconds[count] for count in (1, CLIENTS))
    return Figure(
        f"{CLIENTS} clients among {RUNS:,}: {turn.__name__.replace('_', ' ')}",
        f"{many:.1f} a second, {len(errors)} errors",
        f"one client: {one:.1f} a second",
        f"{many / one:.2f}x",
        "at least 0.8x, no error",
        many / one >= 0.8 and not errors,
    )


async def run(data, scratch):
    tasks, ready = await tasks_and_embedder(data, RUNS)
    ready.name = LocalEmbedder.name  # Its vectors are that model's, so the model can search among them.
    await fill(scratch / "runs.db", made_up_runs(tasks, range(RUNS)), ready)
    questions = [text for text, _ in data.metatool("query")]
    server = Server(scratch, "local")
    async with server.running():
        async with (
            connect(scratch / "runs.db") as local,
            connect(f"memory+{server.address}", token=server.token) as far,
        ):
            await by_turns([local.recall, far.recall], questions[1::60])
            (near_times, near_answers), (far_times, far_answers) = await by_turns(
                [local.recall, far.recall], questions[::20]
            )
        assert far_answers == near_answers and any(answer.text for answer in far_answers)
        over_http, in_process = statistics.median(far_times), statistics.median(near_times)
        figures = [at_most(f"recall over HTTP among {RUNS:,}", over_http, in_process, "local", 1.25)]
        async with AsyncExitStack() as stack:
            clients = [await stack.enter_async_context(server.client()) for _ in range(CLIENTS)]
            # No question is asked twice, so that nothing is answered from a cache.
            asked = (f"{question} ({number})" for number, question in enumerate(itertools.cycle(questions)))
            for turn in (recall, recall_record_and_grade):
                figures.append(await many_beside_one(clients, turn, asked))
    return figures
