"""A run's steps: one for each model call, with the tool calls that it asked for."""

from typing import Any

from ..._model.marker import without_marked
from ..._model.records import ReasoningStep, ToolCall
from ..._model.turns import parse_arguments
from ..._model.values import as_text, fields_within_limit, within_limit
from .._messages import Message
from .._transcript import Transcript
from .calls import LackingResults, WaitingCalls, end_with_span
from .operation import Operation
from .runs import FoundRun
from .span import time_of


class Steps:
    """Adds a run's steps to a transcript."""

    def __init__(self, run: FoundRun, transcript: Transcript) -> None:
        self._run, self._transcript = run, transcript
        self.of_model: dict[Operation, ReasoningStep] = {}
        self._agents: dict[Operation, str | None] = {}
        self._waiting = WaitingCalls()
        self._latest_step: dict[Operation | None, ReasoningStep] = {}
        #: The calls that ran with a bare value for their arguments, and that no model of this run asked for.
        self._without_arguments: dict[str, ToolCall] = {}

    def add_all(self) -> None:
        if not self._run.of_kind("model", "tool"):
            self._add_from_history()
            return
        early = []
        # A call that took no time on a coarse clock goes before the model call that starts in the same tick.
        operations = [*self._run.of_kind("model", "tool"), *self._plain_functions()]
        for operation in sorted(operations, key=lambda call: (call.start, call.end)):
            if operation.kind == "model":
                self._add_step(operation)
            elif call := self._waiting.take(operation):
                operation.kind = "tool"
                end_with_span(call, operation)
            elif operation.kind != "tool":
                continue
            elif operation.call_id:
                early.append((operation, self._step_before(operation)))
            else:
                self._add_unasked(operation, self._step_before(operation))
        for tool, step in early:  # Two clocks may disagree, but an id leaves no doubt.
            if call := self._waiting.take_by_id(tool):
                end_with_span(call, tool)
            else:
                self._add_unasked(tool, step)
        self._transcript.steps.sort(key=lambda step: step.created_at)
        self._take_from_messages()

    def agent_of(self, operation: Operation) -> str | None:
        """The name of the agent that did this."""
        unnamed = []
        outer: Operation | None = operation
        while outer is not None and outer not in self._agents:
            unnamed.append(outer)
            outer = outer.parent
        name = self._agents[outer] if outer else None
        for inner in reversed(unnamed):
            name = self._agents[inner] = _agent_name(inner, name, self._agents.get(inner.caller or inner))
        return name

    def _plain_functions(self) -> list[Operation]:
        """Tracing tools' decorators make a chain of any function. One is a tool if a model called it by its name."""
        tool_names = {tool.tool_name for tool in self._run.of_kind("tool")}
        return [chain for chain in self._run.of_kind("chain") if not chain.parts and chain.tool_name not in tool_names]

    def _add_from_history(self) -> None:
        """A run whose calls have no spans may still end with its conversation, of which the last turn is its own."""
        messages = self._run.tops[0].messages_at_end
        questions = [number for number, message in enumerate(messages) if message.role == "user" and message.text]
        self._transcript.note_time(time_of(self._run.tops[0].start))
        for message in messages[questions[-1] + 1 if questions else 0 :]:
            if message.role == "assistant":
                self._transcript.assistant(message.text, message.thought, usage=message.usage)
                for call in message.calls:
                    self._transcript.call(call.name, _within_limits(call.arguments), call.id)
            for result in message.results:
                self._transcript.result(within_limit(result.content), result.call_id, result.name, None, result.status)

    def _add_step(self, model: Operation) -> None:
        step = self.of_model[model] = self._new_step(
            model, model.reply, usage=model.usage, duration_ms=(model.end - model.start) // 10**6, error=model.error
        )
        step.observation = model.error and f"Error: {model.error}"
        for call in model.reply.calls:
            arguments = _within_limits(call.arguments)
            self._transcript.call(str(call.name or "unknown"), arguments, call.id and as_text(call.id), step)
        self._waiting.add(step.tool_calls, model.caller)
        self._latest_step[model.caller] = step

    def _new_step(self, operation: Operation, reply: Message, **metadata: Any) -> ReasoningStep:
        return self._transcript.assistant(
            within_limit(reply.text),
            within_limit(reply.thought),
            time_of(operation.start),
            agent=self.agent_of(operation),
            called_by=operation.caller and operation.caller.tool_name,
            span_id=operation.span.id,
            **metadata,
        )

    def _step_before(self, tool: Operation) -> ReasoningStep | None:
        return self._latest_step.get(tool.caller) or self._latest_step.get(None)

    def _add_unasked(self, tool: Operation, step: ReasoningStep | None) -> None:
        """For a tool that ran from code that the model wrote, or ahead of any model call, as a resumed run's does."""
        step = step or self._new_step(tool, Message("assistant"))
        call = self._transcript.call(tool.tool_name, None, tool.call_id, step)
        end_with_span(call, tool)
        if tool.call_id and not tool.arguments:
            self._without_arguments[tool.call_id] = call

    def _take_from_messages(self) -> None:
        """What a tool's span lacks, or all of it where tools have no spans, still shows in the messages that follow."""
        lacking = LackingResults()
        timeline = [(model.start, model) for model in self.of_model]
        timeline += [(holder.end, holder) for holder in self._run.of_kind("agent", "chain", "stage")]
        asked = {step.metadata["span_id"] for step in self.of_model.values()}
        lacking.add([step for step in self._transcript.steps if step.metadata["span_id"] not in asked])
        for _, operation in sorted(timeline, key=lambda entry: entry[0]):
            if lacking or self._without_arguments:
                messages = operation.prompt if operation.kind == "model" else operation.messages_at_end
                lacking.fill_from(messages)
                self._take_arguments(messages)
            if operation.kind == "model":
                lacking.add([self.of_model[operation]])
                lacking.fill_from([operation.reply])  # A provider's own tools answer in place.

    def _take_arguments(self, messages: list[Message]) -> None:
        for asked in (call for message in reversed(messages) for call in message.calls):
            if call := self._without_arguments.pop(as_text(asked.id), None):
                call.arguments = parse_arguments(_within_limits(asked.arguments)) or call.arguments


def _within_limits(arguments: Any) -> Any:
    """Only the arguments that are too large are cut, and the others keep their names. Recalled text goes."""
    named = parse_arguments(arguments)
    return without_marked(within_limit(arguments) if named is None else fields_within_limit(named))


def _agent_name(operation: Operation, inherited: str | None, callers_agent: str | None) -> str | None:
    stated = operation.facts.agent if operation.kind else None
    if operation.kind == "agent":
        return str(stated or operation.span.name.removeprefix("invoke_agent "))
    if operation.caller and stated in (None, callers_agent):
        # A sub-agent with no name of its own may repeat its parent's. It goes by its tool's instead.
        return operation.caller.tool_name if operation.whole is operation.caller else inherited
    return inherited if stated is None else str(stated)
