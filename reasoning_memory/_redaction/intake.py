"""Builds the rows that backends store: checked, storable and redacted."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any
from uuid import UUID

from .._model import checks as check
from .._model.errors import InvalidInputError
from .._model.marker import without_marked
from .._model.records import EntityRef, ReasoningStep, ReasoningTrace, ToolCall, TraceOutcome
from .._model.turns import TurnData, action_text, observation_text, own_action, own_observation
from .._model.values import TooLargeError, clip, fields_within_limit, storable, to_json, within_limit
from .redactor import REDACTED, Redact, Redactor


def without_steps(trace: ReasoningTrace) -> ReasoningTrace:
    """Marks a trace that is handed out without its steps."""
    trace.steps, trace.steps_omitted = [], True
    return trace


class Intake:
    """Each method takes a model's fields as the user gave them, and gives a new model.

    Recalled text is taken out wherever it stands. Kept, it would outlast the runs that it came from.

    Args:
        redact: As for `connect`.
        then: Another intake, whose redaction follows this one's.
        cuts: True cuts and marks a value that is past the limits, where it would otherwise be refused.
    """

    def __init__(self, redact: Redact, *, then: "Intake | None" = None, cuts: bool = False) -> None:
        self._redactors: list[Redactor] = [] if redact is None else [Redactor(redact)]
        self._redactors += then._redactors if then else []
        self._cuts = cuts
        self.redacts = bool(self._redactors)

    def for_one_batch(self) -> "Intake":
        """A copy that is quicker on texts that repeat, as a prompt does in each model call of a run."""
        twin = copy(self)
        twin._redactors = [redactor.remembering() for redactor in self._redactors]
        return twin

    def value(self, value: Any, what: str) -> Any:
        try:
            plain = storable(value, what)
        except TooLargeError:
            if not self._cuts:
                raise
            plain = fields_within_limit(value) if isinstance(value, dict) else within_limit(value)
        return self.cleaned(plain)

    def cleaned(self, plain: Any) -> Any:
        """A JSON value of any size, redacted and without recalled text."""
        return self._redacted(without_marked(plain))

    def _redacted(self, value: Any) -> Any:
        for redactor in self._redactors:
            value = redactor.value(value)
        return value

    def text(self, value: Any, what: str) -> str | None:
        if value is None:
            return None
        plain = self.value(value, what)
        return plain if isinstance(plain, str) else to_json(plain)

    def mapping(self, value: Any, what: str) -> dict[str, Any]:
        if value is None or (type(value) is dict and not value):
            return {}
        plain = self.value(value, what)
        if not isinstance(plain, dict):
            raise InvalidInputError(f"{what} must be a mapping, not {type(value).__name__}.")
        return plain

    def label(self, value: Any, what: str) -> str | None:
        """An error kind or a message id: checked as a name is, and redacted unless it is a UUID."""
        label = check.optional_name(value, what)
        if label is None or not self.redacts or check.known_id(label):
            return label
        return clip(self._redacted(label), check.MAX_NAME_LENGTH) or REDACTED

    def name(self, value: Any, what: str) -> str:
        """A session id, user or tool name. Never redacted: every client must find its rows by it, and no others."""
        name = check.name(value, what)
        for redactor in self._redactors:
            redactor.warn_if_secret(name, what)
        return name

    def entities(self, entities: Iterable[Any] | None) -> list[EntityRef]:
        if not entities:
            return []
        if not isinstance(entities, Iterable):
            raise InvalidInputError(f"Entities must be a list of EntityRef, not {type(entities).__name__}.")
        checked = [check.validated(EntityRef, self.mapping(entity, "An entity")) for entity in entities]
        for entity in checked:
            for field, value in entity:
                check.optional_name(value or None, f"An entity's {field}")
        return checked

    def call(self, fields: Mapping[str, Any]) -> ToolCall:
        cleaned = {
            "tool_name": self.name(fields["tool_name"], "tool_name"),
            "arguments": self.mapping(fields["arguments"], "arguments"),
            "result": self.value(fields["result"], "result"),
            "error": self.text(fields["error"], "error"),
            "message_id": self.label(fields["message_id"], "message_id"),
            "touched_entities": self.entities(fields["touched_entities"]),
            "metadata": self.mapping(fields["metadata"], "metadata"),
        }
        return check.validated(ToolCall, {**fields, **cleaned})

    def step(self, fields: Mapping[str, Any]) -> ReasoningStep:
        texts = {name: self.text(fields[name], name) for name in ("thought", "action", "observation")}
        metadata = self.mapping(fields["metadata"], "metadata")
        return check.validated(ReasoningStep, {**fields, **texts, "metadata": metadata})

    def trace(self, fields: Mapping[str, Any]) -> ReasoningTrace:
        user = fields["user_identifier"]
        cleaned = {
            "session_id": self.name(fields["session_id"], "session_id"),
            "task": self.text(check.text(fields["task"], "task"), "task"),
            "outcome": self.text(fields.get("outcome"), "outcome"),
            "lesson": self.text(fields.get("lesson"), "lesson"),
            "error_kind": self.label(fields.get("error_kind"), "error_kind"),
            "metrics": self.mapping(fields.get("metrics"), "metrics"),
            "user_identifier": None if user is None else self.name(user, "user_identifier"),
            "triggered_by_message_id": self.label(fields["triggered_by_message_id"], "The message id"),
            "related_entities": self.entities(fields.get("related_entities")),
            "metadata": self.mapping(fields["metadata"], "metadata"),
        }
        return check.validated(ReasoningTrace, {**fields, **cleaned})

    def ending(self, outcome: str | TraceOutcome | None, success: bool | None) -> dict[str, Any]:
        """The trace fields that `complete_trace` was given, and no others."""
        fields: dict[str, Any] = {}
        if isinstance(outcome, TraceOutcome):
            given = {
                "error_kind": self.label(outcome.error_kind, "error_kind"),
                "metrics": self.mapping(outcome.metrics, "metrics"),
                "related_entities": self.entities(outcome.related_entities),
                "success": outcome.success,
            }
            fields = {name: value for name, value in given.items() if name in outcome.model_fields_set}
            outcome = outcome.summary
        if outcome is not None:
            fields["outcome"] = self.text(outcome, "outcome")
        if success is not None:
            fields["success"] = check.flag(success, "success")
        return fields

    def whole_trace(self, trace: ReasoningTrace) -> ReasoningTrace:
        """Steps are numbered from 1 in their given order, and each child points at its parent."""
        if not isinstance(trace, ReasoningTrace):
            raise InvalidInputError(f"put_traces takes ReasoningTrace objects, not {type(trace).__name__}.")
        if trace.steps_omitted and not trace.steps:
            raise InvalidInputError(
                f"Trace {trace.id} was read without its steps, and storing it would erase them. "
                "Read it with get_trace_with_steps or iter_traces."
            )
        steps = trace.steps
        if len({step.step_number for step in steps}) == len(steps):
            steps = sorted(steps, key=lambda step: step.step_number)
        numbered = [self.whole_step(step, trace.id, number) for number, step in enumerate(steps, 1)]
        return self.trace({**vars(trace), "steps": numbered, "steps_omitted": False})

    def whole_step(self, step: ReasoningStep, trace_id: UUID, number: int) -> ReasoningStep:
        """A step with its calls."""
        calls = [self.call({**vars(call), "step_id": step.id}) for call in step.tool_calls]
        stored = self.step({**vars(step), "trace_id": trace_id, "step_number": number, "tool_calls": calls})
        # A text that sums the calls up is made again from the cleaned ones: shortened, a secret loses its shape, and
        # recalled text its closing tag.
        if (
            (self.redacts or stored.action != step.action)
            and step.action
            and not own_action(_with_storable_arguments(step))
        ):
            stored.action = action_text(self.text(TurnData(step).content, "content"), calls)
        if (self.redacts or stored.observation != step.observation) and step.observation and not own_observation(step):
            stored.observation = observation_text(calls)
        return stored


def _with_storable_arguments(step: ReasoningStep) -> ReasoningStep:
    calls = [call.model_copy(update={"arguments": storable(call.arguments)}) for call in step.tool_calls]
    return step.model_copy(update={"tool_calls": calls})
