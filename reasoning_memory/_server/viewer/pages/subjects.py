"""The failed runs by subject. Grouping reads many runs, so the overview fetches this afterwards."""

from starlette.requests import Request
from starlette.responses import Response

from ...._model.errors import NotFoundError
from ...._model.failure_groups import FailureGroups
from .. import listing
from ..rendering import Viewer
from ..selection import Selection

_GROUPS_AT_FIRST = 6
_EVERY_GROUP = 2**30


async def show(viewer: Viewer, request: Request) -> Response:
    """Takes the overview's filters. With `all`, it shows every group and not only the largest."""
    selection = Selection.of(request).filters_alone()
    found = await _groups(viewer, selection, _EVERY_GROUP if request.query_params.get("all") else _GROUPS_AT_FIRST)
    return await viewer.page(request, "subjects", selection=selection, found=found)


async def show_one(viewer: Viewer, request: Request) -> Response:
    """The group that holds the run in the path. Groups are not stored, so a run is the only lasting name for one."""
    asked, run = Selection.of(request), await viewer.trace_asked_for(request)
    found = await _groups(viewer, asked.filters_alone(), _EVERY_GROUP)
    group = next((group for group in found.groups if run.id in group.trace_ids), None)
    ids = group.trace_ids if group else found.without_subject
    if run.id not in ids:
        raise NotFoundError(f"Run {run.id.hex[:8]} is not among the failed runs that were grouped. It may be regraded.")
    start = (asked.page - 1) * listing.PAGE_SIZE
    traces = [trace for id in ids[start : start + listing.PAGE_SIZE] if (trace := await viewer.store.get_trace(id))]
    return await viewer.page(
        request,
        "subject",
        selection=asked,
        found=found,
        group=group,
        traces=traces,
        more=start + listing.PAGE_SIZE < len(ids),
        success=await viewer.store.get_trace(group.success_id) if group and group.success_id else None,
    )


async def _groups(viewer: Viewer, selection: Selection, limit: int) -> FailureGroups:
    filters = await selection.filters(viewer.store)
    if filters["status"] not in (None, "failed"):
        return FailureGroups()
    return await viewer.store.group_failures(limit=limit, **filters)
