"""The agent loop: ask the model, run its calls, repeat. It only yields events."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from reasoning_memory import ToolCallStatus
from reasoning_memory._ingest.loop import RunMemory
from reasoning_memory._model.records import FAILED_STATUSES

from . import events
from ._llm.prompt import Prompt
from ._llm.session import ModelSession
from ._llm.signatures import sealed
from ._llm.turn import STOPPED_EARLY, Turn
from ._records import AgentRun, AgentStep
from ._tools.definitions import Tool
from ._tools.execution import execute, milliseconds_since, not_run, tool_message

#: The calls of a turn that have ended, by their index.
_Ended = dict[int, events.ToolCallEnded]


def fail(run: AgentRun, kind: str, reason: str) -> None:
    run.success, run.error_kind, run.error = False, kind, reason


async def run_steps(
    run: AgentRun,
    session: ModelSession,
    prompt: Prompt,
    tools: Sequence[Tool],
    offered: Sequence[Tool],
    tool_timeout: float | None,
    memory: RunMemory,
) -> AsyncGenerator[events.Event, None]:
    """Fills in `run`, up to and including how it ended. If it raises or is closed, `run` has all that had come."""
    specs = [tool.to_openai_spec() for tool in offered]
    find_pitfall = partial(memory.pitfall, trace_id=run.trace_id)
    for _ in range(run.config["max_steps"]):
        started, first_token_ms = time.perf_counter(), None
        try:
            async with aclosing(session.stream(prompt.messages, specs)) as deltas:
                async for delta in deltas:
                    if first_token_ms is None:
                        first_token_ms = milliseconds_since(started)
                    yield delta
        except BaseException:
            _add_broken_turn(run, session, prompt)
            raise
        turn = session.turn()
        step = _add_step(run, turn, session, prompt)
        ended: _Ended = {}
        try:
            yield events.TurnEnded(step, milliseconds_since(started), first_token_ms)
            async with aclosing(_run_calls(turn, tools, tool_timeout, find_pitfall, ended)) as call_events:
                async for event in call_events:
                    yield event
        finally:
            _add_outcomes(step, turn, ended)
        yield events.StepEnded(step)

        if turn.cut_off or not turn.calls:
            _end_with(run, turn)
            return
        prompt.extend(turn.message(), step.tool_results, [ended[index].pitfall for index in sorted(ended)])
    fail(run, "step_limit", f"Stopped at the limit of {len(run.steps)} steps, with no answer.")


def _add_step(run: AgentRun, turn: Turn, session: ModelSession, prompt: Prompt) -> AgentStep:
    asked = prompt.messages if run.steps else [{"content": run.task}]  # Without the recalled text.
    step = AgentStep(
        step=len(run.steps) + 1,
        user_message=None if run.steps else run.task,
        reasoning=turn.reasoning,
        content=turn.content,
        tool_calls=[call.spec() for call in turn.calls],
        trace=turn.capture(asked, run.model, session.extra_fields),
        usage=turn.usage,
        signed_reasoning=None if turn.cut_off else sealed(turn.message(), session.model.issuer, session.sent),
    )
    prompt.replied(step.step, turn.message())
    run.steps.append(step)
    run.total_tool_calls += len(turn.calls)
    return step


def _add_broken_turn(run: AgentRun, session: ModelSession, prompt: Prompt) -> None:
    """Keeps what had streamed before an error or an interrupt."""
    turn = session.turn()
    if turn.reasoning or turn.content or turn.calls:
        turn.cut_off = turn.cut_off or STOPPED_EARLY
        ended = {index: not_run(index, call, turn.cut_off) for index, call in enumerate(turn.calls)}
        _add_outcomes(_add_step(run, turn, session, prompt), turn, ended)


def _add_outcomes(step: AgentStep, turn: Turn, ended: _Ended) -> None:
    for index, call in enumerate(turn.calls):
        event = ended.get(index) or events.ToolCallEnded(
            index, call.name, ToolCallStatus.CANCELLED, error="The run was interrupted."
        )
        step.tool_results.append(tool_message(call.id, event))
        step.tool_outcomes.append({name: getattr(event, name) for name in ("status", "result", "error", "duration_ms")})


def _end_with(run: AgentRun, turn: Turn) -> None:
    if turn.cut_off:
        fail(run, "cut_off", f"The model's reply was cut off: {turn.cut_off}.")
        return
    run.final_answer, run.success = turn.content, True
    if turn.refused:
        fail(run, "refused", "The model refused the task.")
    elif not turn.content.strip():
        fail(run, "empty_reply", "The model ended its turn with no answer and no tool call.")


async def _run_calls(
    turn: Turn,
    tools: Sequence[Tool],
    timeout: float | None,
    find_pitfall: Callable[[str, str], Awaitable[str]],
    ended: _Ended,
) -> AsyncGenerator[events.Event, None]:
    """Runs the turn's calls together, and fills in `ended`."""
    by_name = {tool.name: tool for tool in tools}

    async def run_call(index: int) -> events.ToolCallEnded:
        call = turn.calls[index]
        if turn.cut_off:
            ended[index] = not_run(index, call, turn.cut_off)
        else:
            ended[index] = await execute(index, call, by_name, timeout)
        event = ended[index]
        if event.status in FAILED_STATUSES and event.error:
            ended[index] = replace(event, pitfall=await find_pitfall(event.name, event.error) or None)
        return ended[index]

    for index, call in enumerate(turn.calls):
        yield events.ToolCallStarted(index, call.id, call.name, call.arguments or {}, call.unparsed_arguments)
    tasks = [asyncio.create_task(run_call(index)) for index in range(len(turn.calls))]
    try:
        for next_to_end in asyncio.as_completed(tasks):
            yield await next_to_end
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
