"""Everyday calls and the viewer's pages at 10,000 and at 100,000 traces."""

import random
from statistics import median

import httpx

from reasoning_memory._server.viewer.app import build_app

from .data import numbered_traces
from .report import Figure, at_most, by_turns, duration, median_of

SMALL, LARGE = 10_000, 100_000
WARM_UP, MEASURED = 100, 500


async def add_traces(store, numbers):
    """Each has three steps with a call. Gives their ids."""
    traces = list(numbered_traces(numbers, steps=3, calls=True))
    await store.put_traces(traces)
    return [trace.id for trace in traces]


def everyday_calls(store):
    """Each takes a trace's id."""
    return {
        "get_trace_with_steps": store.get_trace_with_steps,
        "a page of list_traces": lambda _: store.list_traces(),
        "get_tool_stats": lambda _: store.get_tool_stats(),
        "add_step": lambda id: store.add_step(id, thought="more"),
    }


async def compare_by_turns(label, stores, ids):
    """The everyday calls on a small store and a large one. `ids` has those of the traces in each."""
    samples = [random.Random(0).sample(of_store, WARM_UP + MEASURED) for of_store in ids]
    figures = []
    for name in everyday_calls(stores[0]):
        calls = [
            lambda turn, name=name, store=store, sample=sample: everyday_calls(store)[name](sample[turn])
            for store, sample in zip(stores, samples, strict=True)
        ]
        small, large = (median(times[WARM_UP:]) for times, _ in await by_turns(calls, range(WARM_UP + MEASURED)))
        figures.append(at_most(f"{label}: {name}, {LARGE:,} traces", large, small, f"at {SMALL:,}", 1.5))
    return figures


async def measure_growth(store, label):
    """For a server that holds one store: it is timed, filled further, and timed again."""
    ids, times, calls = [], [], everyday_calls(store)
    for numbers in (range(SMALL), range(SMALL, LARGE)):
        ids += await add_traces(store, numbers)
        sample = random.Random(0).sample(ids, 2500)
        times.append({name: (await median_of(call, sample[:500], sample[500:]))[0] for name, call in calls.items()})
    figures = [
        at_most(f"{label}: {name}, 100,000 traces", times[1][name], times[0][name], "at 10,000", 1.5) for name in calls
    ]
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(build_app(store)), base_url="http://localhost"
    ) as viewer:

        async def page(path):
            (await viewer.get(path)).raise_for_status()

        for name, paths in (("run list", ["/"] * 100), ("page of a run", [f"/runs/{id}" for id in sample[:100]])):
            seconds, _ = await median_of(page, paths[:50], paths[50:])
            figures.append(Figure(f"{label}: the viewer's {name}, 100,000 traces", duration(seconds)))
    return figures
