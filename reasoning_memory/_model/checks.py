"""Checks on the arguments of store methods. Each gives the value, or raises an error that calls it `what`."""

from collections.abc import Sequence
from datetime import date, datetime, time
from numbers import Integral, Real
from typing import Any, TypeVar
from uuid import UUID

from pydantic import BaseModel, ValidationError

from .errors import InvalidInputError, NotFoundError
from .labels import DEFAULT_SESSION
from .records import ReasoningTrace, as_utc
from .values import clip, valid_text

M = TypeVar("M", bound=BaseModel)

# Databases limit the size of a value that they index.
MAX_NAME_LENGTH = 1000


def name(value: Any, what: str) -> str:
    """Checks a session id, user, tool name or error kind: text that is neither empty nor too long."""
    if isinstance(value, UUID):
        return str(value)
    if not isinstance(value, str) or not value:
        found = "empty" if value == "" else type(value).__name__
        raise InvalidInputError(f"{what} must be text that is not empty, but is {found}.")
    checked = valid_text(str.__str__(value))
    if len(checked) > MAX_NAME_LENGTH:
        raise InvalidInputError(f"{what} is longer than the limit of {MAX_NAME_LENGTH:,} characters.")
    return checked


def optional_name(value: Any, what: str) -> str | None:
    return None if value is None else name(value, what)


def user_filter(value: Any) -> str | None:
    """Checks a filter by user, in which None means everyone and "" means runs with no user."""
    return "" if value == "" else optional_name(value, "user_identifier")


def scope_filter(value: Any) -> str | None:
    return "" if value == "" else optional_name(value, "scope")


def text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"{what} must be text, not {type(value).__name__}.")
    return value


def count(value: Any, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise InvalidInputError(f"{what} must be a whole number, 0 or more, not {value!r}.")
    return min(int(value), 2**30)


def threshold(value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InvalidInputError(f"threshold must be between 0 and 1, not {value!r}.")
    return float(value)


def flag(value: Any, what: str) -> bool | None:
    if value not in (None, True, False):
        raise InvalidInputError(f"{what} must be True, False or None, not {value!r}.")
    return None if value is None else bool(value)


def choice(value: Any, what: str, *allowed: str) -> str:
    if value not in allowed:
        raise InvalidInputError(f"{what} must be {' or '.join(map(repr, allowed))}, not {value!r}.")
    return str(value)


def moment(value: Any, what: str) -> datetime | None:
    """Gives a datetime, a date or ISO text as a time in UTC. None stays None."""
    if value is None:
        return None
    try:
        if isinstance(value, date) and not isinstance(value, datetime):
            value = datetime.combine(value, time.min)
        return as_utc(value if isinstance(value, datetime) else datetime.fromisoformat(value))
    except (TypeError, ValueError):
        raise InvalidInputError(f"{what} must be a time such as 2026-01-31T09:00:00Z, not {value!r}.") from None


def end_of(text: str | None, what: str) -> datetime | None:
    """Reads an upper bound that a person typed. A date with no time means the end of that day."""
    found = moment(text, what)
    return datetime.combine(found, time.max, found.tzinfo) if found and len(text or "") <= len("2026-01-31") else found


def known_id(value: Any) -> UUID | None:
    """The id as a UUID, or None for text that is not one. Raises `InvalidInputError` for any other type."""
    if isinstance(value, UUID):
        return value
    if not isinstance(value, str):
        raise InvalidInputError(f"An id must be a UUID or text, not {type(value).__name__}.")
    try:
        return UUID(value)
    except ValueError:
        return None


def parent_id(value: Any, kind: str) -> UUID:
    """The id of the row that a write names. Raises `NotFoundError` for text that cannot be an id."""
    if (parsed := known_id(value)) is None:
        raise NotFoundError(f"There is no {kind} {clip(value, 80)!r}: ids are UUIDs.")
    return parsed


def problems(error: ValidationError) -> str:
    """Pydantic's report in one line."""
    found = error.errors(include_url=False, include_input=False)[:3]
    return "; ".join(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ") for problem in found)


def invalid(error: ValidationError) -> InvalidInputError:
    return InvalidInputError(f"Invalid {error.title}: {problems(error)}")


def validated(model: type[M], fields: Any) -> M:
    """The model with these fields. Raises `InvalidInputError` if they do not fit it."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid(error) from None


def one_verdict_for(traces: Sequence[ReasoningTrace], success: bool | None) -> None:
    """Refuses to overwrite the verdicts of unrelated runs that are together only for want of a session."""
    unrelated = [trace for trace in traces if trace.session_id == DEFAULT_SESSION]
    lost = sum(trace.success not in (None, success) for trace in unrelated)
    if lost and len(unrelated) > 1:
        raise InvalidInputError(
            f"The session {DEFAULT_SESSION!r} is no conversation: it holds every imported run whose log names none. "
            f"{lost:,} of these {len(unrelated):,} would lose their verdict, so nothing was graded. Grade them by id."
        )
