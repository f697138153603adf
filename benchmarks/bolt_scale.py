"""Neo4j with 100,000 traces."""

from reasoning_memory import connect
from tests.support.neo4j_server import Neo4jServer
from tests.support.peer import peer_store

from .bolt_recording import PEER
from .growth import measure_growth
from .report import faster, median_of


async def run(data, scratch):
    with Neo4jServer(scratch, memory="3g") as server:
        async with connect(server.url, embedder=None) as store:
            figures = await measure_growth(store, "Neo4j")
            async with peer_store(server.url) as peer:
                ours, _ = await median_of(lambda _: store.list_traces(), range(100), range(50))
                theirs, _ = await median_of(lambda _: peer.list_traces(), range(100), range(50))
    return [faster("Neo4j: the newest 100 of 100,000 traces", ours, theirs, PEER, 20), *figures]
