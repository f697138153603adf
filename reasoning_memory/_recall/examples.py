"""Runs as examples for a prompt, sharing the room that there is."""

from collections.abc import Collection, Sequence
from itertools import zip_longest
from uuid import UUID

from .._model.records import UNTIMED_KEY, ReasoningTrace, ToolCallStatus, calls_of
from .dialogue import request_line
from .highlights import Highlight, Need, highlights_of
from .standing import Standing, standing_of

_SOLVED = "Similar tasks that were solved. Use the same form, with the values of the new task:"
_UNCHECKED = "Similar tasks that nobody checked, so they may be wrong. Use the form, with the values of the new task:"
_STANDINGS = {
    Standing.JUDGED: "judged a success",
    Standing.ANSWERED: "answered, not judged",
    Standing.UNKNOWN: "outcome unknown",
}
_REQUEST_LENGTH = 400


class _Example:
    """One run's text, which grows as it is given room."""

    def __init__(self, trace: ReasoningTrace, outdated: Collection[UUID], request_length: int) -> None:
        self.id = trace.id
        self.standing = standing_of(trace) or Standing.UNKNOWN
        self.heading = _SOLVED if self.standing is Standing.JUDGED else _UNCHECKED
        request = request_line(trace, request_length)
        self.waiting = highlights_of(trace, outdated, request)
        date = f"{'imported ' if trace.metadata.get(UNTIMED_KEY) else ''}{trace.started_at.date()}"
        self._opening = f"\n({date}, {_STANDINGS[self.standing]})\nTask: {request}"
        worked = [call for call in calls_of(trace) if call.status == ToolCallStatus.SUCCESS]
        self._outdated = sum(call.id in outdated for call in worked)
        self._calls_left_out = len(worked)
        self._lines: dict[float, str] = {}

    def text(self) -> str:
        count, calls = self._calls_left_out, "call" if self._calls_left_out == 1 else "calls"
        failing = f", of which {self._outdated} would now fail" if self._outdated else ""
        closing = [f"({count} more {calls}{failing})"] if count else []
        return "\n".join([self._opening, *(self._lines[position] for position in sorted(self._lines)), *closing])

    def add(self, highlight: Highlight, room: int) -> int | None:
        """Adds the fullest wording that makes the text at most `room` longer. Gives by how much; None if none fits."""
        before = len(self.text())
        self.waiting.remove(highlight)
        self._calls_left_out -= highlight.calls
        for wording in highlight.wordings:
            self._lines[highlight.position] = wording
            if (growth := len(self.text()) - before) <= room:
                return growth
        del self._lines[highlight.position]
        self._calls_left_out += highlight.calls
        return None

    def next_of(self, need: Need) -> list[Highlight]:
        return [highlight for highlight in self.waiting if highlight.need is need]


def examples_text(traces: Sequence[ReasoningTrace], outdated: Collection[UUID], room: int) -> tuple[str, list[UUID]]:
    """The sections of examples, in at most `room` characters, and the runs that they show. `traces` are best first."""
    shown: list[_Example] = []
    request_length = min(_REQUEST_LENGTH, max(room // (2 * len(traces) or 1), room // 6, 1))
    for trace in traces:
        example = _Example(trace, outdated, request_length)
        left = room - len(_sections([*shown, example]))
        fitted = []
        for highlight in example.next_of(Need.GIST):
            growth = example.add(highlight, left)
            fitted.append(growth is not None)
            left -= growth or 0
        # Half of what a run did can mislead, so only the best example may lack some of its gist.
        if all(fitted) or (fitted[0] and not shown):
            shown.append(example)
    left = room - len(_sections(shown))
    for need in Need:
        for turn in zip_longest(*(example.next_of(need) for example in shown)):
            for example, highlight in zip(shown, turn, strict=True):
                if highlight is not None:
                    left -= example.add(highlight, left) or 0
    return _sections(shown), [example.id for example in sorted(shown, key=lambda example: example.standing)]


def _sections(examples: Sequence[_Example]) -> str:
    """A model leans most on what it read last, so the closest example of each section goes there."""
    sections = []
    for heading in (_SOLVED, _UNCHECKED):
        if texts := [example.text() for example in reversed(examples) if example.heading == heading]:
            sections.append("\n".join([f"\n\n{heading}", *texts]))
    return "".join(sections)
