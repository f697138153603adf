"""Whether a run of the same task comes first: three trials of each airline task are stored, and the fourth asks."""

import json
import re
from collections import Counter
from functools import partial
from uuid import uuid4

from reasoning_memory import connect
from reasoning_memory._embedding.local import LocalEmbedder
from reasoning_memory.formats import chat

from .data import Remembering, fill
from .report import Figure, at_least

TARGETS = {3: ("the first three user turns", 0.84), 1: ("the first user turn", 0.73)}


def masked(value):
    """Ids would give the answer away. Every digit becomes a 1, which keeps the JSON inside a text valid."""
    if isinstance(value, dict):
        return {key: masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item) for item in value]
    return re.sub(r"\d", "1", value) if isinstance(value, str) else value


async def first_by_find(store, query):
    return [hit.trace for hit in await store.find(query, limit=1)]


async def shares_found(data, scratch, storing, asking):
    """By method and number of turns. One embedder makes the stored vectors, and the other those of the queries."""
    records = json.loads((data.folder / "tau-bench/gpt-4o-airline.json").read_bytes())
    chats = [(record["task_id"], record["trial"], masked(record["traj"])) for record in records]
    right = Counter()
    for asking_trial in range(4):
        path = scratch / f"{uuid4()}.db"
        stored = [(task, chat.read(messages)[0]) for task, trial, messages in chats if trial != asking_trial]
        task_of = {trace.id: task for task, trace in stored}
        await fill(path, [trace for _, trace in stored], storing)
        async with connect(path, embedder=asking) as store, connect(path, embedder=None) as bare:
            methods = {
                "find": partial(first_by_find, store),
                "words": partial(first_by_find, bare),
                "similar": partial(store.get_similar_traces, limit=1, success_only=False, threshold=0),
            }
            for task, _, messages in (entry for entry in chats if entry[1] == asking_trial):
                said = [message["content"] for message in messages if message["role"] == "user"]
                for turns in TARGETS:
                    for name, method in methods.items():
                        first = await method("\n".join(said[:turns]))
                        right[name, turns] += [task_of[trace.id] for trace in first] == [task]
    return {key: count / len(chats) for key, count in right.items()}


async def run(data, scratch):
    embedder = Remembering(LocalEmbedder())
    shares = await shares_found(data, scratch, embedder, embedder)
    figures = []
    for turns, (label, target) in TARGETS.items():
        found, by_words, similar = (shares[name, turns] for name in ("find", "words", "similar"))
        figures += [
            at_least(f"Same task first, asking with {label}", found, target, f"get_similar_traces: {similar:.3f}"),
            Figure("the same with no embedder", f"{by_words:.3f}"),
        ]
    return figures
