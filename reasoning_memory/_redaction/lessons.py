"""Makes a lesson fit to be stored: checked and redacted, and never cut."""

from collections.abc import Mapping
from typing import Any

from .._model import checks as check
from .._model.errors import InvalidInputError
from .._model.lessons import MAX_LESSON_LENGTH, MAX_WHEN_LENGTH, Lesson, LessonChanges
from .._model.marker import without_marked
from .intake import Intake

_CHANGEABLE = tuple(LessonChanges.__annotations__)


def checked_fields(intake: Intake, given: Mapping[str, Any]) -> dict[str, Any]:
    """Some of a lesson's changeable fields, as they are to be stored. Raises `InvalidInputError`."""
    fields: dict[str, Any] = {}
    for name, value in given.items():
        if name not in _CHANGEABLE:
            raise InvalidInputError(f"A lesson's {name!r} cannot be changed. These can: {', '.join(_CHANGEABLE)}.")
        if name == "text":
            fields[name] = _text(intake, value)
        elif name == "when":
            fields[name] = (
                None if value is None else _within(MAX_WHEN_LENGTH, intake, value, "A lesson's `when`") or None
            )
        elif name in ("tool", "scope", "user_identifier"):
            fields[name] = None if value in (None, "") else intake.name(value, name)
        elif value in (True, False):
            fields[name] = bool(value)
        else:
            raise InvalidInputError(f"{name} must be True or False, not {value!r}.")
    return fields


def whole_lesson(intake: Intake, lesson: Lesson) -> Lesson:
    """A copy with the same id and times. Raises `InvalidInputError`."""
    if not isinstance(lesson, Lesson):
        raise InvalidInputError(f"Expected a Lesson, not {type(lesson).__name__}.")
    changeable = checked_fields(intake, {name: getattr(lesson, name) for name in _CHANGEABLE})
    quoted_user = intake.name(lesson.quoted_user, "quoted_user") if lesson.quoted_user else None
    return check.validated(Lesson, vars(lesson) | changeable | {"quoted_user": quoted_user})


def _text(intake: Intake, value: Any) -> str:
    if without_marked(check.text(value, "A lesson")) != value:
        raise InvalidInputError("The lesson holds recalled text in its tags, which is never stored. Take the tags out.")
    if not (text := _within(MAX_LESSON_LENGTH, intake, value, "A lesson")):
        raise InvalidInputError("The lesson is empty.")
    return text


def _within(limit: int, intake: Intake, value: Any, what: str) -> str:
    text = (intake.text(check.text(value, what), what) or "").strip()
    if len(text) > limit:
        raise InvalidInputError(f"{what} may have {limit:,} characters, and this has {len(text):,}. Shorten it.")
    return text
