"""How lessons are written as a backend's documents."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

from ..._model.lessons import Lesson
from ...backend import Backend, DocumentKey

#: The kind of the document that holds a lesson, and of the one with the same id that holds its vectors.
LESSON, VECTORS = "lesson", "lesson_vectors"


class StoredLesson(NamedTuple):
    """A lesson, with what only the store needs to know of it."""

    lesson: Lesson
    #: The lesson to retire once this one is accepted.
    replaces: UUID | None = None

    @classmethod
    def read(cls, text: str) -> "StoredLesson":
        """The lesson that a document holds."""
        fields = json.loads(text)
        replaces = fields.pop("replaces", None)
        return cls(Lesson.model_validate(fields), UUID(replaces) if replaces else None)

    def written(self) -> str:
        """The text of its document."""
        waiting = {"replaces": str(self.replaces)} if self.replaces else {}
        return json.dumps(self.lesson.model_dump(mode="json") | waiting, ensure_ascii=False)


def matched_texts(lesson: Lesson) -> tuple[str, ...]:
    """The texts that a task is compared with. Each has a vector."""
    return (lesson.text, lesson.when) if lesson.when else (lesson.text,)


async def change_lessons(
    backend: Backend,
    ids: Collection[UUID],
    change: Callable[[Mapping[UUID, StoredLesson]], Sequence[StoredLesson]],
) -> Sequence[StoredLesson]:
    """Hands `change` those of the lessons that exist, and writes what it gives, atomically. Gives that too."""
    changed: Sequence[StoredLesson] = ()

    def write(texts: Mapping[DocumentKey, str]) -> dict[DocumentKey, str | None]:
        nonlocal changed
        held = {key.id: StoredLesson.read(text) for key, text in texts.items()}
        changed = change(held)
        written: dict[DocumentKey, str | None] = {}
        for new in changed:
            old = held.get(id := new.lesson.id)
            if new != old:
                written[DocumentKey(LESSON, id)] = new.written()
            if old and matched_texts(old.lesson) != matched_texts(new.lesson):
                written[DocumentKey(VECTORS, id)] = None  # They would keep something of a text that is gone.
        return written

    await backend.change_documents([DocumentKey(LESSON, id) for id in ids], write)
    return changed


async def delete_lesson(backend: Backend, id: UUID) -> bool:
    """Deletes a lesson with its vectors. Gives False if there was none."""
    existed = False

    def delete(texts: Mapping[DocumentKey, str]) -> dict[DocumentKey, None]:
        nonlocal existed
        existed = existed or bool(texts)  # A server's write is tried again if the reply to its commit was lost.
        return dict.fromkeys([DocumentKey(LESSON, id), DocumentKey(VECTORS, id)] if existed else [])

    await backend.change_documents([DocumentKey(LESSON, id)], delete)
    return existed
