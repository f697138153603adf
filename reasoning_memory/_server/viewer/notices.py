"""What the next page says of a change that was just made. A URL holds only its key, so no link can forge one."""

import secrets
from typing import NamedTuple

from ..._model.records import ReasoningTrace

_MOST_KEPT = 200


class Notice(NamedTuple):
    """For a grade, it has the run as it was before and after, so that the grade can be undone."""

    text: str
    before: ReasoningTrace | None = None
    after: ReasoningTrace | None = None
    #: The other runs of a session that was graded as a whole, each before and after.
    others: tuple[tuple[ReasoningTrace, ReasoningTrace], ...] = ()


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
