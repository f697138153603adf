"""Each tool's calls, failures and time."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response

from ...._model import checks as check
from ...._model.records import Capability, ToolStats
from ..rendering import Viewer

_FIGURES: dict[str, Callable[[ToolStats], float]] = {
    "calls": lambda tool: tool.total_calls,
    "failures": lambda tool: tool.failed_calls,
    "rate": lambda tool: tool.failed_calls / tool.total_calls,
    "time": lambda tool: tool.avg_duration_ms or 0,
}


async def show(viewer: Viewer, request: Request) -> Response:
    """`sort` names a column. Figures come largest first, and names in order."""
    sort = check.choice(request.query_params.get("sort") or "calls", "sort", "name", *_FIGURES)
    stats = await viewer.store.get_tool_stats() if viewer.can(Capability.STATS) else []
    stats.sort(key=lambda tool: tool.name.casefold())
    if sort in _FIGURES:
        stats.sort(key=_FIGURES[sort], reverse=True)
    return await viewer.page(request, "tools", stats=stats, sort=sort)
