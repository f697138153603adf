"""How far a run can be trusted as an example.

`success` alone does not say: an agent with no judge stores True for any answer, even a wrong one.
"""

import re
from enum import IntEnum

from .._index.facets import statuses_of
from .._model.labels import JUDGED_KEY, OTEL_TRACE_KEY
from .._model.records import ReasoningTrace, ToolCallStatus, calls_of
from .._model.turns import TurnData

# One of these is on nearly every run that an agent or integration stored before they wrote `JUDGED_KEY`.
_KEYS_OF_AGENTS = frozenset({"model", "agent", "recall"})
_LONGEST_BARE_REFUSAL = 300
_REFUSAL = re.compile(
    r"\b(i|we)( a|['\u2019])(m|re) (\w+ )?(sorry|afraid|unable|not able|not allowed)\b|^\W*(sorry|unfortunately)\b"
    r"|\b(i|we) (can ?not|can['\u2019]t|won['\u2019]t|could ?n['\u2019o]t|do ?n['\u2019o]t (know|have)|apologi[sz]e)\b"
    r"|tut mir leid|\bleider\b|désolé|je ne peux pas|lo siento|no puedo|desculp|não posso|mi dispiace|non posso"
    r"|извин|к сожалению|не могу|抱歉|对不起|无法|申し訳|できません|죄송|수 없|ขออภัย|ไม่สามารถ|آسف|عذر|لا أستطيع",
    re.IGNORECASE,
)


class Standing(IntEnum):
    """The most trusted comes first."""

    JUDGED = 1
    ANSWERED = 2
    UNKNOWN = 3


def standing_of(trace: ReasoningTrace) -> Standing | None:
    """None for a run that is no example: it failed, broke off or is still going.

    For a trace without its steps it is a guess, which is good enough to choose the runs to read.
    """
    if trace.success is False or "running" in statuses_of(trace):
        return None
    if trace.success is None:
        is_paused = any(call.status == ToolCallStatus.PENDING for step in trace.steps[-1:] for call in step.tool_calls)
        return None if trace.error_kind or is_paused else Standing.UNKNOWN
    return Standing.JUDGED if _was_graded(trace) or not _only_answered(trace) else Standing.ANSWERED


def is_bare_refusal(trace: ReasoningTrace) -> bool:
    """True if the run did nothing and said that it could not, unless a judge found that right. It needs its steps."""
    if _was_graded(trace) or any(call.status == ToolCallStatus.SUCCESS for call in calls_of(trace)):
        return False
    answer = trace.outcome or "".join(TurnData(step).reply for step in trace.steps[-1:])
    return len(answer) <= _LONGEST_BARE_REFUSAL and bool(_REFUSAL.search(answer))


def _was_graded(trace: ReasoningTrace) -> bool:
    return trace.graded_at is not None or trace.metadata.get(JUDGED_KEY) is True


def _only_answered(trace: ReasoningTrace) -> bool:
    """True if it was this library that called the run a success, and not the user's code, log or judge."""
    metadata = trace.metadata
    if metadata.get(JUDGED_KEY) is False or OTEL_TRACE_KEY in metadata:
        return True
    if metadata.get("source") == "mcp":  # The model's own word on its work.
        return True
    # What remains may be an older agent's or integration's. Those left a sign of a judge only if it gave metrics.
    if trace.metrics:
        return False
    if isinstance(config := metadata.get("config"), dict) and "max_steps" in config:
        return True
    if not trace.steps:
        return bool(metadata.keys() & _KEYS_OF_AGENTS)
    # They timed each model call, which a program that records by hand has no reason to do in just this way.
    return any(TurnData(step).duration_ms is not None and TurnData(step).reply for step in trace.steps)
