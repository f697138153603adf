"""Ways to import a few records, and to see what came of them."""

import json
from pathlib import Path

from reasoning_memory._model.records import calls_of
from reasoning_memory.formats import import_files


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


async def import_lines(store, records, name="log.jsonl"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(as_lines(records))
    return await import_files(store, name)


async def stored(store):
    return [trace async for trace in store.iter_traces()]


def calls(trace):
    return [(call.tool_name, call.arguments, call.result, call.status) for call in calls_of(trace)]


def tokens(*traces):
    usages = [step.metadata.get("usage", {}) for trace in traces for step in trace.steps]
    return tuple(sum(usage.get(name, 0) for usage in usages) for name in ("prompt_tokens", "completion_tokens"))
