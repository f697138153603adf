"""Works out each tool's statistics from a backend's sums."""

from collections.abc import Iterable

from .._model.records import ToolStats
from ..backend import ToolCounts


def tool_statistics(tools: Iterable[ToolCounts], tool_name: str | None) -> list[ToolStats]:
    """The statistics of every tool that has been called, or of the one named. The most used comes first."""
    used = [_statistics(tool) for tool in tools if tool.total_calls and tool_name in (None, tool.name)]
    return sorted(used, key=lambda tool: (-tool.total_calls, tool.name))


def _statistics(tool: ToolCounts) -> ToolStats:
    return ToolStats(
        name=tool.name,
        description=tool.description,
        total_calls=tool.total_calls,
        successful_calls=tool.successful_calls,
        failed_calls=tool.failed_calls,
        success_rate=tool.successful_calls / tool.total_calls,
        avg_duration_ms=tool.total_duration_ms / tool.timed_calls if tool.timed_calls else None,
        last_used_at=tool.last_used_at,
    )
