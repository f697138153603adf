"""A span as it arrived, whatever carried it, and the common form that each dialect's reader gives it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple

from ..._model.records import from_micros
from ..._model.values import as_text, within_limit

Attributes = Mapping[str, Any]

Kind = Literal[
    "group",  # Holds runs, but is not one itself: the OpenAI Agents SDK's `trace(...)`.
    "agent",  # One invocation of an agent.
    "chain",  # A chain, graph or workflow.
    "stage",  # A part of a chain, such as a graph's node. It never begins a run.
    "check",  # A guardrail or an evaluator.
    "model",
    "tool",
]

#: The outermost span of one of these kinds begins a run.
RUN_KINDS = ("group", "agent", "chain")

USER_ATTRIBUTES = ("user.id", "enduser.id", "gen_ai.user.id")
SESSION_ATTRIBUTES = ("session.id",)
#: It names a run's scope, as a plain `scope` does.
SCOPE_ATTRIBUTE = "reasoning_memory.scope"


class Event(NamedTuple):
    name: str
    attributes: Attributes


@dataclass(eq=False)
class Span:
    """Times are nanoseconds since 1970."""

    trace_id: str
    id: str
    parent_id: str | None
    name: str
    start: int
    #: None while the span is open.
    end: int | None
    attributes: Attributes
    #: The status's message, which may be empty, if the status is an error.
    error: str | None = None
    events: Sequence[Event] = ()
    #: The instrumentor's name.
    scope: str = ""
    #: How many attributes the SDK threw away at its limit.
    dropped_attributes: int = 0
    #: What a tracing tool's users and evaluators said of the run, and the verdict that this amounts to.
    scores: Mapping[str, Any] = field(default_factory=dict)
    grade: bool | None = None
    #: As `resource_from` gives it.
    resource: Attributes = field(default_factory=dict)

    def merged_with(self, other: "Span") -> "Span":
        """Two reports of one span as one. The other's word stands, where it has one."""
        merged = replace(self, **{name: value for name, value in vars(other).items() if value})
        merged.grade = self.grade if other.grade is None else other.grade
        merged.attributes = {**self.attributes, **other.attributes}
        merged.error = self.error if other.error is None else other.error
        return merged


@dataclass
class Facts:
    """What one dialect reads in a span, with None for what it does not find. Structures may still be JSON text."""

    agent: Any = None
    session: Any = None
    #: Stands in for the session where there is none. Some frameworks make one up for each run.
    conversation: Any = None
    user: Any = None
    metadata: Attributes = field(default_factory=dict)
    scores: Attributes = field(default_factory=dict)

    #: What the operation was given and gave back, in the framework's own shape.
    input: Any = None
    output: Any = None
    #: The whole conversation, as an agent's span may hold it at its end.
    history: Any = None

    model: Any = None
    #: Messages, as the instrumentor restated them.
    instructions: Any = None
    prompt: Any = None
    reply: Any = None
    finish_reason: Any = None
    prompt_tokens: Any = None
    completion_tokens: Any = None
    cached_tokens: Any = None
    reasoning_tokens: Any = None

    tool: Any = None
    call_id: Any = None
    #: The tool's schema.
    parameters: Any = None
    is_handoff: bool | None = None


def time_of(nanoseconds: int) -> datetime:
    return from_micros(nanoseconds // 1000)


def first(attributes: Attributes, *keys: str) -> Any:
    """The value of the first of the keys that has one."""
    for key in keys:
        if (value := attributes.get(key)) is not None and value != "":
            return value
    return None


def text_of(value: Any) -> str:
    """Like `as_text`, but text of any length passes. What is too long to store is cut later."""
    return value if isinstance(value, str) else as_text(within_limit(value))


def under(attributes: Attributes, prefix: str) -> dict[str, Any]:
    """The attributes whose keys start with the prefix, without it."""
    return {key.removeprefix(prefix): value for key, value in attributes.items() if key.startswith(prefix)}


def numbered(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    """A list that was flattened into keys such as `prefix0.field`."""
    items: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in under(attributes, prefix).items():
        index, _, rest = key.partition(".")
        if index.isdecimal():
            items[int(index)][rest] = value
    return [items[index] for index in sorted(items)]
