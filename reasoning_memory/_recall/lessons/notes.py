"""The lessons that runs carry, as `grade` left them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from ..._index.failures import failures_of
from ..._model.marker import without_marked
from ..._model.records import FAILED_STATUSES, LESSON_MODEL_KEY, ReasoningStep, ReasoningTrace, calls_of
from ..pitfall_wording import failure_line
from .advice import MOST_FOR_A_TASK, Advice, choose
from .terms import terms_of

# Like tasks are offered the same lessons again and again.
_terms_of_note = lru_cache(maxsize=2048)(terms_of)


def choose_notes(closest_first: Iterable[ReasoningTrace], shown: Sequence[Advice]) -> list[Advice]:
    """The runs' lessons that add to those `shown`. The traces need no steps."""
    return choose((note_of(trace) for trace in closest_first if trace.lesson), MOST_FOR_A_TASK, shown)


def note_of(trace: ReasoningTrace) -> Advice:
    """The run's lesson, dated by its grade, or else by the run."""
    text = without_marked(trace.lesson or "")
    return Advice(
        trace.id,
        text,
        trace.graded_at or trace.started_at,
        _terms_of_note(text),
        is_by_a_model=bool(trace.metadata.get(LESSON_MODEL_KEY)),
        remark=_last_error(trace),
    )


def _last_error(trace: ReasoningTrace) -> str:
    """A failed run's lesson comes with the last call's error, if that is where the run stopped."""
    last_call = calls_of(trace)[-1:]
    if trace.success is not False or not last_call or last_call[0].status not in FAILED_STATUSES:
        return ""
    errors = failures_of(trace.model_copy(update={"steps": [ReasoningStep(tool_calls=last_call)]}))
    return f"(Its last call: {failure_line(errors[0].tool_name, errors[0].pattern)}.)" if errors else ""
