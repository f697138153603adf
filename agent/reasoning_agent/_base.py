"""What the two agents share: their settings, and a run with its listeners."""

import asyncio
import inspect
import logging
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, ParamSpec, Self, TypedDict, TypeVar

from reasoning_memory import Embedder, InvalidInputError
from reasoning_memory._ingest.loop import Judge, Loop, RunMemory
from reasoning_memory._ingest.loop.lookups import STORE_TIMEOUT
from reasoning_memory._ingest.loop.metadata import facts_of_run, with_scope
from reasoning_memory._ingest.outbox import SECONDS_TO_WAIT, Outbox
from reasoning_memory._model import checks as check
from reasoning_memory._model.errors import describe
from reasoning_memory._model.labels import scope_in
from reasoning_memory._model.values import valid_text
from reasoning_memory._redaction.redactor import Redact
from reasoning_memory._runtime.retry import check_timeout
from reasoning_memory._runtime.threads import block
from reasoning_memory._runtime.urls import IN_MEMORY, URL_VARIABLE
from reasoning_memory._runtime.user_code import Interrupted
from reasoning_memory._store.handle import StoreHandle
from reasoning_memory._store.sync import StoreOrUrl

from . import events
from ._blocking import block_on_agent_loop
from ._display import LiveDisplay
from ._llm.prompt import Prompt
from ._llm.providers import Endpoint, ProviderError
from ._llm.session import Api, Model, ModelSession
from ._loop import fail, run_steps
from ._memory.history import History, said_in
from ._memory.lookups import Memory
from ._memory.metadata import checked_metadata
from ._memory.recorder import RunRecorder
from ._memory.run_files import RunFiles
from ._records import AgentRun
from ._tools.definitions import Tool, as_tools

logger = logging.getLogger("reasoning_agent")

Tools = Iterable[Tool | Callable[..., Any]]
P = ParamSpec("P")
T = TypeVar("T")

_DELTAS = (events.ReasoningDelta, events.ContentDelta, events.ToolCallDelta)


class Options(TypedDict, total=False):
    """The keywords that both agents take. `BaseAgent` has their defaults, and each agent's docstring their meaning."""

    store: StoreOrUrl | None
    embedder: Embedder | str | None
    system_prompt: str | None
    extra_body: Mapping[str, Any] | None
    recall: int
    holdout: float
    max_tools: int | None
    judge: Judge[AgentRun] | None
    show_reasoning: bool
    tool_timeout: float | None
    metadata: Mapping[str, Any] | None
    redact: Redact
    api: Api | None
    scope: str | None
    store_timeout: float
    shared: bool


@dataclass(frozen=True, kw_only=True)
class Request:
    """One run's arguments."""

    task: str
    max_steps: int | None = None
    reasoning_budget: int | None = 4096
    low_effort: bool = False
    session_id: str | None = None
    user_identifier: str | None = None
    metadata: Mapping[str, Any] | None = None
    save_every_step: bool = False
    trace_dir: str | os.PathLike[str] = "traces"


