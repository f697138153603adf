"""Chooses among lessons that fit. The rules are the same for taught lessons and for those that runs carry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice, zip_longest
from uuid import UUID

from ...backend import Vector
from .restatements import main_words, restates
from .terms import are_much_alike

#: How many accepted lessons a task is shown for their fit, and how many runs' lessons.
MOST_FOR_A_TASK = 5
#: The cosine from which two lessons are on the same matter.
TWINS_IN_MEANING = 0.7
# Once there are enough distinct lessons, the search for newer twins of them ends with this many looked at.
_FEWEST_LOOKED_AT = 20


@dataclass(frozen=True)
class Advice:
    """One lesson, as far as choosing and wording it go."""

    #: The taught lesson's id, or that of the run which carries it.
    id: UUID
    text: str
    time: datetime
    terms: frozenset[str]
    #: What it is limited to, as the reader is told beside the date, such as "about refund".
    limits: tuple[str, ...] = ()
    is_by_a_model: bool = False
    #: What follows the text.
    remark: str = ""
    #: The text's vector, if it is at hand.
    vector: "Vector | None" = field(default=None, compare=False)

    @property
    def line(self) -> str:
        """The whole text on one line, so that it cannot pose as a heading or as another lesson."""
        about = ", ".join(
            [str(self.time.date()), *self.limits, *(["written by a model"] if self.is_by_a_model else [])]
        )
        return " ".join(f"- ({about}) {self.text} {self.remark}".split())

    def is_twin_of(self, other: "Advice") -> bool:
        """True for lessons on the same matter, by words or by meaning. They may agree, or contradict each other."""
        if are_much_alike(self.terms, other.terms):
            return True
        if self.vector is None or other.vector is None:
            return False
        return float(self.vector @ other.vector) >= TWINS_IN_MEANING

    def says_the_same_as(self, other: "Advice") -> bool:
        """The same words about two tools, or for two scopes, are two lessons."""
        is_about_another = self.limits and other.limits and self.limits != other.limits
        return not is_about_another and restates(self.text, other.text)


def newest_first(lessons: Iterable[Advice]) -> list[Advice]:
    """The lessons by their time."""
    return sorted(lessons, key=lambda lesson: (lesson.time, lesson.id), reverse=True)


def without_restatements(lessons: Iterable[Advice], shown: Iterable[Advice] = ()) -> Iterator[Advice]:
    """Yields the first of those that say the same, and none that says what one in `shown` does."""
    kept: dict[frozenset[str], list[Advice]] = defaultdict(list)
    for lesson in shown:
        kept[main_words(lesson.text)].append(lesson)
    for lesson in lessons:
        alike = kept[main_words(lesson.text)]
        if not any(map(lesson.says_the_same_as, alike)):
            alike.append(lesson)
            yield lesson


def choose(best_first: Iterable[Advice], places: int, shown: Sequence[Advice] = ()) -> list[Advice]:
    """The lessons to show beside `shown`, with the most needed first.

    Each matter gets a place for its newest lesson before any gets a second. So wordings that are too free to be known
    as restatements still crowd nothing out, and an older lesson is not shown without the one that overrules it.
    """
    matters: list[list[Advice]] = []
    for count, lesson in enumerate(best_first):
        if len(matters) >= places + len(shown) and count >= _FEWEST_LOOKED_AT:
            break
        if matter := next((matter for matter in matters if lesson.is_twin_of(matter[0])), None):
            matter.append(lesson)
        else:
            matters.append([lesson])
    distinct = [without_restatements(newest_first(matter), shown) for matter in matters[: places + len(shown)]]
    in_turns = (lesson for turn in zip_longest(*distinct) for lesson in turn if lesson)
    return list(islice(without_restatements(in_turns), places))


def fitting(lessons: Iterable[Advice], room: int, share: int) -> list[Advice]:
    """Those whose lines fit `share` characters. None is cut, so the first may take up to `room` instead."""
    kept: list[Advice] = []
    left_out: list[Advice] = []
    used = 0
    for lesson in lessons:
        size = len(lesson.line) + 1
        fits = used + size <= (min(share, room) if kept else room)
        # A twin that was left out may be the one that overrules this.
        if fits and not any(map(lesson.is_twin_of, left_out)):
            kept.append(lesson)
            used += size
        else:
            left_out.append(lesson)
    return kept


def lines_of(lessons: Iterable[Advice]) -> list[str]:
    """A model leans most on what it read last, so the newest goes there."""
    return [lesson.line for lesson in reversed(newest_first(lessons))]
