"""A trace's metadata holds the user's keys beside those that its agent writes."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

from ..._model.errors import InvalidInputError
from ..._model.labels import EARLIER_TURNS_KEY, JUDGED_KEY, MESSAGE_IDS_KEY, SCOPE_KEY
from ..._model.turns import without_empty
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


def with_scope(metadata: dict[str, Any], scope: str | None) -> dict[str, Any]:
    """The keyword `scope` goes before one in the metadata, which a sub-agent may have from its caller."""
    if scope is None:
        return metadata
    return {key: value for key, value in metadata.items() if key != SCOPE_KEY} | without_empty(**{SCOPE_KEY: scope})


def facts_of_run(
    *, judged: bool | None = None, earlier_turns: int | None = None, ids: Sequence[str] = ()
) -> dict[str, Any]:
    """Earlier releases left these keys to the user, so the user's own value goes before any of them."""
    return without_empty(**{JUDGED_KEY: judged, EARLIER_TURNS_KEY: earlier_turns, MESSAGE_IDS_KEY: list(ids)})
