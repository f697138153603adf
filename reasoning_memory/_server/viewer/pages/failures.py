"""A tool's failing calls, run by run: all of them, or those of one pitfall."""

from contextlib import aclosing

from starlette.requests import Request
from starlette.responses import Response

from ...._model import checks as check
from ...._model.records import ReasoningTrace
from ..alignment import PlacedCall, failing_calls
from ..listing import PAGE_SIZE
from ..rendering import Viewer
from ..selection import Selection


async def show(viewer: Viewer, request: Request) -> Response:
    """`tool` names the tool, and `pattern` a pitfall of it. The list's other filters apply too."""
    selection = Selection.of(request)
    tool = check.name(selection.get("tool"), "The tool")
    pattern = request.query_params.get("pattern") or None
    filters = await selection.changed(tool=None, failed_tool=tool).filters(viewer.store)

    (summary,) = await viewer.store.summarize(**filters)
    # A pitfall names only 50 of its runs, so they are looked for here. One more than a page shows if there is a next.
    runs: list[tuple[ReasoningTrace, list[PlacedCall]]] = []
    to_skip = (selection.page - 1) * PAGE_SIZE
    async with aclosing(viewer.store.iter_traces(order_dir="desc", **filters)) as traces:
        while len(runs) <= PAGE_SIZE and (trace := await anext(traces, None)):
            calls = failing_calls(trace, tool, pattern)
            if calls and to_skip:
                to_skip -= 1
            elif calls:
                runs.append((trace, calls))
    return await viewer.page(
        request,
        "failures",
        selection=selection,
        tool=tool,
        pattern=pattern,
        runs=runs[:PAGE_SIZE],
        more=len(runs) > PAGE_SIZE,
        total=summary.runs,
    )
