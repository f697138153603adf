"""Documents, as nodes that no relationship touches. Writers take turns on the store's node, which has the revision."""

from collections.abc import Sequence
from uuid import UUID

from reasoning_memory.backend import Document, DocumentKey
from reasoning_memory.backend._documents import DocumentChange

from ._graph import STORE_NODE, lock
from ._server import RunCypher, Server

_TAKE_TURN = f"MERGE {STORE_NODE} {lock('store')}"
_CHANGED = "MATCH (d:ReasoningDocument) WHERE d.kind = $kind AND d.revision > $after RETURN d.id, d.text, d.revision"


async def read(server: Server, kind: str, after: int) -> list[Document]:
    """Neo4j has no snapshots, so a read can meet half of a write. If anything has changed, it is read in a turn."""

    async def read_in_turn(run: RunCypher) -> list[tuple[str, str | None, int]]:
        await run(_TAKE_TURN)
        return await run(_CHANGED, kind=kind, after=after)

    if server.read_only:  # It cannot take a lock.
        rows = await server.run(_CHANGED, kind=kind, after=after)
    elif rows := await server.run(f"{_CHANGED} LIMIT 1", kind=kind, after=after):
        rows = await server.transact(read_in_turn)
    return [Document(UUID(id), text, revision) for id, text, revision in rows]


async def change(run: RunCypher, keys: Sequence[DocumentKey], change: DocumentChange) -> None:
    await run(_TAKE_TURN)
    held = await run(
        """UNWIND $keys AS key MATCH (d:ReasoningDocument {id: key[1]})
        WHERE d.kind = key[0] AND d.text IS NOT NULL RETURN d.kind, d.id, d.text""",
        keys=[[key.kind, str(key.id)] for key in keys],
    )
    if written := change({DocumentKey(kind, UUID(id)): text for kind, id, text in held}):
        await run(
            f"""MATCH {STORE_NODE} SET store.document_revision = coalesce(store.document_revision, 0) + 1
            WITH store UNWIND $rows AS row MERGE (d:ReasoningDocument {{id: row[1], kind: row[0]}})
            SET d.text = row[2], d.revision = store.document_revision""",
            rows=[[key.kind, str(key.id), text] for key, text in written.items()],
        )
