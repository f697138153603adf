"""Builds a trace from a conversation's events, for the importers to share."""

import re
from datetime import datetime
from typing import Any
from uuid import UUID, uuid5

from .._model.errors import InvalidInputError
from .._model.labels import DEFAULT_SESSION
from .._model.marker import is_wholly_marked
from .._model.records import UNTIMED_KEY, ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus, now
from .._model.turns import TurnData, action_text, observation_text, parse_arguments, readable, without_empty
from .._model.values import TooLargeError, clip, storable
from ._fields import quoted, split_content
from ._messages import Message, suggests_call
from ._messages.usage import UNREADABLE
from ._results import end_call, result_value

_CALL_IN_TEXT = re.compile(r"<tool_call>|<function=|<function_calls>|\[TOOL_CALLS\]")


class Transcript:
    """The first user message is the task, and each assistant message is a step."""

    def __init__(self) -> None:
        self.task: str | None = None
        self.steps: list[ReasoningStep] = []
        self._metadata: dict[str, Any] = {}
        self._waiting: list[dict[str, Any]] = []
        self._times: list[datetime] = []
        self._stray_results = 0
        self._is_summarised = False
        self._unknown_role: str | None = None

    def add(self, message: Message) -> None:
        """A message in common form. Raises `InvalidInputError` if any of it would be lost or misread."""
        if message.role not in ("system", "developer", "user", "assistant", "tool"):
            if suggests_call(message.role):
                raise InvalidInputError(
                    f"A message has the role {quoted(message.role)}, a kind of call that we cannot read."
                )
            self._unknown_role = self._unknown_role or message.role
        if message.unread:
            raise InvalidInputError(
                f"A message has a {quoted(message.unread[0])} part, a kind of call that we cannot read."
            )
        if message.calls and message.role != "assistant":
            raise InvalidInputError(
                f"A message with the role {quoted(message.role)} calls tools; only the assistant can."
            )
        self._is_summarised |= message.is_summary
        content: Any = message.text
        if message.attachments:
            content = [*([{"type": "text", "text": message.text}] if message.text else []), *message.attachments]
        if message.role == "assistant":
            self.assistant(content, message.thought, message.at, usage=message.usage, model=message.model)
            for call in message.calls:
                self.call(call.name, call.arguments, call.id).metadata |= call.metadata
        for result in message.results:
            if ended := self.result(result.content, result.call_id, result.name, message.at, result.status):
                ended.duration_ms = None if result.duration_ms is None else round(result.duration_ms)
        # A message that carries only results is not a turn of the user's.
        if message.role != "assistant" and (content or not message.results):
            self.say(message.role, content, message.at)

    def warnings(self) -> list[str]:
        """The signs that the log held replies or calls which the trace does not."""
        found = []
        if self._unknown_role:
            found.append(
                f"The role {quoted(self._unknown_role)} is not one that we know. "
                "Its messages are kept, but not as steps."
            )
        if self._is_summarised and not self.task:
            found.append("A summary has taken the place of the user's words, so the run has no task.")
        if self._stray_results:
            found.append("A tool result belongs to no call in the log. It is kept, but its call is missing.")
        if any(_CALL_IN_TEXT.search(TurnData(step).reply) for step in self.steps if not step.tool_calls):
            found.append("A reply has tool calls written in its text. They are kept as text, and not as calls.")
        return found + self.usage_warnings()

    def usage_warnings(self) -> list[str]:
        """One for each token count that the log had, and that was no number."""
        found = [TurnData(step).usage.get(UNREADABLE) for step in self.steps]
        names = dict.fromkeys(name for counts in found if isinstance(counts, dict) for name in counts)
        return [f"A reply's `{name}` cannot be read as a token count. The run is kept without it." for name in names]

    def say(self, role: str, content: Any, at: datetime | None = None) -> None:
        """A message that is neither the assistant's nor a tool's. Recalled text is nobody's, and is left out."""
        text, attachments = split_content(content)
        if is_wholly_marked(text) and not attachments:
            return
        self.note_time(at)
        if role in ("system", "developer") and self.task is None and not self.steps:
            self._metadata["system_prompt"] = "\n\n".join(filter(None, [self._metadata.get("system_prompt"), text]))
        elif role == "user" and self.task is None:
            self.task = text
            self._metadata |= without_empty(attachments=attachments, steps_before_task=len(self.steps) or None)
        else:
            self._waiting.append({"role": role, "content": content if attachments else text})

    def assistant(
        self, content: Any, thought: Any = None, at: datetime | None = None, **metadata: Any
    ) -> ReasoningStep:
        text, attachments = split_content(content)
        self.note_time(at)
        waiting, self._waiting = self._waiting, []
        user_message = "\n\n".join(split_content(turn["content"])[0] for turn in waiting if turn["role"] == "user")
        # `user_message` says it all unless there were several messages, other roles or attachments.
        plain = waiting == [{"role": "user", "content": user_message}] and user_message
        metadata = without_empty(
            user_message=user_message,
            preceding_messages=None if plain else waiting,
            content=text,
            attachments=attachments,
            **metadata,
        )
        step = ReasoningStep(thought=split_content(thought)[0] or None, metadata=metadata, created_at=self._time())
        self.steps.append(step)
        return step

    def call(self, name: Any, arguments: Any, call_id: Any = None, step: ReasoningStep | None = None) -> ToolCall:
        """It stays pending until a result comes."""
        step = step or self.steps[-1]
        try:
            parsed = storable(parse_arguments(arguments))
        except TooLargeError:  # They are kept as they came, which may be text.
            parsed = None
        call = ToolCall(
            tool_name=name,
            arguments=parsed or {},
            status=ToolCallStatus.PENDING,
            created_at=step.created_at,
            metadata=without_empty(call_id=call_id, raw_arguments=arguments if parsed is None else None),
        )
        step.tool_calls.append(call)
        return call

    def result(
        self,
        content: Any,
        call_id: Any = None,
        name: Any = None,
        at: datetime | None = None,
        status: ToolCallStatus | None = None,
    ) -> ToolCall | None:
        """Goes to the latest step's first open call that fits, since providers repeat their ids. Gives that call."""
        self.note_time(at)
        result = result_value(content)
        for step in reversed(self.steps):
            for call in step.tool_calls:
                given = call.metadata.get("call_id")
                fits = given == call_id if call_id and given else name in (None, call.tool_name)
                if fits and call.status == ToolCallStatus.PENDING:
                    end_call(call, result, status)
                    return call
        self._stray_results += 1
        self.observe(result)
        return None

    def observe(self, result: Any) -> None:
        """A result that belongs to no call."""
        if self.steps:
            self.steps[-1].metadata.setdefault("observations", []).append(result)
        else:
            self._waiting.append({"role": "tool", "content": result})

    def finish(self, id: UUID, metadata: dict[str, Any], **fields: Any) -> ReasoningTrace:
        if self._unknown_role and (self.task is None or not self.steps):  # It is likely the user's or the model's.
            raise InvalidInputError(
                f"A message has the role {quoted(self._unknown_role)}, which is not one that we know."
            )
        if self.task is None and not self._is_summarised:
            raise InvalidInputError("The conversation has no message with the role `user` to serve as its task.")
        for step in self.steps:
            loose = [clip(readable(result), 1000) for result in TurnData(step).loose_results]
            step.action = step.action or action_text(TurnData(step).content, step.tool_calls)
            step.observation = (
                step.observation or "\n".join(filter(None, [observation_text(step.tool_calls), *loose])) or None
            )
        replies = [reply for step in self.steps if (reply := TurnData(step).reply)]
        start = min(self._times, default=self.steps[0].created_at if self.steps else now())
        defaults: dict[str, Any] = {
            "session_id": DEFAULT_SESSION,
            "outcome": replies[-1] if replies else None,
            "started_at": start,
            "completed_at": max(self._times, default=start),
        }
        given = {name: value for name, value in fields.items() if value is not None}
        metadata = metadata | self._metadata | without_empty(closing_messages=self._waiting)
        if not self._times and "started_at" not in given:
            metadata[UNTIMED_KEY] = True
        trace = ReasoningTrace(task=self.task or "", steps=self.steps, metadata=metadata, **(defaults | given))
        set_ids(trace, id)
        return trace

    def note_time(self, at: datetime | None) -> None:
        if at is not None:
            self._times.append(at)

    def _time(self) -> datetime:
        return self._times[-1] if self._times else now()


def set_ids(trace: ReasoningTrace, id: UUID) -> None:
    """Gives the trace this id, and its steps and calls the ids that derive from it."""
    trace.id = id
    for number, step in enumerate(trace.steps, 1):
        set_step_ids(step, id, number)


def set_step_ids(step: ReasoningStep, trace_id: UUID, number: int) -> None:
    """Gives the step and its calls the ids that derive from their place."""
    step.id, step.trace_id, step.step_number = uuid5(trace_id, f"step {number}"), trace_id, number
    for position, call in enumerate(step.tool_calls):
        call.id, call.step_id = uuid5(step.id, f"call {position}"), step.id
