"""Puts a turn's tool calls together from their streamed pieces, whatever a server does with indexes and ids."""

import json
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from reasoning_memory._model.turns import parse_arguments
from reasoning_memory._model.values import TooLargeError, storable, to_json, valid_text

from ..events import ToolCallDelta
from .providers import ProviderError

MAX_CALLS = 1000


@dataclass
class Call:
    id: str = ""
    name: str = ""
    raw_arguments: str = ""
    #: Fields such as Gemini's thought signature, to be returned untouched.
    opaque: dict[str, Any] = field(default_factory=dict)
    #: None if `raw_arguments` is not a JSON object.
    arguments: dict[str, Any] | None = None

    @property
    def unparsed_arguments(self) -> str | None:
        """The text of the arguments, if it is not a JSON object."""
        return self.raw_arguments if self.arguments is None else None

    def spec(self, arguments: str | None = None) -> dict[str, Any]:
        function = {"name": self.name, "arguments": self.raw_arguments if arguments is None else arguments}
        return {"id": self.id, "type": "function", "function": function, **self.opaque}

    def for_history(self) -> dict[str, Any]:
        """Servers parse earlier arguments, and refuse the request if they are not valid JSON."""
        lax = not self.arguments or any(word in self.raw_arguments for word in ("NaN", "Infinity"))
        return self.spec(to_json(self.arguments or {}) if lax else valid_text(self.raw_arguments))


def finished(call: Call) -> Call:
    try:
        arguments = storable(parse_arguments(call.raw_arguments))
    except TooLargeError:
        arguments = None
    # Nine letters and digits, which even Mistral accepts.
    return replace(
        call, id=call.id or uuid4().hex[:9], name=valid_text(call.name)[:200] or "unnamed", arguments=arguments
    )


def require_room_for_call(calls_so_far: int) -> None:
    if calls_so_far >= MAX_CALLS:
        raise ProviderError(f"The model asked for more than the limit of {MAX_CALLS:,} calls in one turn.")


class CallPieces:
    def __init__(self) -> None:
        self._calls: list[Call] = []
        self._pieces: list[list[str]] = []
        self._indexes: list[Any] = []

    def feed(self, piece: dict[str, Any]) -> ToolCallDelta:
        function = piece.get("function") or {}
        call_id, name, index = str(piece.get("id") or ""), str(function.get("name") or ""), piece.get("index")
        arguments = function.get("arguments")
        text = (arguments or "") if isinstance(arguments, str | None) else to_json(arguments)
        position = self._position(call_id, name, index, text.lstrip().startswith("{"))
        if position is None:
            position = len(self._calls)
            require_room_for_call(position)
            self._calls.append(Call())
            self._pieces.append([])
            self._indexes.append(index)
        call = self._calls[position]
        name = "" if name == call.name else name.removeprefix(call.name)
        call.id, call.name = call.id or call_id, call.name + name
        if text:
            self._pieces[position].append(text)
        call.opaque |= {
            key: value for key, value in piece.items() if key not in ("index", "id", "type", "function") and value
        }
        return ToolCallDelta(position, name, text)

    def sign(self, extra_content: Any) -> None:
        """For a signature that comes beside the calls, not inside one."""
        if self._calls:
            self._calls[-1].opaque.setdefault("extra_content", extra_content)

    def _position(self, call_id: str, name: str, index: Any, opens: bool) -> int | None:
        """The call that a piece continues."""
        latest_first = range(len(self._calls) - 1, -1, -1)
        at_index = [at for at in latest_first if index is None or self._indexes[at] in (index, None)]
        position = next((at for at in at_index if call_id and self._calls[at].id == call_id), None)
        if position is None:
            if not at_index:
                # Some servers count the index up with every piece.
                same_id = (at for at in latest_first if not call_id or self._calls[at].id == call_id)
                return None if name else next(same_id, None)
            position = at_index[0]
            if call_id and name and self._calls[position].id:
                return None
        known = self._calls[position].name
        # With neither index nor id, a name and an opening brace after whole arguments begin the next call.
        if (
            name
            and opens
            and not call_id
            and index is None
            and parse_arguments("".join(self._pieces[position]) or "?") is not None
        ):
            return None
        another_tool = name and known and name != known and (self._pieces[position] or index is None)
        return None if another_tool else position

    def finish(self) -> list[Call]:
        calls: list[Call] = []
        for call, pieces in zip(self._calls, self._pieces, strict=True):
            if not call.name and not pieces:
                continue
            for text in _objects("".join(pieces)):
                repeated = any(other.id == call.id for other in calls)
                calls.append(finished(replace(call, id="" if repeated else call.id, raw_arguments=text)))
        return calls


def _objects(text: str) -> list[str]:
    """A gateway may put several whole argument objects under one call."""
    decoder, rest = json.JSONDecoder(), text.strip()
    found: list[str] = []
    try:
        while rest.startswith("{") and len(found) < 20:
            end = decoder.raw_decode(rest)[1]
            found.append(rest[:end])
            rest = rest[end:].lstrip()
    except (ValueError, RecursionError):
        return [text]
    if rest or len(found) < 2:
        return [text]
    return [item for item in dict.fromkeys(found) if item != "{}"] or ["{}"]
