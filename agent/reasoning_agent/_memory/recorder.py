"""Tells the shared recorder what a run's events say."""

import time
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from reasoning_memory import ReasoningMemoryError, ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus, TraceOutcome
from reasoning_memory._ingest.outbox import Outbox
from reasoning_memory._ingest.recorder import Recorder
from reasoning_memory._model.turns import AS_SENT_KEY, without_empty

from .. import events
from .._llm.call_pieces import Call, finished
from .._records import AgentRun, AgentStep
from .metadata import trace_metadata
from .run_files import RunFiles, without_keys


class RunRecorder:
    """A step is stored before its tools run. If the store fails, the run goes on and is saved as a file at its end.

    Args:
        as_sent: What to keep in each step's metadata for the session's later runs.
        patience: How many seconds the run may wait for its steps to be stored, in all. Later ones go in the background.
    """

    def __init__(
        self, outbox: Outbox, run: AgentRun, files: RunFiles, as_sent: Mapping[int, Any], patience: float
    ) -> None:
        self._as_sent, self._patience = as_sent, patience
        self.verdict: TraceOutcome | None = None
        self._outbox, self._run, self._files = outbox, run, files
        run.trace_id, run.session_id = uuid4(), run.session_id or f"run-{uuid4().hex[:12]}"
        trace = ReasoningTrace(
            id=run.trace_id,
            session_id=run.session_id,
            task=run.task,
            user_identifier=run.user_identifier,
            metadata=trace_metadata(run),
        )
        self.recorder = Recorder(outbox, trace)
        self._latest = ReasoningStep(step_number=0)
        #: The calls that have ended and that the store's hooks have not heard of, by step number and index.
        self._unheard: list[tuple[int, int]] = []

    async def record(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                await self._write_so_far()
            case events.TurnEnded(step, duration_ms, first_token_ms):
                self._add_step(step, duration_ms=duration_ms, first_token_ms=first_token_ms)
                await self._write_so_far()
            case events.ToolCallEnded(index, _, status, result, error, duration_ms):
                self._end_call(index, status=status, result=result, error=error, duration_ms=duration_ms)
                if await self._write_so_far():
                    await self._tell_hooks()
            case events.RunEnded():
                await self._end(self._run)

    async def _write_so_far(self) -> bool:
        if self._patience <= 0:
            self.recorder.write_soon()
            return False
        started = time.monotonic()
        is_written = await self.recorder.write()
        self._patience -= time.monotonic() - started
        return is_written

    def _add_step(self, step: AgentStep, **times: int | None) -> None:
        metadata = without_empty(
            content=step.content,
            usage=step.usage,
            **times,
            extra_body=step.trace and without_keys(step.trace.extra_body),
            signed_reasoning=self._files.if_untouched(step.signed_reasoning),
            **{AS_SENT_KEY: self._as_sent.get(step.step)},
        )
        self._latest = ReasoningStep(step_number=step.step, thought=step.reasoning or None, metadata=metadata)
        self._latest.tool_calls = list(map(_pending_call, step.tool_calls))
        self.recorder.put_step(step.step, self._latest)

    def _end_call(self, index: int, **outcome: Any) -> None:
        self._latest.tool_calls[index] = self._latest.tool_calls[index].model_copy(update=outcome)
        self.recorder.put_step(self._latest.step_number, self._latest)
        self._unheard.append((self._latest.step_number, index))

    async def _tell_hooks(self) -> None:
        places, self._unheard = self._unheard, []
        try:
            await self._outbox.handle.tell_hooks(str(self._run.trace_id), places)
        except ReasoningMemoryError as error:
            self._outbox.trouble.logger.warning("The store's hooks were not told of a call. %s", error)

    async def _end(self, run: AgentRun) -> None:
        for step in run.steps[-1:]:  # No event has told of all of it, if the run broke off.
            if step.step > self._latest.step_number:
                self._add_step(step)
            for index, outcome in enumerate(step.tool_outcomes):
                if self._latest.tool_calls[index].status == ToolCallStatus.PENDING:
                    self._end_call(index, **outcome)
        self.recorder.update(metadata=trace_metadata(run))
        self.recorder.set_ending(run.success, run.final_answer or run.error, run.error_kind)
        if self.verdict:
            self.recorder.set_verdict(self.verdict)
        if await self.recorder.write():
            await self._tell_hooks()
        else:
            run.recovered = True
            if self.recorder.refusal:
                self._outbox.trouble.logger.warning("The store refused the run. %s", self.recorder.refusal)
            self._files.save_for_recovery()


def _pending_call(spec: dict[str, Any]) -> ToolCall:
    call = finished(Call(spec["id"], spec["function"]["name"], spec["function"]["arguments"]))
    metadata = without_empty(call_id=call.id, raw_arguments=call.unparsed_arguments)
    return ToolCall(
        tool_name=call.name, arguments=call.arguments or {}, status=ToolCallStatus.PENDING, metadata=metadata
    )
