"""Our own lossless format: one whole trace or one taught lesson on each line, with a format version."""

from typing import Any

from .._model.errors import InvalidInputError
from .._model.lessons import Lesson
from .._model.records import ReasoningTrace
from . import _shapes
from ._fields import malformed

__all__ = ["read", "write"]

_FORMAT = "reasoning-memory"
# Version 2 added a trace's `lesson` and `graded_at`, and `generate_embedding`. Version 1 reads as it is.
_VERSION = 2
# Version 3 added the lines that hold a lesson. A trace's line still says 2, so that earlier releases read it.
_LESSON_VERSION = 3


def read(record: Any) -> list[ReasoningTrace]:
    """The trace in one parsed line. Raises `InvalidInputError` if it is malformed or from a newer release."""
    with malformed("reasoning-memory record", record, _shapes.EXPORT):
        _require_known(record["version"], _VERSION)
        # Without an id, each import would add the trace again.
        return [ReasoningTrace.model_validate({**record["trace"], "id": record["trace"]["id"]})]


def write(trace: ReasoningTrace) -> dict[str, Any]:
    """The record of a whole trace, ready for `json.dumps`."""
    return {"format": _FORMAT, "version": _VERSION, "trace": trace.model_dump(mode="json")}


def is_lesson(record: Any) -> bool:
    """Whether a parsed line holds a lesson, and not a trace."""
    return isinstance(record, dict) and record.get("format") == _FORMAT and "lesson" in record and "trace" not in record


def read_lesson(record: Any) -> Lesson:
    """The lesson in such a line. Raises `InvalidInputError` as `read` does."""
    with malformed("reasoning-memory lesson", record, _shapes.EXPORTED_LESSON):
        _require_known(record["version"], _LESSON_VERSION)
        return Lesson.model_validate({**record["lesson"], "id": record["lesson"]["id"]})


def write_lesson(lesson: Lesson) -> dict[str, Any]:
    """The record of a taught lesson, ready for `json.dumps`."""
    return {"format": _FORMAT, "version": _LESSON_VERSION, "lesson": lesson.model_dump(mode="json")}


def _require_known(version: float, newest: int) -> None:
    if version > newest:
        raise InvalidInputError(
            f"The record has format version {version}, newer than the {newest} "
            "that this release reads. Upgrade reasoning-memory."
        )
