"""The kinds of error that all tools give, or that one does, and what got past them."""

from starlette.requests import Request
from starlette.responses import Response

from ...._model.records import Capability
from ..alignment import failing_calls
from ..rendering import Viewer
from ..selection import Selection

_PAGE_SIZE = 20
_RUNS_SHOWN = 3


async def show(viewer: Viewer, request: Request) -> Response:
    """Takes the parameters `tool`, `user`, `scope` and `page`."""
    store, selection = viewer.store, Selection.of(request)
    end = selection.page * _PAGE_SIZE
    found = await store.get_pitfalls(
        selection.get("tool") or None,
        limit=end + 1,
        user_identifier=selection.get("user") or None,
        scope=selection.get("scope") or None,
    )
    pitfalls = found[end - _PAGE_SIZE : end]
    ids = {id for pitfall in pitfalls for id in pitfall.trace_ids[:_RUNS_SHOWN]}
    return await viewer.page(
        request,
        "pitfalls",
        selection=selection,
        tools=await store.get_tool_stats() if viewer.can(Capability.STATS) else [],
        pitfalls=pitfalls,
        past_the_end=bool(found) and not pitfalls,
        more=len(found) > end,
        runs_shown=_RUNS_SHOWN,
        traces={id: await store.get_trace_with_steps(id) for id in ids},
        failing_calls=failing_calls,
    )
