"""A tool's failing calls, run by run: all of them, or those of one pitfall."""

from dataclasses import replace

from starlette.requests import Request
from starlette.responses import Response

from ...._index.failures import failed_calls
from ...._model import checks as check
from ...._model.records import Capability, ReasoningTrace
from ...._search.filters import query_of
from ..alignment import PlacedCall, placed_calls
from ..listing import PAGE_SIZE
from ..rendering import Viewer
from ..selection import Selection


async def show(viewer: Viewer, request: Request) -> Response:
    """`tool` names the tool, and `pattern` a pitfall of it. The list's other filters apply too."""
    viewer.engine.require(Capability.LIST, "list_traces")
    selection = Selection.of(request)
    tool = check.name(selection.get("tool"), "The tool")
    pattern = request.query_params.get("pattern") or None
    filters = await selection.changed(tool=None, failed_tool=tool).filters(viewer.store)

    def failing(trace: ReasoningTrace) -> list[PlacedCall]:
        calls = placed_calls(trace)
        failed = failed_calls([placed.call for placed in calls])
        positions = sorted(call.position for call in failed if pattern in (None, call.pattern))
        return [calls[position] for position in positions if calls[position].call.tool_name == tool]

    # A pitfall names only 50 of its runs, so they are looked for here. One more than a page shows if there is a next.
    query = replace(query_of(filters), offset=(selection.page - 1) * PAGE_SIZE, limit=PAGE_SIZE + 1)
    traces = await viewer.engine.catalogue.page(query, True, (lambda trace: bool(failing(trace))) if pattern else None)
    return await viewer.page(
        request,
        "failures",
        selection=selection,
        tool=tool,
        pattern=pattern,
        runs=[(trace, failing(trace)) for trace in traces[:PAGE_SIZE]],
        more=len(traces) > PAGE_SIZE,
        total=(await viewer.store.summarize(**filters))[0].runs,
    )
