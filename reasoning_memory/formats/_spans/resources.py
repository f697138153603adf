"""What an OpenTelemetry resource, which is the program that sent the spans, says of their runs."""

from typing import Any

from ..._model.checks import MAX_NAME_LENGTH
from .dialects import is_short
from .span import SCOPE_ATTRIBUTE, SESSION_ATTRIBUTES, USER_ATTRIBUTES, Attributes, Facts, first

# These describe the machine and the SDK. A command line may hold secrets, and none of it helps to find a run.
_LEFT_OUT = ("telemetry.", "process.", "host.", "os.", "container.", "service.instance.")
_NAMES = (*USER_ATTRIBUTES, *SESSION_ATTRIBUTES)
# Each waiting span has a copy of the attributes, so only so many are kept, and these before any others.
_MOST_ATTRIBUTES = 32
_FIRST = (*_NAMES, SCOPE_ATTRIBUTE, "scope", "service.", "deployment.")


def resource_from(attributes: Attributes) -> dict[str, Any]:
    """The attributes that are worth keeping with each span."""
    kept = [key for key, value in attributes.items() if _is_worth_keeping(key, value)]
    kept.sort(key=lambda key: not key.startswith(_FIRST))
    return {key: attributes[key] for key in kept[:_MOST_ATTRIBUTES]}


def resource_facts(resource: Attributes) -> Facts:
    """The user, session and metadata of a run whose spans name none."""
    metadata = {key: value for key, value in resource.items() if key not in _NAMES}
    if SCOPE_ATTRIBUTE in metadata:
        metadata["scope"] = metadata.pop(SCOPE_ATTRIBUTE)
    return Facts(
        user=first(resource, *USER_ATTRIBUTES), session=first(resource, *SESSION_ATTRIBUTES), metadata=metadata
    )


def _is_worth_keeping(key: str, value: Any) -> bool:
    if key in _NAMES and isinstance(value, str):
        return len(value) <= MAX_NAME_LENGTH
    is_unnamed_service = key == "service.name" and str(value).startswith("unknown_service")
    return is_short(key) and is_short(value) and not key.startswith(_LEFT_OUT) and not is_unnamed_service
