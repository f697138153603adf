"""neo4j-agent-memory's reasoning store on a given server."""

from contextlib import asynccontextmanager

from neo4j_agent_memory.config.settings import Neo4jConfig
from neo4j_agent_memory.graph.client import Neo4jClient
from neo4j_agent_memory.graph.schema import SchemaManager
from neo4j_agent_memory.memory.reasoning import ReasoningMemory

from .neo4j_server import connection


class _AsThePeerWantsIt:
    def __init__(self, embedder):
        self._embedder = embedder

    async def embed(self, text):
        return (await self.embed_batch([text]))[0]

    async def embed_batch(self, texts):
        vectors = await self._embedder.embed(texts)
        return vectors.tolist() if hasattr(vectors, "tolist") else vectors


@asynccontextmanager
async def peer_store(url, embedder=None):
    address, (username, password), database = connection(url)
    client = Neo4jClient(Neo4jConfig(uri=address, username=username, password=password, database=database or "neo4j"))
    await client.connect()
    try:
        await SchemaManager(client, vector_dimensions=embedder.dimensions if embedder else 384).setup_all()
        yield ReasoningMemory(client, embedder and _AsThePeerWantsIt(embedder))
    finally:
        await client.close()
