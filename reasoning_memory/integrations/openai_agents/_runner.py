"""Stands around the SDK's `Runner`, since its hooks hear nothing of a run that fails."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, cast

from agents import (
    Agent,
    InputGuardrailTripwireTriggered,
    MaxTurnsExceeded,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    StreamEvent,
    TResponseInputItem,
)
from agents.lifecycle import RunHooksBase

from ..._ingest.frameworks import Integration, harmless
from ..._model.errors import InvalidInputError
from ._hooks import Hooks, current_hooks
from ._start import start_of

_Input = str | list[TResponseInputItem] | RunState[Any]

# An event loop holds its tasks only weakly.
_watchers: set[asyncio.Task[None]] = set()


class ReasoningRunner(Integration[RunContextWrapper[Any]]):
    """Runs an agent as the SDK's `Runner` does, records the run, and tells it what earlier runs learned.

        result = await ReasoningRunner("runs.db").run(agent, "Book the night train to Oslo")

    The session is the run's `session`, else its `conversation_id`, else its config's `group_id`. A function in
    `user_identifier` gets a `RunContextWrapper`, whose `context` is the one given to the run.

    Your own `hooks` and `run_config` still apply. A handoff stays in one trace, and each step names its agent. An agent
    that runs through `as_tool` is one call. With `run_handoff_input_guardrails`, the next agent's guardrails check what
    its model will read, shown text included. The trace's metadata gets the config's `trace_metadata`.

    To see the error of a tool that has its own `failure_error_function`, the runner wraps that function on the tool,
    for good. The model is told what it was told before.

    Shown text is kept in the `provider_data` of the reply's first message or call. Take that field off before you give
    items to a client of your own. Items from the Responses API gain none with a compacting session, or with an OpenAI
    model and no session, since OpenAI would refuse it. Then only this process knows what was shown.
    """

    async def run(self, starting_agent: Agent[Any], input: _Input, **options: Any) -> RunResult:
        """Takes, gives and raises what `Runner.run` does."""
        if (hooks := self._hooks_for(starting_agent, input, options)) is None:
            return await Runner.run(starting_agent, input, **options)
        try:
            with _following(hooks, options) as options:
                result = await Runner.run(starting_agent, input, **options)
        except BaseException as error:
            await hooks.fail(error)
            raise
        await hooks.finish(result, bool(result.interruptions))
        return result

    def run_sync(self, starting_agent: Agent[Any], input: _Input, **options: Any) -> RunResult:
        """Takes, gives and raises what `Runner.run_sync` does."""
        if (hooks := self._hooks_for(starting_agent, input, options)) is None:
            return Runner.run_sync(starting_agent, input, **options)
        try:
            with _following(hooks, options) as options:
                result = Runner.run_sync(starting_agent, input, **options)
        except BaseException as error:
            hooks.run.end_blocking(hooks.fail(error))
            raise
        hooks.run.end_blocking(hooks.finish(result, bool(result.interruptions)))
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: _Input, **options: Any) -> RunResultStreaming:
        """Takes and gives what `Runner.run_streamed` does. The run is stored by the time that its events end."""
        loop = asyncio.get_running_loop()
        if (hooks := self._hooks_for(starting_agent, input, options)) is None:
            return Runner.run_streamed(starting_agent, input, **options)
        try:
            with _following(hooks, options) as options:
                result = Runner.run_streamed(starting_agent, input, **options)
        except BaseException as error:
            hooks.run.end_blocking(hooks.fail(error))
            raise
        # The run goes on whether or not its events are read, so its end is watched apart from them.
        _watchers.add(watcher := loop.create_task(_end_with(result, hooks)))
        watcher.add_done_callback(_watchers.discard)
        sdks_events = result.stream_events

        async def stream_events() -> AsyncIterator[StreamEvent]:
            try:
                async with aclosing(cast(AsyncGenerator[StreamEvent, None], sdks_events())) as events:
                    async for event in events:
                        yield event
            finally:
                await asyncio.wait([watcher])

        vars(result)["stream_events"] = stream_events
        return result

    def _hooks_for(self, agent: Agent[Any], input: _Input, options: dict[str, Any]) -> Hooks | None:
        users_hooks, config = options.get("hooks") or RunHooks(), options.get("run_config") or RunConfig()
        if not isinstance(users_hooks, RunHooksBase):
            raise InvalidInputError(f"hooks must be RunHooks, not {type(users_hooks).__name__}.")
        return self._follow(agent, input, options, users_hooks, config)

    @harmless
    def _follow(
        self, agent: Agent[Any], input: _Input, options: dict[str, Any], users_hooks: RunHooks[Any], config: RunConfig
    ) -> Hooks | None:
        config = RunConfig(**config) if isinstance(config, dict) else config
        start = start_of(agent, input, options)
        session = getattr(start.session, "session_id", None) or start.conversation_id or config.group_id
        run = self._begin_run(
            start.context, start.opening, agent=start.agent.name, session=session, config_metadata=config.trace_metadata
        )
        run.note_ids(*(task.get("id") for task in start.opening[:1] if isinstance(task, dict)), of_task=True)
        return Hooks(run, start, users_hooks, config)


@contextmanager
def _following(hooks: Hooks, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Gives the options with which the SDK's run, started inside, is followed."""
    if isinstance(handlers := options.get("error_handlers"), dict):
        watched = {kind: handler and hooks.watching(handler) for kind, handler in handlers.items()}
        options = options | {"error_handlers": watched}
    options = options | {"hooks": hooks, "run_config": hooks.config}
    del hooks.config  # It holds the hooks in turn, which would keep the whole run until garbage is collected.
    token = current_hooks.set(hooks)
    try:
        with hooks.run.active():
            yield options
    finally:
        current_hooks.reset(token)


async def _end_with(result: RunResultStreaming, hooks: Hooks) -> None:
    assert result.run_loop_task is not None
    try:
        await asyncio.wait([result.run_loop_task])
    except asyncio.CancelledError as error:  # The event loop is closing.
        await hooks.fail(error)
        raise
    if failure := _failure_of(result):
        await hooks.fail(failure)
    else:
        await hooks.finish(result, bool(result.interruptions))


def _failure_of(result: RunResultStreaming) -> BaseException | None:
    """The SDK makes some of its errors only when the events are read."""
    if tripped := [checked for checked in result.input_guardrail_results if checked.output.tripwire_triggered]:
        return InputGuardrailTripwireTriggered(tripped[0])
    if result.run_loop_exception:
        return result.run_loop_exception
    if result.final_output is not None or result.interruptions:
        return None
    if result.max_turns is not None and result.current_turn > result.max_turns:
        return MaxTurnsExceeded(f"Max turns ({result.max_turns}) exceeded")
    return asyncio.CancelledError()
