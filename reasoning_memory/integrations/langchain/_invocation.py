"""One invocation of an agent's graph, as a run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from ..._ingest.frameworks import Run
from ..._model.errors import describe
from ..._model.records import ToolCall, ToolCallStatus


def plain(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    return [dict(message) for message in messages]


def task_position(messages: Sequence[BaseMessage]) -> int | None:
    return next((n for n in reversed(range(len(messages))) if isinstance(messages[n], HumanMessage)), None)


class Invocation:
    """`history` is the graph's messages when the middleware first sees it."""

    def __init__(self, run: Run, history: Sequence[BaseMessage]) -> None:
        self.run = run
        asked = [message for message in history if isinstance(message, HumanMessage)]
        self._said_before = [message.text for message in asked[:-1]]
        self._task_id = asked[-1].id if asked else None
        self._model_error: BaseException | None = None
        #: The answer, if the run were to end now.
        self._answer: Any = None
        self._asked_at = time.perf_counter()
        # A resumed call that failed without having run was rejected by a person, which is no pitfall of its tool.
        for call in run.steps.latest_calls:
            if call.status == ToolCallStatus.ERROR and str(call.error).startswith("User rejected"):
                call.status = ToolCallStatus.CANCELLED

    async def prepare(self, request: ModelRequest[Any]) -> None:
        await self.run.prepare(self._said_before, request.system_prompt)

    def take_results(self, messages: Sequence[BaseMessage]) -> None:
        """For the calls that other middleware has answered, and those whose arguments could not be parsed."""
        steps = self.run.steps
        for message in reversed(messages):
            if isinstance(message, AIMessage) or not steps.pending_calls:
                break
            steps.add_results(plain([message]))

    def with_memory(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """The request with the recalled text and the notes. They reach the model, and not the graph's state."""
        messages: list[AnyMessage] = list(request.messages)
        call_ids = [message.tool_call_id if isinstance(message, ToolMessage) else None for message in messages]
        for position, note in self.run.notes_for(call_ids).items():
            told = messages[position].content
            content = f"{told}\n\n{note}" if isinstance(told, str) else [*told, {"type": "text", "text": note}]
            messages[position] = messages[position].model_copy(update={"content": content})
        if self.run.recalled:
            task = next((n for n, message in enumerate(messages) if message.id == self._task_id), None)
            messages.insert((task_position(messages) or 0) if task is None else task, HumanMessage(self.run.recalled))
        return request.override(messages=messages)

    @contextmanager
    def asking_model(self) -> Iterator[None]:
        self._asked_at, self._answer, self._model_error = time.perf_counter(), None, None
        try:
            with self.run.active():
                yield
        except Exception as error:
            self._model_error = error
            raise

    def replied(self, response: ModelResponse[Any]) -> None:
        self.run.steps.add_reply(plain(response.result), time.perf_counter() - self._asked_at)
        for reply in response.result:
            if isinstance(reply, AIMessage):
                details = reply.response_metadata
                reason = details.get("finish_reason") or details.get("stop_reason")
                self.run.finish_reason = reason or (details.get("incomplete_details") or {}).get("reason")
                self._answer = response.structured_response if reply.tool_calls else reply.text
        if response.structured_response is not None:
            self._answer = response.structured_response
        elif any(isinstance(message, ToolMessage) for message in response.result):  # The structure was refused.
            for call in self.run.steps.latest_calls:
                if call.status != ToolCallStatus.PENDING:
                    self.run.steps.end_call(call, call.result, ToolCallStatus.ERROR)

    @contextmanager
    def calling_tool(self, request: ToolCallRequest) -> Iterator[ToolCall]:
        asked, steps = request.tool_call, self.run.steps
        call = steps.start_call(asked["id"], asked["name"], asked["args"])
        try:
            with self.run.active():
                yield call
        except GraphBubbleUp:  # It waits for a person, or hands over to another agent.
            raise
        except Exception as error:
            steps.end_call(call, None, ToolCallStatus.ERROR, describe(error))
            raise
        if request.tool and request.tool.return_direct:
            self._answer = call.result

    def tool_ended(self, call: ToolCall, result: ToolMessage | Command[Any]) -> None:
        if isinstance(result, ToolMessage):
            self.run.steps.end_call(call, result.content, ToolCallStatus.ERROR if result.status == "error" else None)
        elif isinstance(result, Command) and isinstance(result.update, dict):
            updates = result.update.get("messages")
            if isinstance(updates, list):
                self.run.steps.add_results(plain([each for each in updates if isinstance(each, ToolMessage)]))

    async def finish(self, state: Any) -> None:
        """The graph's last message goes before what the model said, which other middleware may have changed."""
        messages = state.get("messages", []) if isinstance(state, dict) else []
        last = messages[-1] if messages else None
        is_reply = isinstance(last, AIMessage) and not last.tool_calls
        self.take_results(messages[:-1] if is_reply else messages)
        if isinstance(last, AIMessage) and is_reply and (self._answer is None or isinstance(self._answer, str)):
            self._answer = last.text
        await self.run.finish(self._answer)

    async def fail(self, error: BaseException) -> None:
        if isinstance(error, GraphBubbleUp):
            await self.run.finish(None)
        elif isinstance(error, GeneratorExit) and self._answer is not None:  # The reader left once it had the answer.
            await self.run.finish(self._answer)
        else:
            await self.run.fail(error, in_model_call=error is self._model_error)
