"""What went wrong in a span, in a line or two rather than a traceback."""

import re
from dataclasses import dataclass

from ..._model.marker import without_marked
from ..._model.values import clip
from .span import Span

_TRACEBACK = "Traceback (most recent call last):"
_LENGTH = 2000
# Frameworks raise these to wait for a person, and the run may be resumed.
_PAUSES = ("GraphInterrupt", "NodeInterrupt", "ApprovalRequired", "CallDeferred")
# LangGraph raises this to pass control from one agent to another.
_JUMP = "ParentCommand"
#: The text of every cancellation. Its own message only names the tasks and scopes involved.
CANCELLED = "CancelledError"


@dataclass(frozen=True)
class Raised:
    """An error status, or an exception that was recorded."""

    text: str
    #: The exception's class, where the span tells it.
    type: str | None
    ended_in_error: bool

    @property
    def is_pause(self) -> bool:
        return self.type in _PAUSES

    @property
    def is_failure(self) -> bool:
        return self.ended_in_error and not self.is_pause and self.type != _JUMP


def raised_in(span: Span) -> Raised | None:
    exceptions = [event.attributes for event in span.events if event.name == "exception"]
    if span.error is None and not exceptions:
        return None
    exception = exceptions[-1] if exceptions else {}
    text = _without_traceback(without_marked(span.error or str(exception.get("exception.message") or "")))
    named = re.match(r"([A-Z]\w*(?:Error|Exception|Interrupt|Exceeded|Command))[:(]", text)
    type = str(exception.get("exception.type") or "").rpartition(".")[2] or (named[1] if named else None)
    if type == CANCELLED or text.startswith("Function span cancelled"):  # The OpenAI Agents SDK's words.
        text = type = CANCELLED
    return Raised(clip(text or type or "The span ended in an error.", _LENGTH), type, span.error is not None)


def _without_traceback(text: str) -> str:
    """What follows the last frame: the exception's class and its message, which may have several lines."""
    if _TRACEBACK not in text:
        return text
    lines = [line for line in text.rpartition(_TRACEBACK)[2].splitlines() if line.strip()]
    start = next((number for number, line in enumerate(lines) if not line.startswith(" ")), None)
    if start is None:
        return text.partition(_TRACEBACK)[0].strip()
    return re.sub(r"^(\w+\.)+(?=[A-Z])", "", "\n".join(lines[start:]))
