"""Tells each message's dialect from its shape. One list may mix several, as frameworks' logs do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..._model.errors import InvalidInputError
from ..._model.marker import is_wholly_marked
from .. import _shapes
from .._fields import malformed, quoted
from . import anthropic, gemini, genai, langchain, openai_chat, pydantic_ai, responses, vercel
from .form import Message


@dataclass(frozen=True)
class Dialect:
    name: str
    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[dict[str, Any]], list[Message]]


OPENAI_CHAT = Dialect("OpenAI chat", openai_chat.recognises, openai_chat.read)

# OpenAI chat comes last, since it takes whatever has a role.
_DIALECTS = (
    Dialect("pydantic-ai", pydantic_ai.recognises, pydantic_ai.read),
    Dialect("LangChain", langchain.recognises, langchain.read),
    Dialect("OpenAI Responses", responses.recognises, responses.read),
    Dialect("Vercel AI", vercel.recognises, vercel.read),
    Dialect("GenAI", genai.recognises, genai.read),
    Dialect("Gemini", gemini.recognises, gemini.read),
    Dialect("Anthropic", anthropic.recognises, anthropic.read),
    OPENAI_CHAT,
)


def dialect_of(item: Any) -> Dialect | None:
    """The dialect of one message, or None if it is not a message."""
    if not isinstance(item, dict):
        return None
    # Gateways put other providers' parts into OpenAI's messages, so these fields outweigh the content.
    if "role" in item and "parts" not in item and any(map(item.get, ("tool_calls", "tool_call_id", "function_call"))):
        return OPENAI_CHAT
    return next((dialect for dialect in _DIALECTS if dialect.recognises(item)), None)


def is_message(item: Any) -> bool:
    """True for one message of any dialect, and false for a record that holds a conversation."""
    return dialect_of(item) is not None and not {"messages", "traj"} & item.keys()


def read_messages(items: list[Any]) -> list[Message]:
    """The messages in common form, with the pieces of each reply joined. Recalled text is no turn of the user's.

    Raises:
        InvalidInputError: An item is not a message, or is malformed.
    """
    messages: list[Message] = []
    for item in items:
        if not isinstance(item, dict):
            raise InvalidInputError(f"A message must be an object, not {_shapes.kind_of_value(item)}.")
        dialect = dialect_of(item)
        if "type" in item and dialect is None:
            kind = quoted(item["type"])
            raise InvalidInputError(f"An item has no `role`, and its type {kind} is not one that we know.")
        dialect = dialect or OPENAI_CHAT
        with malformed("chat log" if dialect is OPENAI_CHAT else f"{dialect.name} message", item, _shapes.MESSAGE):
            for message in dialect.read(item):
                if messages and _is_one_reply(messages[-1], message):
                    messages[-1].extend(message)
                elif not _is_recalled_text(message):
                    messages.append(message)
    return messages


def _is_recalled_text(message: Message) -> bool:
    return message.role == "user" and is_wholly_marked(message.text) and not (message.attachments or message.results)


def _is_one_reply(earlier: Message, later: Message) -> bool:
    are_pieces = earlier.is_fragment or later.is_fragment or (earlier.is_chunk and later.is_chunk)
    return earlier.role == later.role == "assistant" and are_pieces
