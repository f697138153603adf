"""A query as a text that a run may hold: an identifier letter for letter, or a phrase word for word."""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple, Self

from .._index.descriptions import MOST_WORDS
from .._index.literals import Literal
from .._index.run_text import Piece, pieces_of, plain_text, readings_of
from .._index.words import UNSPACED, count_words, fold, is_whole, plain_words
from .._model.records import FAILED_STATUSES, ReasoningTrace, ToolCall
from ..backend import TraceQuery
from .excerpts import Match, around

_MARK = r"[\W_]"
_MARK_INSIDE_A_SENTENCE = rf"(?:(?![.!?]\s){_MARK})"
_LONGEST_GAP = 20


class Place(IntEnum):
    """Where a run holds the text. Higher is better, and all but the lowest are in a call to the tool asked for."""

    ANYWHERE = 0
    RESULT = 1
    ARGUMENTS = 2
    #: An argument is the text, or is a path that ends in it.
    WHOLE_ARGUMENT = 3


class Holder(NamedTuple):
    """A run with its steps, and where it holds the text."""

    trace: ReasoningTrace
    place: Place
    match: Match


class Needle(NamedTuple):
    """What to look for in the folded texts of a run."""

    #: As it was typed, without the marks around it.
    typed: str
    #: Not compiled, which takes milliseconds for a phrase, and is not needed if no run has its words.
    pattern: str
    #: Every run that holds it has these among its words.
    words: list[str]

    @classmethod
    def of_literal(cls, literal: Literal) -> Self:
        """Matches the very characters, in any letter case and with or without accents."""
        return cls(literal.term, re.escape(literal.folded), list(count_words(literal.term)))

    @classmethod
    def of_phrase(cls, query: str) -> Self | None:
        """Matches the words in a row, whatever marks are between them. None if there is just one, or very many."""
        words = plain_words(query)
        if not 1 < len(words) <= MOST_WORDS:
            return None
        typed = re.sub(r"^\W+|(?<=\w)\W+$", "", query)
        mark = _MARK if re.search(r"[.!?]\s", typed) else _MARK_INSIDE_A_SENTENCE
        pattern = re.escape(words[0])
        for word in words[1:]:
            shortest_gap = 0 if re.match(f"[{UNSPACED}]", word) else 1
            pattern += f"{mark}{{{shortest_gap},{_LONGEST_GAP}}}{re.escape(word)}"
        return cls(typed, pattern, list(count_words(" ".join(words))))

    def holder(self, trace: ReasoningTrace, query: TraceQuery) -> Holder | None:
        """The run's best place for the text, or None. The query's `tool` and `failed_tool` name the calls that lead."""
        calls = [(step.step_number, call) for step in trace.steps for call in step.tool_calls if _leads(call, query)]
        texts_by_place: dict[Place, Callable[[ToolCall], list[str]]] = {
            Place.WHOLE_ARGUMENT: lambda call: [
                f"{call.tool_name}({name}: {plain_text(value)})"
                for name, value in call.arguments.items()
                if any(map(self._is_all_of, _texts_in(value)))
            ],
            Place.ARGUMENTS: lambda call: [plain_text(call.arguments)],
            Place.RESULT: lambda call: [plain_text(call.error), plain_text(call.result)],
        }
        for place, texts_of in texts_by_place.items():
            if match := self._first_in([Piece(text, number) for number, call in calls for text in texts_of(call)]):
                return Holder(trace, place, match)
        match = self._first_in(pieces_of(trace))
        return Holder(trace, Place.ANYWHERE, match) if match else None

    def _first_in(self, pieces: list[Piece]) -> Match | None:
        for piece in pieces:
            for text in readings_of(piece.text):
                folded, start = fold(text), 0
                while found := re.compile(self.pattern).search(folded, start):
                    if is_whole(folded, *found.span()):
                        return around(piece._replace(text=text), *found.span())
                    start = found.start() + 1
        return None

    def _is_all_of(self, value: str) -> bool:
        folded = fold(value)
        return "\n" not in folded and any(
            found.end() == len(folded) and folded[: found.start()][-1:] in ("", "/", "\\")
            for found in re.finditer(self.pattern, folded)
        )


def _leads(call: ToolCall, query: TraceQuery) -> bool:
    return call.tool_name == query.tool or (call.tool_name == query.failed_tool and call.status in FAILED_STATUSES)


def _texts_in(value: Any) -> Iterator[str]:
    """The value as text, or for a list each of its items."""
    return map(plain_text, value if isinstance(value, list) else [value])
