"""Keeps each run's entry in the index's tables. Each function runs inside one transaction."""

from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import NamedTuple
from uuid import UUID

from reasoning_memory import ReasoningTrace
from reasoning_memory.backend import PASSAGE_MARK, RunEntry, RunWords, fix_keys_of, scope_of, to_micros
from reasoning_memory.backend.sqlite_file import IN_LIST, list_parameter

from . import _reads as reads

_MERGED_PAGES = 500


class Draft(NamedTuple):
    """An entry that was made outside the write lock. It is right for as long as the trace's `change` is the same."""

    key: int
    change: int
    started_at: int
    user: str
    scope: str
    entry: RunEntry
    fix_keys: list[int | None]


def waiting_runs(db: Connection) -> list[UUID]:
    return [UUID(id) for (id,) in db.execute("SELECT id FROM unindexed CROSS JOIN traces ON key = trace")]


def draft_entries(db: Connection, ids: Sequence[UUID]) -> list[Draft]:
    keys = db.execute(f"SELECT key FROM traces WHERE id {IN_LIST}", list_parameter(ids))
    return _drafts(db, [key for (key,) in keys])


def store_entries(db: Connection, drafts: Sequence[Draft]) -> None:
    changes = _changes(db, [draft.key for draft in drafts])
    current = [draft for draft in drafts if changes.get(draft.key) == draft.change]
    # The few that were written to meanwhile are made again here, where no write can come between.
    current += _drafts(db, changes.keys() - {draft.key for draft in current})
    # In the order of their keys, since the full-text table starts a new segment whenever the keys go down.
    current.sort(key=lambda draft: draft.key)
    keys = [draft.key for draft in current]
    forget_words(db, keys)
    for table in ("run_words", "run_counts", "run_facets", "run_failures", "unindexed"):
        db.execute(f"DELETE FROM {table} WHERE trace {IN_LIST}", list_parameter(keys))
    db.executemany("INSERT INTO run_words VALUES (?, ?)", [(draft.key, draft.entry.words.packed) for draft in current])
    db.executemany(
        "INSERT INTO run_counts VALUES (?, ?, ?, ?)", [(draft.key, *draft.entry.counts) for draft in current]
    )
    # Clients that hold a run's counts in memory learn from this log that they have changed.
    db.execute(
        f"REPLACE INTO trace_filters SELECT NULL, key, success, user_identifier FROM traces WHERE key {IN_LIST}",
        list_parameter(keys),
    )
    db.executemany(
        "INSERT INTO run_facets VALUES (?, ?, ?, ?)",
        [(*facet, draft.started_at, draft.key) for draft in current for facet in draft.entry.facets],
    )
    db.executemany(
        "INSERT INTO run_failures VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (draft.key, draft.started_at, draft.user, draft.scope, *failure, fix_key)
            for draft in current
            for failure, fix_key in zip(draft.entry.failures, draft.fix_keys, strict=True)
        ],
    )
    _store_passages(db, current)
    db.executemany(
        "INSERT INTO run_text (rowid, tokens) VALUES (?, ?)",
        [(draft.key, draft.entry.words.tokens()) for draft in current],
    )


def forget_words(db: Connection, keys: Iterable[int]) -> None:
    """The full-text table keeps no copy of a row, so it must be told again what it is to forget."""
    rows = db.execute(f"SELECT trace, words FROM run_words WHERE trace {IN_LIST} ORDER BY trace", list_parameter(keys))
    db.executemany(
        "INSERT INTO run_text (run_text, rowid, tokens) VALUES ('delete', ?, ?)",
        [(key, RunWords(packed).tokens()) for key, packed in rows],
    )


def purge_forgotten_words(db: Connection) -> None:
    """Forgetting only notes that a token is gone. This rewrites the full-text table without it."""
    db.execute("INSERT INTO run_text (run_text) VALUES ('optimize')")


def merge_some_words(db: Connection, is_first: bool) -> bool:
    """One short step towards a full-text table in one piece, which is quicker to search. False at the end."""
    before = db.total_changes
    # A negative number of pages starts a merge of all pieces, and a positive one carries it on.
    db.execute(
        "INSERT INTO run_text (run_text, rank) VALUES ('merge', ?)", (-_MERGED_PAGES if is_first else _MERGED_PAGES,)
    )
    return db.total_changes - before > 1


def _store_passages(db: Connection, drafts: Sequence[Draft]) -> None:
    """A passage that stays keeps its vector."""
    rows = [
        (str(id), PASSAGE_MARK, draft.key, number, text)
        for draft in drafts
        for id, number, text in draft.entry.passages
    ]
    db.execute(
        f"DELETE FROM passages WHERE trace {IN_LIST} AND id NOT {IN_LIST}",
        list_parameter(draft.key for draft in drafts) + list_parameter(row[0] for row in rows),
    )
    db.executemany("INSERT OR IGNORE INTO passages (id, mark, trace, step_number, text) VALUES (?, ?, ?, ?, ?)", rows)


def _changes(db: Connection, keys: Iterable[int]) -> dict[int, int]:
    return dict(db.execute(f"SELECT trace, change FROM unindexed WHERE trace {IN_LIST}", list_parameter(keys)))


def _drafts(db: Connection, keys: Iterable[int]) -> list[Draft]:
    changes = _changes(db, keys)
    traces = reads.traces(db, f"WHERE key {IN_LIST}", list_parameter(changes), with_steps=True)
    return [_draft(key, changes[key], trace) for key, trace in traces.items()]


def _draft(key: int, change: int, trace: ReasoningTrace) -> Draft:
    entry, user = RunEntry.of(trace), trace.user_identifier or ""
    fix_keys = fix_keys_of(trace, entry.failures)
    return Draft(key, change, to_micros(trace.started_at), user, scope_of(trace), entry, fix_keys)
