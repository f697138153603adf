"""Keeps each run's entry in the graph, and notices the runs that another library has written.

Our writes label a changed trace as unindexed, and every node that they make as tracked. neo4j-agent-memory does
neither. The server keeps a count for each label, so it costs nothing to see that some node is not tracked.
"""

import asyncio
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from reasoning_memory.backend import PASSAGE_MARK, RunEntry, fix_keys_of, scope_of

from ._filters import facet_key
from ._graph import STORE_NODE, TRACKED, UNINDEXED, lock, note_change, trace_columns, trace_from
from ._server import RunCypher, Server

# An ending is looked for this far back, since its time is taken before its transaction commits.
_MARGIN = "duration({seconds: 60})"

_ENDED_UNSEEN = f"""MATCH (t:ReasoningTrace)
    WHERE t.completed_at >= coalesce(store.endings_seen_until, datetime('1970-01-01T00:00Z')) - {_MARGIN}
        AND t.completed_at <= datetime()
        AND NOT t:{UNINDEXED} AND (t.index_completed_at IS NULL OR t.index_completed_at <> t.completed_at)"""


def _count(pattern: str) -> str:
    return f"COUNT {{ {pattern} }}"


_STATE = f"""MATCH {STORE_NODE} RETURN
    {" + ".join(_count(f"(:{label})") for label in ("ReasoningTrace", "ReasoningStep", "ToolCall"))}
        > {_count(f"(:{TRACKED})")},
    {_count("(:ReasoningFacet)")} + {_count("(:ReasoningPassage)")} + {_count("(:ReasoningFailure)")}
        > {_count("()-[:INDEXED_AS]->()")},
    COLLECT {{ {_ENDED_UNSEEN} RETURN t.id }},
    coalesce(store.endings_seen_until < datetime() - {_MARGIN}, true), toString(datetime()),
    COLLECT {{ MATCH (t:{UNINDEXED}) RETURN t.id }}"""

_PATHS_TO_TRACE = {
    "ReasoningTrace": "WITH n AS t",
    "ReasoningStep": "MATCH (t:ReasoningTrace)-[:HAS_STEP]->(n)",
    "ToolCall": "MATCH (t:ReasoningTrace)-[:HAS_STEP]->()-[:USES_TOOL]->(n)",
}

_STORE_ENTRIES = """UNWIND $entries AS entry MATCH (t:ReasoningTrace {id: entry.id})
    SET t.index_is_current = true, t.index_tokens = entry.tokens, t.index_words = entry.words,
        t.index_facets = entry.facets, t.index_counts = entry.counts, t.index_completed_at = t.completed_at
    WITH t, entry, [(t)-[:INDEXED_AS]->(part) | part] AS parts, entry.facets + [p IN entry.passages | p[0]] AS wanted
    WITH t, entry, [part IN parts WHERE NOT part:ReasoningFailure | coalesce(part.key, part.id)] AS held,
        [part IN parts WHERE part:ReasoningFailure OR NOT coalesce(part.key, part.id) IN wanted] AS outdated
    FOREACH (part IN outdated | DETACH DELETE part)
    FOREACH (key IN [key IN entry.facets WHERE NOT key IN held] |
        CREATE (t)-[:INDEXED_AS]->(:ReasoningFacet {key: key, started_at: t.started_at}))
    FOREACH (failure IN entry.failures | CREATE (t)-[:INDEXED_AS]->(f:ReasoningFailure)
        SET f = failure, f.user_identifier = coalesce(t.user_identifier, ''), f.started_at = t.started_at)
    FOREACH (p IN [p IN entry.passages WHERE NOT p[0] IN held] | CREATE (t)-[:INDEXED_AS]->(:ReasoningPassage {
        id: p[0], step_number: p[1], text: p[2], embedding_mark: $mark}))"""


async def waiting_runs(server: Server) -> list[UUID]:
    """A read-only client cannot label what others wrote, so if there is any, it takes every trace as waiting."""
    untracked, orphans, ended, long_unseen, now, labelled = (await server.run(_STATE))[0]
    if not (untracked or orphans or ended or long_unseen):
        return list(map(UUID, labelled))
    waiting = UNINDEXED
    if server.read_only:
        waiting = "ReasoningTrace" if untracked or ended else UNINDEXED
    else:
        if untracked:
            await _track_all(server)
        if orphans:
            await _delete_orphans(server)
        if ended or long_unseen:
            await server.run(
                f"""CALL () {{ UNWIND $ids AS id MATCH (t:ReasoningTrace {{id: id}}) {note_change("t")} }}
                MATCH {STORE_NODE} SET store.endings_seen_until = datetime($now)""",
                ids=ended,
                now=now,
            )
    return list(map(UUID, (await server.run(f"MATCH (t:{waiting}) RETURN collect(t.id)"))[0][0]))


async def update(server: Server, ids: Sequence[UUID]) -> None:
    """The label goes in a later transaction than the entry. The server shows a commit's nodes a moment before its
    full-text changes, so another client could otherwise find nothing waiting, and then search the old words.
    """
    in_order = sorted(map(str, ids))
    await server.transact(lambda run: _store_entries(run, in_order))
    await server.run(
        f"""UNWIND $ids AS id MATCH (t:ReasoningTrace {{id: id}}) {lock("t")}
        WITH t WHERE t.index_is_current REMOVE t:{UNINDEXED}, t.index_is_current""",
        ids=in_order,
    )


async def _store_entries(run: RunCypher, ids: list[str]) -> None:
    """Every write of ours locks its trace, so none can come between reading a run here and storing its entry."""
    rows = await run(
        f"""UNWIND $ids AS id MATCH (t:ReasoningTrace {{id: id}}) {lock("t")}
        WITH t WHERE t:{UNINDEXED} RETURN collect([{trace_columns(with_steps=True)}])""",
        ids=ids,
    )
    entries = await asyncio.to_thread(lambda: [_entry(row) for row in rows[0][0]])
    await run(_STORE_ENTRIES, entries=entries, mark=PASSAGE_MARK)


def _entry(row: Any) -> dict[str, Any]:
    trace = trace_from(row)
    entry = RunEntry.of(trace)
    return {
        "id": row[0]["id"],
        "tokens": entry.words.tokens(),
        "words": entry.words.packed,
        "facets": [facet_key(facet) for facet in entry.facets],
        "counts": list(entry.counts),
        "failures": [
            failure._asdict() | {"trace_id": row[0]["id"], "scope": scope_of(trace), "fix": fix_key}
            for failure, fix_key in zip(entry.failures, fix_keys_of(trace, entry.failures), strict=True)
        ],
        "passages": [[str(id), step_number, text] for id, step_number, text in entry.passages],
    }


async def _track_all(server: Server) -> None:
    for label, path_to_trace in _PATHS_TO_TRACE.items():
        await server.run(
            f"""MATCH (n:{label}) WHERE NOT n:{TRACKED}
            CALL (n) {{ CALL (n) {{ {path_to_trace} {note_change("t")} }} SET n:{TRACKED} }}
            IN TRANSACTIONS OF 5000 ROWS"""
        )


async def _delete_orphans(server: Server) -> None:
    """What is left of an entry when another program deletes its trace."""
    await server.run(
        """MATCH (part:ReasoningFacet|ReasoningPassage|ReasoningFailure) WHERE NOT EXISTS { ()-[:INDEXED_AS]->(part) }
        CALL (part) { DELETE part } IN TRANSACTIONS OF 5000 ROWS"""
    )
