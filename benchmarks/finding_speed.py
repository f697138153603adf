"""Finding, counting and filtering among 100,000 traces, and what the index costs, beside the first release."""

import random
from collections import Counter
from datetime import timedelta
from statistics import median

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall, connect

from .data import START
from .growth import LARGE, SMALL
from .releases import FIRST_RELEASE, THIS, answer_of
from .report import Figure, at_most, duration, faster, median_of, timed

# Both scripts run on either release, each of which has `record_step_by_step` among its benchmarks.
STORE_AND_ASK = """
import json, statistics, sys, time, reasoning_memory as rm
url, file, *codes = sys.argv[1:]
with rm.connect_sync(url, embedder=None) as store, open(file) as lines:
    store.put_traces(map(rm.ReasoningTrace.model_validate_json, lines))
    seconds = []
    for code in codes:
        started = time.perf_counter()
        assert len(store.list_traces(contains=code)) == 1
        seconds.append(time.perf_counter() - started)
print(statistics.median(seconds[1:]))
"""
RECORD = """
import asyncio, sys, time, reasoning_memory as rm
from benchmarks.data import record_step_by_step
async def main(url, file):
    runs = list(map(rm.ReasoningTrace.model_validate_json, open(file)))
    async with rm.connect(url, embedder=None) as store:
        await record_step_by_step(store, runs[:20])
        started = time.perf_counter()
        await record_step_by_step(store, runs)
        print(time.perf_counter() - started)
asyncio.run(main(*sys.argv[1:]))
"""

FILTERS = {
    "session_id": "session 500",
    "user_identifier": "user 7",
    "since": START + timedelta(seconds=100),
    "until": START + timedelta(seconds=5000),
    "status": "running",
    "tool": "tool3",
    "failed_tool": "tool3",
    # Only the oldest runs have it, which is the worst case for walking back from the newest.
    "metadata": {"prompt": "v0"},
}


def code_of(number):
    return f"K{number * 7919 % 36**4:07X}N"


def write_traces(traces, path):
    """As the first release's models read them."""
    with path.open("w") as file:
        file.writelines(trace.model_dump_json(exclude={"lesson", "graded_at"}) + "\n" for trace in traces)
    return path


def made_up_runs(requests, count):
    """MetaTool's requests, each with three steps and calls. One result holds the run's own booking code."""
    for number in range(count):
        at, choice = START + timedelta(seconds=number), random.Random(number)
        running = number % 50 == 1
        results = [choice.choice(requests), {"booking": code_of(number)}, "ok"]
        calls = [
            ToolCall(
                tool_name=f"tool{choice.randrange(14)}",
                result=result,
                status="error" if choice.random() < 0.1 else "success",
            )
            for result in results
        ]
        yield ReasoningTrace(
            session_id=f"session {number // 10}",
            user_identifier=f"user {number % 50}",
            task=choice.choice(requests),
            success=None if running else number % 2 == 0,
            started_at=at,
            completed_at=None if running else at + timedelta(seconds=2),
            metadata={"prompt": f"v{number // 2000}"},
            steps=[ReasoningStep(thought=choice.choice(requests), tool_calls=[call]) for call in calls],
        )


async def count_by_hand(store):
    counts = Counter()
    async for trace in store.iter_traces():
        counts[trace.metadata["prompt"]] += 1
    return counts


async def measure_finding(data, scratch, release, label, url):
    """The first release writes 10,000 traces, and this one is timed on them and then on ten times as many."""
    requests = [text for text, _ in data.metatool("store")]
    questions = [text for text, _ in data.metatool("query")[::40]]
    times = []
    for count in (SMALL, LARGE):
        # New codes for each size, so that nothing which was worked out for one is at hand for the other.
        codes = [code_of(number) for number in random.Random(count).sample(range(count), 120)]
        empty = url(count)
        file = write_traces(made_up_runs(requests, count), scratch / "traces.jsonl")
        contains = answer_of(release, STORE_AND_ASK, empty, file, *codes[:4])
        opening, store = await timed(connect(empty, embedder=None))
        async with store:
            indexing, _ = await timed(store.summarize())
            found = {}
            found["identifier"], hits = await median_of(store.find, codes[:60], codes[60:])
            assert all(len(hit) == 1 for hit in hits)
            for name, value in FILTERS.items():
                one = [{name: value}] * 40
                found[name], pages = await median_of(lambda only, store=store: store.list_traces(**only), one, one)
                assert len(pages[0]) >= 10
            times.append(found)
            if count == LARGE:
                sentence, _ = await median_of(store.find, questions[:30], questions[30:])
                by = ["metadata.prompt"] * 3
                summary, (groups, *_) = await median_of(store.summarize, by, by)
                by_hand, counts = await timed(count_by_hand(store))
                assert counts == {group.key: group.runs for group in groups}
    small, large = times
    worst = max(FILTERS, key=lambda name: large[name] / small[name])
    return [
        faster(
            f"{label}: an identifier among 100,000", large["identifier"], contains, f"contains on {FIRST_RELEASE}", 50
        ),
        at_most("the same", large["identifier"], small["identifier"], "at 10,000", 1.5),
        faster(f"{label}: summarize by a metadata key, 100,000", summary, by_hand, "counting over iter_traces", 20),
        at_most(f"{label}: a filtered page, 100,000; the worst is {worst}", large[worst], small[worst], "at 10,000", 2),
        Figure(f"{label}: find with a sentence and no embedder, 100,000", duration(sentence)),
        Figure(
            f"{label}: upgrading 100,000 from version 1", f"{duration(opening)}; indexed after {duration(indexing)}"
        ),
    ]


def measure_recording(data, scratch, release, label, url, rounds):
    """The two releases take turns, each on an empty store."""
    file = write_traces(data.tau_runs(), scratch / "runs.jsonl")
    seconds = {release: [], THIS: []}
    for turn in range(rounds):
        for source, taken in seconds.items():
            taken.append(answer_of(source, RECORD, url(f"{source.name}-{turn}"), file))
    theirs, ours = map(median, seconds.values())
    return at_most(f"{label}: recording the airline runs step by step", ours, theirs, FIRST_RELEASE, 1.15)
