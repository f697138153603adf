"""Our own lossless format: one whole trace on each line, with a format version."""

from typing import Any

from .._model.errors import InvalidInputError
from .._model.records import ReasoningTrace
from . import _shapes
from ._fields import malformed

__all__ = ["read", "write"]

_FORMAT = "reasoning-memory"
# Version 2 added a trace's `lesson` and `graded_at`, and `generate_embedding`. Version 1 reads as it is.
_VERSION = 2


def read(record: Any) -> list[ReasoningTrace]:
    """The trace in one parsed line. Raises `InvalidInputError` if it is malformed or from a newer release."""
    with malformed("reasoning-memory record", record, _shapes.EXPORT):
        if record["version"] > _VERSION:
            raise InvalidInputError(
                f"The record has format version {record['version']}, newer than the {_VERSION} "
                "that this release reads. Upgrade reasoning-memory."
            )
        # Without an id, each import would add the trace again.
        return [ReasoningTrace.model_validate({**record["trace"], "id": record["trace"]["id"]})]


def write(trace: ReasoningTrace) -> dict[str, Any]:
    """The record of a whole trace, ready for `json.dumps`."""
    return {"format": _FORMAT, "version": _VERSION, "trace": trace.model_dump(mode="json")}
