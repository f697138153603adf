"""The texts of a run that `find` covers, each with the place where it stands."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from .._model.marker import without_marked
from .._model.records import ReasoningStep, ReasoningTrace
from .._model.turns import TurnData, closing_messages, json_or_text, own_action, own_observation
from .._model.values import from_json, to_json, valid_text

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_ESCAPED_CHARACTERS = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_ENCODED_FILE = re.compile(r";base64,[A-Za-z0-9+/=]+")
# Counting words takes time and memory in proportion to the text, so a run's words come from this many characters.
_MOST_CHARACTERS = 1_000_000
_SHORTEST_CUT = 200


class Piece(NamedTuple):
    """One text of a run. `step_number` is None outside the steps."""

    text: str
    step_number: int | None = None
    #: True for what the user said, which tells most about what a run is for.
    is_request: bool = False


def pieces_of(trace: ReasoningTrace) -> list[Piece]:
    """The run's texts, in order. The system prompt and other metadata are left out, since many runs share them."""
    pieces = [Piece(plain_text(trace.task), is_request=True)]
    for step in trace.steps:
        pieces += _of_messages(TurnData(step).messages_before, step.step_number)
        pieces += [Piece(plain_text(value), step.step_number) for value in _values_of(step) if value is not None]
    pieces += _of_messages(closing_messages(trace), None)
    pieces += [Piece(plain_text(text)) for text in (trace.outcome, trace.error_kind, trace.lesson) if text]
    return [piece for piece in pieces if piece.text]


def shortened(pieces: list[Piece]) -> list[Piece]:
    """The pieces whose words are indexed. If they are too long in all, the longest lose their middles."""
    room = _MOST_CHARACTERS
    for done, length in enumerate(sorted(len(piece.text) for piece in pieces)):
        share = max(room // (len(pieces) - done), _SHORTEST_CUT)
        if length > share:
            return [_without_middle(piece, share) for piece in pieces]
        room -= length
    return pieces


def _without_middle(piece: Piece, length: int) -> Piece:
    text, half = piece.text, length // 2
    return piece if len(text) <= length else piece._replace(text=f"{text[:half]} … {text[-half:]}")


def requests_of(trace: ReasoningTrace) -> list[str]:
    """The task, and what the user said before each later step."""
    turns = [piece for step in trace.steps for piece in _of_messages(TurnData(step).messages_before, step.step_number)]
    return [plain_text(trace.task), *(piece.text for piece in turns if piece.is_request and piece.text)]


def plain_text(value: Any) -> str:
    """A value's keys and texts as a person would type them, without escapes, colours or recalled text."""
    if isinstance(value, dict):
        return ", ".join(f"{key}: {plain_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(plain_text, value))
    if type(value) in (int, float):  # The same text as JSON's, many times sooner.
        return repr(value)
    if not isinstance(value, str):
        return "" if value is None else to_json(value)
    if "\\" in value and value.startswith(("{", "[", '"')) and (parsed := json_or_text(value)) is not value:
        try:
            return valid_text(plain_text(parsed))
        except RecursionError:  # Text can nest deeper than a stored value may.
            return value
    return _ENCODED_FILE.sub("", _COLOUR_CODE.sub("", without_marked(value)))


def readings_of(text: str) -> list[str]:
    """The text as it is, and also unescaped, since its backslashes and percent signs may or may not be escapes."""
    if "\\" not in text and "%" not in text:
        return [text]
    spaced = _ESCAPED_SPACE.sub(" ", text)
    unescaped = valid_text(unquote(_ESCAPED_CHARACTERS.sub(lambda run: from_json(f'"{run[0]}"'), spaced)))
    return [text] if unescaped == text else [text, unescaped]


def _values_of(step: ReasoningStep) -> Iterator[Any]:
    yield from (step.thought, TurnData(step).content, own_action(step))
    for call in step.tool_calls:
        yield f"{call.tool_name}({plain_text(call.arguments)})"
        yield call.result
        if call.error != call.result:
            yield call.error
    yield from (TurnData(step).loose_results, own_observation(step))


def _of_messages(messages: list[dict[str, Any]], step_number: int | None) -> list[Piece]:
    return [
        Piece(plain_text(message.get("content")), step_number, message["role"] == "user")
        for message in messages
        if message["role"] not in ("system", "developer")
    ]
