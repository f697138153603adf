"""Writes a trace as an example for OpenAI's supervised fine-tuning, which takes less than a chat log may hold."""

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from typing import Any

from .._model.records import ReasoningTrace, calls_of
from .._model.turns import json_or_text, readable, without_empty
from . import chat
from ._fields import split_content

_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def write(trace: ReasoningTrace, history: Sequence[ReasoningTrace] = ()) -> dict[str, Any] | None:
    """`messages` that end on the assistant's turn, and the `tools`. None if the assistant said and did nothing.

    The runs in `history` come first. Their replies have the weight 0, so they are context and are not learned.
    """
    messages = _messages(trace)
    while messages and messages[-1]["role"] != "assistant":
        messages.pop()
    if not any(message["role"] == "user" for message in messages):
        return None
    earlier = [
        message | {"weight": 0} if message["role"] == "assistant" else message
        for run in history
        for message in dropwhile(_is_system, _messages(run))
    ]
    instructions = len(list(takewhile(_is_system, messages)))
    messages[instructions:instructions] = earlier
    _number_calls(messages)
    return {"messages": messages} | without_empty(tools=_tools([*history, trace]))


def _messages(trace: ReasoningTrace) -> list[dict[str, Any]]:
    return [message for logged in chat.write(trace)["messages"] if (message := _message(logged))]


def _is_system(message: dict[str, Any]) -> bool:
    return bool(message["role"] == "system")


def _message(logged: dict[str, Any]) -> dict[str, Any] | None:
    role, content = logged["role"], logged.get("content")
    text, attachments = split_content(content)
    if role == "tool" and "tool_call_id" in logged:
        return logged | {"content": readable(json_or_text(text)) if "base64" in text else text}
    if role == "assistant":
        calls = [
            call | {"function": call["function"] | {"name": _allowed_name(call["function"]["name"])}}
            for call in logged.get("tool_calls", [])
        ]
        return without_empty(role=role, content=text, tool_calls=calls) if text or calls else None
    role = "system" if role in ("system", "developer") else "user"
    if role == "user" and attachments and all(map(_is_image_url, attachments)):
        return {"role": role, "content": [*([{"type": "text", "text": text}] if text else []), *attachments]}
    return {"role": role, "content": text} if text else None


def _is_image_url(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "image_url"


def _number_calls(messages: list[dict[str, Any]]) -> None:
    """Logs repeat their call ids. Each result follows its call, in the same order."""
    calls = [call for message in messages for call in message.get("tool_calls", [])]
    results = [message for message in messages if message["role"] == "tool"]
    for number, call in enumerate(calls, 1):
        call["id"] = f"call_{number}"
    for call, result in zip(calls, results, strict=False):
        result["tool_call_id"] = call["id"]


def _tools(traces: list[ReasoningTrace]) -> list[dict[str, Any]]:
    """The definitions that the log had, and for any other tool one made from the arguments that it was given."""
    logged = [function for trace in traces for function in _logged_functions(trace.metadata.get("tools"))]
    functions = {function["name"]: function for function in logged}
    properties: dict[str, dict[str, Any]] = {}
    for call in (call for trace in traces for call in calls_of(trace)):
        known = properties.setdefault(_allowed_name(call.tool_name), {})
        for name, value in call.arguments.items():
            schema = _schema(value)
            known[name] = schema if known.get(name, schema) == schema else {}
    for name, known in properties.items():
        functions.setdefault(name, {"name": name, "parameters": {"type": "object", "properties": known}})
    return [{"type": "function", "function": function} for function in functions.values()]


def _logged_functions(tools: Any) -> list[dict[str, Any]]:
    functions = []
    for tool in tools if isinstance(tools, list) else []:
        match tool:
            case {"functionDeclarations": list(declared)} | {"function_declarations": list(declared)}:
                functions += _logged_functions(declared)
            case {"function": {"name": str()} as function} | ({"name": str()} as function):
                schema = function.get("parameters") or function.get("input_schema")
                # Gemini's own schemas spell their types in capitals, and are not JSON Schema.
                if isinstance(schema, dict) and schema.get("type") == "object":
                    described = without_empty(description=function.get("description"), parameters=schema)
                    functions.append({"name": _allowed_name(function["name"]), **described})
    return functions


def _schema(value: Any) -> dict[str, Any]:
    if isinstance(value, list):  # OpenAI refuses an array's schema that has no `items`.
        return {"type": "array", "items": {}}
    return without_empty(type=_JSON_TYPES.get(type(value)))


def _allowed_name(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64]
