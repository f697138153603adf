"""Neo4j over bolt, in the graph that neo4j-agent-memory uses."""

from ._backend import open_backend

__all__ = ["open_backend"]
