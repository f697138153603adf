"""`recall`: chooses the earlier runs that are worth showing to the next one."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from uuid import UUID

from .._model.marker import without_marked
from .._model.records import ReasoningTrace, Recall, calls_of
from .._search.catalogue import Catalogue
from .._search.matching import Matcher
from ..backend import TraceQuery
from .closeness import Candidate, close_runs, latest_repeats
from .duplicates import Duplicates
from .highlights import deeds_of, main_deeds
from .moved import without_moved
from .outdated import OutdatedCalls
from .pitfalls import pitfalls_worth_showing
from .preference import by_preference
from .standing import is_bare_refusal, standing_of
from .wording import recall_text

_MOST_LESSONS = 3
_MOST_PITFALLS = 3


async def recall(
    matcher: Matcher,
    catalogue: Catalogue,
    duplicates: Duplicates,
    turns: Sequence[str],
    examples: int,
    max_chars: int,
    among: TraceQuery,
    wait: bool,
) -> Recall:
    """Runs that ended without failing serve as examples, and runs of any outcome give their lessons.

    `turns` is what the user has said, oldest first. Only the runs that pass `among` count.
    """
    queries = [replace(among, success=True)]
    for query in (replace(among, status="unknown"), replace(among, has_lesson=True)):
        if await catalogue.page(replace(query, limit=1), with_steps=False):
            queries.append(query)
    close = await close_runs(matcher, catalogue, without_marked(list(turns)), queries, examples, wait)

    offered = [*close, *await latest_repeats(catalogue, close, among)]
    shown, outdated = await _examples(duplicates, OutdatedCalls(catalogue, among), offered, examples)
    by_lesson: dict[str, UUID] = {}
    for trace in (run.trace for run in close):
        if trace.lesson:
            by_lesson.setdefault(" ".join(trace.lesson.lower().split()), trace.id)
    lessons = await catalogue.whole(list(by_lesson.values())[:_MOST_LESSONS])
    tools = {call.tool_name for trace in (*shown, *lessons) for call in calls_of(trace)}
    known = await pitfalls_worth_showing(catalogue, tools, _MOST_PITFALLS, among)
    return recall_text(shown, lessons, known, max_chars, outdated)


async def _examples(
    duplicates: Duplicates, outdated_calls: OutdatedCalls, close: Sequence[Candidate], wanted: int
) -> tuple[list[ReasoningTrace], set[UUID]]:
    """The best runs with their steps, and the ids of those of their calls that have since begun to fail."""
    shown: list[ReasoningTrace] = []
    outdated: set[UUID] = set()
    async with aclosing(duplicates.distinct(by_preference(close), shown, wanted)) as traces:
        async for trace in traces:
            if standing_of(trace) is None or is_bare_refusal(trace):
                continue
            deeds = deeds_of(trace)
            outdated |= await outdated_calls.of(trace, [deed.call for deed in deeds])
            if deeds and all(deed.call.id in outdated for deed in main_deeds(deeds)):
                continue
            shown.append(trace)
            if len(shown) == wanted:
                break
    return without_moved(shown), outdated
