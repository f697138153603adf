"""One invocation of an agent's graph, as a run.

Other middleware may redact a reply or a result, on either side of ours. So the hooks note only times and errors, and
what was said is read from the graph's state at the next hook.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from ..._ingest.frameworks import Run, harmless
from ..._ingest.loop.shown import Additions
from ..._model.errors import describe
from ..._model.records import ToolCall
from . import _prompt


def plain(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    """What `dict(message)` gives, several times sooner."""
    return [vars(message) | (message.model_extra or {}) for message in messages]


class Invocation:
    """`history` is the graph's messages when the middleware first sees it."""

    def __init__(self, run: Run, history: Sequence[BaseMessage]) -> None:
        self.run = run
        asked = [message for message in history if _prompt.is_from_user(message)]
        run.note_ids(*(task.id for task in asked[-1:]), of_task=True)
        self._said_before = [message.text for message in asked[:-1]]
        self._additions = Additions([])
        self._model_error: BaseException | None = None
        #: The answer, if the run were to end now.
        self._answer: Any = None
        self._answering_call: ToolCall | None = None
        self._asked_at = time.perf_counter()
        #: How long the model took over a reply that is not a step yet.
        self._seconds_for_reply: float | None = None
        self._is_structure_refused = False
        #: The ids of the messages that the graph held at the latest model call, which have all been read.
        self._read_ids = {message.id for message in history}
        #: What nodes have written since. A graph that raises gives no state, so this is all that is known of it.
        self._written: list[BaseMessage] = []
        self._reading = threading.Lock()  # A reply's tools start at once, on several threads.

    @harmless
    def node_ended(self, update: Any) -> None:
        for each in update if isinstance(update, list) else [update]:
            self._written += _messages_in(each.update if isinstance(each, Command) else each)

    @harmless
    def before_model(self, request: ModelRequest[Any]) -> None:
        self._additions = self.run.additions(map(_prompt.entry_of, request.messages))
        self._read(request.state)
        self._read_ids, self._written = {message.id for message in _messages_in(request.state)}, []

    @harmless
    async def prepare(self, request: ModelRequest[Any]) -> None:
        await self.run.prepare(self._additions, self._said_before, request.system_prompt)
        self.run.store_as_it_goes()

    @harmless
    def with_memory(self, request: ModelRequest[Any]) -> ModelRequest[Any] | None:
        """The request with the recalled text and the notes. They reach the model, and not the graph's messages."""
        self.run.add_news(self._additions)
        texts = self._additions.texts
        return request.override(messages=_prompt.with_texts(request.messages, texts)) if texts else request

    @harmless
    def second_try(self, request: ModelRequest[Any], error: Exception) -> ModelRequest[Any] | None:
        """For a history that has kept signed thinking and lost the record of what was shown ahead of it."""
        messages = self.run.shows_anything and _prompt.without_earlier_thinking(request.messages, describe(error))
        return request.override(messages=messages) if messages else None

    @contextmanager
    def asking_model(self) -> Iterator[None]:
        self._asked_at, self._model_error, self._seconds_for_reply = time.perf_counter(), None, None
        self._answer = self._answering_call = None
        try:
            with self.run.active():
                yield
        except Exception as error:
            self._model_error = error
            raise

    @harmless
    def replied(self, response: ModelResponse[Any]) -> ModelResponse[Any] | None:
        """The response, with the record of what was added ahead of it."""
        self._seconds_for_reply = time.perf_counter() - self._asked_at
        self._answer, messages = response.structured_response, list(response.result)
        self._is_structure_refused = self._answer is None and any(isinstance(each, ToolMessage) for each in messages)
        for position, reply in enumerate(messages):
            if isinstance(reply, AIMessage):
                details = reply.response_metadata
                reason = details.get("finish_reason") or details.get("stop_reason")
                self.run.finish_reason = reason or (details.get("incomplete_details") or {}).get("reason")
                self.run.replied(self._additions, _prompt.entry_of(reply))
                if self._additions.record:
                    messages[position] = _prompt.with_record(reply, self._additions.record)
        return replace(response, result=messages)

    @contextmanager
    def calling_tool(self, request: ToolCallRequest) -> Iterator[None]:
        call = self._start_call(request)
        try:
            with self.run.active():
                yield
        except GraphBubbleUp:  # It waits for a person, or hands over to another agent.
            raise
        except Exception as error:
            if call:
                self.run.steps.hold_call(call, error=describe(error))
            raise
        if call:
            self.run.steps.hold_call(call)
            if request.tool and request.tool.return_direct:
                self._answering_call = call

    @harmless
    async def finish(self, state: Any) -> None:
        """The graph's last message goes before what the model said, which other middleware may have changed."""
        self._read(state)
        for last in _messages_in(state)[-1:]:
            if isinstance(last, AIMessage) and not last.tool_calls and isinstance(self._answer, str | None):
                self._answer = last.text
                self.run.note_ids(last.id)
        if isinstance(state, dict) and not isinstance(self._answer, str | None):
            self._answer = state.get("structured_response") or self._answer
        await self.run.finish(self._answer)

    @harmless
    async def fail(self, error: BaseException) -> None:
        self._read(None)
        if isinstance(error, GraphBubbleUp):
            await self.run.finish(None)
        elif isinstance(error, GeneratorExit) and self._answer is not None:  # The reader left once it had the answer.
            await self.run.finish(self._answer)
        else:
            await self.run.fail(error, in_model_call=error is self._model_error)

    @harmless
    def _start_call(self, request: ToolCallRequest) -> ToolCall | None:
        with self._reading:
            if self._seconds_for_reply is not None:
                self._read_reply(self._new_messages(request.state))
            asked = request.tool_call
            return self.run.steps.start_call(asked["id"], asked["name"], asked["args"])

    @harmless
    def _read(self, state: Any) -> None:
        messages, steps = self._new_messages(state), self.run.steps
        self._read_reply(messages)
        steps.add_results(plain([message for message in messages if isinstance(message, ToolMessage)]))
        steps.end_held_calls()
        if self._answering_call:
            self._answer = self._answering_call.result

    def _read_reply(self, messages: list[BaseMessage]) -> None:
        reply, steps = next((each for each in messages if isinstance(each, AIMessage)), None), self.run.steps
        if reply is None or self._seconds_for_reply is None:
            return
        seconds, self._seconds_for_reply = self._seconds_for_reply, None
        steps.add_reply(plain([reply]), seconds)
        self.run.note_ids(reply.id)
        if self._answer is None and not reply.tool_calls:
            self._answer = reply.text
        for refusal in messages if self._is_structure_refused else []:
            if isinstance(refusal, ToolMessage) and (call := steps.pending_call(refusal.tool_call_id)):
                steps.hold_call(call, error=refusal.text)

    def _new_messages(self, state: Any) -> list[BaseMessage]:
        """Since the latest model call, each in its latest form. Those that a summary has replaced come last."""
        held = {message.id or id(message): message for message in _messages_in(state)}
        written = {message.id or id(message): message for message in list(self._written)}
        return [message for key, message in (held | written | held).items() if key not in self._read_ids]


def _messages_in(state: Any) -> list[BaseMessage]:
    messages = state.get("messages") if isinstance(state, dict) else None
    return [each for each in messages if isinstance(each, BaseMessage)] if isinstance(messages, list) else []
