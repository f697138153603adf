"""Makes a caller's arguments fit to be sent: plain JSON, as a local store would read them, and redacted."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from numbers import Integral
from types import NoneType
from typing import Any, get_origin
from uuid import uuid4

from pydantic import BaseModel

from ..._model import checks as check
from ..._model.errors import InvalidInputError
from ..._model.lessons import Lesson
from ..._model.records import ReasoningTrace, TraceOutcome
from ..._model.values import storable
from ..._redaction.intake import Intake
from ..._redaction.lessons import whole_lesson
from .description import Operation

# Any other argument is redacted, so a new one is safe by default.
_NAMES = ("session_id", "user_identifier", "tool_name", "tool", "failed_tool", "scope", "exclude_session")
_IDS = ("trace_id", "step_id", "call_id", "lesson_id", "prefix", "replaces", "source", "twins_of")
_CHOICES = ("status", "by", "order_by", "order_dir")
_MESSAGE_IDS = ("message_id", "triggered_by_message_id")
_EXACT_FILTERS = ("contains", "metadata", "message_id")


def by_name(operation: Operation, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a call. An iterator that stands for a list is read, since it is needed twice."""
    try:
        operation.signature.bind(None, *args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{operation.function.__qualname__}() {error}") from None
    arguments = dict(zip(list(operation.signature.parameters)[1:], args, strict=False)) | dict(kwargs)
    for name, value in arguments.items():
        kinds = operation.parameters[name].kinds if name in operation.parameters else ()
        if isinstance(value, Iterator) and str not in kinds and any(get_origin(kind) is list for kind in kinds):
            arguments[name] = list(value)
    return arguments


def as_sent(operation: Operation, arguments: Mapping[str, Any], intake: Intake) -> dict[str, Any]:
    """The fields of the request. Callbacks are left out."""
    fields = {}
    for name, value in arguments.items():
        if name in operation.parameters:
            try:
                fields[name] = _field(operation, name, value, intake)
            except InvalidInputError:
                raise
            except (TypeError, ValueError, AttributeError, OverflowError):
                raise InvalidInputError(f"{name} cannot be this {type(value).__name__}.") from None
    return fields


def _field(operation: Operation, name: str, value: Any, intake: Intake) -> Any:
    kinds, writes = operation.parameters[name].kinds, operation.role != "read"
    if value is None and NoneType in kinds:
        return None
    if bool in kinds:
        return check.flag(value, name) if NoneType in kinds else bool(value)
    if int in kinds or float in kinds:
        return min(int(value), 2**62) if isinstance(value, Integral) else float(value)
    if datetime in kinds:
        return check.moment(value, name)
    if name in _NAMES and writes and value:
        return intake.name(value, name)
    if name in (*_NAMES, *_IDS, *_CHOICES):
        return value if type(value) is str else storable(value, name)
    if name in _EXACT_FILTERS and not writes:
        return _exact_filter(name, value, intake)
    if name in _MESSAGE_IDS:
        return intake.label(value, name)
    return _content(name, value, kinds, intake)


def _content(name: str, value: Any, kinds: tuple[Any, ...], intake: Intake) -> Any:
    if type(value) is str and not intake.redacts and (str in kinds or Any in kinds):
        return value
    if name == "descriptions":  # Its keys are the names of tools.
        return {check.name(tool, "A tool's name"): intake.text(str(text or ""), name) for tool, text in value.items()}
    if name in ("touched_entities", "related_entities"):
        return intake.entities(value)
    if list[Lesson] in kinds:
        return [whole_lesson(intake, lesson) for lesson in value]
    if isinstance(value, BaseModel) and type(value) in kinds:
        return _record(value, intake)
    if dict[str, Any] in kinds:
        return intake.mapping(value, name)
    if list[str] in kinds and not isinstance(value, str):
        return [_content(name, item, (str,), intake) for item in value]
    return intake.text(value, name) if str in kinds else intake.value(value, name)


def _record(record: BaseModel, intake: Intake) -> Any:
    if isinstance(record, TraceOutcome):  # What it leaves unset stays as it is stored.
        fields = intake.ending(record, None)
        return {"summary": fields.pop("outcome", None), **fields}
    if isinstance(record, ReasoningTrace):
        return intake.trace({**vars(record), "steps": []})
    return intake.value(record, type(record).__name__)


def _exact_filter(name: str, value: Any, intake: Intake) -> Any:
    """A filter that holds a secret matches nothing, since the secret was never stored.

    It may not be sent as it is. Sent redacted, it would match every run that had any secret in that place.
    """
    if not value:
        return None
    plain = storable(value, name)
    if not intake.redacts or (name == "message_id" and check.known_id(plain)) or intake.cleaned(plain) == plain:
        return plain
    return {uuid4().hex: True} if name == "metadata" else uuid4().hex
