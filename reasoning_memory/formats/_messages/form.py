"""The common form that every dialect's messages are read into."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ..._model.records import ToolCallStatus
from ..._model.values import as_text

_ROLE_NAMES = {
    "human": "user",
    "ai": "assistant",
    "bot": "assistant",
    "chatbot": "assistant",
    "gpt": "assistant",
    "model": "assistant",
    "environment": "tool",
    "function": "tool",
    "function_response": "tool",
    "ipython": "tool",
    "observation": "tool",
    "tool_output": "tool",
    "tool_response": "tool",
    "tool_result": "tool",
}


@dataclass
class Call:
    """A tool call that the model asked for."""

    name: str
    #: An object or JSON text, as the log has it.
    arguments: Any = None
    id: str | None = None
    #: What else the log tells of it.
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class Result:
    """What a tool gave back."""

    content: Any
    call_id: str | None = None
    name: str | None = None
    #: None where the log does not say how the call ended.
    status: ToolCallStatus | None = None
    duration_ms: float | None = None


@dataclass
class Message:
    """Any role may carry results: some dialects send them as the user, and a provider's own tools answer in place."""

    #: "system", "developer", "user", "assistant" or "tool". One that we do not know is left as it is.
    role: str
    text: str = ""
    thought: str = ""
    #: Images, files and other parts that are not text, as the log has them.
    attachments: list[Any] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    #: As `token_usage` gives it.
    usage: dict[str, Any] = field(default_factory=dict)
    model: str | None = None
    at: datetime | None = None
    id: str | None = None
    #: On a user's message: names the run that it starts, where one history holds several.
    run_id: str | None = None
    session_id: str | None = None
    #: True for a piece of a reply, which is one with the assistant's messages beside it.
    is_fragment: bool = False
    #: True for what may be a chunk of a stream: it carries on from a chunk before it, even in mid-word.
    is_chunk: bool = False
    #: True for a framework's summary of earlier messages, which may have taken the place of the user's own words.
    is_summary: bool = False
    #: The types of the parts that look like calls or results, but that no reader knows.
    unread: list[str] = field(default_factory=list)

    def add_text(self, text: Any, separator: str = "\n") -> None:
        self.text = _joined(self.text, text, separator)

    def add_thought(self, text: Any, separator: str = "\n") -> None:
        self.thought = _joined(self.thought, text, separator)

    def set_calls(self, calls: list[Call]) -> None:
        """Adds the calls that a message lists, in place of any copies that its content held."""
        ids = {call.id for call in calls}
        self.calls = [call for call in self.calls if call.id not in ids] + calls

    def extend(self, later: "Message") -> None:
        """Takes in a later piece of the same reply. Its usage, if it has any, is the whole reply's."""
        separator = "" if later.is_chunk else "\n"
        self.add_text(later.text, separator)
        self.add_thought(later.thought, separator)
        self.attachments += later.attachments
        self.calls += later.calls
        self.results += later.results
        self.unread += later.unread
        self.usage = later.usage or self.usage
        self.model = self.model or later.model
        self.id = self.id or later.id
        self.is_fragment = self.is_fragment or later.is_fragment


#: Adds one part of a message's content to the message. It gives False for a part that is not of its dialect.
PartReader = Callable[[Message, dict[str, Any]], bool]


def add_content(message: Message, content: Any, *readers: PartReader) -> Message:
    """Adds text, or a list of parts, to the message. A part that no reader takes is an attachment."""
    for part in content if isinstance(content, list) else []:
        if isinstance(part, str):
            message.add_text(part)
        elif not isinstance(part, dict):
            message.attachments.append(part)
        elif not any(add_part(message, part) for add_part in readers):
            _add_plain_part(message, part)
    if not isinstance(content, list):
        message.add_text(content)
    return message


def suggests_call(name: str) -> bool:
    """True if a role or type that we do not know may hide a call or a result."""
    return re.search("tool|call|function", name, re.IGNORECASE) is not None


def _add_plain_part(message: Message, part: dict[str, Any]) -> None:
    kind = str(part.get("type") or part.get("part_kind") or next(iter(part), ""))
    if isinstance(text := part.get("text", part.get("refusal")), str):
        message.add_text(text)
        return
    message.attachments.append(part)
    if suggests_call(kind):
        message.unread.append(kind)


def part_types(content: Any) -> set[str]:
    """The `type` of each part, if the content is a list of parts."""
    parts = content if isinstance(content, list) else []
    return {part["type"] for part in parts if isinstance(part, dict) and isinstance(part.get("type"), str)}


def role_named(name: str) -> str:
    """Our name for a role."""
    role = name.strip().lower()
    return _ROLE_NAMES.get(role, role)


def error_if(failed: Any) -> ToolCallStatus | None:
    """The status for a flag that is set on failure. Many tools fail without setting it, so its absence says nothing."""
    return ToolCallStatus.ERROR if failed else None


def _joined(text: str, more: Any, separator: str) -> str:
    if more is None or more == "":
        return text
    return f"{text}{separator}{as_text(more)}" if text else as_text(more)
