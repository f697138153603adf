"""Recalled runs, lessons and pitfalls as text for a prompt.

Each stored text is held to one line behind a label of ours, so that none can pose as a heading or another example.
"""

from collections.abc import Collection, Iterable, Sequence
from uuid import UUID

from .._model.marker import WARNING, marked
from .._model.records import Pitfall, ReasoningTrace, Recall
from .examples import examples_text
from .lessons.advice import Advice, fitting, lines_of
from .pitfall_wording import pitfall_line

_LESSONS = "Lessons from similar tasks:"
_PITFALLS = "Known errors:"

# The share of the budget that lessons may take, and that pitfalls may. Examples get all that is left.
_SHARE_FOR_NOTES = 0.3


def recall_text(
    examples: Sequence[ReasoningTrace],
    notes: Sequence[Advice],
    pitfalls: Sequence[Pitfall],
    max_chars: int,
    outdated: Collection[UUID] = (),
    unaccepted: Sequence[Advice] = (),
) -> Recall:
    """What fits `max_chars`, best first. The examples have their steps.

    `outdated` has the ids of the examples' calls that are not to be shown. `notes` are the lessons of runs, and
    `unaccepted` the taught lessons that a model wrote.
    """
    room = max_chars - len(marked(WARNING))
    room_for_notes = int(_SHARE_FOR_NOTES * room) if examples else room // 2
    heading = len(_section(_LESSONS, [""]))
    lessons = fitting([*unaccepted, *notes], room - heading, room_for_notes - heading)
    lesson_section = _section(_LESSONS, lines_of(lessons))
    room_for_notes = min(room_for_notes, room - len(lesson_section))
    pitfall_lines = _fitting(_PITFALLS, [f"- {pitfall_line(pitfall)}" for pitfall in pitfalls], room_for_notes)
    sections = [lesson_section, _section(_PITFALLS, pitfall_lines)]
    shown, ids = examples_text(examples, outdated, room - sum(map(len, sections)))
    ids += [note.id for note in notes if note in lessons]
    lesson_ids = [lesson.id for lesson in unaccepted if lesson in lessons]
    # A shared pitfall cites no run. It was chosen for the task, and not for the examples, so it may stand alone.
    has_shared_pitfall = any(not pitfall.trace_ids for pitfall in pitfalls[: len(pitfall_lines)])
    if not (ids or lesson_ids or has_shared_pitfall):
        return Recall()
    return Recall(
        text=marked(WARNING + shown + "".join(sections)), trace_ids=list(dict.fromkeys(ids)), lesson_ids=lesson_ids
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
