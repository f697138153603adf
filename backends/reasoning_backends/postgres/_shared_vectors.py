"""Stores each distinct vector once, for as long as any row uses it. The hashes are part of the stored format.

A write calls `add` before it locks any trace, since indexing a vector is slow. It calls `settle` last of all.
"""

import hashlib
from collections.abc import Collection, Mapping
from typing import NamedTuple
from uuid import UUID

from reasoning_memory.backend import Vector, to_json

from ._errors import LostRaceError
from ._session import Session
from ._values import Reals

_ROWS_AT_ONCE = 256


class Columns(NamedTuple):
    """What the table of one kind of row calls its trace's id, its time, its step's number and its texts."""

    trace_id: str
    time: str
    step_number: str
    texts: str


#: The rows of a kind are in the table `{kind}s`, and their vectors in `{kind}_vectors`.
KINDS = {
    "trace": Columns("id", "started_at", "NULL::integer", "task"),
    "step": Columns("trace_id", "created_at", "step_number", "thought, action, observation"),
    "passage": Columns("trace_id", "created_at", "step_number", "text"),
}


async def add(
    db: Session, kind: str, texts: Mapping[UUID, tuple[str | None, ...]], vectors: Mapping[UUID, Vector]
) -> dict[UUID, UUID]:
    """Takes the texts and vectors of rows by their ids, and gives the id of each row's stored vector."""
    if not vectors:
        return {}
    import numpy as np  # Recording never loads it.

    text_hashes = {id: _hash(to_json(texts[id]).encode()) for id in vectors}
    # Looked up by text first, since an embedder's last digits can differ from one batch to the next.
    by_text = dict(
        await db.rows(
            f"SELECT text_hash, id FROM $store.{kind}_vectors WHERE text_hash = ANY (%(hashes)s)",
            hashes=list(set(text_hashes.values())),
        )
    )
    new: dict[UUID, tuple[UUID, Vector]] = {}
    for id, text_hash in text_hashes.items():
        if text_hash not in by_text:
            by_text[text_hash] = _hash(vectors[id].astype("<f4").tobytes())
            new[by_text[text_hash]] = text_hash, vectors[id]
    in_order = sorted(new)  # Two clients then wait for each other in one order.
    for batch in db.in_batches(in_order, _ROWS_AT_ONCE):
        # All in one array that the server cuts up, since each parameter costs the driver and the server dearly.
        await db.rows(
            f"""INSERT INTO $store.{kind}_vectors
            SELECT id, text_hash, (%(vectors)s)[(n::integer - 1) * %(size)s + 1 : n::integer * %(size)s]
            FROM unnest(%(ids)s::uuid[], %(hashes)s::uuid[]) WITH ORDINALITY AS given (id, text_hash, n)
            ON CONFLICT DO NOTHING""",
            ids=batch,
            hashes=[new[id][0] for id in batch],
            vectors=Reals(np.concatenate([new[id][1] for id in batch])),
            size=len(new[batch[0]][1]),
        )
    return {id: by_text[text_hash] for id, text_hash in text_hashes.items()}


async def settle(db: Session, kind: str, linked: Collection[UUID], unlinked: Collection[UUID]) -> None:
    """Keeps the vectors that this transaction gave to rows, and deletes those that it took away if no row has them."""
    table = f"$store.{kind}_vectors"
    if kept := set(linked):
        found = await db.rows(f"SELECT FROM {table} WHERE id = ANY (%(ids)s) ORDER BY id FOR KEY SHARE", ids=list(kept))
        if len(found) < len(kept):
            raise LostRaceError("Another client deleted a vector that this write was about to share.")
    if doubtful := list(set(unlinked) - kept):
        # The lock waits for any client that is giving one of them to a row, so the next statement sees that row.
        await db.rows(f"SELECT FROM {table} WHERE id = ANY (%(ids)s) ORDER BY id FOR UPDATE", ids=doubtful)
        await db.rows(
            f"""DELETE FROM {table} v WHERE id = ANY (%(ids)s)
            AND NOT EXISTS (SELECT FROM $store.{kind}s WHERE vector_id = v.id)""",
            ids=doubtful,
        )


def _hash(data: bytes) -> UUID:
    return UUID(bytes=hashlib.blake2b(data, digest_size=16).digest())
