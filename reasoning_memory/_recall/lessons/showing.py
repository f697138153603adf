"""Which taught lessons a run is shown: before its task, and beside an error."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._model.marker import BETWEEN_PARTS, SHORT_WARNING, TAUGHT_HEADING, marked, marked_as_taught
from ..._model.records import Recall
from ..._search.matching import Matcher
from ..subjects import from_latest_subject, is_only_small_talk, refers_back
from .advice import MOST_FOR_A_TASK, Advice, choose, fitting, lines_of, newest_first, without_restatements
from .book import LessonBook
from .entry import Entry
from .shelf import Shelf
from .terms import overlap, terms_of

logger = logging.getLogger("reasoning_memory")

_MOST_UNACCEPTED = 3
_MOST_BESIDE_AN_ERROR = 3
# The share of the room beside the pinned lessons that the others may take.
_SHARE_FOR_LESSONS = 0.5


class Taught(NamedTuple):
    """The accepted lessons that have their room, and a model's lessons that may follow in the untrusted text."""

    accepted: Sequence[Advice] = ()
    unaccepted: Sequence[Advice] = ()

    @property
    def text(self) -> str:
        """The accepted lessons between their tags, or "" if there are none."""
        return marked_as_taught("\n".join([TAUGHT_HEADING, *lines_of(self.accepted)])) if self.accepted else ""

    def room_beside(self, max_chars: int) -> int:
        """How long the untrusted text may be."""
        return max_chars - len(BETWEEN_PARTS + self.text) if self.accepted else max_chars

    def after(self, untrusted: Recall) -> Recall:
        """The whole of what is recalled. The team's words go last, next to the task."""
        ids = [lesson.id for lesson in reversed(newest_first(self.accepted))]
        whole = {
            "text": BETWEEN_PARTS.join(filter(None, [untrusted.text, self.text])),
            "lesson_ids": [*untrusted.lesson_ids, *ids],
        }
        return untrusted.model_copy(update=whole)


async def lessons_for_task(
    book: LessonBook,
    matcher: Matcher,
    turns: Sequence[str],
    user: str | None,
    scope: str | None,
    max_chars: int,
    wait: bool,
) -> Taught:
    """The pinned lessons, and those that fit what the user has said. The pinned get room first, newest first."""
    if not (shelves := await book.shelves(user, scope)):
        return Taught()
    names_scope = scope is None
    room = max_chars - len(marked_as_taught(TAUGHT_HEADING))
    pinned = [entry.advice(names_scope) for shelf in shelves for entry in shelf.pinned]
    pinned = list(without_restatements(newest_first(pinned)))
    shown = fitting(pinned, room, room)
    if unshown := {lesson.id for lesson in pinned} - {lesson.id for lesson in shown} - book.warned_of:
        book.warned_of |= unshown
        logger.warning(
            "%d of the pinned lessons do not fit in the %s characters of recalled text, and are left out. "
            "Unpin or shorten some, or raise max_chars.",
            len(pinned) - len(shown),
            f"{max_chars:,}",
        )
    room -= sum(len(lesson.line) + 1 for lesson in shown)

    ranked = _best_first(await _scores(book, matcher, shelves, turns, wait))
    accepted = choose((entry.advice(names_scope) for entry in ranked if entry.lesson.accepted), MOST_FOR_A_TASK, shown)
    shown += fitting(accepted, room, int(_SHARE_FOR_LESSONS * room))
    unaccepted = (entry.advice(names_scope) for entry in ranked if not entry.lesson.accepted)
    return Taught(shown, choose(unaccepted, _MOST_UNACCEPTED, shown))


async def lessons_for_error(
    book: LessonBook, tool_name: str, error: str, user: str | None, scope: str | None, max_chars: int
) -> Recall:
    """The tool's lessons. If there are many, those that share most words with the error, and then the newest."""
    entries = [entry for shelf in await book.shelves(user, scope) for entry in shelf.by_tool.get(tool_name, ())]
    if not entries:
        return Recall()
    terms = terms_of(error)
    ranked = _best_first({entry: overlap(entry.text_terms, terms) for entry in entries})

    def chosen(accepted: bool, places: int, room: int, shown: Sequence[Advice] = ()) -> list[Advice]:
        lessons = (entry.advice(scope is None) for entry in ranked if entry.lesson.accepted == accepted)
        return fitting(choose(lessons, places, shown), room, room)

    taught = Taught(chosen(True, _MOST_BESIDE_AN_ERROR, max_chars - len(marked_as_taught(TAUGHT_HEADING))))
    room = taught.room_beside(max_chars) - len(marked(SHORT_WARNING))
    unaccepted = chosen(False, _MOST_BESIDE_AN_ERROR - len(taught.accepted), room, taught.accepted)
    text = marked("\n".join([SHORT_WARNING, *lines_of(unaccepted)])) if unaccepted else ""
    return taught.after(Recall(text=text, lesson_ids=[lesson.id for lesson in unaccepted]))


async def _scores(
    book: LessonBook, matcher: Matcher, shelves: Sequence[Shelf], turns: Sequence[str], wait: bool
) -> dict[Entry, float]:
    """As for runs, the newest turn that has a subject counts, and the earlier ones only if it leans on them."""
    lead, *earlier = turns if len(turns) == 1 else from_latest_subject(turns)
    if is_only_small_talk(lead) or not any(shelf.unpinned for shelf in shelves):
        return {}
    scores: dict[Entry, float] = {}
    for text in [lead, "\n".join(earlier)] if earlier and refers_back(lead) else [lead]:
        terms, vector = terms_of(text), await matcher.vector_of(text, wait)
        for shelf in shelves:
            if vector is not None:
                await book.vectors.for_lookup(shelf.unembedded, wait)
            scores = shelf.scores(terms, vector) | scores
    return scores


def _best_first(scores: Mapping[Entry, float]) -> list[Entry]:
    return sorted(scores, key=lambda entry: (scores[entry], entry.lesson.updated_at), reverse=True)
