"""Filtered nearest-neighbour search. The index only proposes vectors; similarities come from the full ones.

If few rows pass the filter, all of them are scored. Otherwise the index is walked until it has given enough vectors
that a passing row uses, and if it gives up before that, or goes by more vectors than rows pass, all are scored.

When the filter rejects the query's own neighbourhood, the first vectors that pass need not be the nearest, so the walk
is repeated for about ten times as many. Rows with the same text share one vector, because duplicates would crowd the
index. Vectors of over 4,000 dimensions get no index, and are all scored.
"""

from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple
from uuid import UUID

from reasoning_memory import EmbedderMismatchError, ReasoningStepWithContext, ReasoningTrace
from reasoning_memory.backend import Closeness, SimilarRun, TraceQuery, Vector, VectorQuery

from . import _reads as reads
from ._filters import selection
from ._session import Session
from ._shared_vectors import KINDS
from ._values import Reals
from ._vector_indexes import MOST_INDEXED_DIMENSIONS

_SCORE_ALL_UP_TO = 2000
_SPARE_CANDIDATES = 30
_SPARE_CANDIDATES_IN_A_BURST = 400
_SEARCH_WIDTH = 200
#: For the transaction of a search. Left to itself, the planner reads every trace to join a few thousand.
SETTINGS = (
    *(f"hnsw.ef_search = {_SEARCH_WIDTH}", "hnsw.iterative_scan = relaxed_order"),
    *("enable_hashjoin = off", "enable_mergejoin = off", "random_page_cost = 1.1"),
)

# Every vector has unit length, and the operator gives the inner product with its sign turned.
_COSINE = "-(v.embedding::$pgvector.vector OPERATOR($pgvector.<#>) %(vector)s::$pgvector.vector)"
_SIMILARITY = f"round(greatest(0, least(1, (1 + {_COSINE}) / 2)) * 1e6) / 1e6"


class Neighbour(NamedTuple):
    id: UUID
    trace_id: UUID
    similarity: float


async def traces(db: Session, query: VectorQuery) -> list[tuple[ReasoningTrace, float]]:
    hits = await _nearest(db, ["trace"], query, _filter_of(query))
    found = {trace.id: trace for trace in await reads.traces_by_id(db, [hit.id for hit in hits], with_steps=False)}
    return [(found[hit.id], hit.similarity) for hit in hits]


async def similar_runs(db: Session, query: VectorQuery) -> list[SimilarRun]:
    hits = await _nearest(db, ["trace"], query, _filter_of(query))
    ids = [hit.id for hit in hits]
    calls: dict[UUID, list[tuple[str, str]]] = {id: [] for id in ids}
    for id, tool_name, status in await db.rows(
        """SELECT trace_id, tool_name, status FROM $store.steps s JOIN $store.calls c ON c.step_id = s.id
        WHERE trace_id = ANY (%(ids)s) ORDER BY step_number, call_number""",
        ids=ids,
    ):
        calls[id].append((tool_name, status))
    rows = await db.rows(
        """SELECT t.id, task, embedding FROM $store.traces t JOIN $store.trace_vectors v ON v.id = t.vector_id
        WHERE t.id = ANY (%(ids)s)""",
        ids=ids,
    )
    task_and_vector = {id: (task, vector) for id, task, vector in rows}
    return [SimilarRun(id, *task_and_vector[id], similarity, calls[id]) for id, _, similarity in hits]


async def steps(db: Session, query: VectorQuery) -> list[ReasoningStepWithContext]:
    hits = await _nearest(db, ["step"], query, _filter_of(query))
    found = {step.id: step for step in await reads.steps(db, "id", [hit.id for hit in hits])}
    parents = {trace.id: trace for trace in await reads.traces_by_id(db, [hit.trace_id for hit in hits], False)}
    return [
        ReasoningStepWithContext(
            step=found[id],
            similarity=similarity,
            parent_task=parents[trace_id].task,
            parent_outcome=parents[trace_id].outcome,
            parent_success=parents[trace_id].success,
        )
        for id, trace_id, similarity in hits
    ]


