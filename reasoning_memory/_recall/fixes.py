"""Says what differed between a call that failed and the call to the same tool that then worked."""

from collections.abc import Iterator
from typing import Any

from .._index.facets import canonical
from .._index.failures import failed_calls
from .._model.records import ReasoningTrace, ToolCall, ToolCallStatus, calls_of
from .._model.values import clip, to_json

_MOST_CHANGES = 4
_MOST_TOOLS = 5
_VALUE_LENGTH = 60


def fix_in(trace: ReasoningTrace, tool_name: str, pattern: str) -> str | None:
    """From the last error of this kind that the run recovered from; None if there is none."""
    calls = calls_of(trace)
    for failed in failed_calls(calls):
        if (calls[failed.position].tool_name, failed.pattern) == (tool_name, pattern) and failed.next_success:
            between = calls[failed.position + 1 : failed.next_success]
            return _describe(calls[failed.position], between, calls[failed.next_success])
    return None


def _describe(failed: ToolCall, between: list[ToolCall], worked: ToolCall) -> str:
    changes = list(_changes(failed.arguments, worked.arguments, ""))
    tools = list(dict.fromkeys(call.tool_name for call in between if call.status == ToolCallStatus.SUCCESS))
    if not changes and not tools:
        return "A plain retry worked."
    first = f"Called {_listed(tools, _MOST_TOOLS)} first, then " if tools else ""
    sentence = first + (_listed(changes, _MOST_CHANGES) or "retried with the same arguments")
    return f"{sentence[0].upper()}{sentence[1:]}."


def _changes(before: Any, after: Any, path: str) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            name = f"{path}.{key}" if path else key
            if key not in after:
                yield f"left out {name}"
            elif key not in before:
                yield f"added {name}={_shown(after[key])}"
            else:
                yield from _changes(before[key], after[key], name)
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for position, items in enumerate(zip(before, after, strict=True)):
            yield from _changes(*items, f"{path}[{position}]")
    elif canonical(before) != canonical(after):
        yield f"changed {path} from {_shown(before)} to {_shown(after)}"


def _listed(items: list[str], most: int) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(clip(item, 4 * _VALUE_LENGTH) for item in items[:most]) + more


def _shown(value: Any) -> str:
    return clip(to_json(value), _VALUE_LENGTH)
