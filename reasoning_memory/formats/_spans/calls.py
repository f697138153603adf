"""Brings each tool's span, and each result in a later message, to the call that asked for it."""

import json
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from ..._model.marker import without_marked
from ..._model.records import ReasoningStep, ToolCall, ToolCallStatus
from ..._model.turns import json_or_text
from ..._model.values import as_text, fields_within_limit, within_limit
from .._messages import Message, Result
from .._results import end_call
from .operation import Operation
from .span import time_of

_RETRY_ADVICE = "Fix the errors and try again."


class WaitingCalls:
    """The calls that models have asked for and no span has run yet. The latest step's come first, in their order."""

    def __init__(self) -> None:
        self._stacks: defaultdict[Hashable, list[ToolCall]] = defaultdict(list)
        self._latest: dict[Operation | None, list[ToolCall]] = {}
        self._taken: set[int] = set()

    def add(self, calls: list[ToolCall], caller: Operation | None) -> None:
        self._latest[caller] = list(calls)
        for call in reversed(calls):
            name = call.tool_name
            self._stacks["id", name, call.metadata.get("call_id")].append(call)
            self._stacks["arguments", caller, name, _fingerprint(call.arguments)].append(call)
            self._stacks["name", caller, name].append(call)

    def take(self, tool: Operation) -> ToolCall | None:
        arguments = _fingerprint(tool.facts.input if tool.arguments is None else tool.arguments)
        return (
            self.take_by_id(tool)
            or self._pop(("arguments", tool.caller, tool.tool_name, arguments))
            or self._pop(("name", tool.caller, tool.tool_name))
            or (self._take_handoff(tool) if tool.facts.is_handoff else None)
        )

    def take_by_id(self, tool: Operation) -> ToolCall | None:
        return self._pop(("id", tool.tool_name, tool.call_id)) if tool.call_id else None

    def _take_handoff(self, tool: Operation) -> ToolCall | None:
        """A handoff's span is named for the agent, and not for the tool that the model called."""
        calls = [call for call in self._latest.get(tool.caller, []) if id(call) not in self._taken]
        call = next((call for call in calls if call.tool_name.startswith("transfer_to_")), next(iter(calls), None))
        if call:
            self._taken.add(id(call))
        return call

    def _pop(self, key: Hashable) -> ToolCall | None:
        stack = self._stacks.get(key, [])
        while stack:
            if id(call := stack.pop()) not in self._taken:
                self._taken.add(id(call))
                return call
        return None


class LackingResults:
    """The calls with no result yet. Providers repeat their ids, so a result goes to the latest call that fits."""

    def __init__(self) -> None:
        #: For each id: the latest step's calls that have it, in their order.
        self._by_id: dict[str, list[ToolCall]] = {}
        self._latest: list[ToolCall] = []

    def __bool__(self) -> bool:
        return bool(self._by_id or self._latest)

    def add(self, steps: list[ReasoningStep]) -> None:
        calls = [call for step in steps for call in step.tool_calls]
        by_id = defaultdict(list)
        for call in calls:
            if call_id := call.metadata.get("call_id"):
                by_id[call_id].append(call)
        for call_id, alike in by_id.items():
            if any(call.result is None for call in alike):
                self._by_id[call_id] = alike
            else:
                self._by_id.pop(call_id, None)
        self._latest = calls if any(call.result is None for call in calls) else []

    def fill_from(self, messages: list[Message]) -> None:
        asked_later: set[str] = set()  # A result that comes before a call with its id is an earlier call's.
        results: defaultdict[str, list[Result]] = defaultdict(list)
        for message in reversed(messages):
            for result in reversed(message.results):
                if (call_id := as_text(result.call_id)) in self._by_id and call_id not in asked_later:
                    results[call_id].append(result)
            asked_later.update(as_text(call.id) for call in message.calls)
        for call_id, latest_first in results.items():
            alike = self._by_id[call_id]
            for waiting, result in zip(alike, reversed(latest_first[: len(alike)]), strict=False):
                if waiting.result is None:
                    _end_with_message(waiting, result)
            if len(latest_first) >= len(alike):
                del self._by_id[call_id]
        # Results without ids follow the latest reply, in the order of its calls.
        replies = [number for number, message in enumerate(messages) if message.calls]
        for result in (result for message in messages[replies[-1] if replies else 0 :] for result in message.results):
            fitting = (call for call in self._latest if result.name in (None, call.tool_name))
            if (call := next(fitting, None)) and not (result.call_id and call.metadata.get("call_id")):
                self._latest = [other for other in self._latest if other is not call]
                if call.result is None:
                    _end_with_message(call, result)


def end_with_span(call: ToolCall, tool: Operation) -> None:
    if not call.arguments and not tool.facts.is_handoff:
        named = {"input": json_or_text(tool.facts.input)} if tool.arguments is None else tool.arguments
        call.arguments = without_marked(fields_within_limit(named))
    call.created_at = time_of(tool.start)
    call.metadata["span_id"] = tool.span.id
    if tool.span.end is None or tool.is_paused:
        return
    end_call(call, _value_of(tool.result.content), ToolCallStatus.ERROR if tool.error else tool.result.status)
    call.error = tool.error or call.error
    call.duration_ms = round((tool.end - tool.start) / 10**6)


def _end_with_message(call: ToolCall, result: Result) -> None:
    value = _value_of(result.content)
    if call.error:
        call.result = value
    else:
        end_call(call, value, ToolCallStatus.ERROR if _is_retry_prompt(value) else result.status)


def _value_of(content: Any) -> Any:
    parsed = json_or_text(content)
    return without_marked(within_limit(parsed if isinstance(parsed, dict | list) else content))


def _is_retry_prompt(value: Any) -> bool:
    """On its spans, pydantic-ai tells the model of bad arguments as if that were the tool's result."""
    match value:
        case [{"type": _, "loc": _, "msg": _}, *_]:
            return True
    return isinstance(value, str) and value.endswith(_RETRY_ADVICE)


def _fingerprint(arguments: Any) -> str:
    """Equal for equal arguments, and for a single argument and its bare value."""
    if isinstance(arguments, dict) and len(arguments) == 1:
        (arguments,) = arguments.values()
    return arguments if isinstance(arguments, str) else json.dumps(within_limit(arguments), sort_keys=True)
