"""Signed or encrypted reasoning, which only the model that made it takes back, and only unchanged.

For a later run it is kept on the step, sealed with a digest of itself and of its issuer. One comparison then tells
that it was made by this model at this server, and that no redaction has touched it since. Some models also
bind it to all that came before it, so a digest of that is kept too.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from .turn import Message

#: The key under which an assistant message holds its turn's items for the Responses API.
OUTPUT_ITEMS = "output_items"

_SIGNED_FIELDS = ("reasoning_details", OUTPUT_ITEMS)
_PLAIN_CALL_FIELDS = ("id", "type", "function")


class Prefix:
    """A digest of a request's tools and of its messages so far."""

    def __init__(self, tools: list[dict[str, Any]], messages: Iterable[Message]) -> None:
        self.digest = _digest(tools)
        for message in messages:
            self.add(message)

    def add(self, message: Message) -> None:
        self.digest = _digest(self.digest, message)


def sealed(message: Message, issuer: str, request: tuple[list[dict[str, Any]], list[Message]]) -> dict[str, Any] | None:
    """The signed parts of an assistant message, for `restored`. None if it has none.

    `request` is the tools and the messages that it answers.
    """
    fields = {name: message[name] for name in _SIGNED_FIELDS if message.get(name)}
    calls = [
        {name: value for name, value in call.items() if name not in _PLAIN_CALL_FIELDS}
        for call in message.get("tool_calls", [])
    ]
    if not fields and not any(calls):
        return None
    return {
        "fields": fields,
        "calls": calls,
        "digest": _digest(issuer, fields, calls),
        "prefix": Prefix(*request).digest,
    }


def restored(message: Message, kept: Any, issuer: str) -> Message:
    """The message with what `sealed` gave for it. That is left out if it has changed or has another issuer."""
    if not isinstance(kept, dict) or kept.get("digest") != _digest(issuer, kept.get("fields"), kept.get("calls")):
        return message
    calls = message.get("tool_calls", [])
    if len(calls) != len(kept["calls"]):  # The run ended before all of them were stored.
        return message
    signed_calls = [call | signature for call, signature in zip(calls, kept["calls"], strict=True)]
    return {**message, **kept["fields"]} | ({"tool_calls": signed_calls} if calls else {})


def unsigned(message: Message) -> Message:
    """The message without any signed part."""
    plain = {name: value for name, value in message.items() if name not in _SIGNED_FIELDS}
    if "tool_calls" in message:
        plain["tool_calls"] = [{name: call[name] for name in _PLAIN_CALL_FIELDS} for call in message["tool_calls"]]
    return plain


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
