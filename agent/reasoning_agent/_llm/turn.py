"""One turn of the model, the same in either dialect, and what the readers of both have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from reasoning_memory._model.errors import describe
from reasoning_memory._model.values import as_text, one_line
from reasoning_memory.formats._messages.usage import read_usage

from .._records import ReasoningTrace
from ..events import Event
from .call_pieces import Call
from .providers import ProviderError

#: A message in the form of chat completions, which is how the agent holds a conversation in either dialect.
Message = dict[str, Any]

MAX_TURN_SIZE = 8_000_000
# What a piece counts towards the size beyond its text, so that endless empty ones end too.
_PIECE_SIZE = 8

STOPPED_EARLY = "the stream stopped early"
TOKEN_LIMIT = "it reached the token limit"
# Servers spell these in many ways, so each is known by a part of its name.
_CUT_OFF_REASONS = {
    ("length", "max_token", "max_output", "token_limit"): TOKEN_LIMIT,
    ("context",): "it filled the model's context window",
    ("repetit",): "it kept repeating itself",
    ("malformed",): "the server could not read its call",
    ("abort", "cancel", "timeout", "insufficient", "error", "pause"): "the server gave up on it",
    ("filter", "safety", "recitation", "sensitive", "block", "prohibited", "guardrail"): (
        "the provider's content filter stopped it"
    ),
}


def why_cut_off(finish_reason: Any) -> str | None:
    """What a server's finish reason says was wrong, if anything."""
    name = str(finish_reason).lower()
    return next((why for parts, why in _CUT_OFF_REASONS.items() if any(part in name for part in parts)), None)


@dataclass
class Turn:
    reasoning: str
    content: str
    calls: list[Call]
    usage: dict[str, int] | None
    #: Why the reply is incomplete, if it is.
    cut_off: str | None
    #: True if the server marked the reply as a refusal.
    refused: bool
    #: The reasoning in the fields that it came in, for the next request.
    reasoning_fields: dict[str, Any]
    reasoning_chunks: list[str]
    content_chunks: list[str]

    def message(self) -> Message:
        calls = {"tool_calls": [call.for_history() for call in self.calls]} if self.calls else {}
        return {"role": "assistant", "content": self.content, **calls, **self.reasoning_fields}

    def accumulator(self) -> dict[int, dict[str, str]]:
        flag = {"cut_off": self.cut_off} if self.cut_off else {}
        return {
            index: {"id": call.id, "name": call.name, "arguments": call.raw_arguments, **flag}
            for index, call in enumerate(self.calls)
        }

    def capture(self, messages: list[Message], model: str, extra_body: dict[str, Any] | None) -> ReasoningTrace:
        return ReasoningTrace(
            prompt=as_text(messages[-1].get("content") or "") if messages else "",
            model=model,
            reasoning_chunks=self.reasoning_chunks,
            content_chunks=self.content_chunks,
            final_content=self.content,
            tool_calls=[call.spec() for call in self.calls],
            raw_tool_acc=self.accumulator(),
            extra_body=extra_body or None,
        )


class TurnReader(ABC):
    """Puts a turn together from a stream's JSON values. The turn is the same wherever its text was cut into pieces."""

    def __init__(self, token_limit: int | None = None) -> None:
        self.saw_end_marker = False
        self._token_limit = token_limit
        self._usage: dict[str, int] | None = None
        self._refused = False
        self._size = 0

    def feed(self, chunk: Any) -> list[Event]:
        """The deltas in the next value. Raises `ProviderError` if it reports an error or is malformed."""
        try:
            return self._feed(chunk)
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise ProviderError(f"The model's stream has a malformed chunk ({describe(error)}).") from None

    def flush(self) -> list[Event]:
        """The deltas that were held back. Call it once the stream is over, before `turn`."""
        return []

    @abstractmethod
    def turn(self) -> Turn:
        """The turn, as far as it has come."""

    @abstractmethod
    def _feed(self, chunk: dict[str, Any]) -> list[Event]: ...

    def _is_at_token_limit(self) -> bool:
        return bool(self._token_limit and (self._usage or {}).get("completion_tokens", 0) >= self._token_limit)

    def _count(self, size: int) -> None:
        self._size += size + _PIECE_SIZE
        if self._size > MAX_TURN_SIZE:
            raise ProviderError(f"The model's reply is larger than the limit of {MAX_TURN_SIZE:,} characters.")


def reported_error(error: Any) -> ProviderError:
    return ProviderError(f"The model's stream reported an error: {one_line(as_text(error), 500)}")


def token_counts(usage: Any) -> dict[str, int] | None:
    """The counts that are numbers, under a step's names for them."""
    return {name: count for name, count in read_usage(usage).items() if isinstance(count, int)} or None


def checked_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected text, not {type(value).__name__}")
    return value


def whole_characters(text: str) -> str:
    """Rejoins a surrogate pair that was cut between two chunks."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def chunks_of(text: str, chunks: list[str]) -> list[str]:
    """The chunks, unless the text was changed after they came."""
    if "".join(chunks) == text:
        return chunks
    return [text] if text else []
