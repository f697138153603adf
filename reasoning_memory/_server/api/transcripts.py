"""Records a whole run from its chat transcript, for programs that have no client of ours."""

from collections.abc import Mapping
from typing import Any

from ..._model import checks as check
from ..._model.labels import SCOPE_KEY
from ..._model.records import UNTIMED_KEY, ReasoningTrace, now
from ..._model.turns import without_empty
from ..._redaction.intake import without_steps
from ..._store.repeats import new_id
from ..._store.store import Store
from ...formats import chat


async def record_run(
    store: Store,
    messages: list[dict[str, Any]],
    *,
    session_id: str | None = None,
    user_identifier: str | None = None,
    scope: str | None = None,
    success: bool | None = None,
    outcome: str | None = None,
    lesson: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    triggered_by_message_id: str | None = None,
) -> ReasoningTrace:
    """Stores one run from its messages, and gives its trace without steps. Keep the trace's `id` to grade it by.

    Args:
        messages: The run's transcript, from the user's task on, as OpenAI, Anthropic, Gemini or the Vercel AI SDK
            spell it. Each reply of the model becomes a step, with its tool calls and their results.
        session_id: Groups the runs of one conversation or job. With none, the run is a session of its own.
        user_identifier: Whose run it is.
        scope: The agent or project that it belongs to.
        success: Whether the task was done, if that is known.
        outcome: The final answer. The default is the model's last reply.
        lesson: What the next run should know.
        metadata: Any values to keep with the trace.
        triggered_by_message_id: The application's own id for the message that led to this run.

    Raises:
        InvalidInputError: The messages cannot be read, or none is from the user.
    """
    id = new_id()
    record = {
        "id": str(id),
        "messages": messages,
        "session_id": check.optional_name(session_id, "session_id") or str(id),
        "user_identifier": check.optional_name(user_identifier, "user_identifier"),
        "success": success,
        "metadata": {**(metadata or {}), **without_empty(**{SCOPE_KEY: check.scope_filter(scope)})},
    }
    (trace,) = chat.read(record | ({} if outcome is None else {"outcome": outcome}))
    if trace.metadata.get("id") == str(id):
        del trace.metadata["id"]
    trace.metadata.pop(UNTIMED_KEY, None)  # Unlike a log's, its date is known: it has just ended.
    trace.lesson = (lesson or "").strip() or None
    trace.triggered_by_message_id = triggered_by_message_id
    trace.completed_at = trace.completed_at or now()
    await store.put_traces([trace])
    return await store.get_trace(id) or without_steps(trace)
