"""The keywords by which runs are filtered, in every method that takes filters."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, TypedDict
from uuid import UUID

from .turns import json_or_text
from .values import to_json

Status = Literal["success", "failed", "unknown", "running"]


class FiltersBesideSession(TypedDict, total=False):
    """The filters of a method that names `session_id` as a parameter of its own."""

    user_identifier: str | None
    since: datetime | None
    until: datetime | None
    status: Status | None
    tool: str | None
    failed_tool: str | None
    metadata: Mapping[str, Any] | None
    scope: str | None
    message_id: UUID | str | None
    lesson_id: UUID | str | None


class Filters(FiltersBesideSession, total=False):
    """All the filters. `Store.list_traces` says what each means."""

    session_id: str | None


def typed_value(text: str) -> Any:
    """Reads a metadata value that a person typed: as JSON if it is JSON, or else as text.

    A number counts only in the spelling that it is stored in, so "1.10" stays text.
    """
    value = json_or_text(text)
    return value if isinstance(value, str | dict | list) or to_json(value) == text else text