class BaseAgent:
    """All of an agent but the arguments and the result of its `run`."""

    def __init__(
        self,
        tools: Tools,
        endpoint: Endpoint,
        max_steps: int,
        *,
        store: StoreOrUrl | None = None,
        embedder: Embedder | str | None = "local",
        system_prompt: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
        recall: int = 0,
        holdout: float = 0.0,
        max_tools: int | None = None,
        judge: Judge[AgentRun] | None = None,
        show_reasoning: bool = True,
        tool_timeout: float | None = 120,
        metadata: Mapping[str, Any] | None = None,
        redact: Redact = None,
        api: Api | None = None,
        scope: str | None = None,
        store_timeout: float = STORE_TIMEOUT,
        shared: bool = False,
    ) -> None:
        self.tools = as_tools(tools)
        self.max_steps = _positive(max_steps, "max_steps")
        if api is not None:
            check.choice(api, "api", "responses", "chat")
        self._model = Model(endpoint, api, dict(extra_body or {}))
        self._metadata = checked_metadata(metadata)
        self._scope = check.scope_filter(scope)
        self._store_timeout = seconds = check_timeout(store_timeout, "store_timeout")
        self._system_prompt = system_prompt or None
        self._max_tools = None if max_tools is None else _positive(max_tools, "max_tools")
        self._show_reasoning = show_reasoning
        if tool_timeout is not None and not (isinstance(tool_timeout, int | float) and tool_timeout > 0):
            raise InvalidInputError(f"tool_timeout must be seconds above 0, or None, not {tool_timeout!r}.")
        self._tool_timeout = tool_timeout
        store = store or os.environ.get(URL_VARIABLE) or IN_MEMORY
        never_searched = store == IN_MEMORY and not recall and max_tools is None
        self._handle = StoreHandle(store, None if never_searched else embedder, redact)
        self._outbox = Outbox(self._handle, seconds_to_wait=min(seconds, SECONDS_TO_WAIT), logger=logger)
        self._memory = Memory(self._outbox, seconds)
        self._loop = Loop(
            self._outbox.ask,
            recall=recall,
            holdout=holdout,
            shared=shared,
            judge=judge,
            redact=self._handle.for_lookup,
            trouble=self._outbox.trouble,
            store_timeout=seconds,
        )

    @property
    def model(self) -> str:
        """The name of the model that is asked."""
        return self._model.endpoint.model

    def close(self) -> None:
        """Closes the store, if the agent opened it. Runs are stored whether or not this is called."""
        self._outbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._outbox.before_store_closes()
        await self._handle.close()

    def _wait_for_run(self, work: Coroutine[Any, Any, T]) -> T:
        loop = self._handle.callers_loop()
        return block(work, loop) if loop else block_on_agent_loop(work)

    def _wait_for_read(self, work: Coroutine[Any, Any, T]) -> T:
        return block(work, self._handle.callers_loop())

    async def _stream(self, request: Request) -> AsyncGenerator[events.Event, None]:
        from openai import AsyncOpenAI

        options = self._model.endpoint.client_options()
        run = self._new_run(request)
        memory = self._loop.begin(run.user_identifier, scope_in(run.metadata))
        run.metadata |= memory.draw
        run.recalled = memory.recalled  # The same list, which grows when the run is told of a pitfall.
        prompt, offered = await self._prepare(run, memory)
        users_keys = set(run.metadata)

        def note_lessons() -> None:
            run.metadata |= {key: value for key, value in memory.lessons.items() if key not in users_keys}

        note_lessons()
        files = RunFiles(run, request.trace_dir, self._handle.intake)
        # Shown text is a copy of other runs' words, so it is stored only where a later run is expected.
        as_sent = prompt.as_sent if request.session_id else {}
        recorder = RunRecorder(self._outbox, run, files, as_sent, self._store_timeout)
        display = LiveDisplay() if self._show_reasoning else None

        def keep_at_hand() -> None:
            if run.session_id and request.session_id:
                self._memory.note_run(run.session_id, run.user_identifier, recorder.recorder)

        async def tell_listeners(event: events.Event) -> events.Event:
            if not isinstance(event, _DELTAS):
                note_lessons()
                # Shielded: an interrupt between a write and its reply would lose track of the row.
                await _uninterrupted(recorder.record(event))
            if isinstance(event, events.RunEnded):
                keep_at_hand()
            if display:
                display(event)
            if request.save_every_step and isinstance(event, events.TurnEnded):
                files.save_turn(event.step)
            return event

        try:
            yield await tell_listeners(events.RunStarted(run))
            async with AsyncOpenAI(**options) as client:
                session = ModelSession(self._model, client, request.reasoning_budget, request.low_effort)
                steps = run_steps(run, session, prompt, self.tools, offered, self._tool_timeout, memory)
                async with aclosing(steps):
                    async for event in steps:
                        yield await tell_listeners(event)
            if run.success:
                verdict, is_judged = await self._loop.outcome(run)
                recorder.verdict = verdict
                run.success, run.error_kind = (verdict.success, verdict.error_kind) if verdict else (None, None)
                run.metadata = facts_of_run(judged=is_judged) | run.metadata
        except BaseException as error:
            _note_failure(run, error)
            note_lessons()
            await _uninterrupted(recorder.record(events.RunEnded(run)))
            keep_at_hand()
            if display:
                display.printer.end_line()
            if isinstance(error, Interrupted):
                raise KeyboardInterrupt from None
            raise
        if run.error and not display:
            logger.warning(run.error)
        yield await tell_listeners(events.RunEnded(run))

    def _new_run(self, request: Request) -> AgentRun:
        if not check.text(request.task, "The task").strip():
            raise InvalidInputError("The task is empty.")
        max_steps = _positive(self.max_steps if request.max_steps is None else request.max_steps, "max_steps")
        return AgentRun(
            valid_text(request.task),
            self.model,
            config={
                "reasoning_budget": request.reasoning_budget,
                "low_effort": request.low_effort,
                "max_steps": max_steps,
            },
            session_id=check.optional_name(request.session_id, "session_id"),
            user_identifier=check.optional_name(request.user_identifier, "user_identifier"),
            system_prompt=self._system_prompt,
            metadata=with_scope(self._metadata | checked_metadata(request.metadata), self._scope),
        )

    async def _prepare(self, run: AgentRun, memory: RunMemory) -> tuple[Prompt, Sequence[Tool]]:
        """The opening messages, and the tools to offer."""
        lookups, user, session = memory.lookups, run.user_identifier, run.session_id
        await self._memory.open(lookups)
        earlier = await self._memory.session(lookups, session, user, scope_in(run.metadata)) if session else []
        history = History(earlier, run.task)
        run.metadata = facts_of_run(earlier_turns=history.earlier_turns) | run.metadata
        if history.additions.takes_recall:
            history.additions.add_recalled(await memory.recall([*said_in(earlier), run.task], session))
        offered: Sequence[Tool] = self.tools
        if self._max_tools and len(self.tools) > self._max_tools:
            offered = await self._memory.choose_tools(lookups, run.task, self.tools, self._max_tools, user)
        specs = [tool.to_openai_spec() for tool in offered]
        return Prompt(history.messages(run.system_prompt, specs, self._model.issuer), history.additions.record), offered


