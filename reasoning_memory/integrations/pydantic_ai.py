"""Recording and recall for pydantic-ai. Needs the `pydantic-ai` extra."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from .._ingest.frameworks import Integration, Run, needing_extra
from .._model.errors import describe
from .._model.records import ToolCallStatus

with needing_extra("pydantic-ai"):
    from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext, ToolDefinition, exceptions
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import (
        ModelMessage,
        ModelMessagesTypeAdapter,
        ModelRequest,
        ModelResponse,
        ToolCallPart,
        ToolReturn,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import ModelRequestContext

__all__ = ["ReasoningCapability"]


class ReasoningCapability(Integration[RunContext[Any]], AbstractCapability[Any]):
    """Records each run of a pydantic-ai agent, and tells it what earlier runs learned.

        agent = Agent(model, tools=tools, capabilities=[ReasoningCapability("runs.db")])

    The session is the run's `conversation_id`. The user is its `user_id`, unless `user_identifier` names one: a
    function there gets the `RunContext`.
    """

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        """Gives the hooks of one run. pydantic-ai calls this."""
        return _OneRun(self)


class _OneRun(AbstractCapability[Any]):
    _run: Run

    def __init__(self, capability: ReasoningCapability) -> None:
        self._capability = capability
        self._asked_at = time.perf_counter()

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[AgentRunResult[Any]]]
    ) -> AgentRunResult[Any]:
        self._run = run = self._capability._begin_run(
            ctx,
            _plain(_opening(ctx)),
            agent=ctx.agent.name if ctx.agent else None,
            session=ctx.conversation_id,
            frameworks_user=ctx.user_id,
        )
        try:
            with run.active():
                result = await handler()
        except BaseException as error:
            self._take_results(ctx.messages)
            await run.fail(error, in_model_call=isinstance(error, exceptions.ModelAPIError))
            raise
        self._take_results(result.all_messages())
        await run.finish(None if isinstance(result.output, DeferredToolRequests) else result.output)
        return result

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """What this hook changes goes to the model, and not into the history."""
        run, messages = self._run, request_context.messages
        self._take_results(ctx.messages)
        if run.has_questions:
            await run.prepare([_text(part) for part in _prompts(ctx.messages)[:-1]], _system_prompt(ctx.messages))
        self._asked_at = time.perf_counter()
        request_context.messages = _with_recalled(_with_notes(messages, run), run)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._run.steps.add_reply(_plain([response]), time.perf_counter() - self._asked_at)
        self._run.finish_reason = response.finish_reason
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        steps = self._run.steps
        recorded = steps.start_call(call.tool_call_id, call.tool_name, call.args)
        try:
            result = await handler(args)
        except (exceptions.ApprovalRequired, exceptions.CallDeferred, exceptions.SkipToolExecution):
            raise  # Its result comes later, in a message.
        except (exceptions.ModelRetry, exceptions.ToolRetryError, exceptions.ToolFailedError) as error:
            steps.end_call(recorded, str(error), ToolCallStatus.ERROR)
            raise
        except Exception as error:
            cause = error.__cause__ if isinstance(error, exceptions.ToolRetriesExceeded) else None
            steps.end_call(recorded, None, ToolCallStatus.ERROR, str(cause) if cause else describe(error))
            raise
        steps.end_call(recorded, result.return_value if isinstance(result, ToolReturn) else result)
        return result

    def _take_results(self, messages: Sequence[ModelMessage]) -> None:
        """For the calls that no tool ran for: those with bad arguments, those denied, and a structured answer."""
        steps = self._run.steps
        for message in reversed(messages):
            if isinstance(message, ModelResponse) or not steps.pending_calls:
                break
            steps.add_results(_plain([message]))


def _plain(messages: Sequence[ModelMessage]) -> list[dict[str, Any]]:
    plain: list[dict[str, Any]] = ModelMessagesTypeAdapter.dump_python(list(messages), mode="json", fallback=repr)
    return plain


def _prompts(messages: Sequence[ModelMessage]) -> list[UserPromptPart]:
    """What the user said. A prompt beside a tool's result is that tool's, unless it begins another run."""
    prompts, run_id = [], None
    for message in messages:
        if isinstance(message, ModelRequest):
            if message.run_id != run_id or not any(isinstance(part, ToolReturnPart) for part in message.parts):
                prompts += [part for part in message.parts if isinstance(part, UserPromptPart)]
            run_id = message.run_id
    return prompts


def _opening(ctx: RunContext[Any]) -> list[ModelMessage]:
    if ctx.prompt is not None:
        return [ModelRequest([UserPromptPart(ctx.prompt)])]
    if prompts := _prompts(ctx.messages):
        return [ModelRequest([prompts[-1]]), *ctx.messages[_position_of(prompts[-1], ctx.messages) + 1 :]]
    return []


def _position_of(prompt: UserPromptPart, messages: Sequence[ModelMessage]) -> int:
    return next(number for number, message in enumerate(messages) if any(part is prompt for part in message.parts))


def _text(prompt: UserPromptPart) -> str:
    pieces = [prompt.content] if isinstance(prompt.content, str) else prompt.content
    return "\n".join(piece for piece in pieces if isinstance(piece, str))


def _system_prompt(messages: Sequence[ModelMessage]) -> str:
    requests = [message for message in messages if isinstance(message, ModelRequest)]
    texts = [part.content for request in requests[:1] for part in request.parts if part.part_kind == "system-prompt"]
    return "\n\n".join(filter(None, [*texts, *(request.instructions for request in requests[-1:])]))


def _with_recalled(messages: list[ModelMessage], run: Run) -> list[ModelMessage]:
    if not run.recalled:
        return messages
    recalled, prompts = UserPromptPart(run.recalled), _prompts(messages)
    if not prompts:
        return [ModelRequest([recalled]), *messages]
    task = next((part for part in reversed(prompts) if _text(part) == run.steps.task), prompts[-1])
    position = _position_of(task, messages)
    parts: list[Any] = list(messages[position].parts)
    parts.insert(next(number for number, part in enumerate(parts) if part is task), recalled)
    return [*messages[:position], _changed(messages[position], parts=parts), *messages[position + 1 :]]


def _with_notes(messages: list[ModelMessage], run: Run) -> list[ModelMessage]:
    results = [
        (number, place, part)
        for number, message in enumerate(messages)
        for place, part in enumerate(message.parts)
        if isinstance(part, ToolReturnPart)
    ]
    messages = list(messages)
    for position, note in run.notes_for([part.tool_call_id for _, _, part in results]).items():
        number, place, part = results[position]
        parts: list[Any] = list(messages[number].parts)
        parts[place] = _changed(part, content=f"{part.model_response_str(wrap_if_error=False)}\n\n{note}")
        messages[number] = _changed(messages[number], parts=parts)
    return messages


def _changed(original: Any, **fields: Any) -> Any:
    """A copy, since the original is the history's. mypy cannot follow `replace` through a union."""
    return replace(original, **fields)
