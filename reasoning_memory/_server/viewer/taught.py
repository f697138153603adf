"""Reads taught lessons for the pages that show them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple
from uuid import UUID

from ..._index.run_text import requests_of
from ..._index.words import find_whole
from ..._model.effect import ARM_KEY, SHOWN
from ..._model.errors import NotFoundError, NotSupportedError
from ..._model.labels import lesson_ids_of
from ..._model.lessons import Lesson, lesson_by_prefix
from ..._model.records import ReasoningTrace, calls_of
from ..._recall.lines import values_in
from ..._store.store import Store

# Ids, numbers and addresses.
_VALUE = re.compile(r"[\w.@-]*[\d@][\w.@-]*\w")
_SHORTEST_VALUE = 4
_LOOKED_AT = 2000
# White space, and the joiners that some scripts and emoji need.
_PART_OF_WRITING = "\t\n\r\u200c\u200d"
_MOST_UNSEEN = 5


class Noted(NamedTuple):
    """A lesson that a run noted. `lesson` is None if it is no longer stored."""

    id: str
    lesson: Lesson | None


async def lesson_named(store: Store, id: str) -> Lesson:
    """The lesson with this id, or the only one whose id starts so."""
    if found := lesson_by_prefix(await store.list_lessons(retired=None), id):
        return found
    raise NotFoundError(f"There is no lesson {id}.")


async def lessons_with(store: Store, ids: Iterable[UUID | str]) -> list[Noted]:
    """In the order of `ids`. With no ids, the store is not asked."""
    wanted = list(map(str, ids))
    by_id = {str(lesson.id): lesson for lesson in await store.list_lessons(retired=None)} if wanted else {}
    return [Noted(id, by_id.get(id)) for id in wanted]


async def lessons_noted_by(store: Store, trace: ReasoningTrace) -> list[Noted]:
    """Those that the run was shown, or would have been shown but for the holdout."""
    try:
        return await lessons_with(store, lesson_ids_of(trace))
    except NotSupportedError:  # The run was copied here from a store that keeps lessons.
        return [Noted(id, None) for id in lesson_ids_of(trace)]


async def times_shown(store: Store, lesson: Lesson) -> int:
    """How many of the stored runs were shown it."""
    (summary,) = await store.summarize(lesson_id=lesson.id, metadata={ARM_KEY: SHOWN})
    return summary.runs


def values_of_run_in(text: str, run: ReasoningTrace) -> list[str]:
    """The run's own ids, numbers and names that the text repeats. It is a help to a reader, and misses some."""
    said = {value for turn in requests_of(run) for value in _VALUE.findall(turn[:_LOOKED_AT])}
    sent = {value for call in calls_of(run) for value in values_in(call.arguments) if not _is_plain_word(value)}
    values = {value for value in said | sent if len(value) >= _SHORTEST_VALUE} | {run.user_identifier or ""}
    places = {value: find_whole(value, text) for value in values if value}
    return sorted((value for value in places if places[value] >= 0), key=lambda value: (places[value], value))


def unseen_characters_in(text: str) -> list[str]:
    """The first few characters that a text box draws nothing for, as code points such as "U+200B"."""
    unseen = (each for each in text if unicodedata.category(each) in ("Cc", "Cf") and each not in _PART_OF_WRITING)
    return [f"U+{ord(each):04X}" for each in dict.fromkeys(unseen)][:_MOST_UNSEEN]


def _is_plain_word(value: str) -> bool:
    """Such as "economy", which is the tool's word and not the user's."""
    return value.islower() and not _VALUE.search(value)
