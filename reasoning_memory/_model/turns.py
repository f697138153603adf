"""How a model turn is kept as a step, which the agent, the formats and the displays must agree on."""

import re
from collections.abc import Sequence
from typing import Any

from .records import ReasoningStep, ToolCall
from .values import as_text, clip, from_json, to_json

_LENGTH = 1000
_MEDIA_TYPE = re.compile(
    r"(input_|computer_)?(?P<medium>image|screenshot|audio|video|document|file|media|binary)([-_](url|data))?"
)
# Where a part keeps its bytes. A tool's own row, such as {"type": "file", "name": "a.txt"}, has none of these.
_MEDIA_FIELDS = {"source", "data", "base64", "image", "image_url", "input_audio", "file", "file_data"}


def without_empty(**fields: Any) -> dict[str, Any]:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def action_text(content: str | None, calls: Sequence[ToolCall]) -> str | None:
    if calls:
        return clip("; ".join(f"{call.tool_name}({clip(to_json(call.arguments), 300)})" for call in calls), _LENGTH)
    return clip(content, _LENGTH) if content else None


def observation_text(calls: Sequence[ToolCall]) -> str | None:
    results = [
        result_text(call) if call.result is None else readable(call.result)
        for call in calls
        if call.result is not None or call.error
    ]
    return "\n".join(clip(result, max(100, _LENGTH // len(results))) for result in results) or None


def readable(result: Any) -> str:
    """A result as text to search and show, with a mark such as "[image]" in place of each picture, sound or file."""
    parts = result.get("content") if isinstance(result, dict) and "type" not in result else result
    parts = parts if isinstance(parts, list) else [parts]
    if not any(map(_media_mark, parts)):
        return "" if result is None else as_text(result)
    return "\n".join(
        _media_mark(part) or as_text(part.get("text", part) if isinstance(part, dict) else part) for part in parts
    )


def _media_mark(part: Any) -> str | None:
    if not isinstance(part, dict) or not part.keys() & _MEDIA_FIELDS:
        return None
    kind = _MEDIA_TYPE.fullmatch(str(part.get("type") or part.get("kind")))
    return f"[{kind['medium']}]" if kind else None


def result_text(call: ToolCall) -> str:
    """What a model is told of a call."""
    if call.result is None and (call.error or call.status != "success"):
        return f"Error: {call.error or f'the call has no result ({call.status})'}"
    return as_text(call.result)


def parse_arguments(raw: Any) -> dict[str, Any] | None:
    """None if they are not a JSON object."""
    if raw is None or (isinstance(raw, str) and not raw.strip()):
        return {}
    parsed = json_or_text(raw)
    return parsed if isinstance(parsed, dict) else {} if parsed is None else None


def json_or_text(value: Any) -> Any:
    try:
        return from_json(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def messages_before(step: ReasoningStep) -> list[dict[str, Any]]:
    said = [{"role": "user", "content": text}] if (text := step.metadata.get("user_message")) else []
    return messages_under(step.metadata, "preceding_messages") or said


def messages_under(metadata: dict[str, Any], key: str) -> list[dict[str, Any]]:
    found = metadata.get(key)
    return [item for item in found if isinstance(item, dict) and "role" in item] if isinstance(found, list) else []


def own_action(step: ReasoningStep) -> str | None:
    """The action, unless it only sums up the reply and calls that a display shows anyway."""
    content = step.metadata.get("content")
    return None if step.action == action_text(content and as_text(content), step.tool_calls) else step.action


def own_observation(step: ReasoningStep) -> str | None:
    return None if step.observation == observation_text(step.tool_calls) else step.observation
