"""Reads a streamed response of the Responses API into one turn."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from reasoning_memory._model.values import to_json

from ..events import ContentDelta, Event, ReasoningDelta, ToolCallDelta
from .call_pieces import Call, finished, require_room_for_call
from .signatures import OUTPUT_ITEMS
from .turn import (
    STOPPED_EARLY,
    TOKEN_LIMIT,
    Turn,
    TurnReader,
    checked_text,
    chunks_of,
    reported_error,
    token_counts,
    whole_characters,
    why_cut_off,
)

# For each event that brings text: the type of its item, and the field that numbers the part within that item.
_TEXT_EVENTS = {
    "response.reasoning_summary_text.delta": ("reasoning", "summary_index"),
    "response.reasoning_text.delta": ("reasoning", "content_index"),
    "response.output_text.delta": ("message", "content_index"),
    "response.refusal.delta": ("message", "content_index"),
}
_PARAGRAPH = "\n\n"


@dataclass(eq=False)
class _Item:
    """One item of a response's output: some reasoning, a message or a call."""

    #: The item as the server last gave it.
    fields: dict[str, Any]
    #: The text or arguments that have streamed.
    pieces: list[str] = field(default_factory=list)
    #: Its place among the turn's calls, if it is one.
    call_index: int = 0

    @property
    def type(self) -> Any:
        return self.fields["type"]

    @property
    def text(self) -> str:
        return whole_characters("".join(self.pieces))


