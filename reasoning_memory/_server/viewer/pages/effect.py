"""What recall did, against a holdout. It reads every run that had recall, so the overview fetches it afterwards."""

from starlette.requests import Request
from starlette.responses import Response

from ...._model.effect import FEWEST_RUNS
from ..rendering import Viewer
from ..selection import Selection


async def show(viewer: Viewer, request: Request) -> Response:
    """Takes the overview's filters."""
    selection = Selection.of(request).filters_alone()
    effect = await viewer.store.effect(**await selection.filters(viewer.store))
    return await viewer.page(request, "effect", selection=selection, effect=effect, fewest=FEWEST_RUNS)
