"""Runs one tool call. Whatever goes wrong becomes its result."""

import asyncio
import copy
import inspect
import reprlib
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from reasoning_memory import InvalidInputError, ToolCallStatus
from reasoning_memory._model.errors import describe
from reasoning_memory._model.values import TooLargeError, as_text, clip, storable, valid_text
from reasoning_memory._runtime.user_code import Interrupted, call_user_code

from .._llm.call_pieces import Call
from ..events import ToolCallEnded
from .definitions import Tool, checked_arguments

MAX_RESULT_FOR_MODEL = 20_000
_KEPT_OF_OVERSIZED = 1_000_000


async def execute(index: int, call: Call, tools: Mapping[str, Tool], timeout: float | None) -> ToolCallEnded:
    ended = partial(ToolCallEnded, index, call.name)
    try:
        if (tool := tools.get(call.name)) is None:
            raise InvalidInputError(
                f"Unknown tool {call.name!r}. The tools are: {clip(', '.join(tools), 1000) or 'none'}."
            )
        if call.arguments is None:
            raise InvalidInputError(f"The arguments are not a valid JSON object: {clip(call.raw_arguments, 500)}")
        keywords = checked_arguments(tool, copy.deepcopy(call.arguments))
    except Exception as error:
        return ended(ToolCallStatus.ERROR, error=valid_text(describe(error)))
    started, deadline = time.perf_counter(), asyncio.timeout(timeout)
    try:
        async with deadline:
            value = await call_user_code(partial(tool.func, **keywords), inspect.iscoroutinefunction(tool.func))
    except Interrupted:
        raise
    except Exception as error:
        if deadline.expired():
            status, reason = ToolCallStatus.TIMEOUT, f"The call timed out after {timeout:g} seconds."
        else:
            status, reason = ToolCallStatus.ERROR, valid_text(clip(describe(error), _KEPT_OF_OVERSIZED))
        return ended(status, error=reason, duration_ms=milliseconds_since(started))
    return ended(ToolCallStatus.SUCCESS, duration_ms=milliseconds_since(started), result=_storable_result(value))


def not_run(index: int, call: Call, cut_off: str) -> ToolCallEnded:
    return ToolCallEnded(
        index, call.name, ToolCallStatus.CANCELLED, error=f"Not run: the reply was cut off ({cut_off})."
    )


def milliseconds_since(started: float) -> int:
    return round(1000 * (time.perf_counter() - started))


def tool_message(call_id: str, ended: ToolCallEnded) -> dict[str, Any]:
    told = result_for_model(ended.result, ended.error)
    return {"role": "tool", "tool_call_id": call_id, "content": f"{told}\n\n{ended.pitfall}" if ended.pitfall else told}


def result_for_model(result: Any, error: str | None) -> str:
    return clipped_for_model(f"Error: {error}" if error else as_text(result), MAX_RESULT_FOR_MODEL)


def clipped_for_model(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}\n[truncated: {len(text) - length:,} more characters]"


def _storable_result(value: Any) -> Any:
    try:
        return storable(value, "The result")
    except TooLargeError as error:
        start = value[:_KEPT_OF_OVERSIZED] if isinstance(value, str | bytes) else reprlib.repr(value)
        return f"{as_text(start)}\n[truncated: {error}]"
