"""Reads a streamed chat completion into one turn."""

import re
from typing import Any

from reasoning_memory._model.values import as_text

from ..events import ContentDelta, Event, ReasoningDelta
from .call_pieces import CallPieces
from .inline_tags import TagSplitter, split_at_bare_closer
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

_REASONING_KEYS = ("reasoning_content", "reasoning")
_TOOL_MARKUP = re.compile(r"<tool_call>.*?(?:</tool_call>|\Z)", re.DOTALL | re.IGNORECASE)


class ChatReader(TurnReader):
    """Takes the reasoning from whichever field or tag the server puts it in."""

    def __init__(self, token_limit: int | None = None) -> None:
        super().__init__(token_limit)
        self._tags = TagSplitter()
        self._calls = CallPieces()
        self._reasoning: list[str] = []
        self._inline_reasoning: list[str] = []
        self._content: list[str] = []
        self._reasoning_key: str | None = None
        self._details: list[dict[str, Any]] = []
        self._finish_reason: Any = None

    def _feed(self, chunk: dict[str, Any]) -> list[Event]:
        choice = chunk["choices"][0] if chunk.get("choices") else {}
        if "error" in (chunk.get("object"), choice.get("finish_reason")) or chunk.get("error") or choice.get("error"):
            raise reported_error(chunk.get("error") or choice.get("error") or chunk)
        if usage := chunk.get("usage"):  # Cumulative, so the last one counts.
            self._usage = token_counts(usage) or self._usage
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta") or choice.get("message") or {}
        self._refused |= bool(delta.get("refusal"))
        content, thought = delta.get("content") or delta.get("refusal") or "", self._field_reasoning(delta)
        if isinstance(content, list):
            thought += "".join(part["text"] for item in content for part in item.get("thinking") or [])
            content = "".join(item.get("text") or "" for item in content)
        self._count(len(content) + len(thought))
        events: list[Event] = []
        if thought:
            self._reasoning.append(checked_text(thought))
            events.append(ReasoningDelta(thought))
        if content:
            events += self._split(*self._tags.feed(checked_text(content)))
        legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        for piece in delta.get("tool_calls") or legacy:
            events.append(added := self._calls.feed(piece))
            self._count(len(added.name) + len(added.arguments))
        if isinstance(extra := delta.get("extra_content"), dict) and "thought_signature" in as_text(extra):
            self._calls.sign(extra)
        return events

    def _field_reasoning(self, delta: dict[str, Any]) -> str:
        """Several fields may carry the same text; it is taken once."""
        detailed = "".join(map(self._add_detail, delta.get("reasoning_details") or []))
        for key in _REASONING_KEYS:
            if delta.get(key) and isinstance(delta[key], str):
                self._reasoning_key = self._reasoning_key or key
                return str(delta[key])
        return detailed

    def _add_detail(self, detail: dict[str, Any]) -> str:
        self._count(len(as_text(detail)) // 4)
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        text = checked_text(detail.get(key) or "") if key else ""
        last = self._details[-1] if self._details else {}
        if key and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            last |= {name: value for name, value in detail.items() if value} | {key: (last.get(key) or "") + text}
        else:
            self._details.append(dict(detail))
        return text

    def _split(self, thought: str, answer: str) -> list[Event]:
        events: list[Event] = []
        if thought:
            self._inline_reasoning.append(thought)
            if not self._reasoning:  # Otherwise it has been shown from its field.
                events.append(ReasoningDelta(thought))
        if answer:
            self._content.append(answer)
            events.append(ContentDelta(answer))
        return events

    def flush(self) -> list[Event]:
        return self._split(*self._tags.flush())

    def turn(self) -> Turn:
        calls = self._calls.finish()
        sent, inline, content = map("".join, (self._reasoning, self._inline_reasoning, self._content))
        before, content = split_at_bare_closer(content)
        inline += before
        if calls and _TOOL_MARKUP.search(content):
            content = _TOOL_MARKUP.sub("", content).strip()
        reasoning = whole_characters(sent if sent and inline.strip() in sent else sent + inline)
        content = whole_characters(content)
        fields: dict[str, Any] = {self._reasoning_key: whole_characters(sent)} if self._reasoning_key else {}
        return Turn(
            reasoning=reasoning,
            content=content,
            calls=calls,
            usage=self._usage,
            cut_off=self._cut_off(bool(calls)),
            refused=self._refused or self._finish_reason == "refusal",
            reasoning_fields=fields | ({"reasoning_details": self._details} if self._details else {}),
            reasoning_chunks=chunks_of(reasoning, self._reasoning or self._inline_reasoning),
            content_chunks=chunks_of(content, self._content),
        )

    def _cut_off(self, has_calls: bool) -> str | None:
        if self._finish_reason is None and not self.saw_end_marker:
            return STOPPED_EARLY
        if has_calls and self._finish_reason == "refusal":
            return "the model refused in the middle of a call"
        # vLLM labels a call that the limit cut short as `tool_calls`.
        return TOKEN_LIMIT if has_calls and self._is_at_token_limit() else why_cut_off(self._finish_reason)
