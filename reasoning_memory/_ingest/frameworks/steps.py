"""The steps of a run under way, from its framework's messages and from what its hooks see of each call."""

import re
import time
from collections.abc import Callable, Iterable
from typing import Any

from ..._model.errors import InvalidInputError
from ..._model.marker import without_marked
from ..._model.records import FAILED_STATUSES, ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus, now
from ..._model.turns import json_or_text, parse_arguments, readable
from ..._model.values import within_limit
from ...formats._messages import Message, read_messages
from ...formats._results import end_call, result_value
from ...formats._transcript import Transcript
from ..trouble import logger
from .guard import harmless

INTERRUPTED = "The run was interrupted."
# What redaction leaves behind, such as [REDACTED_EMAIL], ****1234 or <email_hash:1a2b3c4d>.
_REDACTION = re.compile(r"\[REDACTED|\*{4}|\*\.\*\.\*|_hash:", re.IGNORECASE)


class Steps:
    """Messages are given as plain values, in any dialect that `formats` reads.

    Args:
        opening: The task's message. In a run that is resumed, also all that has followed it.
        agent: The name of the agent that is at work.

    Attributes:
        resumed_at: The `pause_mark` of the opening, if the run is being resumed.
        on_change: Is told of each step that is new or has changed, with its number.
    """

    def __init__(self, opening: Iterable[dict[str, Any]], agent: str | None) -> None:
        self.agent = agent
        self.model: str | None = None
        self.task = ""
        self.attachments: list[Any] = []
        self.started_at = now()
        self.on_change: Callable[[int, ReasoningStep], None] | None = None
        self._transcript = Transcript()
        self.steps = self._transcript.steps
        self._started: dict[int, float] = {}
        #: For each call whose tool has ended and whose message has not come yet: its result, and its error.
        self._held: dict[int, tuple[Any, str | None]] = {}
        for message in _read(opening):
            self._open_with(message)
        self._replayed = len(self.steps)
        self.resumed_at = self.pause_mark

    @property
    def calls(self) -> list[ToolCall]:
        return [call for step in self.steps for call in step.tool_calls]

    @property
    def latest_calls(self) -> list[ToolCall]:
        return self.steps[-1].tool_calls if self.steps else []

    @property
    def pending_calls(self) -> list[ToolCall]:
        return [call for call in self.latest_calls if call.status == ToolCallStatus.PENDING]

    @property
    def pause_mark(self) -> str | None:
        """What a paused run is found by when it is resumed: the id of its last step's first call."""
        return self.latest_calls[0].metadata.get("call_id") if self.latest_calls else None

    def pending_call(self, call_id: str | None) -> ToolCall | None:
        return next((call for call in self.pending_calls if call.metadata.get("call_id") == call_id), None)

    def add_reply(self, items: Iterable[dict[str, Any]], seconds: float, usage: dict[str, Any] | None = None) -> None:
        """One step, from all the messages of one reply."""
        self.end_held_calls()
        reply = Message("assistant", usage=usage or {})
        for message in _read(items):
            reply.extend(message)
        self._add_step(reply, duration_ms=round(1000 * seconds))
        self._take_results(reply)

    def add_results(self, items: Iterable[dict[str, Any]]) -> None:
        """Ends those of the pending calls that these messages answer."""
        for message in _read(items):
            self._take_results(message)

    def start_call(self, call_id: str | None, name: str, arguments: Any) -> ToolCall:
        """The call that a tool is about to run for, with the arguments that it runs with."""
        parsed = _kept(parse_arguments(arguments))
        asked = [call for call in self.latest_calls if call.metadata.get("call_id") == call_id]
        # Some providers give several calls one id.
        call = min(asked, key=lambda call: (call.arguments != parsed, self.has_started(call)), default=None)
        as_asked = call and dict(vars(call))
        if call is None:  # Other code has made it up, or has replied in the model's place.
            step = self.steps[-1] if self.steps else self._add_step(Message("assistant"))
            call = self._transcript.call(name, parsed, call_id, step)
        elif isinstance(parsed, dict):  # A person may have edited the call.
            call.tool_name, call.arguments = name, parsed
        # It may be a retry.
        call.status, call.result, call.error, call.duration_ms = ToolCallStatus.PENDING, None, None, None
        self._held.pop(id(call), None)
        self._started[id(call)] = time.perf_counter()
        if vars(call) != as_asked:
            self._call_changed(call)
        return call

    def has_started(self, call: ToolCall) -> bool:
        return id(call) in self._started

    def hold_call(self, call: ToolCall, result: Any = None, error: str | None = None) -> None:
        """Notes that a tool has ended, and leaves its call pending until the message that answers it is read.

        The application may yet redact that message. `result` stands in only if none comes.
        """
        self._stop_clock(call)
        self._held[id(call)] = result, error

    def end_held_calls(self) -> None:
        """For the calls whose message will not come."""
        for call in self.pending_calls:
            if held := self._held.get(id(call)):
                self.end_call(call, held[0], ToolCallStatus.ERROR if held[1] else None, held[1])

    @harmless
    def end_call(
        self, call: ToolCall, result: Any, status: ToolCallStatus | None = None, error: str | None = None
    ) -> None:
        """`result` is what the model is told, and `error` the real text where that differs."""
        self._held.pop(id(call), None)
        result = _kept(result)
        structured = json_or_text(result := result_value(result))
        end_call(call, _kept(structured) if isinstance(structured, dict | list) else result, status)
        # Whole, since a secret that is cut short loses the shape by which it is redacted.
        if call.status in FAILED_STATUSES or error:
            call.error = _kept(error) or readable(call.result) or None
        self._stop_clock(call)
        self._call_changed(call)

    def cancel_pending_calls(self) -> None:
        self.end_held_calls()
        for call in self.pending_calls:
            self.end_call(call, None, ToolCallStatus.CANCELLED, INTERRUPTED)

    def continue_from(self, paused: ReasoningTrace) -> None:
        """Puts the steps that were stored at the pause in place of those that were read from the history."""
        resumed_step, paused_step = self.steps[self._replayed - 1], paused.steps[-1].model_copy(deep=True)
        resumed_calls = {call.metadata.get("call_id"): call for call in resumed_step.tool_calls}
        for position, call in enumerate(paused_step.tool_calls):
            if call.status == ToolCallStatus.PENDING:
                paused_step.tool_calls[position] = resumed_calls.get(call.metadata.get("call_id"), call)
        self.steps[: self._replayed] = [*paused.steps[:-1], paused_step]
        self.task = self.task or paused.task

    @harmless
    def _open_with(self, message: Message) -> None:
        if message.role == "user" and not (self.task or self.attachments or message.results):
            self.task, self.attachments = _kept(message.text), [_kept(part) for part in message.attachments]
        elif message.role == "assistant":
            self._add_step(message)
        self._take_results(message)

    def _stop_clock(self, call: ToolCall) -> None:
        if self.has_started(call) and call.duration_ms is None:
            call.duration_ms = round(1000 * (time.perf_counter() - self._started[id(call)]))

    def _add_step(self, reply: Message, **metadata: Any) -> ReasoningStep:
        self.model = self.model or reply.model
        metadata |= {"usage": reply.usage, "agent": self.agent}
        step = self._transcript.assistant(_kept(reply.text), _kept(reply.thought), **metadata)
        for call in reply.calls:
            self._transcript.call(str(call.name or "unknown"), _kept(call.arguments), call.id)
        self._step_changed(len(self.steps))
        return step

    def _call_changed(self, call: ToolCall) -> None:
        for number in range(len(self.steps), 0, -1):  # It is nearly always in the last.
            if any(call is other for other in self.steps[number - 1].tool_calls):
                return self._step_changed(number)

    def _step_changed(self, number: int) -> None:
        if on_change := self.on_change:
            on_change(number, self.steps[number - 1])

    def _take_results(self, message: Message) -> None:
        for result in message.results:
            if call := self.pending_call(result.call_id):
                _, error = self._held.get(id(call), (None, None))
                status = ToolCallStatus.ERROR if error else result.status
                if error and _REDACTION.search(readable(_kept(result.content))):
                    error = None  # The exception holds what the application took out of the message.
                self.end_call(call, result.content, status, error)


def _kept(value: Any) -> Any:
    """A copy that fits a store, and that the user's code cannot change."""
    return without_marked(within_limit(value))


def _read(items: Iterable[dict[str, Any]]) -> list[Message]:
    """A message of a form that is not known must not stop the agent, or cost the rest of its run."""
    readable_items = list(items)
    try:
        return read_messages(readable_items)
    except Exception as error:
        if len(readable_items) > 1:
            return [message for item in readable_items for message in _read([item])]
        cause = error if isinstance(error, InvalidInputError) else f"Reading it raised {type(error).__name__}."
        logger.warning("A message was left out of a run's trace. %s", cause)
        return []
