"""How lessons are written as a backend's documents."""

from collections.abc import Callable, Collection, Mapping, Sequence
from uuid import UUID

from ..._model.lessons import Lesson
from ...backend import Backend, DocumentKey

#: The kind of the document that holds a lesson, and of the one with the same id that holds its vectors.
LESSON, VECTORS = "lesson", "lesson_vectors"


def matched_texts(lesson: Lesson) -> tuple[str, ...]:
    """The texts that a task is compared with. Each has a vector."""
    return (lesson.text, lesson.when) if lesson.when else (lesson.text,)


async def change_lessons(
    backend: Backend,
    ids: Collection[UUID],
    change: Callable[[Mapping[UUID, Lesson]], Sequence[Lesson]],
) -> Sequence[Lesson]:
    """Hands `change` those of the lessons that exist, and writes what it gives, atomically. Gives that too."""
    changed: Sequence[Lesson] = ()

    def write(texts: Mapping[DocumentKey, str]) -> dict[DocumentKey, str | None]:
        nonlocal changed
        held = {key.id: Lesson.model_validate_json(text) for key, text in texts.items()}
        changed = change(held)
        written: dict[DocumentKey, str | None] = {}
        for new in changed:
            old = held.get(id := new.id)
            if new != old:
                written[DocumentKey(LESSON, id)] = new.model_dump_json()
            if old and matched_texts(old) != matched_texts(new):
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
