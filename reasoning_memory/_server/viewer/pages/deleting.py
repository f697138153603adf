"""Deleting a run."""

from starlette.requests import Request
from starlette.responses import Response

from ...._model import checks as check
from ..notices import Notice
from ..rendering import Viewer, see_other
from ..selection import Selection


async def delete(viewer: Viewer, request: Request) -> Response:
    """Goes back to the list that the run was opened from. A form that is sent twice is no error."""
    id = check.parent_id(request.path_params["id"], "run")
    deleted = await viewer.store.delete_trace(id)
    text = f"Run {id.hex[:8]} is deleted." if deleted else f"Run {id.hex[:8]} was already deleted."
    return see_other(Selection.behind(request).url(notice=viewer.notices.add(Notice(text))))