async def runs(db: Session, nearest: VectorQuery, query: TraceQuery) -> list[UUID]:
    """The trace of each of the nearest rows of each kind."""
    return [hit.trace_id for hit in await _nearest(db, list(KINDS), nearest, query)]


async def closeness(db: Session, vector: Vector, trace_ids: list[UUID]) -> list[Closeness]:
    # Another client may have reindexed with another size since the query was embedded.
    # A subquery and not a join, which the planner would start by reading every vector.
    selects = [
        f"""SELECT r.{columns.trace_id} AS trace_id, {columns.step_number} AS step_number,
            (SELECT {_COSINE} FROM $store.{kind}_vectors v
                WHERE v.id = r.vector_id AND cardinality(v.embedding) = {len(vector)}) AS cosine
        FROM $store.{kind}s r WHERE r.{columns.trace_id} = ANY (%(ids)s) AND r.vector_id IS NOT NULL"""
        for kind, columns in KINDS.items()
    ]
    rows = await db.rows(
        f"""SELECT DISTINCT ON (trace_id) * FROM ({" UNION ALL ".join(selects)}) every_vector
        ORDER BY trace_id, cosine DESC NULLS LAST, step_number NULLS FIRST""",
        vector=Reals(vector),
        ids=trace_ids,
    )
    return [Closeness(id, step_number, cosine) for id, step_number, cosine in rows if cosine is not None]


def _filter_of(query: VectorQuery) -> TraceQuery:
    return TraceQuery(success=query.success, user_identifier=query.user_identifier)


async def _nearest(
    db: Session, kinds: Sequence[str], query: VectorQuery, filters: TraceQuery, score_all_up_to: int = _SCORE_ALL_UP_TO
) -> list[Neighbour]:
    """Kind by kind, and within each best first."""
    where, parameters = selection(filters)
    parameters |= {"vector": Reals(query.vector), "limit": query.limit}
    size = len(query.vector)
    every_kind = " UNION ALL ".join(_scoring_few(kind, where, size, score_all_up_to) for kind in kinds)
    scored = await db.rows(
        f"""SELECT dimensions, found.*,
            -- For the walks that follow. The planner takes converting a vector to be free, and would sort them all.
            (SELECT set_config('enable_sort', 'off', true))
        FROM $store.store_format, ({every_kind}) found ORDER BY similarity DESC NULLS LAST, time DESC, found.id DESC""",
        **parameters,
    )
    if scored[0][0] not in (None, size):
        raise EmbedderMismatchError("Another client reindexed this store with another embedder during the search.")
    hits: list[Neighbour] = []
    for kind in kinds:
        of_kind = [row for row in scored if row[1] == kind]
        rows = [row[3:6] for row in of_kind if row[3] is not None]
        if of_kind[0][2] > score_all_up_to:
            rows = await _through_index(db, kind, size, where, parameters) if size <= MOST_INDEXED_DIMENSIONS else []
            rows = rows or await db.rows(_best_of(f"({_passing(kind, where)})", kind), **parameters)
        hits += (Neighbour(*row[:3]) for row in rows)
    return [hit for hit in hits if hit.similarity >= query.threshold]


def _passing(kind: str, where: str) -> str:
    """Selects the rows that have a vector and whose trace passes."""
    columns = KINDS[kind]
    select = f"SELECT r.id, r.{columns.trace_id} AS trace_id, r.{columns.time} AS time, r.vector_id"
    if kind == "trace":
        return f"{select} FROM (SELECT * FROM $store.traces t WHERE {where}) r WHERE r.vector_id IS NOT NULL"
    return f"""{select} FROM $store.{kind}s r JOIN $store.traces t ON t.id = r.trace_id
        WHERE r.vector_id IS NOT NULL AND {where}"""


def _best_of(passing: str, kind: str, only_if: str = "true") -> str:
    """Scores each of those rows, and selects the best."""
    return f"""SELECT id, trace_id,
            (SELECT {_SIMILARITY} FROM $store.{kind}_vectors v WHERE v.id = r.vector_id) AS similarity, time
        FROM {passing} r WHERE {only_if} ORDER BY similarity DESC NULLS LAST, time DESC, id DESC LIMIT %(limit)s"""


