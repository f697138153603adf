"""How a model turn is kept as a step, which the agent, the formats and the displays must agree on."""

import re
from collections.abc import Sequence
from typing import Any

from .records import ReasoningStep, ReasoningTrace, ToolCall
from .values import as_text, clip, from_json, to_json

#: The key in a step's metadata under which our agent keeps what its session's later runs need to send the same request
#: again. That includes recalled text, which is nobody's words: it is never searched, recalled or shown as conversation.
AS_SENT_KEY = "as_sent"

_LENGTH = 1000
_JSON_START = re.compile(r'\s*(?:[-\d"\[{]|true|false|null|NaN|Infinity)')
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
    if not isinstance(value, str) or not _JSON_START.match(value):  # The parser is slow to refuse a text.
        return value
    try:
        return from_json(value)
    except (ValueError, RecursionError):
        return value


class TurnData:
    """What a step's metadata says of its model turn. Metadata may hold anything, so each field checks its shape.

    Attributes:
        content: What the model said, as it was stored: mostly text, else a list of parts. None if it said nothing.
    """

    def __init__(self, step: ReasoningStep) -> None:
        self._metadata = step.metadata
        self.content: Any = step.metadata.get("content")

    @property
    def user_message(self) -> str:
        """What the user said between the step before and this one."""
        return _text(self._metadata.get("user_message"))

    @property
    def agent(self) -> str:
        """The name of the agent that took the step, or ""."""
        return _text(self._metadata.get("agent"))

    @property
    def called_by(self) -> str:
        """What started the sub-agent that took the step, or ""."""
        return _text(self._metadata.get("called_by"))

    @property
    def span_id(self) -> str | None:
        """The span that reported the model call, if one did."""
        return _text(self._metadata.get("span_id")) or None

    @property
    def reply(self) -> str:
        """`content` as text, or ""."""
        return _text(self.content)

    @property
    def messages_before(self) -> list[dict[str, Any]]:
        """All that the user or the system said between the step before and this one."""
        said = [{"role": "user", "content": text}] if (text := self._metadata.get("user_message")) else []
        return _messages(self._metadata.get("preceding_messages")) or said

    @property
    def attachments(self) -> list[Any]:
        """The parts of the reply that are not text."""
        return as_list(self._metadata.get("attachments"))

    @property
    def loose_results(self) -> list[Any]:
        """Tool results that belong to no call."""
        return as_list(self._metadata.get("observations"))

    @property
    def usage(self) -> dict[str, Any]:
        """The token counts by name, such as "prompt_tokens"."""
        return usage if isinstance(usage := self._metadata.get("usage"), dict) else {}

    @property
    def duration_ms(self) -> float | None:
        """How long the model took. None for a step that is no model call, or was not timed."""
        return took if isinstance(took := self._metadata.get("duration_ms"), int | float) else None

    @property
    def signed_reasoning(self) -> dict[str, Any] | None:
        """The provider's signatures or encrypted reasoning."""
        return signed if isinstance(signed := self._metadata.get("signed_reasoning"), dict) else None


def closing_messages(trace: ReasoningTrace) -> list[dict[str, Any]]:
    """What was said after the last step."""
    return _messages(trace.metadata.get("closing_messages"))


def as_list(value: Any) -> list[Any]:
    """A list as it is, None as an empty list, and any other value as a list of one."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else as_text(value) if value else ""


def _messages(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict) and "role" in item] if isinstance(value, list) else []


def own_action(step: ReasoningStep) -> str | None:
    """The action, unless it only sums up the reply and calls that a display shows anyway."""
    return None if step.action == action_text(TurnData(step).reply, step.tool_calls) else step.action


def own_observation(step: ReasoningStep) -> str | None:
    return None if step.observation == observation_text(step.tool_calls) else step.observation
