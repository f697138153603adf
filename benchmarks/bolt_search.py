"""Top-10 searches over MetaTool's real vectors. The peer reads the very same graph."""

from functools import partial

import numpy as np

from reasoning_memory import connect
from tests.support.neo4j_server import Neo4jServer
from tests.support.peer import peer_store

from .bolt_recording import PEER
from .data import Ready, numbered_traces, recall, row_of
from .report import at_least, faster, median_of


async def run(data, scratch):
    vectors, queries = await data.vectors("store"), (await data.vectors("query"))[::2]
    embedder, texts = Ready(vectors, queries), [f"query {number}" for number in range(len(queries))]
    passing = np.arange(len(vectors)) % 2 == 0
    figures = []
    with Neo4jServer(scratch, memory="3g") as server:
        async with connect(server.url, embedder=embedder) as store, peer_store(server.url, embedder) as peer:
            await store.put_traces(numbered_traces(range(len(vectors)), steps=1))
            await store.flush()
            for kind, method, text_of, target in (
                ("traces", "get_similar_traces", lambda trace: trace.task, 1),
                ("steps", "search_steps", lambda hit: hit.step.thought, 1.5),
            ):
                results = []
                for client in (store, peer) * 2:  # The first round warms the JVM.
                    search = partial(getattr(client, method), limit=10, threshold=0)
                    seconds, answers = await median_of(search, texts[::2], texts[1::2])
                    found = [[row_of(text_of(hit)) for hit in hits] for hits in answers]
                    results.append((seconds, recall(found, vectors, passing, queries[::2])))
                (ours, our_recall), (theirs, their_recall) = results[2:]
                figures += [
                    faster(f"Neo4j: top 10 successful {kind} of 14,564", ours, theirs, PEER, target),
                    at_least("its recall@10", our_recall, 0.99, f"{PEER}: {their_recall:.3f}"),
                ]
    return figures
