"""Recalled runs, lessons and pitfalls as text for a prompt.

Each stored text is held to one line behind a label of ours, so that none can pose as a heading or another example.
"""

from collections.abc import Collection, Iterable, Sequence
from uuid import UUID

from .._index.failures import failures_of
from .._model.marker import WARNING, marked
from .._model.records import FAILED_STATUSES, Pitfall, ReasoningStep, ReasoningTrace, Recall, calls_of
from .examples import examples_text
from .lines import line as _line
from .pitfall_wording import failure_line, pitfall_line

_LESSONS = "Lessons from similar tasks:"
_PITFALLS = "Known errors:"

_LINE_LENGTH = 400
# The share of the budget that lessons may take, and that pitfalls may. Examples get all that is left.
_SHARE_FOR_NOTES = 0.3


def recall_text(
    examples: Sequence[ReasoningTrace],
    lessons: Sequence[ReasoningTrace],
    pitfalls: Sequence[Pitfall],
    max_chars: int,
    outdated: Collection[UUID] = (),
) -> Recall:
    """What fits `max_chars`, best first. The traces have their steps, and those in `lessons` have a lesson.

    `outdated` has the ids of the examples' calls that are not to be shown.
    """
    room = max_chars - len(marked(WARNING))
    room_for_notes = int(_SHARE_FOR_NOTES * room) if examples else room // 2
    lesson_lines = _fitting(_LESSONS, map(_lesson_line, lessons), room_for_notes)
    pitfall_lines = _fitting(_PITFALLS, [f"- {pitfall_line(pitfall)}" for pitfall in pitfalls], room_for_notes)
    sections = [_section(_LESSONS, lesson_lines), _section(_PITFALLS, pitfall_lines)]
    shown, ids = examples_text(examples, outdated, room - sum(map(len, sections)))
    ids += [trace.id for trace in lessons[: len(lesson_lines)]]
    if not ids:
        return Recall()
    return Recall(text=marked(WARNING + shown + "".join(sections)), trace_ids=list(dict.fromkeys(ids)))


def _lesson_line(trace: ReasoningTrace) -> str:
    """A failed run's lesson comes with the last call's error, if that is where the run stopped."""
    lesson, last_call = f"- {_line(trace.lesson, _LINE_LENGTH)}", calls_of(trace)[-1:]
    if trace.success is not False or not last_call or last_call[0].status not in FAILED_STATUSES:
        return lesson
    errors = failures_of(trace.model_copy(update={"steps": [ReasoningStep(tool_calls=last_call)]}))
    return " ".join(
        [lesson, *(f"(Its last call: {failure_line(error.tool_name, error.pattern)}.)" for error in errors[:1])]
    )


def _section(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([f"\n\n{heading}", *lines]) if lines else ""


def _fitting(heading: str, lines: Iterable[str], room: int) -> list[str]:
    """The first lines that fit under the heading."""
    kept = []
    room -= len(_section(heading, [""]))
    for line in lines:
        room -= len(line) + 1
        if room < 0:
            break
        kept.append(line)
    return kept
