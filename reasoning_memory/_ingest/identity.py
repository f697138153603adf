"""Finds the stored trace that a run continues, where the log gives the run no id of its own.

Such a run's id is a hash of its content, which changes as the log grows. The grown run takes over the stored id.
"""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from .._model.labels import DEFAULT_SESSION
from .._model.records import ReasoningTrace, ToolCallStatus
from .._model.turns import TurnData, closing_messages
from .._store.merging import stored_ids, stored_runs
from .._store.store import Store
from ..formats._run import LoggedRun
from ..formats._transcript import set_ids

# A log that is still growing is among the newest of its session.
_NEWEST = 10
#: Stands for a result that has not come yet.
_PENDING = object()


async def take_stored_ids(store: Store, runs: Sequence[LoggedRun]) -> None:
    """Gives each run the id under which it is stored, or under which it stands earlier in `runs`."""
    held = await stored_ids(store, [run.trace.id for run in runs])
    doubtful = [run for run in runs if run.branch_id or run.trace.id not in held]
    ids = [id for run in doubtful for id in run.earlier_ids] + [run.trace.id for run in doubtful if run.branch_id]
    known = await stored_runs(store, ids)
    for run in doubtful:
        if run.branch_id:
            if run.trace.id in known and not _is_one_run(known[run.trace.id], run.trace):
                set_ids(run.trace, run.branch_id)
        elif run.trace.id not in known:
            candidates = [known[id] for id in run.earlier_ids if id in known] + await _of_session(store, run)
            if earlier := next((trace for trace in candidates if _is_one_run(trace, run.trace)), None):
                set_ids(run.trace, earlier.id)
        _remember(known, run.trace)


async def _of_session(store: Store, run: LoggedRun) -> list[ReasoningTrace]:
    """The stored traces of the run's session that the same agent wrote under the same name."""
    if not run.look_in_session or run.trace.session_id == DEFAULT_SESSION:
        return []
    return [
        trace
        for trace in await store.get_session_traces(run.trace.session_id, limit=_NEWEST)
        if all(trace.metadata.get(key) == run.trace.metadata.get(key) for key in ("agent", "trajectory_id"))
    ]


def _remember(known: dict[UUID, ReasoningTrace], trace: ReasoningTrace) -> None:
    if trace.id not in known or len(_events(trace)) >= len(_events(known[trace.id])):
        known[trace.id] = trace


def _is_one_run(one: ReasoningTrace, other: ReasoningTrace) -> bool:
    """True if all that happened in the shorter is how the longer begins."""
    pairs = zip(_events(one), _events(other), strict=False)
    return all(first is _PENDING or second is _PENDING or first == second for first, second in pairs)


def _events(trace: ReasoningTrace) -> list[Any]:
    events: list[Any] = [trace.user_identifier, trace.task]
    for step in trace.steps:
        events += TurnData(step).messages_before
        events += filter(None, [step.thought, TurnData(step).content])
        for call in step.tool_calls:
            events.append([call.tool_name, call.arguments, call.metadata.get("call_id")])
            events.append(_PENDING if call.status == ToolCallStatus.PENDING else call.result)
    return events + closing_messages(trace)
