"""Similar past traces as text for a prompt."""

from collections.abc import Sequence

from .._model.records import FAILED_STATUSES, ReasoningTrace, calls_of
from .._model.values import one_line

_MAX_LENGTH = 8000


def context_text(traces: Sequence[ReasoningTrace]) -> str:
    """Lists the traces. Each stored text is put on one line, so that none can pose as a heading or an example."""
    text = "### Similar past tasks" if traces else ""
    for trace in traces:
        tools = [
            f"{call.tool_name} (failed)" if call.status in FAILED_STATUSES else call.tool_name
            for call in calls_of(trace)
        ]
        example = (
            f"\n\nTask: {one_line(trace.task, 400)}"
            f"\nTools used: {one_line(', '.join(tools), 400) or 'none'}"
            f"\nOutcome: {one_line(trace.outcome or 'succeeded', 400)}"
        )
        if len(text) + len(example) > _MAX_LENGTH:
            break
        text += example
    return text
