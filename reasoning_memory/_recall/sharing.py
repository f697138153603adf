"""`shared=True`: beside a user's own pitfalls, those of the scope that enough users have met.

A pattern may keep a value, such as a name in plain words. It is safe to share all the same, because each of those users
met it word for word. Runs with no user are never counted towards that, since they may all be one person's.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from uuid import UUID

from .._index.failures.statements import output_text
from .._model.records import Pitfall, calls_of
from .._search.catalogue import Catalogue
from .._search.matching import Matcher
from ..backend import Failure, FailureIndex, FailureQuery, TraceQuery
from .closeness import close_runs
from .pitfalls import kinds_stated_in, pitfalls, runs_left_out
from .shared_fixes import FEWEST_USERS, shared_fix

# One run of each of this many users is read, for a kind's fixes and for the tools that a task needs.
_USERS_COMPARED = 8
# Many kinds have no fix that can be shared, so `recall` tries more than it wants.
_KINDS_TRIED_FOR_ONE = 4


async def own_and_shared_pitfalls(
    catalogue: Catalogue, among: TraceQuery, tool_name: str | None, error: str | None, limit: int
) -> list[Pitfall]:
    """What `pitfalls` gives, with the shared kinds among them.

    A shared kind has the whole scope's counts. If the user has met it too, it cites the user's runs, and keeps the
    user's fix unless only the shared one is worth showing.
    """
    query = FailureQuery(scope=among.scope, tool_names=None if tool_name is None else [tool_name])
    index = await catalogue.failure_index(None)
    kinds = await index.totals(query) if error is None else await kinds_stated_in(error, index, query)
    found: dict[tuple[str, str], Pitfall] = {}
    async with aclosing(_shared_among(kinds, catalogue, index, among, error)) as shared:
        while len(found) < limit and (pitfall := await anext(shared, None)):
            found[pitfall.tool_name, pitfall.pattern] = pitfall
    for own in await pitfalls(catalogue, among, tool_name, error, limit, also=set(found)):
        kind = own.tool_name, own.pattern
        found[kind] = _merged(own, found[kind]) if kind in found else own
    return sorted(found.values(), key=lambda pitfall: (-pitfall.count, pitfall.tool_name, pitfall.pattern))[:limit]


async def shared_pitfalls_for_task(
    matcher: Matcher,
    catalogue: Catalogue,
    turns: Sequence[str],
    own_tools: set[str],
    own: Sequence[Pitfall],
    limit: int,
    among: TraceQuery,
    wait: bool,
) -> list[Pitfall]:
    """The shared pitfalls that are worth a model's reading before this task, commonest first.

    `own_tools` are those of the user's similar runs, and `own` the user's pitfalls that are shown already.
    """
    index = await catalogue.failure_index(None)
    told = {(pitfall.tool_name, pitfall.pattern) for pitfall in own}
    kinds = await index.totals(FailureQuery(scope=among.scope, only_recovered=True)) if limit else []
    kinds = [kind for kind in kinds if kind.errors >= FEWEST_USERS and (kind.tool_name, kind.pattern) not in told]
    tools = own_tools
    if any(kind.tool_name not in tools for kind in kinds):
        tools = tools | await _tools_that_others_used(matcher, catalogue, turns, among, wait)
    found: list[Pitfall] = []
    kinds = [kind for kind in kinds if kind.tool_name in tools]
    async with aclosing(_shared_among(kinds, catalogue, index, among, None)) as shared:
        for _ in range(_KINDS_TRIED_FOR_ONE * limit):
            if len(found) == limit or not (pitfall := await anext(shared, None)):
                break
            if pitfall.worth_showing:
                found.append(pitfall)
    return found


async def _tools_that_others_used(
    matcher: Matcher, catalogue: Catalogue, turns: Sequence[str], among: TraceQuery, wait: bool
) -> set[str]:
    """The tools that several other users called for similar tasks. One user's would tell what that user had asked."""
    close = await close_runs(matcher, catalogue, turns, [replace(among, user_identifier=None)], _USERS_COMPARED, wait)
    closest: dict[str | None, UUID] = {}
    for trace in (run.trace for run in close):
        if trace.user_identifier not in (None, among.user_identifier, *closest):
            closest[trace.user_identifier] = trace.id
    traces = await catalogue.whole(list(closest.values())[:_USERS_COMPARED])
    users = Counter(tool for trace in traces for tool in {call.tool_name for call in calls_of(trace)})
    return {tool for tool, count in users.items() if count > 1}


async def _shared_among(
    kinds: Sequence[Failure], catalogue: Catalogue, index: FailureIndex, among: TraceQuery, error: str | None
) -> AsyncGenerator[Pitfall, None]:
    """Yields those of the scope's kinds that enough users have met. The users are counted anew at each lookup."""
    at_hand = None if error is None else output_text(error)
    for kind in (kind for kind in kinds if kind.errors >= FEWEST_USERS):
        runs = await index.one_run_per_user(kind, FailureQuery(scope=among.scope), _USERS_COMPARED + 1)
        if len(runs) < FEWEST_USERS:
            continue
        pitfall = Pitfall(tool_name=kind.tool_name, pattern=kind.pattern, count=kind.errors, recovered=kind.recovered)
        compared = dict(runs[:_USERS_COMPARED])
        for id in await runs_left_out(catalogue, among, list(compared)):
            compared.pop(id, None)
        if any(fix_key is not None for fix_key in compared.values()):
            traces = await catalogue.whole(list(compared))
            has_more = any(fix_key is not None for _, fix_key in runs[_USERS_COMPARED:])
            if fix := await asyncio.to_thread(shared_fix, kind, traces, has_more, at_hand):
                pitfall.fix, pitfall.worth_showing = fix
        yield pitfall


def _merged(own: Pitfall, shared: Pitfall) -> Pitfall:
    if own.fix and (own.worth_showing or not shared.worth_showing):
        return own.model_copy(update={"count": shared.count, "recovered": shared.recovered})
    return shared.model_copy(update={"trace_ids": own.trace_ids})