def same_arguments_as(original: Callable[P, Any]) -> Callable[[Callable[..., T]], Callable[P, T]]:
    """Shows `original`'s parameters, to type checkers and `help`, on a method that passes its arguments on.

    Such a method passes on only what it was given, so an override with fewer parameters still works.
    """

    def decorate(method: Callable[..., T]) -> Callable[P, T]:
        returned = inspect.signature(method).return_annotation
        vars(method)["__signature__"] = inspect.signature(original).replace(return_annotation=returned)
        return method

    return decorate


async def finished_run(stream: AsyncGenerator[events.Event, None]) -> AgentRun:
    """Reads a run's events to their end, and gives the run."""
    async with aclosing(stream):
        return [event.run async for event in stream if isinstance(event, events.RunEnded)][-1]


async def _uninterrupted(work: Awaitable[None]) -> None:
    """A cancellation takes effect only once `work` is done."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise


def _positive(value: int, what: str) -> int:
    if not check.count(value, what):
        raise InvalidInputError(f"{what} must be 1 or more.")
    return value


def _note_failure(run: AgentRun, error: BaseException) -> None:
    if isinstance(error, Interrupted) or not isinstance(error, Exception):
        fail(run, "interrupted", "The run was interrupted.")
    else:
        fail(run, "provider_error" if isinstance(error, ProviderError) else "error", describe(error))
