"""The records that stores take and give."""

import math
import operator
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from numbers import Real
from typing import Annotated, Any
from uuid import UUID, uuid4

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
clock_lock = threading.Lock()
_last_time = _EPOCH


def now() -> datetime:
    """The time, never the same twice in one process, so that quick writes keep their order."""
    global _last_time
    with clock_lock:
        _last_time = max(datetime.now(UTC), _last_time + _MICROSECOND)
        return _last_time


def as_utc(time: datetime) -> datetime:
    """A time with no zone is taken as UTC."""
    if time.tzinfo is UTC:
        return time
    try:
        return time.replace(tzinfo=UTC) if time.tzinfo is None else time.astimezone(UTC)
    except OverflowError:
        raise ValueError(f"{time} is out of range in UTC") from None


def to_micros(time: datetime) -> int:
    """The time as whole microseconds since 1970. It must have a zone."""
    return (time - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    """The time in UTC that `to_micros` gave this number for."""
    return _EPOCH + _MICROSECOND * micros


def _uuid_if_spelled_as_one(value: UUID | str) -> UUID | str:
    if isinstance(value, str):
        with suppress(ValueError):
            if str(parsed := UUID(value)) == value:
                return parsed
    return value


def _rounded(value: Any) -> Any:
    if isinstance(value, Real) and not isinstance(value, int) and math.isfinite(value):
        return round(float(value))
    return value


Time = Annotated[datetime, AfterValidator(as_utc)]
# Messages live in other systems, whose ids need not be UUIDs.
MessageId = Annotated[UUID | str, AfterValidator(_uuid_if_spelled_as_one)]
Milliseconds = Annotated[int, BeforeValidator(_rounded), Field(ge=0, le=10**12)]


class Model(BaseModel):
    # Deferred: a command builds only the validators that it uses. Input is hidden because it may hold secrets.
    model_config = ConfigDict(defer_build=True, extra="forbid", hide_input_in_errors=True)


class Capability(StrEnum):
    """What a store can do beyond recording and reading back."""

    # Never add a member: a backend that says `frozenset(Capability)` would be taken to have it.

    SEARCH = "search"
    LIST = "list"
    STATS = "stats"
    DELETE = "delete"
    UPDATE = "update"
    DURABLE_TRACES = "durable_traces"


class ToolCallStatus(StrEnum):
    """How a call ended, or `pending` while it runs."""

    PENDING = "pending"
    SUCCESS = "success"
    FAILURE = "failure"
    ERROR = "error"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"


#: The statuses that count as a failed call.
FAILED_STATUSES = (ToolCallStatus.FAILURE, ToolCallStatus.ERROR, ToolCallStatus.TIMEOUT)
#: The metadata key that names the model which wrote a trace's lesson. A person's lesson has none.
LESSON_MODEL_KEY = "lesson_model"
#: The metadata key that is True for a run whose log had no times. It starts and ends at the moment of its import.
UNTIMED_KEY = "untimed"


class EntityRef(Model):
    """A thing in the world that a call or a trace touched."""

    id: Annotated[str, BeforeValidator(lambda id: str(id) if isinstance(id, UUID) else id)] | None = None
    name: str | None = None
    type: str | None = None


class ToolCall(Model):
    """One use of a tool."""

    id: UUID = Field(default_factory=uuid4)
    step_id: UUID | None = None
    tool_name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    result: Any = None
    status: ToolCallStatus = ToolCallStatus.SUCCESS
    duration_ms: Milliseconds | None = None
    error: str | None = None
    message_id: MessageId | None = None
    touched_entities: list[EntityRef] = Field(default_factory=list)
    created_at: Time = Field(default_factory=now)
    metadata: dict[str, Any] = Field(default_factory=dict)


class ReasoningStep(Model):
    """One turn of thinking and acting."""

    id: UUID = Field(default_factory=uuid4)
    trace_id: UUID | None = None
    step_number: int = 1
    thought: str | None = None
    action: str | None = None
    observation: str | None = None
    tool_calls: list[ToolCall] = Field(default_factory=list)
    created_at: Time = Field(default_factory=now)
    metadata: dict[str, Any] = Field(default_factory=dict)
    #: False keeps the step from every embedder, wherever it is stored. It is dumped only then.
    generate_embedding: bool = Field(default=True, exclude_if=bool)


class ReasoningTrace(Model):
    """One task, from the request to its outcome."""

    id: UUID = Field(default_factory=uuid4)
    session_id: str
    task: str
    steps: list[ReasoningStep] = Field(default_factory=list)
    outcome: str | None = None
    success: bool | None = None
    error_kind: str | None = None
    metrics: dict[str, Any] = Field(default_factory=dict)
    user_identifier: str | None = None
    triggered_by_message_id: MessageId | None = None
    related_entities: list[EntityRef] = Field(default_factory=list)
    started_at: Time = Field(default_factory=now)
    completed_at: Time | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    #: What the next run should know, as `grade` was told it.
    lesson: str | None = None
    #: When `grade` gave the verdict in `success`; None if it is the run's own.
    graded_at: Time | None = None
    #: False keeps the task from every embedder, wherever it is stored. It is dumped only then.
    generate_embedding: bool = Field(default=True, exclude_if=bool)
    #: True if it was read without its steps, so that storing it again would erase them. It is dumped only then.
    steps_omitted: bool = Field(default=False, exclude_if=operator.not_, repr=False)

    def __eq__(self, other: object) -> bool:
        """`steps_omitted` says how a trace was read and not what it holds, so it does not count."""
        if not isinstance(other, ReasoningTrace):
            return NotImplemented
        return vars(self) | {"steps_omitted": None} == vars(other) | {"steps_omitted": None}


class TraceOutcome(Model):
    """A structured ending for `complete_trace`."""

    success: bool
    summary: str | None = None
    error_kind: str | None = None
    metrics: dict[str, Any] = Field(default_factory=dict)
    related_entities: list[EntityRef] = Field(default_factory=list)


class ReasoningStepWithContext(Model):
    """A step found by search, with the trace that it belongs to."""

    step: ReasoningStep
    similarity: float
    parent_task: str
    parent_outcome: str | None = None
    parent_success: bool | None = None


class Hit(Model):
    """A run that `find` matched."""

    #: The run, without its steps.
    trace: ReasoningTrace
    #: From 0 to 1. A run that holds an identifier has 1, and one that holds the whole phrase at least 0.9. Above 0.5
    #: is a strong match, and below 0.3 a weak one.
    score: float
    #: The step that matched best; None for the task, the outcome or the lesson.
    step_number: int | None = None
    #: The text around the match, on one line.
    excerpt: str = ""


class Summary(Model):
    """Counts over one group of runs."""

    #: What the group's runs share, such as a day as "2026-01-31" or a metadata value.
    key: Any = None
    runs: int = 0
    succeeded: int = 0
    failed: int = 0
    #: The share of successes among the runs that have a verdict; None if none has.
    success_rate: float | None = None
    tool_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    #: Over the runs that have ended and whose duration is known; None if there is none.
    mean_duration_ms: float | None = None
    #: The runs that `mean_duration_ms` is taken over.
    timed_runs: int = 0
    #: The runs that recorded any tokens.
    runs_with_tokens: int = 0
    #: Prompt and completion tokens per run, over those that recorded any; None if none did.
    mean_tokens: float | None = None
    #: The sample's standard deviations, over the same runs as the means. None for fewer than two runs, or if the
    #: backend's index does not give them.
    stdev_tool_calls: float | None = None
    stdev_tokens: float | None = None
    stdev_duration_ms: float | None = None


class Recall(Model):
    """Advice from earlier runs, as `recall` gives it."""

    #: Text that is ready to put in a prompt, or "" if there is no advice.
    text: str = ""
    #: The runs whose calls or lessons the text shows.
    trace_ids: list[UUID] = Field(default_factory=list)
    #: The taught lessons that the text shows.
    lesson_ids: list[UUID] = Field(default_factory=list)


class Pitfall(Model):
    """A tool's errors of one kind.

    A kind comes from the lines that state an error, in the call's `error` or `result`: a compiler's `file:line:
    message`, a label such as `KeyError:`, or a program's complaint. Failing those, it is a failed test's name, or the
    last line. One output gives up to eight kinds, and of a huge one the first and last million characters are read.
    Labels are known in English, and the commonest in about ten other languages.

    An error has a fix if the same attempt, unchanged, corrected or given to another tool, worked in a later step within
    40 calls. Commands are read as a POSIX shell's, and other tools are told apart by English verbs in their names. The
    newest 200 runs with a fix are counted. These are no fix:

    - A call that only looks, such as `git status` or `get_order`. A failed lookup that is corrected does count.
    - A call in the same step as the error, or one that is after something else, such as another order or fewer tests.
    - Skipping or deleting a failed test, or editing a document that the error is not about.
    - A command whose exit code a pipe hid, unless the end of its output is there and shows no failure.

    A rewrite of more than ten lines is a fix, but is not worth showing. Neither is an edit whose text was recorded with
    a cut.
    """

    tool_name: str
    #: The error's text, with "<value>" in place of what differs from one time to the next.
    pattern: str
    count: int = 0
    #: The errors that their run found a fix for.
    recovered: int = 0
    #: The fix that most runs confirm, in words that end with how many do and when; None if there is none.
    fix: str | None = None
    #: The calls that the fix consists of, in order, ending with the one that worked. A shared fix has none.
    fix_calls: list[ToolCall] = Field(default_factory=list)
    #: True if the fix tells a model something that the error does not. Put no other pitfall into a prompt.
    worth_showing: bool = False
    #: Up to 50 of the runs: the one that `fix_calls` are from, the others that recovered, and then the newest.
    #: With `shared` they are only the user's own, so there may be none.
    trace_ids: list[UUID] = Field(default_factory=list)


class Tool(Model):
    """A tool's name, as `get_tool_usage_stats` gives it."""

    name: str


class ToolStats(Model):
    """Counts over all stored calls to one tool."""

    name: str
    description: str | None = None
    total_calls: int = 0
    successful_calls: int = 0
    failed_calls: int = 0
    success_rate: float = 0.0
    avg_duration_ms: float | None = None
    last_used_at: Time | None = None


class ToolSuggestion(Model):
    """A tool worth offering, and the similar traces in which it worked."""

    name: str
    score: float
    trace_ids: list[UUID] = Field(default_factory=list)


def calls_of(trace: ReasoningTrace) -> list[ToolCall]:
    """Every call of the trace, in order."""
    return [call for step in trace.steps for call in step.tool_calls]


def has_private_text(trace: ReasoningTrace) -> bool:
    """True if the task or any step of a whole trace is kept from the embedder."""
    return not (trace.generate_embedding and all(step.generate_embedding for step in trace.steps))


def duration_ms_of(trace: ReasoningTrace) -> float | None:
    """The run's duration. None if it has not ended, or ends as it starts, as a log with no end time does."""
    if trace.completed_at is None or trace.completed_at == trace.started_at:
        return None
    return (trace.completed_at - trace.started_at) / timedelta(milliseconds=1)


def texts_of(step: ReasoningStep) -> tuple[str | None, ...]:
    """The texts that a step's vector is made from."""
    return step.thought, step.action, step.observation
