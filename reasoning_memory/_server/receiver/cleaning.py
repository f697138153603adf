"""Makes a span fit to wait on disk: cut down, within the limits, redacted and without recalled text."""

from dataclasses import replace
from typing import Any

from ..._model.marker import without_marked
from ..._model.turns import json_or_text
from ..._model.values import to_json, within_limit
from ..._redaction.intake import Intake
from ...formats._fields import malformed
from ...formats._spans import Event, Span
from ...formats._spans.dialects import context_in, facts_of, kind_of
from ...formats._spans.span import SESSION_ATTRIBUTES, USER_ATTRIBUTES, Attributes, Facts

_OWNER_ATTRIBUTES = {"user": "user.id", "session": "session.id", "conversation": "gen_ai.conversation.id"}


class Cleaner:
    """Cleans the spans of one batch. It holds their texts, so keep it for that batch only."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake.for_one_batch()
        # Each model call repeats the conversation so far, so most attributes have been seen before.
        self._harmless: set[tuple[str, str]] = set()

    def cleaned(self, span: Span) -> Span:
        """Raises `InvalidInputError` if the span cannot be kept."""
        with malformed("span"):
            if kind_of(span.attributes) is None:
                span = _as_context(span)
            span.attributes = _within_limits(span.attributes)
            span.events = [Event(name, _within_limits(fields)) for name, fields in span.events]
            texts = [span.name, span.error, span.attributes, span.resource, *(e.attributes for e in span.events)]
            return self._redacted_span(span) if self._intake.redacts or without_marked(texts) != texts else span

    def _redacted_span(self, span: Span) -> Span:
        intake = self._intake
        redacted = replace(
            span,
            name=intake.cleaned(span.name),
            scope=intake.cleaned(span.scope),
            error=intake.cleaned(span.error),
            attributes=self._redacted_attributes(span.attributes),
            events=[Event(intake.cleaned(name), _redacted(fields, intake)) for name, fields in span.events],
        )
        # The store leaves these names as they are, since runs are found and deleted by them.
        names = {key: span.resource[key] for key in (*USER_ATTRIBUTES, *SESSION_ATTRIBUTES) if key in span.resource}
        redacted.resource = intake.cleaned(dict(span.resource)) | names
        if (redacted.attributes, redacted.resource) == (span.attributes, span.resource):
            return redacted
        before, after = owner_of(span), owner_of(redacted)
        for fact, attribute in _OWNER_ATTRIBUTES.items():
            if getattr(before, fact) != getattr(after, fact):
                redacted.attributes = {**redacted.attributes, attribute: getattr(before, fact)}
        return redacted

    def _redacted_attributes(self, attributes: Attributes) -> Attributes:
        new = {
            key: value
            for key, value in attributes.items()
            if not isinstance(value, str) or (key, value) not in self._harmless
        }
        redacted = _redacted(new, self._intake)
        if redacted.keys() != new.keys():  # A name was masked, and must not take the place of another.
            return _redacted(attributes, self._intake)
        for key, value in new.items():
            # An attribute with no dot, such as `value`, can be a secret because of another beside it.
            if "." in key and isinstance(value, str) and redacted[key] == value:
                self._harmless.add((key, value))
        return {**attributes, **redacted}


def owner_of(span: Span) -> Facts:
    """For its user and session alone. A model call's flattened messages are slow to read, and name neither."""
    attributes = {key: value for key, value in span.attributes.items() if not key.startswith("llm.")}
    return facts_of(replace(span, attributes=attributes), None)


def _within_limits(attributes: Attributes) -> dict[str, Any]:
    """Text is left whole, since it may be JSON of which only one part has to be cut."""
    return {key: within_limit(value) if isinstance(value, dict | list) else value for key, value in attributes.items()}


def _as_context(span: Span) -> Span:
    """A request or a query is no part of a run, but it may link two parts, name the user, or end a run in an error."""
    events = [
        event for event in span.events if event.name == "exception" or "gen_ai.evaluation.name" in event.attributes
    ]
    return replace(span, attributes=context_in(span.attributes), events=events, resource={})


def _redacted(attributes: Attributes, intake: Intake) -> dict[str, Any]:
    """Spans hold structures as JSON text. Masked as mere text, one could keep a secret or stop being JSON."""
    structures = {key: found for key, value in attributes.items() if (found := _structure_in(value)) is not None}
    redacted = intake.cleaned(_with_inner_json_redacted({**attributes, **structures}, intake))
    for key, structure in structures.items():
        if key in redacted and not isinstance(redacted[key], str):
            redacted[key] = attributes[key] if redacted[key] == structure else to_json(redacted[key])
    return dict(redacted)


def _with_inner_json_redacted(value: Any, intake: Intake) -> Any:
    """A structure may hold JSON text in turn, as a message holds a call's arguments."""
    if isinstance(value, dict):
        return {key: _with_inner_json_redacted(item, intake) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_inner_json_redacted(item, intake) for item in value]
    if (structure := _structure_in(value)) is None:
        return value
    redacted = intake.cleaned(_with_inner_json_redacted(structure, intake))
    return value if redacted == structure else to_json(redacted)


def _structure_in(value: Any) -> Any:
    """The object or list in JSON text. None for other values, and for one that is too large or deep to take apart."""
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return None
    return None if isinstance(parsed := within_limit(json_or_text(value)), str) else parsed
