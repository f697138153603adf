"""What `delete --user` does about taught lessons. Every other deletion leaves them alone."""

from collections.abc import Collection
from typing import NamedTuple
from uuid import UUID

from .._model.lessons import Lesson, when_from
from .._store.copying_lessons import every_lesson
from .._store.store import Store


class UsersLessons(NamedTuple):
    """The lessons that hold something of one user's."""

    #: Those taught for the user.
    own: list[Lesson]
    #: Those taught for others from one of the user's runs, whose task is still their `when`.
    quoting: list[Lesson]

    @classmethod
    async def find(cls, store: Store, user: str | None, runs: Collection[UUID]) -> "UsersLessons":
        """`runs` are the user's, and must not have been deleted yet. With no user there are none."""
        found, sources = cls([], []), set(runs)
        for lesson in await every_lesson(store) if user else ():
            if lesson.user_identifier == user:
                found.own.append(lesson)
            elif lesson.source in sources:
                run = await store.get_trace(lesson.source)
                if run and lesson.when == when_from(run.task):
                    found.quoting.append(lesson)
        return found

    async def erase(self, store: Store) -> None:
        """Deletes the user's own lessons, and takes the user's words out of the others, which keep their dates."""
        for lesson in self.own:
            await store.delete_lesson(lesson.id)
        if self.quoting:
            await store.put_lessons([lesson.model_copy(update={"when": None}) for lesson in self.quoting])

    @property
    def in_words(self) -> str:
        """What follows "3 traces" in a message."""
        return f" and {len(self.own):,} lessons" if self.own else ""
