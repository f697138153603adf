"""What recall did, against a holdout. It reads every run that had recall, so the overview fetches it afterwards."""

from starlette.requests import Request
from starlette.responses import Response

from ...._model.records import Capability
from ...._recall.effect import measure_effect
from ...._recall.intervals import FEWEST_RUNS
from ...._search.filters import query_of
from ..rendering import Viewer
from ..selection import Selection


async def show(viewer: Viewer, request: Request) -> Response:
    """Takes the overview's filters."""
    viewer.engine.require(Capability.LIST, "effect")
    selection = Selection.of(request).filters_alone()
    effect = await measure_effect(viewer.engine.catalogue, query_of(await selection.filters(viewer.store)))
    return await viewer.page(request, "effect", selection=selection, effect=effect, fewest=FEWEST_RUNS)
