"""Keeps each run's entry in the index's tables."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

from reasoning_memory import ReasoningTrace
from reasoning_memory.backend import PASSAGE_MARK, Row, RunEntry, fix_keys_of, scope_of

from . import _reads as reads
from . import _shared_vectors as shared_vectors
from ._hashes import facet_number, failure_number, scope_number, terms_of_run, user_number
from ._session import Session

# In the order in which they are filled.
_TABLES = ("run_entries", "run_facets", "run_failures")


class Draft(NamedTuple):
    """A run's rows by table, made while nothing was locked. They are right for as long as `change` is the same."""

    trace_id: UUID
    change: UUID
    rows: dict[str, list[Row]]


async def waiting_traces(db: Session, ids: list[UUID]) -> list[tuple[ReasoningTrace, UUID]]:
    """Those of the traces that wait, each with its latest change."""
    changes = dict(await db.rows("SELECT * FROM $store.unindexed WHERE trace_id = ANY (%(ids)s)", ids=ids))
    return [
        (trace, changes[trace.id])
        for batch in db.in_batches(list(changes))
        for trace in await reads.traces_by_id(db, batch, with_steps=True)
    ]


async def draft_entries(waiting: Sequence[tuple[ReasoningTrace, UUID]]) -> list[Draft]:
    return await asyncio.to_thread(lambda: [Draft(trace.id, change, _rows_of(trace)) for trace, change in waiting])


async def store_entries(db: Session, drafts: Sequence[Draft]) -> None:
    (held,) = await db.column("SELECT $store.lock_traces(%(ids)s)", ids=[draft.trace_id for draft in drafts])
    changes = dict(await db.rows("SELECT * FROM $store.unindexed WHERE trace_id = ANY (%(ids)s)", ids=held))
    current = [draft for draft in drafts if changes.get(draft.trace_id) == draft.change]
    # The few that were written to meanwhile are made again here, where no write can come between.
    if stale := changes.keys() - {draft.trace_id for draft in current}:
        current += await draft_entries(await waiting_traces(db, list(stale)))
    ids = [draft.trace_id for draft in current]
    for table in ("unindexed", "run_entries"):
        for batch in db.in_batches(ids):
            await db.rows(f"DELETE FROM $store.{table} WHERE trace_id = ANY (%(ids)s)", ids=batch)
    for table in _TABLES:
        if rows := [row for draft in current for row in draft.rows[table]]:
            await db.copy(table, list(rows[0]), rows)
    await _store_passages(db, ids, [row for draft in current for row in draft.rows["passages"]])


async def delete_passages(db: Session, where: str, /, **parameters: Any) -> None:
    used = await db.column(f"DELETE FROM $store.passages WHERE {where} RETURNING vector_id", **parameters)
    await shared_vectors.settle(db, "passage", (), list(filter(None, used)))


async def _store_passages(db: Session, trace_ids: list[UUID], rows: list[Row]) -> None:
    """A passage that stays keeps its vector."""
    stored = set(await db.column("SELECT id FROM $store.passages WHERE trace_id = ANY (%(ids)s)", ids=trace_ids))
    if new := [row for row in rows if row["id"] not in stored]:
        await db.copy("passages", list(new[0]), new)
    if gone := stored - {row["id"] for row in rows}:
        await delete_passages(db, "id = ANY (%(ids)s)", ids=list(gone))


def _rows_of(trace: ReasoningTrace) -> dict[str, list[Row]]:
    entry, of_run = RunEntry.of(trace), {"trace_id": trace.id}
    terms = terms_of_run(entry.words)
    words = {
        "length": sum(term % 8 for term in terms),
        "terms": "{" + ",".join(map(str, terms)) + "}",  # Many times quicker than the driver's way with a list.
        "words": entry.words.packed,
    }
    whose_and_when = {
        "whose": user_number(trace.user_identifier or ""),
        "scope": scope_number(scope_of(trace)),
        "started_at": trace.started_at,
    }
    return {
        "run_entries": [of_run | entry.counts._asdict() | words],
        "run_facets": [of_run | {"facet": facet_number(facet), "name": facet.name} for facet in entry.facets],
        "run_failures": [
            of_run
            | failure._asdict()
            | whose_and_when
            | {"kind": failure_number(failure.tool_name, failure.pattern), "fix": fix_key}
            for failure, fix_key in zip(entry.failures, fix_keys_of(trace, entry.failures), strict=True)
        ],
        "passages": [
            of_run | passage._asdict() | {"created_at": trace.started_at, "mark": PASSAGE_MARK}
            for passage in entry.passages
        ],
    }
