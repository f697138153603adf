"""What the next page says of a change that was just made. A URL holds only its key, so no link can forge one."""

import secrets
from typing import NamedTuple

from ..._model.own_ending import grade_of
from ..._model.records import ReasoningTrace

_MOST_KEPT = 200


class Notice(NamedTuple):
    """`after` is the run that it tells of, if any. With `before`, the change can be undone."""

    text: str
    before: ReasoningTrace | None = None
    after: ReasoningTrace | None = None
    #: The other runs of a session that was graded as a whole, each before and after.
    others: tuple[tuple[ReasoningTrace, ReasoningTrace], ...] = ()
    #: A lesson for the run `after` that is not stored, and goes back into its box.
    unsaved_lesson: str | None = None
    is_refusal: bool = False

    def holds_for(self, trace: ReasoningTrace | None) -> bool:
        """False if the run that it tells of has been graded again or deleted, or the grade has been undone."""
        if self.after is None or trace is None:
            return self.after is None
        return (grade_of(trace), trace.lesson) == (grade_of(self.after), self.after.lesson)


class Notices:
    """The latest notices of one running viewer."""

    def __init__(self) -> None:
        self._by_key: dict[str, Notice] = {}

    def add(self, notice: Notice) -> str:
        """Gives its key."""
        if len(self._by_key) >= _MOST_KEPT:
            del self._by_key[next(iter(self._by_key))]
        key = secrets.token_hex(6)
        self._by_key[key] = notice
        return key

    def get(self, key: str) -> Notice | None:
        """None if it is too old, or from before a restart."""
        return self._by_key.get(key)
