"""A taught lesson: a record of its own, unlike the note that `grade` leaves on one run."""

from collections.abc import Iterable
from typing import TypedDict
from uuid import UUID, uuid4

from pydantic import Field

from .errors import InvalidInputError
from .records import Model, Time, now

#: The most characters in a lesson's text. A lesson is never cut, so a longer one is refused.
MAX_LESSON_LENGTH = 1000
#: The most characters in a lesson's `when`.
MAX_WHEN_LENGTH = 2000


class Lesson(Model):
    """Something that later runs should know, as `teach` was told it."""

    id: UUID = Field(default_factory=uuid4)
    text: str
    #: A task like those that it is for. It is matched, and never shown to a run.
    when: str | None = None
    #: The tool that it is about. It is also shown beside that tool's errors.
    tool: str | None = None
    #: The one scope that it is for, or None for every scope.
    scope: str | None = None
    #: The one user that it is for, or None for every user.
    user_identifier: str | None = None
    #: True shows it whatever the task is, once it is accepted.
    pinned: bool = False
    #: True keeps it on record, and out of recall.
    retired: bool = False
    #: False if a model wrote it and no person has accepted it yet. It is then shown as untrusted.
    accepted: bool = True
    #: The run that it came from, which may have been deleted since.
    source: UUID | None = None
    #: That run's user, while `when` is in that user's words. `reasoning-memory delete --user` then clears both.
    quoted_user: str | None = None
    #: The lesson that it retired, or that it will retire when it is accepted.
    replaces: UUID | None = None
    created_at: Time = Field(default_factory=now)
    #: When it last changed. This is the date that a run is shown.
    updated_at: Time = Field(default_factory=now)


class LessonChanges(TypedDict, total=False):
    """The fields that `update_lesson` can set."""

    text: str
    when: str | None
    tool: str | None
    scope: str | None
    user_identifier: str | None
    pinned: bool
    retired: bool
    accepted: bool


def lesson_by_prefix(lessons: Iterable[Lesson], prefix: str) -> Lesson | None:
    """The one whose id starts so, if any. Raises `InvalidInputError` if the prefix is empty or ambiguous."""
    if not prefix:
        raise InvalidInputError("The lesson id is empty.")
    found = [lesson for lesson in lessons if str(lesson.id).startswith(prefix.lower())]
    if len(found) > 1:
        raise InvalidInputError(f"{prefix!r} is ambiguous: it starts {found[0].id} and {found[1].id}.")
    return found[0] if found else None
