"""Records one trace from inside an `async with` block."""

import asyncio
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self
from uuid import UUID

from .._model.errors import ReasoningMemoryError, describe
from .._model.protocol import ReasoningStore
from .._model.records import ReasoningStep, ToolCall, ToolCallStatus, TraceOutcome


class StreamingTraceRecorder:
    """Leaving the block ends the trace: as `set_outcome` said, else as a success, or as failed after an exception.

    It keeps track of the ids. Its steps are not embedded unless `generate_step_embeddings` is True.
    """

    def __init__(
        self,
        store: ReasoningStore,
        session_id: str,
        task: str,
        *,
        generate_task_embedding: bool = True,
        generate_step_embeddings: bool = False,
        user_identifier: str | None = None,
    ) -> None:
        self._store = store
        self._session_id = session_id
        self._task = task
        self._embed_task = generate_task_embedding
        self._embed_steps = generate_step_embeddings
        self._user = user_identifier
        self._outcome = TraceOutcome(success=True)
        self.trace_id: UUID | None = None
        self.step_id: UUID | None = None

    async def __aenter__(self) -> Self:
        trace = await self._store.start_trace(
            self._session_id, self._task, generate_embedding=self._embed_task, user_identifier=self._user
        )
        self.trace_id, self.step_id = trace.id, None
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            interrupted = isinstance(error, KeyboardInterrupt | asyncio.CancelledError)
            error_kind = "interrupted" if interrupted else type(error).__name__
            self._outcome = TraceOutcome(success=False, summary=describe(error), error_kind=error_kind)
        try:
            await self._store.complete_trace(self._started(), outcome=self._outcome)
        except ReasoningMemoryError as failure:
            if error is None:
                raise
            error.add_note(f"The trace could not be marked as failed: {failure}")

    async def start_step(
        self, *, thought: str | None = None, action: str | None = None, metadata: Mapping[str, Any] | None = None
    ) -> ReasoningStep:
        """Begins the step that later calls and observations belong to."""
        step = await self._store.add_step(
            self._started(), thought=thought, action=action, metadata=metadata, generate_embedding=self._embed_steps
        )
        self.step_id = step.id
        return step

    async def record_tool_call(
        self,
        tool_name: str,
        arguments: Mapping[str, Any],
        *,
        result: Any = None,
        status: ToolCallStatus | str = "success",
        duration_ms: float | None = None,
        error: str | None = None,
        auto_observation: bool = False,
    ) -> ToolCall:
        """Records a call under the current step, starting one if there is none."""
        return await self._store.record_tool_call(
            self.step_id or (await self.start_step(action=f"call:{tool_name}")).id,
            tool_name,
            arguments,
            result=result,
            status=status,
            duration_ms=duration_ms,
            error=error,
            auto_observation=auto_observation,
        )

    async def add_observation(self, observation: str) -> None:
        """Sets the current step's observation, starting a step if there is none."""
        await self._store.update_step(self.step_id or (await self.start_step()).id, observation=observation)

    def set_outcome(self, outcome: str | TraceOutcome, success: bool = True) -> None:
        """Says how the trace will end."""
        self._outcome = outcome if isinstance(outcome, TraceOutcome) else TraceOutcome(success=success, summary=outcome)

    def _started(self) -> UUID:
        if self.trace_id is None:
            raise ReasoningMemoryError("The recorder has no trace yet. Use it inside `async with`.")
        return self.trace_id
