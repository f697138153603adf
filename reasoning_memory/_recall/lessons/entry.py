"""A taught lesson as a client holds it in memory."""

from functools import cached_property

from ..._model.lessons import Lesson
from ...backend import Vector
from .advice import Advice
from .stored import matched_texts
from .terms import terms_of


class Entry:
    """What is derived from the lesson is worked out when it is first needed. A changed lesson gets a new entry."""

    def __init__(self, lesson: Lesson) -> None:
        self.lesson = lesson
        self.texts = matched_texts(lesson)
        #: One row for each of `texts`, once they are known.
        self.vectors: Vector | None = None

    @property
    def is_pinned(self) -> bool:
        """A model cannot pin a lesson."""
        return self.lesson.pinned and self.lesson.accepted

    @cached_property
    def text_terms(self) -> frozenset[str]:
        return terms_of(self.lesson.text)

    @cached_property
    def when_terms(self) -> frozenset[str]:
        return terms_of(self.lesson.when or "")

    def advice(self, names_scope: bool) -> Advice:
        """`names_scope` is for a reader who is shown the lessons of every scope."""
        lesson = self.lesson
        limits = [
            f"for {lesson.scope}" if names_scope and lesson.scope else "",
            f"about {lesson.tool}" if lesson.tool else "",
        ]
        return Advice(
            lesson.id,
            lesson.text,
            lesson.updated_at,
            self.text_terms,
            limits=tuple(filter(None, limits)),
            is_by_a_model=not lesson.accepted,
            vector=None if self.vectors is None else self.vectors[0],
        )
