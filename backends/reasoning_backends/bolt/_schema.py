"""Constraints, indexes and the graph's format version."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from reasoning_memory import StorageError, StorageFormatError

from ._graph import STORE_NODE, WORD_INDEX, lock, note_change
from ._server import IndexInUseError, RunCypher, Server

logger = logging.getLogger("reasoning_memory")

_SECONDS_BEFORE_EXPLAINING = 5
_SECONDS_BETWEEN_LOOKS = 0.5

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
    "trace_session_idx": ("ReasoningTrace", ["session_id"]),
    "trace_success_idx": ("ReasoningTrace", ["success"]),
    "trace_error_kind_idx": ("ReasoningTrace", ["error_kind"]),
    "tool_call_status_idx": ("ToolCall", ["status"]),
    "trace_started_idx": ("ReasoningTrace", ["started_at"]),
    "trace_completed_idx": ("ReasoningTrace", ["completed_at"]),
    "trace_session_started_idx": ("ReasoningTrace", ["session_id", "started_at"]),
    "trace_user_started_idx": ("ReasoningTrace", ["user_identifier", "started_at"]),
    "trace_embedding_mark_idx": ("ReasoningTrace", ["embedding_mark"]),
    "step_embedding_mark_idx": ("ReasoningStep", ["embedding_mark"]),
    "passage_id_idx": ("ReasoningPassage", ["id"]),
    "passage_embedding_mark_idx": ("ReasoningPassage", ["embedding_mark"]),
    "failure_kind_idx": ("ReasoningFailure", ["tool_name", "pattern"]),
    "failure_user_kind_idx": ("ReasoningFailure", ["user_identifier", "tool_name", "pattern"]),
    "failure_scope_kind_idx": ("ReasoningFailure", ["scope", "tool_name", "pattern"]),
    "facet_started_idx": ("ReasoningFacet", ["key", "started_at"]),
    "document_id_idx": ("ReasoningDocument", ["id", "kind"]),
    "document_revision_idx": ("ReasoningDocument", ["kind", "revision"]),
}

# `MIGRATIONS[n]` holds the statements that take the data from version n to n + 1. Append; never edit.
# Version 0 is a graph that only neo4j-agent-memory has written, and its nodes need no change.
# Version 2 adds lessons and the run index. Older nodes lack the tracked label, so the first search indexes them.
# Version 3 sorts errors into kinds in a new way, and adds facets, so every run is indexed again. It adds documents.
MIGRATIONS: list[tuple[str, ...]] = [(), (), ()]
_VERSIONS_WITH_AN_OLDER_INDEX = (2,)


class _Index(NamedTuple):
    id: int
    name: str
    state: str
    percent_filled: float


async def prepare(server: Server) -> None:
    """Adds what the graph lacks, unless the client is read-only. Safe when several clients run it at once."""
    version = _checked((await server.run(f"OPTIONAL MATCH {STORE_NODE} RETURN store.format"))[0][0], server)
    rows = await server.run(
        """SHOW INDEXES YIELD name, state, owningConstraint
        WHERE state = 'ONLINE' AND (owningConstraint IS NOT NULL OR NOT name IN $constraints) RETURN name""",
        constraints=list(_CONSTRAINTS),
    )
    present = {name for (name,) in rows}
    if server.read_only:
        server.has_our_indexes = present.issuperset([*_INDEXES, WORD_INDEX]) and version == len(MIGRATIONS)
        return
    await _create_missing(server, present if version else set())
    if version in _VERSIONS_WITH_AN_OLDER_INDEX:
        await _mark_every_run(server)
    if version < len(MIGRATIONS):
        await _upgrade(server)


async def _create_missing(server: Server, present: set[str]) -> None:
    for name, (label, key) in _CONSTRAINTS.items():
        if name not in present:
            with _explaining_a_wait(server, f"the constraint {name}", label):
                await _create_constraint(server, name, label, key)
    missing = {name: index for name, index in _INDEXES.items() if name not in present}
    for name, (label, keys) in missing.items():
        properties = ", ".join(f"n.{key}" for key in keys)
        with _explaining_a_wait(server, f"the index {name}", label):
            await server.change_index(f"CREATE INDEX {name} IF NOT EXISTS FOR (n:{label}) ON ({properties})")
    if WORD_INDEX not in present:
        with _explaining_a_wait(server, f"the index {WORD_INDEX}", "ReasoningTrace"):
            await server.change_index(
                f"""CREATE FULLTEXT INDEX {WORD_INDEX} IF NOT EXISTS FOR (n:ReasoningTrace) ON EACH [n.index_tokens]
                OPTIONS {{indexConfig: {{
                    `fulltext.analyzer`: 'whitespace', `fulltext.eventually_consistent`: false}}}}"""
            )
            await server.run("CALL db.awaitIndex($name, 3600)", name=WORD_INDEX)
    # Ours alone are awaited: an index that another program left behind may never be ready.
    for name, (label, keys) in missing.items():
        if (index := await _index_on(server, label, keys)) and index.state != "ONLINE":
            with _explaining_a_wait(server, f"the index {name}", label):
                await server.run("CALL db.awaitIndex($name, 3600)", name=index.name)


async def _create_constraint(server: Server, name: str, label: str, key: str) -> None:
    """A client that dies while it makes a constraint can leave the constraint's index, which refuses every next try.

    So an index that has stopped filling is dropped. If its maker is alive after all, the server makes the drop wait
    for the constraint, and then refuses it.
    """
    cypher = f"CREATE CONSTRAINT {name} IF NOT EXISTS FOR (n:{label}) REQUIRE n.{key} IS UNIQUE"
    last_seen: _Index | None = None
    looked = False
    while not await server.create_constraint(cypher):
        index = await _index_on(server, label, [key])
        if not looked or index != last_seen:
            last_seen, looked = index, True
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        elif index is not None and index.name == name:
            with suppress(IndexInUseError):
                await server.change_index(f"DROP INDEX {name} IF EXISTS")
            looked = False
        else:
            raise StorageError(
                f"The graph at {server.address} needs the constraint {name} on :{label}({key}), and the index "
                f"{index.name if index else name} is in its way. Drop that index, and connect again."
            )


async def _index_on(server: Server, label: str, keys: Sequence[str]) -> _Index | None:
    rows = await server.run(
        """SHOW RANGE INDEXES YIELD id, name, state, populationPercent, entityType, labelsOrTypes, properties
        WHERE entityType = 'NODE' AND labelsOrTypes = [$label] AND properties = $keys
        RETURN id, name, state, populationPercent""",
        label=label,
        keys=list(keys),
    )
    return _Index(*rows[0]) if rows else None


@contextmanager
def _explaining_a_wait(server: Server, what: str, label: str) -> Iterator[None]:
    message = (
        f"Waiting for Neo4j at {server.address} to add {what}. It needs every open transaction that has written "
        f"a :{label} node to end (SHOW TRANSACTIONS lists them), and then reads all such nodes."
    )
    warning = asyncio.get_running_loop().call_later(_SECONDS_BEFORE_EXPLAINING, logger.warning, "%s", message)
    try:
        yield
    finally:
        warning.cancel()


async def _mark_every_run(server: Server) -> None:
    """In batches, since one transaction may not hold them all. The version rises only afterwards, so a kill is safe."""
    await server.run(f"MATCH (t:ReasoningTrace) CALL (t) {{ {note_change('t')} }} IN TRANSACTIONS OF 5000 ROWS")


async def _upgrade(server: Server) -> None:
    async def upgrade(run: RunCypher) -> None:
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
