"""`get_pitfalls`: a tool's errors by kind, and what got past them."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple
from uuid import UUID

from .._index.failures import last_fixes_of
from .._index.failures.patterns import fits_loosely, kinds_in
from .._index.failures.statements import output_text
from .._model.records import Pitfall, ReasoningTrace
from .._search.catalogue import Catalogue
from .._search.filters import passes
from ..backend import Failure, FailureIndex, FailureQuery, TraceQuery
from .fix_wording import confirmation, describe
from .fix_worth import is_worth_showing

_CITED_TRACES = 50
# A kind's fixes are counted among this many of the newest runs that have one.
_RUNS_COMPARED = 200
# Many fixes are not worth showing, so more kinds are read than are wanted.
_KINDS_READ_FOR_ONE = 4
# Up to this length, an error is read on the event loop.
_SHORT_ERROR = 20_000


class _Runs(NamedTuple):
    """The runs that met one kind of error. Those that confirm its best fix come first, newest first."""

    kind: Failure
    ids: list[UUID]
    confirming: int
    #: True if there are older runs with a fix, which were not counted.
    has_more: bool


async def pitfalls(
    catalogue: Catalogue,
    among: TraceQuery,
    tool_name: str | None,
    error: str | None,
    limit: int,
    also: Collection[tuple[str, str]] = (),
) -> list[Pitfall]:
    """The commonest first. With `error`, only those of the kinds that it states.

    Counts are over the user and the scope of `among`. Fixes and cited runs pass its other filters too.
    `also` has the tools and patterns of kinds that are wanted even beyond the limit.
    """
    tool_names = None if tool_name is None else [tool_name]
    query = FailureQuery(
        user_identifier=among.user_identifier, scope=among.scope, tool_names=tool_names, limit=None if also else limit
    )
    index = await catalogue.failure_index(query.user_identifier)
    kinds = await index.totals(query) if error is None else await kinds_stated_in(error, index, query)
    kinds = kinds[:limit] + [kind for kind in kinds[limit:] if (kind.tool_name, kind.pattern) in also]
    return await _pitfalls_of(kinds, catalogue, index, query, among, error)


async def pitfalls_worth_showing(
    catalogue: Catalogue, tool_names: Collection[str], limit: int, among: TraceQuery
) -> list[Pitfall]:
    """Those of these tools' pitfalls that are worth a model's reading before any call has failed, commonest first."""
    if not tool_names:
        return []
    user = among.user_identifier
    query = FailureQuery(user_identifier=user, scope=among.scope, tool_names=tool_names, only_recovered=True)
    index = await catalogue.failure_index(user)
    kinds = await index.totals(replace(query, limit=_KINDS_READ_FOR_ONE * limit))
    by_fix: dict[str | None, Pitfall] = {}
    while kinds and len(by_fix) < limit:
        for pitfall in await _pitfalls_of(kinds[:limit], catalogue, index, query, among, None):
            if pitfall.worth_showing:
                by_fix.setdefault(pitfall.fix, pitfall)
        kinds = kinds[limit:]
    return list(by_fix.values())[:limit]


async def kinds_stated_in(error: str, index: FailureIndex, query: FailureQuery) -> list[Failure]:
    """Those of the query's kinds that this output states, commonest first, however many they are."""
    stated = kinds_in(error) if len(error) <= _SHORT_ERROR else await asyncio.to_thread(kinds_in, error)
    patterns = [kind.pattern for kind in stated]
    if not patterns:
        return []
    return [
        kind
        for kind in await index.totals(replace(query, patterns=patterns, limit=None))
        if kind.pattern in patterns or any(fits_loosely(kind.pattern, pattern) for pattern in patterns)
    ]


async def _pitfalls_of(
    kinds: list[Failure],
    catalogue: Catalogue,
    index: FailureIndex,
    query: FailureQuery,
    among: TraceQuery,
    error: str | None,
) -> list[Pitfall]:
    found = [
        await index.runs(kind, query, min(max(kind.recovered, _CITED_TRACES), _RUNS_COMPARED + 1)) for kind in kinds
    ]
    # Usually none is left out, and hashing each id of a common kind would be a good part of the lookup's time.
    if left_out := await runs_left_out(catalogue, among, [id for runs in found for id, _ in runs]):
        found = [[run for run in runs if run[0] not in left_out] for runs in found]
    every = [_ranked(kind, runs) for kind, runs in zip(kinds, found, strict=True)]
    met = [runs for runs in every if runs.ids]  # A kind's runs may all be left out, or just have been deleted.
    traces = await catalogue.whole(list({runs.ids[0] for runs in met if runs.confirming}))
    return await asyncio.to_thread(_with_fixes, met, traces, error) if traces else list(map(_without_fix, met))


async def runs_left_out(catalogue: Catalogue, among: TraceQuery, ids: Collection[UUID]) -> set[UUID]:
    """The runs that fail a filter which the index of failures does not know."""
    if ids and (among.since or among.metadata):
        return {
            trace.id for trace in await catalogue.backend.get_traces(list(set(ids)), False) if not passes(trace, among)
        }
    if ids and among.exclude_session:  # Every agent's lookup has this one, and a session has few runs to read.
        own = TraceQuery(session_id=among.exclude_session, user_identifier=among.user_identifier, limit=_RUNS_COMPARED)
        return {trace.id for trace in await catalogue.page(own, with_steps=False)}
    return set()


def _ranked(kind: Failure, runs: Sequence[tuple[UUID, int | None]]) -> _Runs:
    """`runs` has each run's id, and the key of its fix."""
    votes = Counter(fix_key for _, fix_key in runs[:_RUNS_COMPARED] if fix_key is not None)
    # The runs come newest first, and of equal counts the first that was met is given.
    best, confirming = votes.most_common(1)[0] if votes else (None, 0)
    ids = [id for id, _ in sorted(runs, key=lambda run: run[1] != best)[:_CITED_TRACES]]
    return _Runs(kind, ids, confirming, has_more=any(fix_key is not None for _, fix_key in runs[_RUNS_COMPARED:]))


def _without_fix(runs: _Runs) -> Pitfall:
    tool_name, pattern, _, errors, recovered = runs.kind
    return Pitfall(tool_name=tool_name, pattern=pattern, count=errors, recovered=recovered, trace_ids=runs.ids)


def _with_fixes(every: list[_Runs], traces: list[ReasoningTrace], error: str | None) -> list[Pitfall]:
    fixes = {(trace.id, *kind): (fix, trace) for trace in traces for kind, fix in last_fixes_of(trace).items()}
    at_hand = None if error is None else output_text(error)
    found = list(map(_without_fix, every))
    for pitfall, runs in zip(found, every, strict=True):
        # The run may have changed since it was indexed.
        if fix_and_run := fixes.get((runs.ids[0], pitfall.tool_name, pitfall.pattern)):
            fix, last_run = fix_and_run
            pitfall.fix = f"{describe(fix)} {confirmation(runs.confirming, runs.has_more, last_run)}"
            pitfall.fix_calls = [action.call for action in (*fix.remedies, fix.worked)]
            pitfall.worth_showing = is_worth_showing(fix, runs.confirming, at_hand)
    return found
