"""The store's methods that record a run as it happens."""

import inspect
import logging
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar
from uuid import UUID

from .._model import checks as check
from .._model.errors import InvalidInputError, NotFoundError
from .._model.own_ending import Ending, is_graded, own_ending_of, with_own_ending
from .._model.protocol import HookContext, HookT, ReasoningStore
from .._model.records import (
    Capability,
    EntityRef,
    ReasoningStep,
    ReasoningTrace,
    ToolCall,
    ToolCallStatus,
    TraceOutcome,
    now,
)
from .._model.values import as_text, clip
from .._redaction.intake import without_steps
from .engine import Engine
from .repeats import may_be_repeat, new_id

logger = logging.getLogger("reasoning_memory")

T = TypeVar("T")

_OBSERVATION_LENGTH = 1000


class RecordingMethods(ReasoningStore):
    """Each one checks and redacts what it is given, and returns once the backend has stored it."""

    _engine: Engine

    async def start_trace(
        self,
        session_id: str,
        task: str,
        *,
        generate_embedding: bool = True,
        metadata: Mapping[str, Any] | None = None,
        triggered_by_message_id: UUID | str | None = None,
        user_identifier: str | None = None,
    ) -> ReasoningTrace:
        """Begins a trace, and gives it.

        Args:
            session_id: Groups the traces of one conversation or job.
            task: What the agent was asked to do.
            generate_embedding: False keeps the task from the embedder, and so out of search by meaning.
            metadata: Any values to keep with the trace.
            triggered_by_message_id: The id of the message, in another system, that led to this trace.
            user_identifier: Whose trace it is.

        Raises:
            InvalidInputError: A name is empty or too long, or a value is past the size limit.
        """
        trace = self._engine.intake.trace(
            {
                "id": new_id(),
                "session_id": session_id,
                "task": task,
                "metadata": metadata,
                "triggered_by_message_id": triggered_by_message_id,
                "user_identifier": user_identifier,
                "generate_embedding": bool(generate_embedding),
            }
        )
        await self._engine.require().add_trace(trace, self._engine.vectors.mark() if generate_embedding else None)
        self._engine.vectors.wake()
        return without_steps(trace)

    async def add_step(
        self,
        trace_id: UUID | str,
        *,
        thought: str | None = None,
        action: str | None = None,
        observation: str | None = None,
        generate_embedding: bool = True,
        metadata: Mapping[str, Any] | None = None,
    ) -> ReasoningStep:
        """Appends a step to a trace, and gives it. Steps are numbered from 1, with no gap or duplicate.

        Args:
            trace_id: The trace that the step belongs to.
            thought: The agent's reasoning.
            action: What it decided to do.
            observation: What it saw as a result.
            generate_embedding: False keeps the step from the embedder, and so out of search by meaning.
            metadata: Any values to keep with the step.

        Raises:
            NotFoundError: The store has no such trace.
            InvalidInputError: A value is past the size limit.
        """
        step = self._engine.intake.step(
            {
                "id": new_id(),
                "trace_id": check.parent_id(trace_id, "trace"),
                "thought": thought,
                "action": action,
                "observation": observation,
                "metadata": metadata,
                "generate_embedding": bool(generate_embedding),
            }
        )
        stored = await self._engine.require().add_step(
            step, self._engine.vectors.mark() if generate_embedding else None
        )
        self._engine.vectors.wake()
        return require_found(stored, "trace", trace_id)

    async def record_tool_call(
        self,
        step_id: UUID | str,
        tool_name: str,
        arguments: Mapping[str, Any],
        *,
        result: Any = None,
        status: ToolCallStatus | str = "success",
        duration_ms: float | None = None,
        error: str | None = None,
        auto_observation: bool = False,
        message_id: UUID | str | None = None,
        touched_entities: Iterable[EntityRef] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> ToolCall:
        """Appends a tool call to a step, and gives it.

        Args:
            step_id: The step that made the call.
            tool_name: The tool that was called.
            arguments: What it was called with.
            result: What it returned. Any Python value is stored as the nearest JSON value.
            status: How it ended. A call that is "pending" is ended later with `complete_tool_call`.
            duration_ms: How long it took.
            error: Why it failed.
            auto_observation: True makes the start of the result the step's observation.
            message_id: The id of the message, in another system, that led to this call.
            touched_entities: The things in the world that the call read or changed.
            metadata: Any values to keep with the call.

        Raises:
            NotFoundError: The store has no such step.
            InvalidInputError: The name, status or duration is invalid, or a value is past the size limit.
        """
        call = self._engine.intake.call(
            {
                "id": new_id(),
                "step_id": check.parent_id(step_id, "step"),
                "tool_name": tool_name,
                "arguments": arguments,
                "result": result,
                "status": status,
                "duration_ms": duration_ms,
                "error": error,
                "message_id": message_id,
                "touched_entities": touched_entities,
                "metadata": metadata,
            }
        )
        observed = auto_observation and call.result is not None
        observation = clip(as_text(call.result), _OBSERVATION_LENGTH) if observed else None
        stored = require_found(
            await self._engine.require().add_call(call, observation, self._engine.vectors.mark()), "step", step_id
        )
        if observed:
            self._engine.vectors.wake()
        await self._run_hooks(stored)
        return stored

    async def update_step(
        self,
        step_id: UUID | str,
        *,
        thought: str | None = None,
        action: str | None = None,
        observation: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> ReasoningStep:
        """Replaces a step's texts and adds to its metadata, and gives the step. What is left out stays.

        Raises:
            NotFoundError: The store has no such step.
            NotSupportedError: The store lacks the `update` capability.
        """
        backend = self._engine.require(Capability.UPDATE, "update_step")
        given = {"thought": thought, "action": action, "observation": observation}
        texts = {name: self._engine.intake.text(text, name) for name, text in given.items() if text is not None}
        added = self._engine.intake.mapping(metadata, "metadata")

        def change(step: ReasoningStep) -> ReasoningStep:
            return step.model_copy(update={**texts, "metadata": step.metadata | added})

        stored = await backend.update_step(check.parent_id(step_id, "step"), change, self._engine.vectors.mark())
        self._engine.vectors.wake()
        return require_found(stored, "step", step_id)

    async def complete_tool_call(
        self,
        call_id: UUID | str,
        *,
        result: Any = None,
        status: ToolCallStatus | str = "success",
        duration_ms: float | None = None,
        error: str | None = None,
    ) -> ToolCall:
        """Ends a pending call, and gives it. The keywords are those of `record_tool_call`.

        Raises:
            NotFoundError: The store has no such call.
            InvalidInputError: The call has already ended, or `status` is "pending".
            NotSupportedError: The store lacks the `update` capability.
        """
        backend = self._engine.require(Capability.UPDATE, "complete_tool_call")
        if status == ToolCallStatus.PENDING:
            raise InvalidInputError("A call cannot end with the status 'pending'.")
        given = {
            "result": self._engine.intake.value(result, "result"),
            "duration_ms": duration_ms,
            "error": self._engine.intake.text(error, "error"),
        }
        ending = {name: value for name, value in given.items() if value is not None}
        check.validated(ToolCall, {"tool_name": "", **ending, "status": status})  # Before the store is asked.
        attempts: list[ToolCall] = []
        is_sent_again = may_be_repeat()

        def change(call: ToolCall) -> ToolCall:
            ended = check.validated(ToolCall, {**vars(call), **ending, "status": status})
            # A backend or a client that retries after a lost reply meets the call as this very write left it.
            is_own = call in attempts or (is_sent_again and call == ended)
            if call.status != ToolCallStatus.PENDING and not is_own:
                raise InvalidInputError(f"Call {call.id} is not pending: it has already ended as {call.status}.")
            attempts.append(ended)
            return ended

        stored = require_found(await backend.update_call(check.parent_id(call_id, "call"), change), "call", call_id)
        await self._run_hooks(stored)
        return stored

    async def complete_trace(
        self,
        trace_id: UUID | str,
        *,
        outcome: str | TraceOutcome | None = None,
        success: bool | None = None,
        generate_step_embeddings: bool = False,
    ) -> ReasoningTrace:
        """Ends a trace, or changes how it ended, and gives it without its steps. What is left out stays.

        A verdict that `grade` gave while the trace was running stands.

        Args:
            trace_id: The trace to end.
            outcome: The final answer or a summary, or a `TraceOutcome` with more.
            success: Whether the task was done.
            generate_step_embeddings: True also embeds the steps that were added with `generate_embedding=False`.

        Raises:
            NotFoundError: The store has no such trace.
        """
        ending = self._engine.intake.ending(outcome, success)
        ended_at = now()

        def change(trace: ReasoningTrace) -> ReasoningTrace:
            changes = {**ending, "completed_at": trace.completed_at or ended_at}
            # A backend that retries after a lost reply meets the trace as this very write left it.
            if trace.graded_at and changes["completed_at"] == ended_at:
                changes |= verdict_fields(trace.success, ending.get("error_kind", trace.error_kind))
            ended = trace.model_copy(update=changes)
            if not is_graded(trace):
                return ended
            told = {name: ending[name] for name in Ending._fields if name in ending}
            return with_own_ending(ended, own_ending_of(trace)._replace(**told))

        step_mark = self._engine.vectors.mark() if generate_step_embeddings else None
        stored = await self._engine.require().update_trace(check.parent_id(trace_id, "trace"), change, step_mark)
        if step_mark:
            self._engine.vectors.wake()
        return without_steps(require_found(stored, "trace", trace_id))

    async def link_trace_to_message(self, trace_id: UUID | str, message_id: UUID | str) -> None:
        """Sets the trace's `triggered_by_message_id`.

        Raises:
            NotFoundError: The store has no such trace.
        """
        message_id = check.name(message_id, "message_id")
        link = {"triggered_by_message_id": self._engine.intake.label(message_id, "message_id")}
        stored = await self._engine.require().update_trace(
            check.parent_id(trace_id, "trace"), lambda trace: ReasoningTrace.model_validate(vars(trace) | link), None
        )
        require_found(stored, "trace", trace_id)

    def on_tool_call_recorded(self, hook: HookT) -> HookT:
        """Has `hook(call, context)` called whenever this client ends a call, and gives the hook back.

        It works as a decorator. The hook may be async. An error that it raises is logged, and the call stays stored.

        Raises:
            InvalidInputError: The hook is not a function.
        """
        if not callable(hook):
            raise InvalidInputError(f"A hook must be a function, not {type(hook).__name__}.")
        self._engine.hooks.append(hook)
        return hook

    async def _run_hooks(self, call: ToolCall) -> None:
        if call.status == ToolCallStatus.PENDING or call.step_id is None:
            return
        for hook in self._engine.hooks:
            try:
                if inspect.isawaitable(answer := hook(call, HookContext(self, call.step_id))):
                    await answer
            except Exception:
                logger.exception("The hook %s failed; the call is stored.", getattr(hook, "__name__", "object"))


def verdict_fields(success: bool | None, error_kind: str | None) -> dict[str, Any]:
    """A trace's fields for a verdict. A success has no error kind."""
    return {"success": success, "error_kind": None if success else error_kind}


def require_found(row: T | None, kind: str, id: UUID | str) -> T:
    """A backend gives None for a write to a row that it does not hold."""
    if row is None:
        raise NotFoundError(f"There is no {kind} {id} in this store.")
    return row
