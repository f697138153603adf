"""Finds messages, tasks, answers, arguments and results in whatever a framework passed to a call or got from it.

Nothing here raises: a span may hold any value, and what has no known shape gives nothing.
"""

import ast
import re
from contextlib import suppress
from typing import Any

import pydantic_core

from ..._model.errors import InvalidInputError
from ..._model.marker import is_wholly_marked
from ..._model.records import ToolCallStatus
from ..._model.turns import json_or_text
from .._messages import Message, Result, is_message, read_messages
from .span import first

# Where requests, responses and graphs' states keep their messages.
_MESSAGE_KEYS = ("messages", "contents", "message", "new_message", "update", "input", "output", "content", "prompt")
_TASK_KEYS = ("task", "input", "query", "question", "prompt", "user_prompt", "user_input", "user_msg", "message")
_ANSWER_KEYS = ("final_answer", "final_output", "structured_response", "answer", "output", "response", "result")
_ROLES = ("system", "developer", "user", "human", "assistant", "ai")
_MAX_DEPTH = 8
_MAX_LITERAL = 100_000

_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[\[{"])')
_OBJECT_REPR = re.compile(r"[A-Z]\w+\(\w+=|content=['\"]|<[\w.]+ object at ")
_TOOL_MESSAGE_REPR = re.compile(r"content=('(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\") .*\btool_call_id='([^']*)'")


def is_cut(value: Any) -> bool:
    """True for JSON text that stops short, as it does at the SDK's limit on an attribute's length."""
    if not isinstance(value, str) or not _JSON_START.match(value) or not isinstance(json_or_text(value), str):
        return False
    return decoded(value) is not value


def decoded(value: Any) -> Any:
    """Attributes hold structures as JSON text. Of one that was cut, this gives what is there."""
    if not isinstance(value, str):
        return value
    if isinstance(parsed := json_or_text(value), dict | list):
        return parsed
    if _JSON_START.match(value):
        try:
            pydantic_core.from_json(value)
        except (ValueError, TypeError) as error:
            if str(error).startswith("EOF"):  # Any other error shows text that merely starts as JSON does.
                with suppress(ValueError):
                    return pydantic_core.from_json(value, allow_partial="trailing-strings")
    return value


def messages_in(value: Any) -> list[Message]:
    """The messages in a list of them, a request, a response or a graph's state."""
    items = _message_items(value)
    try:
        return read_messages(items)
    except InvalidInputError:
        readable: list[Message] = []
        for item in items:
            with suppress(InvalidInputError):
                readable += read_messages([item])
        return readable


def task_in(value: Any) -> str | None:
    """What a run was asked, given its input: the newest question, if that is a conversation."""
    match value:
        case str():
            return None if value in ("", "null", "None") or _OBJECT_REPR.match(value) else value
        case {"args": list(positional), "kwargs": dict(named)}:
            return next(filter(None, map(task_in, [named, *positional])), None)
        case dict() if texts := [value[key] for key in _TASK_KEYS if isinstance(value.get(key), str) and value[key]]:
            return task_in(texts[0])
    return last_user_text(messages_in(value))


def last_user_text(messages: list[Message]) -> str | None:
    """Recalled text may have the user's role, but the user did not say it."""
    texts = (message.text for message in reversed(messages) if message.role == "user")
    return next((text for text in texts if text and not is_wholly_marked(text)), None)


def answer_in(value: Any) -> Any:
    """What a run answered, given its output. None unless the output is text, or shows which part is the answer."""
    if isinstance(value, str):
        return None if value in ("", "null", "None") else value
    if isinstance(value, dict):
        answer = first(value, *_ANSWER_KEYS)
        if answer not in (None, [], {}) and not messages_in(answer):
            return answer
    match messages_in(value):
        case [*_, Message(role="assistant", calls=[], text=text)]:
            return text or None
    return None


def arguments_in(value: Any, schema: Any) -> dict[str, Any] | None:
    """A call's arguments by name. None if the value is bare, as LangChain gives a tool's only argument."""
    value = structure_in(value)
    match value:
        case {"args": list(positional), "kwargs": dict(named)}:
            # A Python call as it was made: the tool's schema names the positional arguments.
            schema = json_or_text(schema)
            names = list(schema.get("properties", schema)) if isinstance(schema, dict) else []
            names += [f"arg{position}" for position in range(len(names), len(positional))]
            return {**dict(zip(names, positional, strict=False)), **named}
        case {"type": "tool_call", "args": dict(named)}:
            return named
        case dict():
            return value
    return {} if value is None else None


def structure_in(value: Any) -> Any:
    """The object or list in JSON text, or the object in a dictionary's repr. Any other value is left as it is."""
    if isinstance(parsed := json_or_text(value), dict | list):
        return parsed
    if isinstance(value, str) and value.startswith("{'") and isinstance(parsed := _literal(value), dict):
        return parsed
    return value


def result_in(value: Any) -> Result:
    """What a tool gave, without the message that LangChain wraps it in."""
    if isinstance(value, str) and (written := _TOOL_MESSAGE_REPR.match(value)):
        status = ToolCallStatus.ERROR if value.endswith("status='error'") else None
        return Result(_literal(written[1]), written[2], status=status)
    parsed = json_or_text(value)
    # A tool may also give a command that updates the graph's messages.
    if isinstance(parsed, dict) and (is_message(parsed) or {"update", "goto"} <= parsed.keys()):
        match messages_in(parsed):
            case [*_, Message(role="tool", results=[result])] if result.call_id:
                return result
    return Result(parsed if isinstance(parsed, dict | list) else value)


def _literal(text: str) -> Any:
    if len(text) <= _MAX_LITERAL:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(text)
    return text


def _message_items(value: Any, depth: int = 0) -> list[Any]:
    match value:
        case _ if depth > _MAX_DEPTH:
            return []
        case [str(role), str(text)] if role in _ROLES:
            return [{"role": role, "content": text}]
        case [*items]:
            return [found for item in items for found in _message_items(item, depth + 1)]
        case {"role": "tool", "content": {"type": "function", "function": _}}:
            return []  # Langfuse lists the tools on offer among the messages.
        case {"role": "assistant", "additional_kwargs": {"tool_calls": [_, *_] as calls}}:
            return [{**value, "tool_calls": value.get("tool_calls") or calls}]  # Langfuse's form of LangChain's.
        case {"toolCallId": _, "toolName": _} if "role" not in value:
            return [{"role": "assistant", "content": [{**value, "type": "tool-call"}]}]
        case dict() if is_message(value):
            return [value]
        case {"choices": [choice, *_]} | {"candidates": [choice, *_]} | {"generations": [choice, *_]}:
            return _choice_items(choice[0] if isinstance(choice, list) and choice else choice, depth + 1)
        case {"messages": str(text) | [str(text)]} if not _OBJECT_REPR.match(text):
            return [{"role": "user", "content": text}]
        case dict():
            found = (_message_items(value[key], depth + 1) for key in _MESSAGE_KEYS if key in value)
            return next(filter(None, found), [])
    return []


def _choice_items(choice: Any, depth: int) -> list[Any]:
    if items := _message_items(choice, depth):
        return items
    text = choice.get("text") if isinstance(choice, dict) else None
    return [{"role": "assistant", "content": text}] if text else []
