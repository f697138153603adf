"""What the receiver remembers of an OpenTelemetry trace, and a span in the form in which it waits."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from uuid import UUID

from ..._model.turns import json_or_text
from ..._model.values import to_json, valid_text
from ..._redaction.intake import Intake
from ...formats._fields import malformed
from ...formats._spans import Event, Span
from ...formats._spans.dialects import context_in, facts_of, kind_of
from ...formats._spans.span import Attributes, Facts

RunState = Literal[
    "unsure",  # It is about to be written or replaced, so the store may or may not have it.
    "open",  # It is stored, and all its spans wait here. More spans make it anew.
    "closed",  # It is stored, and only its spans' ids are left. More spans are added to the stored run.
    "deleted",  # Someone deleted it. More spans are refused.
]

_OWNER_ATTRIBUTES = {"user": "user.id", "session": "session.id", "conversation": "gen_ai.conversation.id"}


@dataclass
class KeptSpan:
    """One span that was accepted."""

    id: str
    parent_id: str | None
    #: The user that the span itself names.
    user: str | None
    #: The span as JSON. None once it has been let go.
    body: bytes | None
    run_id: UUID | None = None
    #: True if it is one of its run's outermost spans, so that its parent is no part of that run.
    begins_run: bool = False


@dataclass
class KeptTrace:
    """The spans of one OpenTelemetry trace by id, and the runs that were made of them."""

    id: str
    spans: dict[str, KeptSpan] = field(default_factory=dict)
    runs: dict[UUID, RunState] = field(default_factory=dict)

    def runs_that_are(self, *states: RunState) -> set[UUID]:
        """The ids of the runs in these states."""
        return {id for id, state in self.runs.items() if state in states}


@dataclass
class Arrival:
    """A span from a request, cut down and redacted."""

    span: Span
    kept: KeptSpan


def arrival_of(span: Span, intake: Intake) -> Arrival:
    """Raises `InvalidInputError` if the span cannot be kept."""
    with malformed("span"):
        if kind_of(span.attributes) is None:
            span = _as_context(span)
        if intake.redacts:
            span = _redacted_span(span, intake)
        user = _owner_of(span).user
        body = json.dumps(vars(span), separators=(",", ":")).encode()
    return Arrival(span, KeptSpan(span.id, span.parent_id, None if user is None else valid_text(str(user)), body))


def span_in(body: bytes) -> Span:
    """The span that `arrival_of` wrote down."""
    fields = json.loads(body)
    return Span(**fields | {"events": [Event(*event) for event in fields["events"]]})


def _owner_of(span: Span) -> Facts:
    """For its user and session alone. A model call's flattened messages are slow to read, and name neither."""
    attributes = {key: value for key, value in span.attributes.items() if not key.startswith("llm.")}
    return facts_of(replace(span, attributes=attributes), None)


def _as_context(span: Span) -> Span:
    """A request or a query is no part of a run, but it may link two parts, name the user, or end a run in an error."""
    events = [
        event for event in span.events if event.name == "exception" or "gen_ai.evaluation.name" in event.attributes
    ]
    return replace(span, attributes=context_in(span.attributes), events=events)


def _redacted_span(span: Span, intake: Intake) -> Span:
    redacted = replace(
        span,
        name=intake.value(span.name, "A span's name"),
        scope=intake.value(span.scope, "A span's scope"),
        error=intake.value(span.error, "A span's error"),
        attributes=_redacted(span.attributes, intake),
        events=[Event(intake.value(name, "An event"), _redacted(fields, intake)) for name, fields in span.events],
    )
    # The store leaves these names as they are, since runs are found and deleted by them.
    before, after = _owner_of(span), _owner_of(redacted)
    for fact, attribute in _OWNER_ATTRIBUTES.items():
        if getattr(before, fact) != getattr(after, fact):
            redacted.attributes = {**redacted.attributes, attribute: getattr(before, fact)}
    return redacted


def _redacted(attributes: Attributes, intake: Intake) -> dict[str, Any]:
    """Spans hold structures as JSON text. Masked as mere text, one could keep a secret or stop being JSON."""
    structures = {key: found for key, value in attributes.items() if (found := _structure_in(value)) is not None}
    redacted = intake.value(_with_inner_json_redacted({**attributes, **structures}, intake), "A span's attributes")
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
    redacted = intake.value(_with_inner_json_redacted(structure, intake), "A span's attributes")
    return value if redacted == structure else to_json(redacted)


def _structure_in(value: Any) -> Any:
    """The object or list in JSON text, or None."""
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return None
    return None if isinstance(parsed := json_or_text(value), str) else parsed
