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
from .._model.errors import InvalidInputError
from .._model.records import as_utc
from .._model.values import as_text
from .._redaction.redactor import Redactor
from ._shapes import Shapes, kind_of_value, misfit

TIME_KEYS = ("started_at", "timestamp", "created_at", "created")
_MAX_QUOTED_LENGTH = 100


@contextmanager
def malformed(format: str, record: Any = None, shapes: Shapes | None = None) -> Iterator[None]:
    """Any slip over a record's shape becomes our error, which names the field that lacks the one in `shapes`."""
    try:
        yield
    except InvalidInputError:
        raise
    except KeyError as error:
        raise InvalidInputError(f"Invalid {format}: the field {quoted(error.args[0])} is missing.") from None
    except RecursionError:
        raise InvalidInputError(f"Invalid {format}: it is nested too deeply.") from None
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError) as error:
        cause = misfit(record, shapes or {})
        if cause is None and isinstance(error, ValidationError):
            cause = without_secrets(problems(error))
        # Python's own words would mean nothing to the log's owner, and may quote a secret.
        raise InvalidInputError(f"Invalid {format}: {cause or 'a field has a shape that we cannot take.'}") from None


def quoted(value: Any) -> str:
    """A value from a log as an error may show it: with no secret, and only by its kind if it is long."""
    if isinstance(value, list | dict):
        return f"({kind_of_value(value)})"
    shown = repr(without_secrets(value) if isinstance(value, str) else value)
    return shown if len(shown) <= _MAX_QUOTED_LENGTH else f"({kind_of_value(value)}, too long to show)"


def without_secrets(text: str) -> str:
    """For errors and warnings, which must hold no secret even where the store does not redact."""
    return str(Redactor("secrets").value(text))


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
        raise InvalidInputError(f"Cannot read the time {quoted(value)}.") from None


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
        raise InvalidInputError(f"Cannot read the time {quoted(text)}. Write it as 2026-01-31T09:00:00Z.") from None
    if len(readings) > 1:
        raise InvalidInputError(
            f"The time {quoted(text)} is ambiguous or incomplete. Write it as 2026-01-31T09:00:00Z."
        )
    return readings.pop()
