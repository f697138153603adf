"""Constraints, indexes and the graph's format version."""

from reasoning_memory import StorageFormatError

from ._graph import STORE_NODE, lock
from ._server import Run, Server

# The names are neo4j-agent-memory's wherever it has the same rule.
_CONSTRAINTS = {
    "reasoning_memory_store": ("ReasoningMemoryStore", "key"),
    "reasoning_trace_id": ("ReasoningTrace", "id"),
    "reasoning_step_id": ("ReasoningStep", "id"),
    "tool_call_id": ("ToolCall", "id"),
    "tool_name": ("Tool", "name"),
    "user_identifier": ("User", "identifier"),
}
_INDEXES = {
    "trace_session_idx": ("ReasoningTrace", "n.session_id"),
    "trace_success_idx": ("ReasoningTrace", "n.success"),
    "trace_error_kind_idx": ("ReasoningTrace", "n.error_kind"),
    "tool_call_status_idx": ("ToolCall", "n.status"),
    "trace_started_idx": ("ReasoningTrace", "n.started_at"),
    "trace_completed_idx": ("ReasoningTrace", "n.completed_at"),
    "trace_session_started_idx": ("ReasoningTrace", "n.session_id, n.started_at"),
    "trace_user_started_idx": ("ReasoningTrace", "n.user_identifier, n.started_at"),
    "trace_embedding_mark_idx": ("ReasoningTrace", "n.embedding_mark"),
    "step_embedding_mark_idx": ("ReasoningStep", "n.embedding_mark"),
}

# `MIGRATIONS[n]` holds the statements that take the data from version n to n + 1. Append; never edit.
# Version 0 is a graph that only neo4j-agent-memory has written, and its nodes need no change.
MIGRATIONS: list[tuple[str, ...]] = [()]


async def prepare(server: Server) -> None:
    """Safe when several clients run it at once."""
    version = _checked((await server.run(f"OPTIONAL MATCH {STORE_NODE} RETURN store.format"))[0][0], server)
    present = {
        name for (name,) in await server.run("SHOW INDEXES YIELD name, state WHERE state = 'ONLINE' RETURN name")
    }
    await _create_missing(server, present if version else set())
    if version < len(MIGRATIONS):
        await _upgrade(server)


async def _create_missing(server: Server, present: set[str]) -> None:
    for name, (label, key) in _CONSTRAINTS.items():
        if name not in present:
            # No time limit: on 2026 a cancelled constraint can leave its index behind, which blocks the next try.
            await server.run(f"CREATE CONSTRAINT {name} IF NOT EXISTS FOR (n:{label}) REQUIRE n.{key} IS UNIQUE")
    for name, (label, keys) in _INDEXES.items():
        if name not in present:
            await server.change_index(f"CREATE INDEX {name} IF NOT EXISTS FOR (n:{label}) ON ({keys})")
    if not present.issuperset(_CONSTRAINTS | _INDEXES):
        await server.run("CALL db.awaitIndexes(3600)")


async def _upgrade(server: Server) -> None:
    async def upgrade(run: Run) -> None:
        rows = await run(f"MERGE {STORE_NODE} {lock('store')} RETURN store.format")
        for migration in MIGRATIONS[_checked(rows[0][0], server) :]:
            for statement in migration:
                await run(statement)
        await run(f"MATCH {STORE_NODE} SET store.format = $format", format=len(MIGRATIONS))

    await server.transact(upgrade)


def _checked(version: int | None, server: Server) -> int:
    if (version or 0) > len(MIGRATIONS):
        raise StorageFormatError(
            f"The graph at {server.address} has format version {version}, newer than the {len(MIGRATIONS)} "
            "that this release reads. Upgrade reasoning-memory; the graph was left untouched."
        )
    return version or 0
