"""What a trace's metadata says of where the run belongs: its scope, the application's ids, and who gave its verdict."""

from collections.abc import Mapping
from typing import Any

from .records import ReasoningTrace, calls_of
from .turns import as_list
from .values import as_text

#: The session of every imported run whose log names none.
DEFAULT_SESSION = "imported"
#: The metadata key that names the agent or project that a run belongs to.
SCOPE_KEY = "scope"
#: The metadata key for the top folder of the clone or worktree that a coding agent worked in.
ROOT_KEY = "repository_root"
#: The metadata key that lists the application's ids for the messages of a run.
MESSAGE_IDS_KEY = "message_ids"
#: The metadata key that holds the OpenTelemetry trace of a run that was read from spans.
OTEL_TRACE_KEY = "otel_trace_id"
#: The metadata key that is True if a judge gave the run's verdict, and False if the run merely answered.
JUDGED_KEY = "judged"
#: The metadata key for how many of the user's turns the model saw before the run's task, if any.
EARLIER_TURNS_KEY = "earlier_turns"
#: The metadata key for the taught lessons that a run was shown, or would have been shown but for the holdout. Its value
#: lists their ids by place: before the task, or beside a tool's error.
TAUGHT_LESSONS_KEY, AT_START, AT_ERRORS = "taught_lessons", "start", "errors"


def scope_of(trace: ReasoningTrace) -> str:
    """The run's scope, or "" if it has none. A value that is not text counts as its JSON text."""
    return scope_in(trace.metadata)


def scope_in(metadata: Mapping[str, Any]) -> str:
    """The `scope_of` a run that has this metadata."""
    scope = metadata.get(SCOPE_KEY)
    return "" if scope is None else as_text(scope)


def message_ids_of(trace: ReasoningTrace) -> set[str]:
    """Every id by which the application knows this run. Those of its calls count only if it has its steps."""
    ids = [
        trace.triggered_by_message_id,
        trace.metadata.get(OTEL_TRACE_KEY),
        *as_list(trace.metadata.get(MESSAGE_IDS_KEY)),
        *(call.message_id for call in calls_of(trace)),
    ]
    return {str(id) for id in ids if id is not None}


def lesson_ids_of(trace: ReasoningTrace) -> list[str]:
    """The ids of the taught lessons that the run was shown, or would have been shown but for the holdout."""
    return list(dict.fromkeys(id for place in (AT_START, AT_ERRORS) for id in lesson_ids_in(trace.metadata, place)))


def lesson_ids_in(metadata: Mapping[str, Any], place: str) -> list[str]:
    """Those of one place. Earlier releases left the key to the user, so it may hold anything."""
    noted = metadata.get(TAUGHT_LESSONS_KEY)
    return [id for id in as_list(noted.get(place)) if isinstance(id, str)] if isinstance(noted, dict) else []
