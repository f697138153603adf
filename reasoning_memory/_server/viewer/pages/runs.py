"""The list of runs, and the search."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ...._model.errors import EmbedderError, InvalidInputError
from ...._model.records import Capability, Hit
from ...roles import TOKEN_NAME_KEY
from .. import listing
from ..first_steps import FirstSteps, first_steps, steps_through
from ..highlighting import pattern_for
from ..problems import message_of, status_of
from ..rendering import Viewer
from ..selection import Selection


async def show(viewer: Viewer, request: Request) -> Response:
    """A request that cannot be answered keeps its form, so that it can be put right."""
    selection = Selection.of(request)
    tools = await viewer.store.get_tool_stats() if viewer.can(Capability.STATS) else []
    form: dict[str, Any] = {"selection": selection, "tools": tools}
    try:
        if selection.text and viewer.can(Capability.LIST):
            return await viewer.page(request, "search", **form, **await _search(viewer, selection))
        traces, total = await listing.page_of_runs(viewer.store, selection)
    except (EmbedderError, InvalidInputError) as error:
        return await viewer.page(request, "runs", status_of(error), **form, problem=message_of(error))
    if viewer.can(Capability.LIST) and not total and not selection.parameters:
        return await viewer.page(request, "empty", steps=_first_steps(viewer, request))
    return await viewer.page(
        request, "runs", **form, problem=None, traces=traces, total=total, page_size=listing.PAGE_SIZE
    )


async def count_hits(viewer: Viewer, request: Request) -> Response:
    """Counting the runs that hold a text reads each of them, so the search's page fetches this afterwards."""
    hits = await listing.search(viewer.store, Selection.of(request), listing.MOST_HITS + 1)
    return await viewer.page(request, "count", found=len(hits), most=listing.MOST_HITS)


async def _search(viewer: Viewer, selection: Selection) -> dict[str, Any]:
    """Scores shift a little with the limit, so a further page shows a longer list, and cannot skip or repeat a run."""
    limit = min(selection.page * listing.HITS_AT_ONCE, listing.MOST_HITS)
    found = await listing.search(viewer.store, selection, limit + 1)
    hits, exact = found[:limit], listing.are_exact(selection, found)
    return {
        "hits": hits,
        "exact": exact,
        "holders": set() if exact else {hit.trace.id for hit in hits if hit.score >= listing.HOLDS_QUERY},
        "sections": {"": hits} if exact else _by_strength(hits),
        "more": len(found) > limit,
        "most": listing.MOST_HITS,
        "named": await listing.run_named(viewer.store, selection.text),
        "pattern": pattern_for(selection.text, selection.as_typed),
    }


def _by_strength(hits: list[Hit]) -> dict[str, list[Hit]]:
    sections = {
        "strong": [hit for hit in hits if hit.score >= listing.STRONG],
        "possible": [hit for hit in hits if listing.WEAK <= hit.score < listing.STRONG],
        "weak": [hit for hit in hits if hit.score < listing.WEAK],
    }
    return {name: section for name, section in sections.items() if section}


def _first_steps(viewer: Viewer, request: Request) -> FirstSteps | None:
    if TOKEN_NAME_KEY not in request.scope:
        return first_steps(viewer.info, viewer.url)
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else "http"
    return steps_through(f"{scheme}://{request.headers.get('host', '')}")
