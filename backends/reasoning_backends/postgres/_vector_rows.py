"""The store's embedder, and the marks on rows that wait for a vector."""

from collections.abc import Collection, Sequence
from uuid import UUID

from reasoning_memory.backend import PASSAGE_MARK, Backlog, EmbedderId, Pending, Vector

from . import _shared_vectors as shared_vectors
from . import _vector_indexes as indexes
from ._session import Session
from ._shared_vectors import KINDS

# For the prefix "", this range ends just before the marks of passages.
_MARKED = f"mark >= %(prefix)s AND mark < %(prefix)s || '{PASSAGE_MARK}'"


async def empty_backlog(db: Session, prefix: str, kinds: Collection[str]) -> Backlog | None:
    """The backlog, in one statement, if no row of these kinds waits."""
    # Not EXISTS: while the statistics still tell of a large import, that would scan the table.
    any_waits = " OR ".join(f"(SELECT min(mark) FROM $store.{kind}s WHERE {_MARKED}) IS NOT NULL" for kind in kinds)
    embedder, waits = await _embedder_and(db, any_waits, prefix)
    return None if waits else Backlog(embedder, 0, [])


async def backlog(db: Session, limit: int, prefix: str, kinds: Collection[str], known_total: int | None) -> Backlog:
    """A `known_total` takes the place of a count, unless fewer rows wait than the limit."""
    rows = []
    for kind in kinds:
        found = await db.rows(
            f"""SELECT '{kind}', id, mark, {KINDS[kind].texts} FROM $store.{kind}s
            WHERE {_MARKED} ORDER BY mark LIMIT {limit}""",
            prefix=prefix,
        )
        rows += [Pending(row[0], row[1], row[2], row[3:]) for row in found]
    counts = " + ".join(f"(SELECT count(*) FROM $store.{kind}s WHERE {_MARKED})" for kind in kinds)
    embedder, total = await _embedder_and(
        db, str(known_total) if known_total and len(rows) >= limit else counts, prefix
    )
    return Backlog.merged(embedder, total, rows, limit)


async def claim_embedder(db: Session, embedder: EmbedderId) -> EmbedderId:
    ((name, dimensions),) = await db.rows("SELECT embedder, dimensions FROM $store.store_format FOR UPDATE")
    if name is not None or dimensions not in (None, embedder.dimensions):
        return EmbedderId(name, dimensions)
    if dimensions is None:
        await indexes.require_owner(db)
        await indexes.create(db, embedder.dimensions)
    await _record(db, embedder)
    return embedder


async def put_vectors(db: Session, rows: Sequence[tuple[Pending, Vector | None]]) -> None:
    # From here on no reindex can begin, so a row that still has its mark wants this embedder's vector.
    await db.script("LOCK TABLE $store.traces IN ROW SHARE MODE")
    marks: dict[str, dict[UUID, str]] = {}
    for row, _ in rows:
        marks.setdefault(row.kind, {})[row.id] = row.mark
    trace_ids: set[UUID] = set()
    vector_ids = {}
    for kind in sorted(marks, key=list(KINDS).index):
        waiting = await _still_marked(db, kind, marks[kind], KINDS[kind].trace_id)
        trace_ids.update(waiting.values())
        mine = [(row, vector) for row, vector in rows if row.kind == kind and row.id in waiting]
        marks[kind] = {row.id: row.mark for row, _ in mine}
        vectors = {row.id: vector for row, vector in mine if vector is not None}
        vector_ids[kind] = await shared_vectors.add(db, kind, {row.id: row.texts for row, _ in mine}, vectors)
    await db.rows("SELECT $store.lock_traces(%(ids)s)", ids=list(trace_ids))
    for kind, new in vector_ids.items():
        old = await _still_marked(db, kind, marks[kind], "vector_id")
        for batch in db.in_batches(list(old)):
            await db.rows(
                f"""UPDATE $store.{kind}s r SET mark = NULL, vector_id = given.vector_id
                FROM unnest(%(ids)s::uuid[], %(vectors)s::uuid[]) AS given (id, vector_id)
                WHERE r.id = given.id AND r.id = ANY (%(ids)s)""",
                ids=batch,
                vectors=[new.get(id) for id in batch],
            )
        linked = [new[id] for id in old if id in new]
        await shared_vectors.settle(db, kind, linked, [*filter(None, old.values()), *new.values()])


async def get_vectors(db: Session, trace_ids: list[UUID], with_steps: bool) -> dict[UUID, Vector | None]:
    selects = [
        f"""SELECT id, (SELECT embedding FROM $store.{kind}_vectors v WHERE v.id = vector_id) FROM $store.{kind}s
        WHERE {KINDS[kind].trace_id} = ANY (%(ids)s) AND mark IS NULL
            AND (vector_id IS NOT NULL OR NOT generate_embedding)"""
        for kind in (["trace", "step"] if with_steps else ["trace"])
    ]
    return dict(await db.rows(" UNION ALL ".join(selects), ids=trace_ids))


async def reset_vectors(db: Session, embedder: EmbedderId | None, mark: str) -> None:
    """Writers wait until it ends."""
    await indexes.require_owner(db)
    await db.script(
        f"""SELECT FROM $store.store_format FOR UPDATE;
        LOCK TABLE $store.traces IN EXCLUSIVE MODE;
        TRUNCATE {", ".join(f"$store.{kind}_vectors" for kind in KINDS)}"""
    )
    await indexes.drop(db)
    for table in ("traces", "steps"):
        await db.rows(
            f"UPDATE $store.{table} SET vector_id = NULL, mark = %(mark)s WHERE generate_embedding", mark=mark
        )
    await db.rows("UPDATE $store.passages SET vector_id = NULL, mark = %(mark)s", mark=PASSAGE_MARK + mark)
    await _record(db, embedder)
    if embedder:
        await indexes.create(db, embedder.dimensions)


async def _embedder_and(db: Session, expression: str, prefix: str) -> tuple[EmbedderId | None, int]:
    ((name, dimensions, value),) = await db.rows(
        f"SELECT embedder, dimensions, {expression} FROM $store.store_format", prefix=prefix
    )
    return None if dimensions is None else EmbedderId(name, dimensions), value


async def _still_marked(db: Session, kind: str, marks: dict[UUID, str], column: str) -> dict[UUID, UUID]:
    """The column of each row that has the mark given for it, by the row's id."""
    rows = await db.rows(f"SELECT id, mark, {column} FROM $store.{kind}s WHERE id = ANY (%(ids)s)", ids=list(marks))
    return {id: value for id, mark, value in rows if mark == marks[id]}


async def _record(db: Session, embedder: EmbedderId | None) -> None:
    name, dimensions = embedder or (None, None)
    await db.rows(
        "UPDATE $store.store_format SET embedder = %(name)s, dimensions = %(size)s", name=name, size=dimensions
    )