class ResponsesReader(TurnReader):
    """Passes over the kinds of event and item that it does not know."""

    def __init__(self, token_limit: int | None = None) -> None:
        super().__init__(token_limit)
        self._items: dict[Any, _Item] = {}
        self._call_count = 0
        #: For reasoning and for messages, the part that the last text belonged to.
        self._last_part: dict[str, Any] = {}
        self._cut_off: str | None = STOPPED_EARLY

    def _feed(self, chunk: dict[str, Any]) -> list[Event]:
        self._count(0)
        kind, key = chunk.get("type"), _item_key(chunk)
        if kind == "error" or chunk.get("error"):
            raise reported_error(chunk.get("error") or chunk)
        if kind in _TEXT_EVENTS:
            item_type, part_field = _TEXT_EVENTS[kind]
            self._refused |= kind == "response.refusal.delta"
            item = self._items.setdefault(key, _Item({"type": item_type}))
            return self._add_text(item, (key, part_field, chunk.get(part_field)), chunk["delta"])
        if kind == "response.function_call_arguments.delta":
            return self._add_arguments(self._items[key], chunk["delta"])
        if kind == "response.output_item.added":
            return self._open(key, chunk["item"])
        if kind == "response.output_item.done":
            return self._close(key, chunk["item"])
        if kind in ("response.completed", "response.incomplete", "response.failed"):
            return self._end({"status": kind.removeprefix("response.")} | chunk["response"])
        if chunk.get("object") == "response":  # From a server that does not stream.
            return self._end(chunk)
        return []

    def _open(self, key: Any, fields: dict[str, Any]) -> list[Event]:
        self._count(len(to_json(fields)) // 4)
        kind = checked_text(fields["type"])  # Before the item is kept, so that a damaged one leaves a readable turn.
        # The encrypted reasoning may be incomplete until the item is done.
        item = self._items[key] = _Item({**fields, "encrypted_content": None}, call_index=self._call_count)
        if kind != "function_call":
            return []
        require_room_for_call(self._call_count)
        self._call_count += 1
        return [ToolCallDelta(item.call_index, str(fields.get("name") or ""), "")]

    def _close(self, key: Any, fields: dict[str, Any]) -> list[Event]:
        """Takes the finished item, and gives whatever of it did not stream."""
        events = [] if key in self._items else self._open(key, fields)
        item = self._items[key]
        item.fields = item.fields | fields
        self._count(len(to_json(fields)) // 4)
        if item.type == "function_call":
            arguments = checked_text(fields.get("arguments") or "")
            if not item.pieces:
                return events + self._add_arguments(item, arguments)
            item.pieces = [arguments] if arguments else item.pieces
        elif item.type in ("reasoning", "message") and not item.pieces:
            for number, part in enumerate([*(fields.get("summary") or []), *(fields.get("content") or [])]):
                self._refused |= part.get("type") == "refusal"
                events += self._add_text(item, (key, number), part.get("text") or part.get("refusal") or "")
        return events

    def _end(self, response: dict[str, Any]) -> list[Event]:
        self._usage = token_counts(response.get("usage") or {})
        if response.get("status") == "failed":
            raise reported_error(response.get("error") or "no detail")
        events: list[Event] = []
        if not self._items:  # Otherwise it only repeats what has streamed.
            for key, fields in enumerate(response.get("output") or []):
                events += self._close(key, fields)
        if response.get("status") == "completed":
            # llama.cpp calls a response complete even when the limit cut it short.
            self._cut_off = TOKEN_LIMIT if self._is_at_token_limit() else None
        else:
            reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
            self._cut_off = why_cut_off(reason) or f"the server left it incomplete ({reason})"
        return events

    def _add_text(self, item: _Item, part: Any, text: Any) -> list[Event]:
        self._count(len(checked_text(text)))
        if not text:
            return []
        # Each part is a paragraph of its own, though the stream has nothing between them.
        shown = text if self._last_part.get(item.type, part) == part else _PARAGRAPH + text
        self._last_part[item.type] = part
        item.pieces.append(shown if item.pieces else text)
        return [ReasoningDelta(shown) if item.type == "reasoning" else ContentDelta(shown)]

    def _add_arguments(self, item: _Item, text: Any) -> list[Event]:
        self._count(len(checked_text(text)))
        item.pieces.append(text)
        return [ToolCallDelta(item.call_index, "", text)]

    def turn(self) -> Turn:
        items = list(self._items.values())
        messages = [item for item in items if item.type == "message"]
        # Remarks on the way to a final answer are no part of that answer.
        answers = [item for item in messages if item.fields.get("phase") == "final_answer"] or messages
        remarks = set(messages) - set(answers)
        thoughts = [item for item in items if item.type == "reasoning" or item in remarks]
        reasoning_chunks, content_chunks = _joined(thoughts), _joined(answers)
        reasoning, content = whole_characters("".join(reasoning_chunks)), whole_characters("".join(content_chunks))
        output = _usable([sent for item in items if (sent := _to_send_back(item))])
        says_more_than_message = any(item["type"] == "reasoning" or "phase" in item for item in output)
        return Turn(
            reasoning=reasoning,
            content=content,
            calls=[_call_of(item) for item in items if item.type == "function_call"],
            usage=self._usage,
            cut_off=self._cut_off,
            refused=self._refused,
            reasoning_fields={OUTPUT_ITEMS: output} if says_more_than_message else {},
            reasoning_chunks=chunks_of(reasoning, reasoning_chunks),
            content_chunks=chunks_of(content, content_chunks),
        )


def _item_key(event: dict[str, Any]) -> Any:
    """What tells an event's item from the others. llama.cpp gives no index, and for a call only its `call_id`."""
    if event.get("output_index") is not None:
        return event["output_index"]
    item = event.get("item") or {}
    return event.get("item_id") or item.get("id") or item.get("call_id")


def _joined(items: Iterable[_Item]) -> list[str]:
    chunks: list[str] = []
    for item in items:
        if chunks and item.pieces:
            chunks.append(_PARAGRAPH)
        chunks += item.pieces
    return chunks


def _call_of(item: _Item) -> Call:
    return finished(Call(str(item.fields.get("call_id") or ""), str(item.fields.get("name") or ""), item.text))


def _to_send_back(item: _Item) -> dict[str, Any] | None:
    """The item as the next request takes it. A call is only marked, and is filled in from the turn's calls."""
    if item.type == "function_call":
        names: tuple[str, ...] = ("type", "id")
        rest: dict[str, Any] = {}
    elif item.type == "reasoning":
        # The summary is for people; the model reads the encrypted reasoning.
        names, rest = ("type", "id", "encrypted_content", "content"), {"summary": []}
    elif item.type == "message":
        part = {"type": "output_text", "text": item.text, "annotations": []}
        names, rest = ("type", "id", "phase"), {"role": "assistant", "status": "completed", "content": [part]}
    else:
        return None
    return {name: item.fields[name] for name in names if item.fields.get(name)} | rest


def _usable(output: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The items, less any reasoning that the server would refuse.

    It keeps no response, so it refuses reasoning that is only an id. It also refuses reasoning that nothing follows.
    """
    reasoning = [item for item in output if item["type"] == "reasoning"]
    all_whole = all(item.keys() & {"encrypted_content", "content"} for item in reasoning)
    if reasoning and all_whole and output[-1]["type"] != "reasoning":
        return output
    # By an item's id it would look for the reasoning that came before.
    return [_without_id(item) for item in output if item["type"] != "reasoning"]


def _without_id(item: dict[str, Any]) -> dict[str, Any]:
    if item["type"] == "function_call":
        return {"type": "function_call"}
    phase = {"phase": item["phase"]} if "phase" in item else {}
    return {"type": "message", "role": "assistant", "content": item["content"][0]["text"], **phase}
