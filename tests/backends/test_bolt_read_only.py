from contextlib import aclosing

import pytest

from reasoning_backends.bolt import open_backend
from reasoning_memory import StorageError, connect
from reasoning_memory.backend import EmbedderId, TraceQuery
from tests.support.examples import AngleEmbedder, fill, made, rich_trace
from tests.support.neo4j_server import cypher, wipe
from tests.support.peer import peer_store


def whole_graph(url):
    statements = [
        "MATCH (n) RETURN labels(n), properties(n) ORDER BY elementId(n)",
        "MATCH ()-[r]->() RETURN type(r), properties(r) ORDER BY elementId(r)",
        "SHOW INDEXES YIELD name",
        "SHOW CONSTRAINTS YIELD name",
    ]
    return [cypher(url, statement) for statement in statements]


async def test_the_peers_graph_is_read_and_gains_nothing(bolt_url):
    wipe(bolt_url, schema=True)
    async with peer_store(bolt_url, AngleEmbedder()) as peer:
        trace = await peer.start_trace("s", "@0", user_identifier="u")
        step = await peer.add_step(trace.id, thought="@5")
        await peer.complete_trace(trace.id, success=True)
    cypher(bolt_url, "DROP INDEX step_embedding_idx")
    before = whole_graph(bolt_url)
    queries = [{}, {"session_id": "s"}, {"user_identifier": "u"}, {"order_by": "completed_at"}]
    backend = await open_backend(bolt_url, read_only=True)
    try:
        async with aclosing(backend.scan_traces(None)) as traces:
            (found,) = [trace async for trace in traces]
        assert (found.id, found.steps[0].id) == (trace.id, step.id)
        assert await backend.get_traces([trace.id], True) == [found]
        for query in queries:
            assert await backend.find_traces(TraceQuery(limit=5, **query), True) == [found]
        assert (await backend.get_vectors([trace.id], True)).keys() == {trace.id, step.id}
        assert (await backend.backlog(1, "")).embedder == EmbedderId(None, AngleEmbedder().dimensions)
    finally:
        await backend.close()
    assert whole_graph(bolt_url) == before


@pytest.mark.parametrize(
    ("server", "scheme"), [("bolt_url", "bolt"), ("bolt_url", "neo4j"), ("bolt_current_url", "bolt")]
)
async def test_every_write_is_refused(request, server, scheme):
    url, trace = request.getfixturevalue(server), rich_trace(0)
    await fill(url, [trace])
    before = whole_graph(url)
    async with connect(url.replace("bolt", scheme, 1), embedder=AngleEmbedder(), read_only=True) as store:
        assert [found async for found in store.iter_traces()] == [trace]
        writes = [
            lambda: store.start_trace("s", "task"),
            lambda: store.add_step(trace.id, thought="more"),
            lambda: store.record_tool_call(trace.steps[0].id, "tool", {}),
            lambda: store.update_step(trace.steps[0].id, thought="other"),
            lambda: store.complete_trace(trace.id, outcome="other"),
            lambda: store.put_traces([made("s", "task")]),
            lambda: store.delete_trace(trace.id),
            store.migrate_tool_stats,
            store.reindex,
        ]
        for write in writes:
            with pytest.raises(StorageError, match="read_only=True"):
                await write()
        with pytest.raises(StorageError, match="read-only, so the rows that wait for a vector cannot be given one"):
            await store.flush()
    assert whole_graph(url) == before
