"""Vectors on nodes, their indexes, and the marks on nodes that wait for one."""

from collections.abc import Sequence
from uuid import UUID

from reasoning_memory.backend import PASSAGE_MARK, Backlog, EmbedderId, Pending, Vector

from ._graph import KINDS, PASSAGES, STEPS, STORE_NODE, TRACES, Kind, lock
from ._server import Server

_RESET_BATCH = 10_000


def _backlog_query(*kinds: Kind) -> str:
    totals, rows = [], []
    for kind in kinds:
        marked = f"MATCH (n:{kind.label}) WHERE n.embedding_mark STARTS WITH $prefix"
        totals.append(f"COUNT {{ {marked} }}")
        rows.append(
            f"""COLLECT {{ {marked} WITH n ORDER BY n.embedding_mark LIMIT $limit
            RETURN [n.embedding_mark, '{kind.name}', n.id, {kind.texts}] }}"""
        )
    columns = f"store.embedder, store.dimensions, {' + '.join(totals)}, {' + '.join(rows)}"
    return f"OPTIONAL MATCH {STORE_NODE} RETURN {columns}"


_BACKLOG = _backlog_query(TRACES, STEPS)
_BACKLOG_OF_TASKS = _backlog_query(TRACES)
_BACKLOG_OF_PASSAGES = _backlog_query(PASSAGES)


