"""A span in common form, at its place in the tree. Content is parsed only when it is asked for."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

from ..._model.turns import json_or_text
from .._fields import split_content
from .._messages import Message, Result, usage_in
from .._messages.usage import token_usage
from . import payloads
from .dialects import facts_of, kind_of
from .errors import raised_in
from .span import Facts, Span, first, text_of

_CONTENT_FACTS = ("input", "output", "prompt", "reply", "history")


class Operation:
    """One thing that a program did: it ran an agent, called a model or a tool, or did something around those."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.kind = kind_of(span.attributes)
        self.raised = raised_in(span)
        self.start = span.start
        self.end = max(span.start, span.end or 0)
        self.parent: Operation | None = None
        self.children: list[Operation] = []
        #: The nearest ancestor that has a kind, and the operations for which this is that ancestor.
        self.whole: Operation | None = None
        self.parts: list[Operation] = []
        #: The tool or check that this ran inside. None for the run's own agent.
        self.caller: Operation | None = None
        #: A digest of the user that it names, or else of the only one that its parts name.
        self.user: str | None = None
        #: Other reports of the same call.
        self.twins: list[Operation] = []

    @cached_property
    def facts(self) -> Facts:
        return facts_of(self.span, self.kind)

    @cached_property
    def source(self) -> Hashable:
        """Tells instrumentors apart. A file may not name them, but each writes attributes of its own."""
        return self.span.scope, frozenset(".".join(key.split(".", 2)[:2]) for key in self.span.attributes)

    @property
    def error(self) -> str | None:
        return self.raised.text if self.raised and self.raised.is_failure else None

    @property
    def is_paused(self) -> bool:
        return self.raised is not None and self.raised.is_pause

    @property
    def is_cut(self) -> bool:
        return any(payloads.is_cut(getattr(self.facts, name)) for name in _CONTENT_FACTS)

    @cached_property
    def input(self) -> Any:
        return payloads.decoded(self.facts.input)

    @cached_property
    def output(self) -> Any:
        return payloads.decoded(self.facts.output)

    # An agent or a chain.

    @cached_property
    def task(self) -> str | None:
        """What it says that it was asked. The end of a conversation is the first thing to be cut."""
        if self.facts.input is not None:
            # OpenInference restates only a chain's first message, so its `prompt` is no use here.
            return None if payloads.is_cut(self.facts.input) else payloads.task_in(self.input)
        if payloads.is_cut(self.facts.prompt):
            return None
        return payloads.last_user_text(payloads.messages_in(payloads.decoded(self.facts.prompt)))

    @cached_property
    def answer(self) -> Any:
        """What it says that it answered."""
        given = self.facts.reply if self.facts.output is None else self.facts.output
        return None if payloads.is_cut(given) else payloads.answer_in(payloads.decoded(given))

    @cached_property
    def messages_at_end(self) -> list[Message]:
        given = (self.facts.history, self.facts.output, self.facts.reply)
        return next(filter(None, (payloads.messages_in(payloads.decoded(value)) for value in given)), [])

    # A model call.

    @cached_property
    def prompt(self) -> list[Message]:
        """The request itself is the better source: the instrumentor's restatement drops results' error flags."""
        restated = payloads.decoded(self.facts.prompt)
        readings = [payloads.messages_in(self.input), payloads.messages_in(restated)]
        if best := max(readings, key=_questions_and_results):
            return best
        if self.twins:
            return self.twins[0].prompt
        request = first(self.input, "prompts") if isinstance(self.input, dict) else None
        text = payloads.task_in(restated or self.input) or split_content(request)[0]
        return [Message("user", text)] if text else []

    @cached_property
    def system_prompt(self) -> str:
        given = self.facts.instructions
        for request in (self.input, self.output):  # A Responses request has them, and so has its response.
            if given is None and isinstance(request, dict):
                given = first(request, "system", "instructions")
        if isinstance(parts := json_or_text(given), list):
            return "\n".join(text_of(first(part, "content", "text") or "") for part in parts if isinstance(part, dict))
        if isinstance(given, str):
            return given
        restated = payloads.messages_in(payloads.decoded(self.facts.prompt))
        of_twins = (twin.system_prompt for twin in self.twins)
        return _system_text(self.prompt) or _system_text(restated) or next(filter(None, of_twins), "")

    @cached_property
    def reply(self) -> Message:
        restated = payloads.decoded(self.facts.reply)
        readings = [_as_one(payloads.messages_in(value)) for value in (restated, self.output)]
        readings += [twin.reply for twin in self.twins]
        best = max(readings, key=lambda reply: (len(reply.calls), bool(reply.text)))
        best.thought = next((reply.thought for reply in readings if reply.thought), "")
        best.usage = next((reply.usage for reply in readings if reply.usage), usage_in(self.output))
        if not best.text and not best.calls:
            # Text is the reply itself, and so is an object with no messages in it: the model's structured output.
            given = self.facts.reply if isinstance(restated, str) else self.facts.output
            if given not in (None, "null") and not payloads.is_cut(given) and not _is_envelope(self.output):
                best.text = text_of(given)
        return best

    @property
    def has_reply(self) -> bool:
        return bool(self.reply.text or self.reply.calls or self.reply.thought)

    @cached_property
    def usage(self) -> dict[str, int]:
        """Its own counts, with whatever another report of the call, or the response itself, adds to them."""
        facts = self.facts
        own = token_usage(
            _count(facts.prompt_tokens),
            _count(facts.completion_tokens),
            cached=_count(facts.cached_tokens),
            reasoning=_count(facts.reasoning_tokens),
        )
        return self.reply.usage | next((twin.usage for twin in self.twins if twin.usage), {}) | own

    def absorb(self, twin: "Operation") -> None:
        """Takes whatever this report of a call lacks from another report of it."""
        self.twins.append(twin)
        self.raised = self.raised or twin.raised
        for name in ("prompt", "reply", "usage", "result"):
            self.__dict__.pop(name, None)

    # A tool call.

    @property
    def tool_name(self) -> str:
        return str(self.facts.tool or self.span.name.removeprefix("execute_tool ") or "unknown")

    @cached_property
    def arguments(self) -> dict[str, Any] | None:
        """None if the span holds a bare value in their place."""
        return payloads.arguments_in(self.facts.input, self.facts.parameters)

    @cached_property
    def result(self) -> Result:
        if self.facts.output is None and self.twins:
            return self.twins[0].result
        return payloads.result_in(self.facts.output)

    @property
    def call_id(self) -> str | None:
        given = self.facts.call_id or self.result.call_id
        return None if given is None else text_of(given)


def _questions_and_results(messages: list[Message]) -> tuple[int, bool]:
    count = sum(len(message.results) + (message.role == "user" and bool(message.text)) for message in messages)
    return count, bool(messages)


def _system_text(messages: list[Message]) -> str:
    return "\n\n".join(message.text for message in messages if message.role in ("system", "developer"))


def _as_one(messages: list[Message]) -> Message:
    reply = Message("assistant")
    for message in messages:
        if message.role == "assistant":
            reply.extend(message)
        else:
            reply.results += message.results
    return reply


def _is_envelope(output: Any) -> bool:
    """True for a provider's response, even one with nothing in it."""
    keys = {"choices", "candidates", "generations", "object", "role", "usage"}
    return bool(payloads.messages_in(output)) or (isinstance(output, dict) and bool(output.keys() & keys))


def _count(value: Any) -> int | None:
    """Some exporters send counts as text."""
    number = json_or_text(value)
    return int(number) if isinstance(number, int | float) and 0 <= number < 2**63 else None
