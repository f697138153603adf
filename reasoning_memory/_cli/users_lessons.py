"""What `delete --user` does about taught lessons. Every other deletion leaves them alone."""

from typing import NamedTuple

from .._model.lessons import Lesson
from .._store.copying_lessons import every_lesson
from .._store.store import Store
from . import common as cli


class UsersLessons(NamedTuple):
    """The lessons that hold something of one user's."""

    #: Those taught for the user.
    own: list[Lesson]
    #: Those taught for others from one of the user's runs, whose `when` is in the user's words.
    quoting: list[Lesson]

    @classmethod
    async def find(cls, store: Store, user: str | None) -> "UsersLessons":
        """With no user there are none."""
        found = cls([], [])
        for lesson in await every_lesson(store) if user else ():
            if lesson.user_identifier == user:
                found.own.append(lesson)
            elif lesson.quoted_user == user:
                found.quoting.append(lesson)
        return found

    async def erase(self, store: Store) -> None:
        """Deletes the user's own lessons, and takes the user's words out of the others, which keep their dates."""
        for lesson in self.own:
            await store.delete_lesson(lesson.id)
        if self.quoting:
            cleared = {"when": None, "quoted_user": None}
            await store.put_lessons([lesson.model_copy(update=cleared) for lesson in self.quoting])
            ids = ", ".join(str(lesson.id)[:8] for lesson in self.quoting)
            cli.note(f"These lessons lost their `when`, which quoted the user. Read their texts, which stay: {ids}")

    @property
    def in_words(self) -> str:
        """What follows "3 traces" in a message."""
        return f" and {len(self.own):,} lessons" if self.own else ""
