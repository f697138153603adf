"""What foreign records have in common: ids, times, message content, and being malformed."""

import hashlib
import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any
from uuid import NAMESPACE_URL, UUID, uuid4, uuid5

from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from .._model.checks import problems
from .._model.errors import InvalidInputError, describe
from .._model.records import as_utc
from .._model.values import as_text

TIME_KEYS = ("started_at", "timestamp", "created_at", "created")


@contextmanager
def malformed(format: str) -> Iterator[None]:
    """Any slip over a record's shape becomes our error."""
    try:
        yield
    except InvalidInputError:
        raise
    except ValidationError as error:
        raise InvalidInputError(f"Invalid {format}: {problems(error)}") from None
    except KeyError as error:
        raise InvalidInputError(f"Invalid {format}: the field {error} is missing.") from None
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError, RecursionError) as error:
        raise InvalidInputError(f"Invalid {format}: a field has the wrong form ({describe(error)}).") from None


def content_id(content: Any) -> UUID:
    return uuid5(NAMESPACE_URL, json.dumps(content, sort_keys=True))


def prefix_ids(content_with: Callable[[list[Any]], Any], items: list[Any]) -> list[UUID]:
    """`content_id(content_with(items[:n]))` for each `n` from `len(items) - 1` down to 1, in linear time."""
    placeholder = uuid4().hex
    before, _, after = json.dumps(content_with([placeholder]), sort_keys=True).partition(f'"{placeholder}"')
    so_far = hashlib.sha1(NAMESPACE_URL.bytes + before.encode(), usedforsecurity=False)
    ids = []
    for item in items[:-1]:
        so_far.update(json.dumps(item, sort_keys=True).encode())
        whole = so_far.copy()
        whole.update(after.encode())
        ids.append(UUID(bytes=whole.digest()[:16], version=5))
        so_far.update(b", ")
    return ids[::-1]


def objects_in(value: Any, what: str) -> list[dict[str, Any]]:
    """The list of objects that the field `what` must be; an absent one is empty."""
    if value is not None and not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise InvalidInputError(f"`{what}` must be a list of objects.")
    return value or []


def snake_case(fields: dict[str, Any]) -> dict[str, Any]:
    return {to_snake(name): value for name, value in fields.items()}


def split_content(content: Any) -> tuple[str, list[Any]]:
    """A message's text, and its parts that are not text."""
    if not isinstance(content, list):
        return "" if content is None else as_text(content), []
    texts, others = [], []
    for part in content:
        text = part.get("text", part.get("refusal")) if isinstance(part, dict) else part
        if isinstance(text, str):
            texts.append(text)
        else:
            others.append(part)
    return "\n".join(texts), others


def time_in(fields: dict[str, Any]) -> datetime | None:
    """The time of a record or message, under any of its usual names."""
    return next((parse_time(fields[key]) for key in TIME_KEYS if fields.get(key) not in (None, "")), None)


def parse_time(value: Any) -> datetime | None:
    """Any common spelling that has one meaning. With no zone it is UTC."""
    if value is None or value == "":
        return None
    if isinstance(value, str):
        with suppress(ValueError):
            if not value.replace(".", "", 1).isdecimal() or len(value) == len("20260131"):
                return as_utc(datetime.fromisoformat(value.strip()))
        try:
            value = float(value)
        except ValueError:
            return _spelled_time(value)
    try:
        # Seconds, or else thousandths, millionths or billionths of them.
        seconds = next(value / scale for scale in (1, 10**3, 10**6, 10**9) if abs(value / scale) < 1e11)
        return datetime.fromtimestamp(seconds, UTC)
    except (StopIteration, TypeError, ValueError, OSError):
        raise InvalidInputError(f"Cannot read the time {value!r}.") from None


def _spelled_time(text: str) -> datetime:
    from dateutil import parser

    year_first = text.strip()[:4].isdecimal()
    try:
        with warnings.catch_warnings(action="error"):  # It only warns of a zone that it does not know.
            readings = {
                as_utc(parser.parse(text, dayfirst=day_first and not year_first, default=default))
                for day_first, default in (
                    (False, datetime(2000, 1, 1, tzinfo=UTC)),
                    (True, datetime(2004, 3, 3, tzinfo=UTC)),
                )
            }
    except (ValueError, OverflowError, Warning):
        raise InvalidInputError(f"Cannot read the time {text!r}. Write it as 2026-01-31T09:00:00Z.") from None
    if len(readings) > 1:
        raise InvalidInputError(f"The time {text!r} is ambiguous or incomplete. Write it as 2026-01-31T09:00:00Z.")
    return readings.pop()
