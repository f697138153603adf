"""The capability, and the hooks of one run.

Other capabilities may redact a reply or a result, on either side of ours. So what was said is read from the history, at
the next hook.
"""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext, ToolDefinition, exceptions
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturn
from pydantic_ai.models import Model, ModelRequestContext

from ..._ingest.frameworks import Integration, Run, harmless
from ..._ingest.loop.shown import Additions
from ..._model.errors import describe
from ..._model.records import ToolCall
from . import _history, _prompt


class ReasoningCapability(Integration[RunContext[Any]], AbstractCapability[Any]):
    """Records each run of a pydantic-ai agent, and tells it what earlier runs learned.

        agent = Agent(model, tools=tools, capabilities=[ReasoningCapability("runs.db")])

    The session is the run's `conversation_id`. The user is its `user_id`, unless `user_identifier` names one: a
    function there gets the `RunContext`.

    `ModelRetry` and arguments that fail validation are failed calls. A structured answer is stored as JSON. Replies and
    results are stored as the history has them, after other capabilities. The task is stored as you gave it, so mask it
    with `redact`. `compact_history()` is no run.

    Shown text is kept in the `ModelResponse`'s `metadata`. The trace's metadata gets the run's `metadata`. Its
    `triggered_by_message_id` is the front end's id for the user's message, else the `run_id`.
    """

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        """Gives the hooks of one run. pydantic-ai calls this."""
        return _OneRun(self)


class _OneRun(AbstractCapability[Any]):
    _run: Run

    def __init__(self, capability: ReasoningCapability) -> None:
        self._capability = capability
        self._additions = Additions([])
        self._is_streaming = False
        self._asked_at = time.perf_counter()
        #: A reply that is not a step yet, and how long it took.
        self._reply: tuple[ModelResponse, float] | None = None
        #: With no prompt it may be `compact_history`, which is no run. A reply or a call shows that it is one.
        self._is_run = False

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[AgentRunResult[Any]]]
    ) -> AgentRunResult[Any]:
        if (run := self._begin(ctx)) is None:
            return await handler()
        was_answered = any(isinstance(last, ModelResponse) and not last.tool_calls for last in ctx.messages[-1:])
        try:
            with run.active():
                result = await handler()
        except BaseException as error:
            self._read(ctx.messages)
            if was_answered and not self._is_run:
                run.discard()
            await run.fail(error, in_model_call=isinstance(error, exceptions.ModelAPIError))
            raise
        self._read(result.all_messages())
        if not self._is_run and (was_answered or result.output is None):
            run.discard()
        await run.finish(None if isinstance(result.output, DeferredToolRequests) else result.output)
        return result

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """What this hook changes goes to the model, and not into the history."""
        self._read(ctx.messages)
        request_context.messages = await self._with_memory(ctx, request_context.messages) or request_context.messages
        self._asked_at, self._is_streaming = time.perf_counter(), request_context.streaming
        return request_context

    def get_wrapper_model(self, model: Model) -> Model | None:
        record = self._additions.record
        return _prompt.RecordOnStream(model, record) if record and self._is_streaming else None

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._replied(response)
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
        if (recorded := self._start_call(ctx, call)) is None:
            return await handler(args)
        try:
            result = await handler(args)
        except (exceptions.ApprovalRequired, exceptions.CallDeferred, exceptions.SkipToolExecution):
            raise  # Its result comes later, in a message.
        except Exception as error:
            self._tool_raised(recorded, error)
            raise
        self._run.steps.hold_call(recorded, result.return_value if isinstance(result, ToolReturn) else result)
        return result

    @harmless
    def _begin(self, ctx: RunContext[Any]) -> Run | None:
        self._is_run = ctx.prompt is not None
        self._run = self._capability._begin_run(
            ctx,
            _history.opening(ctx),
            agent=ctx.agent.name if ctx.agent else None,
            session=ctx.conversation_id,
            frameworks_user=ctx.user_id,
            config_metadata=ctx.metadata,
        )
        # A prompt that is given as text has no id but its run's.
        ui_id = _history.ui_message_id(ctx.messages) if ctx.prompt is None else None
        self._run.note_ids(ui_id, ctx.run_id, of_task=True)
        return self._run

    @harmless
    async def _with_memory(self, ctx: RunContext[Any], messages: list[ModelMessage]) -> list[ModelMessage] | None:
        run = self._run
        self._additions = additions = run.additions(_prompt.entries_of(messages))
        if run.has_questions:
            said = [_history.text_of(part) for part in _history.prompts(ctx.messages)]
            await run.prepare(additions, said[:-1], _history.system_prompt(ctx.messages))
            if self._is_run:
                run.store_as_it_goes()
        run.add_news(additions)
        return _prompt.with_texts(messages, additions.texts)

    @harmless
    def _replied(self, response: ModelResponse) -> None:
        if self._additions.record:
            _prompt.put_record(response, self._additions.record)
        self._run.replied(self._additions, _prompt.entry_of(response))
        self._reply = response, time.perf_counter() - self._asked_at
        self._run.finish_reason = response.finish_reason
        if not self._is_run:
            self._is_run = True
            self._run.store_as_it_goes()

    @harmless
    def _start_call(self, ctx: RunContext[Any], call: ToolCallPart) -> ToolCall | None:
        self._is_run = True
        self._read_reply(ctx.messages)
        return self._run.steps.start_call(call.tool_call_id, call.tool_name, call.args)

    @harmless
    def _tool_raised(self, call: ToolCall, error: Exception) -> None:
        if isinstance(error, exceptions.ModelRetry | exceptions.ToolRetryError | exceptions.ToolFailedError):
            self._run.steps.hold_call(call, str(error), str(error))
        else:
            cause = error.__cause__ if isinstance(error, exceptions.ToolRetriesExceeded) else None
            self._run.steps.hold_call(call, None, str(cause) if cause else describe(error))

    @harmless
    def _read(self, messages: Sequence[ModelMessage]) -> None:
        """Takes the latest reply, and the results that follow it."""
        self._read_reply(messages)
        if self._run.steps.pending_calls:
            self._run.steps.add_results(_history.plain(_history.after_last_reply(messages)))
            self._run.steps.end_held_calls()

    def _read_reply(self, messages: Sequence[ModelMessage]) -> None:
        if self._reply:
            (seen, seconds), self._reply = self._reply, None
            last = next((each for each in reversed(messages) if isinstance(each, ModelResponse)), seen)
            # One that is older means that ours was turned down, and is not in the history.
            self._run.steps.add_reply(_history.plain([last if last.timestamp >= seen.timestamp else seen]), seconds)
