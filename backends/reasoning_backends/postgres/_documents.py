"""Statements on documents."""

from collections.abc import Sequence

from reasoning_memory.backend import Document, DocumentKey
from reasoning_memory.backend._documents import DocumentChange

from ._session import Session


async def read(db: Session, kind: str, after: int) -> list[Document]:
    rows = await db.rows(
        "SELECT id, text, revision FROM $store.documents WHERE kind = %(kind)s AND revision > %(after)s",
        kind=kind,
        after=after,
    )
    return [Document(*row) for row in rows]


async def change(db: Session, keys: Sequence[DocumentKey], change: DocumentChange) -> None:
    # Writers take turns on this one row. With a sequence, a lower revision could be committed after a higher one.
    await db.script("SELECT FROM $store.store_format FOR NO KEY UPDATE")
    held = await db.rows(
        """SELECT kind, id, text FROM $store.documents
        JOIN unnest(%(kinds)s::text[], %(ids)s::uuid[]) AS wanted (kind, id) USING (kind, id) WHERE text IS NOT NULL""",
        kinds=[key.kind for key in keys],
        ids=[key.id for key in keys],
    )
    written = change({DocumentKey(kind, id): text for kind, id, text in held})
    for batch in db.in_batches(list(written)):
        # The clock keeps revisions rising after a failover that lost the last writes, which a client may have seen.
        await db.rows(
            """INSERT INTO $store.documents
            SELECT kind, id, (SELECT greatest(max(revision) + 1, extract(epoch FROM clock_timestamp()) * 1000000)
                FROM $store.documents), text
            FROM unnest(%(kinds)s::text[], %(ids)s::uuid[], %(texts)s::text[]) AS written (kind, id, text)
            ON CONFLICT (kind, id) DO UPDATE SET revision = excluded.revision, text = excluded.text""",
            kinds=[key.kind for key in batch],
            ids=[key.id for key in batch],
            texts=[written[key] for key in batch],
        )
