"""What a trace's metadata says of where the run belongs: its scope, the application's ids, and who gave its verdict."""

from collections.abc import Mapping
from typing import Any

from .records import ReasoningTrace, calls_of
from .turns import as_list
from .values import as_text

#: The metadata key that names the agent or project that a run belongs to.
SCOPE_KEY = "scope"
#: The metadata key that lists the application's ids for the messages of a run.
MESSAGE_IDS_KEY = "message_ids"
#: The metadata key that holds the OpenTelemetry trace of a run that was read from spans.
OTEL_TRACE_KEY = "otel_trace_id"
#: The metadata key that is True if a judge gave the run's verdict, and False if the run merely answered.
JUDGED_KEY = "judged"
#: The metadata key for how many of the user's turns the model saw before the run's task, if any.
EARLIER_TURNS_KEY = "earlier_turns"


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
