"""Reads pydantic-ai's messages."""

from collections.abc import Sequence
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextContent,
    ToolReturnPart,
    UserPromptPart,
)

from ..._ingest.frameworks import harmless


def plain(messages: Sequence[ModelMessage]) -> list[dict[str, Any]]:
    """The replies and the results among them."""
    found = [_dumped(each) if isinstance(each, ModelResponse) else _results_in(each) for each in messages]
    return [message for message in found if message]


def after_last_reply(messages: Sequence[ModelMessage]) -> Sequence[ModelMessage]:
    """All of them, if none is a reply."""
    last = next((n for n in reversed(range(len(messages))) if isinstance(messages[n], ModelResponse)), -1)
    return messages[last + 1 :]


def opening(ctx: RunContext[Any]) -> list[dict[str, Any]]:
    """The task's message, and in a resumed run all that has followed it. A summary may have replaced the task."""
    task, start = None, 0
    if ctx.prompt is not None:
        task, start = UserPromptPart(ctx.prompt), len(ctx.messages)
    elif said := prompts(ctx.messages):
        task = said[-1]
        start = 1 + next(n for n, message in enumerate(ctx.messages) if any(part is task for part in message.parts))
    asked = task and _dumped(ModelRequest([task]))
    return [*([asked] if asked else []), *plain(ctx.messages[start:])]


def prompts(messages: Sequence[ModelMessage]) -> list[UserPromptPart]:
    """What the user said. A prompt beside a tool's result is that tool's, unless it begins another run."""
    found, run_id = [], None
    for message in messages:
        if isinstance(message, ModelRequest):
            if message.run_id != run_id or not any(isinstance(part, ToolReturnPart) for part in message.parts):
                found += [part for part in message.parts if isinstance(part, UserPromptPart)]
            run_id = message.run_id
    return found


def ui_message_id(messages: Sequence[ModelMessage]) -> object:
    """The id that a Vercel AI or AG-UI front end gave the user's latest message."""
    for task in prompts(messages)[-1:]:
        for message in messages:
            if any(part is task for part in message.parts):
                return ((message.metadata or {}).get("__pydantic_ai__") or {}).get("ui_message_id")
    return None


def text_of(prompt: UserPromptPart) -> str:
    pieces = [prompt.content] if isinstance(prompt.content, str) else prompt.content
    texts = [piece.content if isinstance(piece, TextContent) else piece for piece in pieces]
    return "\n".join(text for text in texts if isinstance(text, str))


def system_prompt(messages: Sequence[ModelMessage]) -> str:
    requests = [message for message in messages if isinstance(message, ModelRequest)]
    texts = [part.content for request in requests[:1] for part in request.parts if part.part_kind == "system-prompt"]
    return "\n\n".join(filter(None, [*texts, *(request.instructions for request in requests[-1:])]))


@harmless
def _dumped(message: ModelMessage) -> dict[str, Any] | None:
    dumped: list[dict[str, Any]] = ModelMessagesTypeAdapter.dump_python([message], mode="json", fallback=repr)
    return dumped[0]


def _results_in(request: ModelRequest) -> dict[str, Any]:
    """Not through pydantic, which refuses some results and would use up one that is an iterator."""
    names = ("part_kind", "content", "tool_call_id", "tool_name", "outcome")
    results = [part for part in request.parts if isinstance(part, ToolReturnPart)]
    return {"kind": "request", "parts": [{name: getattr(part, name) for name in names} for part in results]}