def _scoring_few(kind: str, where: str, dimensions: int, most: int) -> str:
    """Selects the kind, how many rows pass (up to one more than `most`), and the best of them if they are few."""
    are_few = f"(SELECT count(*) FROM few) <= {most} AND (SELECT dimensions FROM $store.store_format) = {dimensions}"
    # Where no row of the kind has a vector, as when steps are kept from the embedder, none has to be looked at.
    has_any = f"EXISTS (SELECT FROM $store.{kind}_vectors)"
    return f"""(WITH few AS MATERIALIZED ({_passing(kind, where)} AND {has_any} LIMIT {most + 1})
        SELECT '{kind}' AS kind, passing, best.* FROM (SELECT count(*) AS passing FROM few) counted
        LEFT JOIN ({_best_of("few", kind, are_few)}) best ON true)"""


async def _through_index(db: Session, kind: str, dimensions: int, where: str, parameters: dict[str, Any]) -> list[Any]:
    """Gives no rows if the index ran out before it had proposed enough vectors, or scoring all is the better way."""
    for spare in (_SPARE_CANDIDATES, _SPARE_CANDIDATES_IN_A_BURST):
        rows, places = await _walk(db, kind, dimensions, where, parameters, spare)
        if len(places) < parameters["limit"] + spare:
            return []
        # A long walk misses the most. If fewer rows pass than it went by, scoring them costs no more than it did.
        if max(places) > _SCORE_ALL_UP_TO and not await db.rows(
            f"{_passing(kind, where)} OFFSET {max(places)} LIMIT 1", **parameters
        ):
            return []
        if not _came_in_a_late_burst(places):
            break
    return rows


def _came_in_a_late_burst(places: list[int]) -> bool:
    """Whether half of the candidates came in the last quarter of a walk that went past the index's first search.

    That happens when the filter rejects the query's own neighbourhood. Past its first search the index gives vectors
    in a rough order only, so the walk has just reached some rows that pass, and those need not be the nearest.
    """
    return max(places) > _SEARCH_WIDTH and median(places) > 0.75 * max(places)


async def _walk(
    db: Session, kind: str, dimensions: int, where: str, parameters: dict[str, Any], spare: int
) -> tuple[list[Any], list[int]]:
    """Takes `spare` more candidates than the limit. Gives the best rows, and each candidate's place in the walk."""
    columns, half = KINDS[kind], f"$pgvector.halfvec({dimensions})"
    # Subqueries and not joins, which leaves the planner no way but to start from the nearest vectors.
    newest_users = f"""FROM $store.{kind}s r
        WHERE r.vector_id = v.id AND (SELECT {where} FROM $store.traces t WHERE t.id = r.{columns.trace_id})
        ORDER BY r.{columns.time} DESC, r.id DESC"""
    rows = await db.rows(
        f"""WITH proposed AS MATERIALIZED (
            SELECT v.id, place, {_SIMILARITY} AS similarity FROM (
                SELECT *, row_number() OVER (ROWS UNBOUNDED PRECEDING) AS place FROM (
                    SELECT id, embedding FROM $store.{kind}_vectors
                    ORDER BY embedding::{half} OPERATOR($pgvector.<#>) %(vector)s::{half}) nearest_first) v
            WHERE (SELECT true {newest_users} LIMIT 1) LIMIT %(candidates)s)
        SELECT hit.id, hit.trace_id, v.similarity,
            CASE WHEN row_number() OVER best_first = 1 THEN ARRAY(SELECT place FROM proposed) END
        FROM (SELECT * FROM proposed ORDER BY similarity DESC FETCH FIRST (%(limit)s) ROWS WITH TIES) v,
            LATERAL (SELECT r.id, r.{columns.trace_id} AS trace_id, r.{columns.time} AS time {newest_users}
                LIMIT %(limit)s) hit
        WINDOW best_first AS (ORDER BY v.similarity DESC, hit.time DESC, hit.id DESC)
        ORDER BY v.similarity DESC, hit.time DESC, hit.id DESC LIMIT %(limit)s""",
        **parameters,
        candidates=parameters["limit"] + spare,
    )
    places = rows[0][3] if rows else []  # Only the first row carries them.
    return [row[:3] for row in rows], places
