"""`recall`: chooses the earlier runs that are worth showing to the next one."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from uuid import UUID

from .._model.marker import without_marked
from .._model.records import Capability, ReasoningTrace, Recall, calls_of
from .._search.catalogue import Catalogue
from .._search.matching import Matcher
from ..backend import TraceQuery
from .closeness import Candidate, close_runs, latest_repeats
from .duplicates import Duplicates
from .highlights import main_deeds
from .lessons.book import LessonBook
from .lessons.notes import choose_notes, note_of
from .lessons.showing import lessons_for_task
from .moved import without_moved
from .outdated import OutdatedCalls
from .pitfalls import pitfalls_worth_showing
from .preference import by_preference
from .sharing import shared_pitfalls_for_task
from .standing import is_bare_refusal, standing_of
from .wording import recall_text

_MOST_PITFALLS = 3


async def recall(
    matcher: Matcher,
    catalogue: Catalogue,
    duplicates: Duplicates,
    book: LessonBook,
    turns: Sequence[str],
    examples: int,
    max_chars: int,
    among: TraceQuery,
    wait: bool,
    shared: bool,
    strict: bool,
) -> Recall:
    """Runs that ended without failing serve as examples, and runs of any outcome give their lessons.

    `turns` is what the user has said, oldest first. Only the runs that pass `among` count, apart from
    other users' pitfalls with `shared`.
    """
    turns, matcher = without_marked(list(turns)), matcher.remembering()
    taught = await lessons_for_task(book, matcher, turns, among.user_identifier, among.scope, max_chars, wait)
    if not any(map(str.strip, turns)) or Capability.LIST not in catalogue.backend.capabilities:
        return taught.after(Recall())
    queries = [replace(among, success=True)]
    for query in (replace(among, status="unknown"), replace(among, has_lesson=True)):
        if await catalogue.page(replace(query, limit=1), with_steps=False):
            queries.append(query)
    close = await close_runs(matcher, catalogue, turns, queries, examples, wait, strict)

    offered = [*close, *await latest_repeats(catalogue, close, among)]
    shown, outdated = await _examples(duplicates, OutdatedCalls(catalogue, among), offered, examples)
    notes = choose_notes((run.trace for run in close), [*taught.accepted, *taught.unaccepted])
    lessons = await catalogue.whole([note.id for note in notes])
    tools = {call.tool_name for trace in (*shown, *lessons) for call in calls_of(trace)}
    known = [] if strict else await pitfalls_worth_showing(catalogue, tools, _MOST_PITFALLS, among)
    if shared:
        wanted = _MOST_PITFALLS - len(known)
        known += await shared_pitfalls_for_task(matcher, catalogue, turns, tools, known, wanted, among, wait)
    room = taught.room_beside(max_chars)
    return taught.after(recall_text(shown, list(map(note_of, lessons)), known, room, outdated, taught.unaccepted))


async def _examples(
    duplicates: Duplicates, outdated_calls: OutdatedCalls, close: Sequence[Candidate], wanted: int
) -> tuple[list[ReasoningTrace], set[UUID]]:
    """The best runs with their steps, and the ids of those of their calls that have since begun to fail."""
    shown: list[ReasoningTrace] = []
    outdated: set[UUID] = set()
    async with aclosing(duplicates.distinct(by_preference(close), shown, wanted)) as runs:
        async for trace, deeds in runs:
            if standing_of(trace) is None or is_bare_refusal(trace):
                continue
            outdated |= await outdated_calls.of(trace, [deed.call for deed in deeds])
            if deeds and all(deed.call.id in outdated for deed in main_deeds(deeds)):
                continue
            shown.append(trace)
            if len(shown) == wanted:
                break
    return without_moved(shown), outdated
