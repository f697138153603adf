"""Copies taught lessons into a store, or out of one."""

from collections.abc import Iterable
from contextlib import suppress

from .._model.errors import NotSupportedError
from .._model.lessons import Lesson
from .store import Store


async def every_lesson(store: Store, user: str | None = None, scope: str | None = None) -> list[Lesson]:
    """Oldest first, retired ones too. A store that cannot keep lessons has none."""
    with suppress(NotSupportedError):
        return (await store.list_lessons(user_identifier=user, scope=scope, retired=None))[::-1]
    return []


async def put_newer_lessons(store: Store, lessons: Iterable[Lesson]) -> int:
    """Stores those that are missing or were changed later, so an old copy undoes no edit. Gives how many."""
    newest = {lesson.id: lesson for lesson in await store.list_lessons(retired=None)}
    newer = {}
    for lesson in lessons:
        if lesson.id not in newest or lesson.updated_at > newest[lesson.id].updated_at:
            newer[lesson.id] = newest[lesson.id] = lesson
    return await store.put_lessons(list(newer.values())) if newer else 0
