"""Writes a run to the store as its events come."""

import logging
from contextlib import suppress
from typing import Any
from uuid import uuid4

from reasoning_memory import InvalidInputError, Store, ToolCall, ToolCallStatus, TraceOutcome
from reasoning_memory._model.errors import describe
from reasoning_memory._model.turns import action_text, observation_text, without_empty
from reasoning_memory._store.engine_access import engine_of

from .. import events
from .._llm.call_pieces import Call, finished
from .._records import AgentRun, AgentStep
from .metadata import trace_metadata
from .redaction import without_keys
from .run_files import RunFiles
from .store_handle import StoreHandle

logger = logging.getLogger("reasoning_agent")


class Recorder:
    """If the store fails, the run goes on and is saved as a file at its end."""

    def __init__(self, handle: StoreHandle, run: AgentRun, files: RunFiles) -> None:
        self.verdict: TraceOutcome | None = None
        self._handle = handle
        self._redaction = handle.redaction
        self._run = run
        self._files = files
        self._trace_id = self._step_id = uuid4()
        self._steps_stored = 0
        self._recalled_at_start = list(run.recalled)
        #: The stored calls of the latest stored step.
        self._calls: list[ToolCall] = []

    async def record(self, event: events.Event) -> None:
        run = self._run
        if not run.recovered:
            try:
                await self._handle.use(lambda store: self._write(store, event))
            except Exception as error:
                run.recovered, run.trace_id = True, self._trace_id
                logger.warning("The store failed, so this run will be saved as a file. %s", describe(error))
        if run.recovered and isinstance(event, events.RunEnded):
            self._files.save_for_recovery()

    async def _write(self, store: Store, event: events.Event) -> None:
        match event:
            case events.RunStarted(run):
                await self._start(store, run)
            case events.TurnEnded(step, duration_ms, first_token_ms):
                await self._add_step(store, step, duration_ms=duration_ms, first_token_ms=first_token_ms)
            case events.ToolCallStarted(_, call_id, name, arguments, raw_arguments):
                await self._add_call(store, call_id, name, arguments, raw_arguments)
            case events.ToolCallEnded(index, _, status, result, error, duration_ms):
                await self._end_call(store, index, status, result, error, duration_ms)
            case events.StepEnded() if observation := observation_text(self._calls):
                await store.update_step(self._step_id, observation=observation)
            case events.RunEnded(run):
                if run.steps:
                    await self._finish_last_step(store, run)
                if run.recalled != self._recalled_at_start:
                    await self._update_recalled(store, run)
                await self._end(store, run)

    async def _start(self, store: Store, run: AgentRun) -> None:
        trace = await store.start_trace(
            run.session_id or f"run-{uuid4().hex[:12]}",
            self._redaction.for_store(run.task),
            metadata=self._redaction.for_store(trace_metadata(run)),
            user_identifier=run.user_identifier,
        )
        run.trace_id = self._trace_id = trace.id
        run.session_id = trace.session_id

    async def _add_step(self, store: Store, step: AgentStep, **times: int | None) -> None:
        redaction = self._redaction
        # Redacted before they are shortened, which could cut a secret out of its recognisable shape.
        calls = [
            ToolCall(tool_name=function["name"], arguments=redaction.arguments(function["arguments"]) or {})
            for function in (call["function"] for call in step.tool_calls)
        ]
        metadata = without_empty(
            content=step.content,
            usage=step.usage,
            **times,
            extra_body=step.trace and without_keys(step.trace.extra_body),
            signed_reasoning=redaction.if_untouched(step.signed_reasoning),
        )
        stored = await store.add_step(
            self._trace_id,
            thought=redaction.for_store(step.reasoning or None),
            action=action_text(redaction.as_stored(step.content), calls),
            metadata=redaction.for_store(metadata),
        )
        self._step_id, self._steps_stored, self._calls = stored.id, step.step, []

    async def _add_call(
        self, store: Store, call_id: str, name: str, arguments: dict[str, Any], raw_arguments: str | None
    ) -> None:
        for_store = self._redaction.for_store
        metadata = for_store(without_empty(call_id=call_id, raw_arguments=raw_arguments))
        self._calls.append(
            await store.record_tool_call(self._step_id, name, for_store(arguments), status="pending", metadata=metadata)
        )

    async def _end_call(
        self, store: Store, index: int, status: ToolCallStatus, result: Any, error: str | None, duration_ms: int | None
    ) -> None:
        self._calls[index] = await store.complete_tool_call(
            self._calls[index].id,
            status=status,
            result=self._redaction.for_store(result),
            error=self._redaction.for_store(error),
            duration_ms=duration_ms,
        )

    async def _finish_last_step(self, store: Store, run: AgentRun) -> None:
        """Stores what no event told of, because the run broke off first."""
        step = run.steps[-1]
        if step.step > self._steps_stored:
            await self._add_step(store, step)
        for spec in step.tool_calls[len(self._calls) :]:
            call = finished(Call(spec["id"], spec["function"]["name"], spec["function"]["arguments"]))
            await self._add_call(store, call.id, call.name, call.arguments or {}, call.unparsed_arguments)
        for index, outcome in enumerate(step.tool_outcomes):
            if self._calls[index].status == ToolCallStatus.PENDING:
                with suppress(InvalidInputError):  # Its own ending was already on the way.
                    await self._end_call(store, index, **outcome)

    async def _update_recalled(self, store: Store, run: AgentRun) -> None:
        """No public method adds to a trace's metadata without also grading it."""
        added = self._redaction.as_stored({"recalled": run.recalled})
        backend = engine_of(store).require()
        await backend.update_trace(
            self._trace_id, lambda trace: trace.model_copy(update={"metadata": trace.metadata | added}), None
        )

    async def _end(self, store: Store, run: AgentRun) -> None:
        summary = run.final_answer or run.error
        if run.success is None:
            await store.complete_trace(self._trace_id, outcome=self._redaction.for_store(summary))
            return
        outcome = self.verdict or TraceOutcome(success=run.success, error_kind=run.error_kind)
        outcome = outcome.model_copy(update={"summary": outcome.summary or summary})
        await store.complete_trace(self._trace_id, outcome=self._redaction.outcome_for_store(outcome))
