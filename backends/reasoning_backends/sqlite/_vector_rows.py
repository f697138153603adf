"""Stored vectors, and the marks on rows that wait for one. numpy is loaded only where a vector is at hand."""

from collections.abc import Iterable, Mapping, Sequence
from sqlite3 import Connection
from typing import Literal
from uuid import UUID

from reasoning_memory.backend import PASSAGE_MARK, Backlog, EmbedderId, Pending, Vector
from reasoning_memory.backend.sqlite_file import IN_LIST, list_parameter

Kind = Literal["trace", "step", "passage"]

_TEXTS: dict[Kind, str] = {"trace": "task", "step": "thought, action, observation", "passage": "text"}


def stored_embedder(db: Connection) -> EmbedderId | None:
    name, dimensions = db.execute("SELECT name, dimensions FROM embedder").fetchone()
    return None if dimensions is None else EmbedderId(name, dimensions)


def claim_embedder(db: Connection, embedder: EmbedderId) -> EmbedderId:
    db.execute(
        "UPDATE embedder SET name = ?1, dimensions = ?2 WHERE name IS NULL AND coalesce(dimensions, ?2) = ?2", embedder
    )
    return stored_embedder(db) or embedder


def backlog(db: Connection, limit: int, prefix: str, kinds: Iterable[Kind] = _TEXTS) -> Backlog:
    total, rows = 0, []
    for kind in kinds:
        # For the prefix "", this range ends just before the marks of passages.
        marked = f"FROM {kind}s WHERE mark >= ?1 AND mark < ?1 || '~'"
        if waiting := db.execute(f"SELECT count(*) {marked}", (prefix,)).fetchone()[0]:
            total += waiting
            found = db.execute(f"SELECT id, mark, {_TEXTS[kind]} {marked} ORDER BY mark LIMIT ?2", (prefix, limit))
            rows += [Pending(kind, UUID(row[0]), row[1], row[2:]) for row in found]
    return Backlog.merged(stored_embedder(db), total, rows, limit)


def put_vectors(db: Connection, rows: Sequence[tuple[Pending, Vector | None]]) -> None:
    current: dict[str, dict[UUID, Vector]] = {kind: {} for kind in _TEXTS}
    for (kind, id, mark, _), vector in rows:
        if not db.execute(f"UPDATE {kind}s SET mark = NULL WHERE id = ? AND mark = ?", (str(id), mark)).rowcount:
            continue
        if vector is None:
            db.execute(f"DELETE FROM {kind}_vectors WHERE owner = (SELECT key FROM {kind}s WHERE id = ?)", (str(id),))
        else:
            current[kind][id] = vector
    for table, vectors in current.items():
        store_vectors(db, table, vectors)


def store_vectors(db: Connection, kind: str, vectors: Mapping[UUID, "Vector"]) -> None:
    if not vectors:
        return
    import numpy as np

    from ._codes import encode

    matrix = np.array(list(vectors.values()), dtype="<f4")
    trace = "key" if kind == "trace" else "trace"
    db.executemany(
        f"REPLACE INTO {kind}_vectors SELECT NULL, key, {trace}, ?, ? FROM {kind}s WHERE id = ?",
        zip(map(np.ndarray.tobytes, encode(matrix)), map(np.ndarray.tobytes, matrix), map(str, vectors), strict=True),
    )


def get_vectors(db: Connection, trace_ids: Sequence[UUID], with_steps: bool) -> dict[UUID, Vector | None]:
    import numpy as np

    sources = ["traces r LEFT JOIN trace_vectors v ON v.owner = r.key WHERE r.id"]
    if with_steps:
        sources += ["traces t JOIN steps r ON r.trace = t.key LEFT JOIN step_vectors v ON v.owner = r.key WHERE t.id"]
    return {
        UUID(id): None if blob is None else np.frombuffer(blob, "<f4")
        for source in sources
        for id, blob in db.execute(
            f"SELECT r.id, v.vector FROM {source} {IN_LIST} AND r.mark IS NULL AND (NOT r.embed OR v.seq IS NOT NULL)",
            list_parameter(trace_ids),
        )
    }


def reset_vectors(db: Connection, embedder: EmbedderId | None, mark: str) -> None:
    db.execute("UPDATE embedder SET name = ?, dimensions = ?, generation = generation + 1", embedder or (None, None))
    for kind in _TEXTS:
        db.execute(f"DELETE FROM {kind}_vectors")
    db.execute("UPDATE traces SET mark = ? WHERE embed", (mark,))
    db.execute("UPDATE steps SET mark = ? WHERE embed", (mark,))
    db.execute("UPDATE passages SET mark = ?", (PASSAGE_MARK + mark,))
