"""Follows one run through the SDK's hooks, and passes each event on to the user's own."""

import inspect
import time
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from agents import Agent, FunctionTool, Handoff, ModelResponse, RunConfig, RunContextWrapper, RunHooks, Tool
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

from ..._ingest.frameworks import Run
from ..._model.errors import describe
from ..._model.records import ToolCall, ToolCallStatus
from ...formats._fields import split_content
from ...formats._messages import token_usage
from ._start import Start, user_positions

current_hooks: ContextVar["Hooks | None"] = ContextVar("reasoning_memory_hooks", default=None)


class Hooks(RunHooks[Any]):
    """`config` is the user's, with the two functions by which the prompt is changed and tools' errors are seen."""

    def __init__(self, run: Run, start: Start, users_hooks: RunHooks[Any], users_config: RunConfig) -> None:
        self.run = run
        self.config = replace(users_config, call_model_input_filter=self._filter, tool_error_formatter=self._format)
        self._users_hooks, self._users_config = users_hooks, users_config
        self._agent, self._is_kept_by_provider = start.agent, start.is_kept_by_provider
        self._running: dict[str, ToolCall] = {}
        #: When the model call that is under way began.
        self._asked_at: float | None = None

    async def finish(self, result: RunResultBase, is_paused: bool) -> None:
        outputs = [item for item in result.new_items if item.type in ("tool_call_output_item", "handoff_output_item")]
        if self.run.steps.pending_calls:
            self._take_results([item.to_input_item() for item in outputs[-len(self.run.steps.latest_calls) :]])
        await self.run.finish(None if is_paused else result.final_output)

    async def fail(self, error: BaseException) -> None:
        await self.run.fail(error, in_model_call=self._asked_at is not None)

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
        model = self._users_config.model or agent.model
        name = model if isinstance(model, str) else getattr(model, "model", None)
        self.run.steps.model = self.run.steps.model or (name if isinstance(name, str) else None)
        self._asked_at = time.perf_counter()

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        seconds, self._asked_at = time.perf_counter() - (self._asked_at or time.perf_counter()), None
        items = [item.model_dump(exclude_unset=True, warnings=False) for item in response.output]
        usage = response.usage
        counts = token_usage(usage.input_tokens, usage.output_tokens) if usage.total_tokens else None
        self.run.steps.add_reply(items, seconds, counts)
        await self._users_hooks.on_llm_end(context, agent, response)

    async def on_handoff(self, context: Any, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        names = [way.tool_name for way in from_agent.handoffs if isinstance(way, Handoff)]
        names.append(Handoff.default_tool_name(to_agent))
        # The SDK follows the first handoff of a reply.
        if call := next((call for call in self.run.steps.pending_calls if call.tool_name in names), None):
            self.run.steps.end_call(call, to_agent.name, ToolCallStatus.SUCCESS)
        self._agent, self.run.steps.agent = to_agent, to_agent.name
        await self._users_hooks.on_handoff(context, from_agent, to_agent)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Tool) -> None:
        if isinstance(tool, FunctionTool) and isinstance(context, ToolContext):
            _watch_errors_of(tool)
            call_id = context.tool_call_id
            self._running[call_id] = self.run.steps.start_call(call_id, context.tool_name, context.tool_arguments)
        await self._users_hooks.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Tool, result: object) -> None:
        if isinstance(tool, FunctionTool) and isinstance(context, ToolContext):
            call = self._running.pop(context.tool_call_id, None) or self.run.steps.pending_call(context.tool_call_id)
            if call and call.error:
                self.run.steps.end_call(call, result, call.status, call.error)
            elif call:
                self.run.steps.end_call(call, result, ToolCallStatus.TIMEOUT if _timed_out(tool, result) else None)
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
        run, items = self.run, list[Any](request.input)
        said = {number: split_content(items[number].get("content"))[0] for number in user_positions(items)}
        await run.prepare(list(said.values())[:-1], request.instructions)
        notes = run.notes_for([item.get("call_id") if _is_function_output(item) else None for item in items])
        if self._is_kept_by_provider:  # It would keep an item for good, but it keeps no instructions.
            parts = filter(None, [request.instructions, run.recalled, *notes.values()])
            return ModelInputData(items, "\n\n".join(parts) or request.instructions)
        for position, note in notes.items():
            told = items[position]["output"]
            output = f"{told}\n\n{note}" if isinstance(told, str) else [*told, {"type": "input_text", "text": note}]
            items[position] = items[position] | {"output": output}
        if run.recalled:
            tasks = [number for number, text in said.items() if text == run.steps.task]
            items.insert(max(tasks or said, default=0), {"role": "user", "content": run.recalled})
        return ModelInputData(items, request.instructions)

    def _take_results(self, items: list[Any]) -> None:
        """For the calls that no hook saw end. A function that has a result but never ran was rejected."""
        steps = self.run.steps
        for item in reversed(items):
            if not steps.pending_calls:
                break
            is_output = isinstance(item, dict) and str(item.get("type")).endswith("_output")
            if is_output and (call := steps.pending_call(item.get("call_id"))):
                if _is_function_output(item) and not steps.has_started(call):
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


def _timed_out(tool: FunctionTool, result: object) -> bool:
    if tool.timeout_seconds is None or not isinstance(result, str):
        return False
    return result == default_tool_timeout_error_message(tool_name=tool.name, timeout_seconds=tool.timeout_seconds)


def _is_function_output(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") == "function_call_output"


async def _awaited(answer: Any) -> Any:
    return await answer if inspect.isawaitable(answer) else answer
