"""The messages of a run under way, and what the session's later runs need to send them again byte for byte."""

import json
from collections.abc import Sequence
from typing import Any

from reasoning_memory._ingest.loop.shown import Record, result_keys, without_tags
from reasoning_memory._model.turns import parse_arguments, without_empty

from .turn import Message


class Prompt:
    """`messages` is what the first request sends, and `record` what was added to the last of them.

    Attributes:
        as_sent: By a step's number, what its stored conversation does not say of the requests. "shown" is the record
            of the recalled text and the notes ahead of the reply. "reasoning_key" is the field that its reasoning went
            back in. "spaced" is True if the model wrote its arguments with spaces after the commas and colons.
    """

    def __init__(self, messages: list[Message], record: Record) -> None:
        self.messages = messages
        self.as_sent: dict[int, dict[str, Any]] = {}
        self._record = record

    def replied(self, step_number: int, reply: Message) -> None:
        written = [call["function"]["arguments"] for call in reply.get("tool_calls", [])]
        self.as_sent[step_number] = {
            "reasoning_key": next((key for key in ("reasoning_content", "reasoning") if key in reply), None),
            "spaced": all(arguments == spaced(arguments) for arguments in written),
        } | without_empty(shown=without_tags(self._record))

    def extend(self, reply: Message, results: Sequence[Message], notes: Sequence[str | None]) -> None:
        """`notes` has the pitfall, if any, that ends each of the results."""
        self.messages += [reply, *results]
        keys = result_keys(result["tool_call_id"] for result in results)
        self._record = {"notes": {key: note for key, note in zip(keys, notes, strict=True) if note}}


def spaced(arguments: str) -> str:
    return json.dumps(parse_arguments(arguments), ensure_ascii=False)
