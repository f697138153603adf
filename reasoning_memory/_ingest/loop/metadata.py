"""A trace's metadata holds the user's keys beside those that its agent writes."""

from collections.abc import Mapping, Set
from typing import Any

from ..._model.errors import InvalidInputError
from ..._redaction.intake import Intake

#: What every agent writes, and what would be read back as part of a session's conversation.
SHARED_KEYS = frozenset(
    {"model", "system_prompt", "recall", "recalled", "holdout", "lesson_model"}
    | {"attachments", "steps_before_task", "closing_messages"}
)


def users_metadata(metadata: Mapping[str, Any] | None, own_keys: Set[str]) -> dict[str, Any]:
    """A copy made of JSON values. Raises `InvalidInputError` if it is no mapping, or has one of the agent's keys."""
    copy = Intake(None).mapping(metadata, "metadata")
    if taken := sorted(copy.keys() & own_keys):
        raise InvalidInputError(
            f"The agent keeps the metadata key {taken[0]!r} for itself. Use another, such as 'my_{taken[0]}'."
        )
    return copy
