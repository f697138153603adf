"""Follows one run through the SDK's hooks, and passes each event on to the user's own."""

import inspect
import re
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from agents import Agent, FunctionTool, Handoff, ModelResponse, RunConfig, RunContextWrapper, RunHooks, Tool, Usage
from agents.result import RunResultBase
from agents.run_config import CallModelData, ModelInputData, ToolErrorFormatterArgs
from agents.tool import (
    ToolErrorFunction,
    default_tool_error_function,
    default_tool_timeout_error_message,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from ..._ingest.frameworks import Run, harmless
from ..._ingest.loop.shown import Additions
from ..._model.errors import describe
from ..._model.records import ToolCall, ToolCallStatus
from ...formats._fields import split_content
from ...formats._messages import token_usage
from . import _prompt
from ._prompt import is_function_output
from ._start import Start, user_positions

current_hooks: ContextVar["Hooks | None"] = ContextVar("reasoning_memory_hooks", default=None)

_OPENAIS_MODELS = re.compile(r"(openai/)?(ft:)?(gpt-|chatgpt-|codex-|computer-use|o\d)")


class Hooks(RunHooks[Any]):
    """`config` is the user's, with the two functions by which the prompt is changed and tools' errors are seen."""

    def __init__(self, run: Run, start: Start, users_hooks: RunHooks[Any], users_config: RunConfig) -> None:
        self.run = run
        # The SDK refuses any filter if it has to guard handoffs in a history that the provider keeps.
        self._may_filter = not (start.is_kept_by_provider and users_config.run_handoff_input_guardrails)
        self.config = replace(users_config, tool_error_formatter=self._format)
        if self._may_filter:
            self.config.call_model_input_filter = self._filter
        self._users_hooks, self._users_config = users_hooks, users_config
        self._agent, self._start = start.agent, start
        self._additions = Additions([])
        #: An error that one of the user's `error_handlers` has turned into an output.
        self._handled: Exception | None = None
        self._running: dict[str, ToolCall] = {}
        #: When the model call that is under way began.
        self._asked_at: float | None = None
        # A conversation at the provider would show added text as the user's. In a chain of responses it is added in
        # place, which the SDK could not follow through a filter that makes copies.
        has_users_filter = start.is_kept_by_provider and users_config.call_model_input_filter
        if start.conversation_id or has_users_filter or not self._may_filter:
            run.stay_silent()

    async def finish(self, result: RunResultBase, is_paused: bool) -> None:
        self._take_last_results(result)
        if self._handled:
            await self.run.fail(self._handled)
        else:
            await self.run.finish(None if is_paused else result.final_output)

    async def fail(self, error: BaseException) -> None:
        await self.run.fail(error, in_model_call=self._asked_at is not None)

    def watching(self, error_handler: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """One of the user's `error_handlers`. What it gives is no answer of the model's, so the run has failed."""

        async def handle(data: Any) -> Any:
            if (output := await _awaited(error_handler(data))) is not None:
                self._handled = data.error
            return output

        return handle

    @harmless
    def tool_raised(self, call_id: str, tool_name: str, error: Exception) -> None:
        call = self._running.get(call_id)
        if call and call.tool_name == tool_name:  # Otherwise it is a sub-agent's.
            self.run.steps.end_call(call, None, ToolCallStatus.ERROR, describe(error))

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        self._agent, self.run.steps.agent = agent, agent.name
        await self._users_hooks.on_agent_start(context, agent)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        await self._users_hooks.on_agent_end(context, agent, output)

    async def on_llm_start(self, context: Any, agent: Agent[Any], system_prompt: str | None, input_items: Any) -> None:
        await self._users_hooks.on_llm_start(context, agent, system_prompt, input_items)
        if not self._may_filter:
            self._take_results(input_items)
            await self._prepare(input_items, system_prompt)
        self.run.steps.model = self.run.steps.model or self._model_name()
        self._asked_at = time.perf_counter()

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        self._replied(response)
        await self._users_hooks.on_llm_end(context, agent, response)

    async def on_handoff(self, context: Any, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self._handed_off(from_agent, to_agent)
        await self._users_hooks.on_handoff(context, from_agent, to_agent)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Tool) -> None:
        if isinstance(tool, FunctionTool) and isinstance(context, ToolContext):
            self._tool_started(context, tool)
        await self._users_hooks.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Tool, result: object) -> None:
        if isinstance(tool, FunctionTool) and isinstance(context, ToolContext):
            self._tool_ended(context, tool, result)
        await self._users_hooks.on_tool_end(context, agent, tool, result)

    async def _format(self, args: ToolErrorFormatterArgs[Any]) -> str | None:
        """The only place where the SDK shows the error of a tool that has its default error function."""
        if args.error:
            self.tool_raised(args.call_id, args.tool_name.rpartition(".")[2], args.error)
        elif args.kind == "tool_not_found" and (call := self.run.steps.pending_call(args.call_id)):
            self.run.steps.end_call(call, args.default_message, ToolCallStatus.ERROR)
        formatter = self._users_config.tool_error_formatter
        message: str | None = await _awaited(formatter(args)) if formatter else None
        return message

    async def _filter(self, data: CallModelData[Any]) -> ModelInputData:
        """What this gives goes to the model, and not into the session or the result."""
        users_filter = self._users_config.call_model_input_filter
        request: ModelInputData = await _awaited(users_filter(data)) if users_filter else data.model_data
        # An agent that runs as a tool inherits this filter, but not the hooks.
        if self._running or data.agent is not self._agent or not isinstance(request, ModelInputData):
            return request
        self._take_results(data.model_data.input)
        return await self._with_memory(request) or request

    @harmless
    async def _with_memory(self, request: ModelInputData) -> ModelInputData | None:
        run, items = self.run, list[Any](request.input)
        self._additions = additions = run.additions(map(_prompt.entry_of, items))
        await self._prepare(items, request.instructions)
        run.add_news(additions)
        changed = _prompt.with_texts(items, additions.texts)
        if self._start.is_kept_by_provider:
            # These items are copies made for this request, and the SDK knows by their identity what it has sent.
            for position in additions.texts:
                items[position].update(changed[position])
            return request
        return ModelInputData(changed, request.instructions)

    @harmless
    async def _prepare(self, items: list[Any], instructions: str | None) -> None:
        if self.run.has_questions:
            said = [split_content(items[number].get("content"))[0] for number in user_positions(items)]
            await self.run.prepare(self._additions, said[:-1], instructions)
            self.run.store_as_it_goes()

    @harmless
    def _replied(self, response: ModelResponse) -> None:
        seconds, self._asked_at = time.perf_counter() - (self._asked_at or time.perf_counter()), None
        items = [item.model_dump(exclude_unset=True, warnings=False) for item in response.output]
        self.run.note_ids(response.response_id)
        for item in items:
            self.run.replied(self._additions, _prompt.entry_of(item))
        if self._additions.record and not self._start.is_kept_by_provider:
            _prompt.put_record(response.output, self._additions.record, may_add_field=self._may_add_field())
        self.run.steps.add_reply(items, seconds, _counts_of(response.usage))

    def _may_add_field(self) -> bool:
        """OpenAI refuses `provider_data`, so items that may reach it by another way than a run must not gain one.

        A compacting session sends them as they are, and so may an application that holds the list itself.
        """
        if self._start.session is not None:
            return not hasattr(self._start.session, "run_compaction")
        is_default = not (self._users_config.model or self._agent.model)
        return not is_default and not _OPENAIS_MODELS.match(self._model_name() or "")

    @harmless
    def _model_name(self) -> str | None:
        model = self._users_config.model or self._agent.model
        name = model if isinstance(model, str) else getattr(model, "model", None)
        return name if isinstance(name, str) else None

    @harmless
    def _handed_off(self, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self._agent, self.run.steps.agent = to_agent, to_agent.name
        names = [way.tool_name for way in from_agent.handoffs if isinstance(way, Handoff)]
        names.append(Handoff.default_tool_name(to_agent))
        # The SDK follows the first handoff of a reply.
        if call := next((call for call in self.run.steps.pending_calls if call.tool_name in names), None):
            self.run.steps.end_call(call, to_agent.name, ToolCallStatus.SUCCESS)

    @harmless
    def _tool_started(self, context: ToolContext[Any], tool: FunctionTool) -> None:
        _watch_errors_of(tool)
        call_id = context.tool_call_id
        self._running[call_id] = self.run.steps.start_call(call_id, context.tool_name, context.tool_arguments)

    @harmless
    def _tool_ended(self, context: ToolContext[Any], tool: FunctionTool, result: object) -> None:
        call = self._running.pop(context.tool_call_id, None) or self.run.steps.pending_call(context.tool_call_id)
        if call and call.error:
            self.run.steps.end_call(call, result, call.status, call.error)
        elif call:
            self.run.steps.end_call(call, result, ToolCallStatus.TIMEOUT if _timed_out(tool, result) else None)

    @harmless
    def _take_last_results(self, result: RunResultBase) -> None:
        outputs = [item for item in result.new_items if item.type in ("tool_call_output_item", "handoff_output_item")]
        if self.run.steps.pending_calls:
            self._take_results([item.to_input_item() for item in outputs[-len(self.run.steps.latest_calls) :]])

    @harmless
    def _take_results(self, items: list[Any]) -> None:
        """For the calls that no hook saw end. A function that has a result but never ran was rejected."""
        steps = self.run.steps
        for item in reversed(items):
            if not steps.pending_calls:
                break
            is_output = isinstance(item, dict) and str(item.get("type")).endswith("_output")
            if is_output and (call := steps.pending_call(item.get("call_id"))):
                if is_function_output(item) and not steps.has_started(call):
                    steps.end_call(call, item["output"], ToolCallStatus.CANCELLED)
                else:
                    steps.add_results([item])


class _WatchedErrorFunction:
    """Stands in for a tool's own `failure_error_function`, which the SDK calls without telling any hook."""

    def __init__(self, function: ToolErrorFunction | None) -> None:
        self._function = function

    def __call__(self, context: RunContextWrapper[Any], error: Exception) -> Any:
        if (hooks := current_hooks.get()) and isinstance(context, ToolContext):
            hooks.tool_raised(context.tool_call_id, context.tool_name, error)
        return self._function(context, error) if self._function else None  # With None, the SDK raises the error.


def _watch_errors_of(tool: FunctionTool) -> None:
    function = resolve_function_tool_failure_error_function(tool)
    if function is not default_tool_error_function and not isinstance(function, _WatchedErrorFunction):
        set_function_tool_failure_error_function(tool, _WatchedErrorFunction(function))


@harmless
def _counts_of(usage: Usage) -> dict[str, Any] | None:
    cached, reasoning = usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens
    counts = token_usage(usage.input_tokens, usage.output_tokens, cached=cached, reasoning=reasoning)
    return counts if usage.total_tokens else None


def _timed_out(tool: FunctionTool, result: object) -> bool:
    if tool.timeout_seconds is None or not isinstance(result, str):
        return False
    return result == default_tool_timeout_error_message(tool_name=tool.name, timeout_seconds=tool.timeout_seconds)


async def _awaited(answer: Any) -> Any:
    return await answer if inspect.isawaitable(answer) else answer