class VectorMethods:
    """The part of `BoltBackend` that looks after vectors."""

    _server: Server
    _indexed_size: int | None = None

    async def backlog(self, limit: int, mark_prefix: str) -> Backlog:
        cypher = _BACKLOG_OF_PASSAGES if mark_prefix == PASSAGE_MARK else _BACKLOG
        return await self._waiting(cypher, limit, mark_prefix)

    async def waiting_tasks(self, limit: int) -> Backlog:
        return await self._waiting(_BACKLOG_OF_TASKS, limit, "")

    async def _waiting(self, cypher: str, limit: int, prefix: str) -> Backlog:
        name, dimensions, total, rows = (await self._server.run(cypher, limit=limit, prefix=prefix))[0]
        pending = [Pending(kind, UUID(id), mark, tuple(texts)) for mark, kind, id, texts in rows]
        return Backlog.merged(await self._embedder(name, dimensions), total, pending, limit)

    async def claim_embedder(self, embedder: EmbedderId) -> EmbedderId:
        if (indexed := await self._embedder(*embedder)) != embedder:
            return indexed or embedder
        rows = await self._server.run(
            f"""MERGE {STORE_NODE} {lock("store")}
            SET store.embedder = coalesce(store.embedder, $name), store.dimensions = coalesce(store.dimensions, $size)
            RETURN store.embedder, store.dimensions""",
            name=embedder.name,
            size=embedder.dimensions,
        )
        return EmbedderId(*rows[0])

    async def _embedder(self, name: str | None, dimensions: int | None) -> EmbedderId | None:
        """The recorded embedder, unless an index says otherwise. Makes the indexes that are missing."""
        if dimensions is not None and dimensions == self._indexed_size:
            return EmbedderId(name, dimensions)
        sizes = await self._index_sizes()
        size = next(iter(sizes.values()), dimensions)
        if size is None:
            return None
        if other_sizes := [found for found in sizes.values() if found != (dimensions or size)]:
            return EmbedderId(None, other_sizes[0])
        if self._server.read_only:
            return EmbedderId(name, size)
        # The server accepts IF NOT EXISTS over an index of another size, so the sizes are read again after it.
        if missing := [kind for kind in KINDS if kind.index_name not in sizes]:
            await self._create_indexes(missing, size)
            if (await self._index_sizes()).keys() != sizes.keys():
                return await self._embedder(name, dimensions)
        for index in sizes:
            await self._server.run("CALL db.awaitIndex($index, 3600)", index=index)
        self._indexed_size = size
        return EmbedderId(name, size)

    async def _index_sizes(self) -> dict[str, int]:
        rows = await self._server.run(
            """SHOW VECTOR INDEXES YIELD name, options WHERE name IN $names
            RETURN name, options.indexConfig['vector.dimensions']""",
            names=[kind.index_name for kind in KINDS],
        )
        return {name: size for name, size in rows if size}

    async def _create_indexes(self, kinds: Sequence[Kind], size: int) -> None:
        for kind in kinds:
            await self._server.change_index(
                f"""CREATE VECTOR INDEX {kind.index_name} IF NOT EXISTS FOR (n:{kind.label}) ON n.{kind.vector}
                OPTIONS {{indexConfig: {{`vector.dimensions`: {int(size)}, `vector.similarity_function`: 'cosine'}}}}"""
            )

    async def put_vectors(self, rows: Sequence[tuple[Pending, Vector | None]]) -> None:
        for kind in KINDS:
            if batch := [
                [str(row.id), row.mark, None if vector is None else vector.tolist()]
                for row, vector in rows
                if row.kind == kind.name
            ]:
                await self._server.run(
                    f"""UNWIND $rows AS row MATCH (n:{kind.label} {{id: row[0]}}) {lock("n")}
                    WITH n, row WHERE n.embedding_mark = row[1] REMOVE n.embedding_mark, n.{kind.vector}
                    WITH n, row WHERE row[2] IS NOT NULL
                    CALL db.create.setNodeVectorProperty(n, '{kind.vector}', row[2])""",
                    rows=batch,
                )

    async def get_vectors(self, trace_ids: Sequence[UUID], with_steps: bool) -> dict[UUID, Vector | None]:
        import numpy as np

        patterns = {TRACES: "(n:ReasoningTrace {id: id})"}
        if with_steps:
            patterns[STEPS] = "(:ReasoningTrace {id: id})-[:HAS_STEP]->(n)"
        vectors: dict[UUID, Vector | None] = {}
        for kind, pattern in patterns.items():
            for id, numbers in await self._server.run(
                f"""UNWIND $ids AS id MATCH {pattern}
                WHERE n.embedding_mark IS NULL AND (n.embedding_skipped OR n.{kind.vector} IS NOT NULL)
                RETURN n.id, n.{kind.vector}""",
                ids=list(map(str, trace_ids)),
            ):
                if numbers is None:
                    vectors[UUID(id)] = None
                elif length := float(np.linalg.norm(numbers)):
                    # The peer's vectors need not have unit length; ours pass unchanged.
                    vectors[UUID(id)] = np.array(numbers, np.float32) / np.float32(round(length, 5) or length)
        return vectors

    async def reset_vectors(self, embedder: EmbedderId | None, mark: str) -> None:
        """In batches, for a large graph. If it is cut short, search is refused until a reindex is run again."""
        name, size = embedder or (None, None)
        # A client with the old embedder must be stopped before the first mark, or it would embed the marked nodes.
        await self._server.run(
            f"""MERGE {STORE_NODE} {lock("store")}
            WITH store WHERE NOT coalesce(store.embedder = $name AND store.dimensions = $size, false)
            SET store.embedder = 'an unfinished reindex', store.dimensions = coalesce(store.dimensions, $size)""",
            name=name,
            size=size,
        )
        for kind in KINDS:
            await self._server.run(
                f"""MATCH (n:{kind.label}) WHERE n.embedding_skipped IS NULL
                CALL (n) {{ SET n.embedding_mark = $mark REMOVE n.{kind.vector} }}
                IN TRANSACTIONS OF {_RESET_BATCH} ROWS""",
                mark=PASSAGE_MARK + mark if kind is PASSAGES else mark,
            )
        for index, indexed_size in (await self._index_sizes()).items():
            if indexed_size != size:
                await self._server.change_index(f"DROP INDEX {index} IF EXISTS")
        self._indexed_size = None
        await self._server.run(
            f"MERGE {STORE_NODE} SET store.embedder = $name, store.dimensions = $size", name=name, size=size
        )
