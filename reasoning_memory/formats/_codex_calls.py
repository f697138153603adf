"""How a call in a Codex rollout ended. Its output has no flag for that."""

import re
from typing import Any

from .._model.records import ToolCallStatus
from .._model.turns import json_or_text
from ._fields import split_content
from ._messages import Result

_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
_FAILURES = re.compile(
    r"apply_patch verification failed|failed (to parse|in sandbox)|\w+ failed[: ]|Script failed|unsupported call"
    r"|execution error"
)
_REFUSALS = re.compile(r"(Wall time: .*\n)?aborted\b|(exec command|patch) rejected by user|Script terminated")


def set_ending(result: Result, event: dict[str, Any]) -> None:
    """Sets the status and duration from the event that reports the call's end, or without one from the output."""
    result.status = _status_in_event(event) or result.status or _status_in_output(result.content)
    match event:
        case {"duration": {"secs": int(seconds), "nanos": int(nanoseconds)}}:
            result.duration_ms = seconds * 1000 + nanoseconds / 10**6


def _status_in_event(event: dict[str, Any]) -> ToolCallStatus | None:
    match event:
        case {"status": "declined"}:
            return ToolCallStatus.CANCELLED
        case {"exit_code": int(code)}:
            return _status_of_exit(code)
        case {"status": "failed"} | {"success": False} | {"result": {"Err": _} | {"Ok": {"isError": True}}}:
            return ToolCallStatus.ERROR
    return None


def _status_in_output(output: Any) -> ToolCallStatus | None:
    """The lines above the command's own output say how it ended."""
    text = split_content(output)[0]
    match json_or_text(text):
        case {"metadata": {"exit_code": int(code)}}:
            return _status_of_exit(code)
    if _REFUSALS.match(text):
        return ToolCallStatus.CANCELLED
    if found := _EXIT_CODE.search(text.partition("\nOutput:")[0]):
        return _status_of_exit(int(found[1]))
    return ToolCallStatus.ERROR if _FAILURES.match(text) else None


def _status_of_exit(code: int) -> ToolCallStatus:
    return ToolCallStatus.SUCCESS if code == 0 else ToolCallStatus.ERROR
