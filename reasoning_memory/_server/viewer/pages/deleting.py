"""Deleting a run."""

from starlette.requests import Request
from starlette.responses import Response

from ...._model import checks as check
from ..notices import Notice
from ..rendering import Viewer, see_other
from ..selection import Selection


async def delete(viewer: Viewer, request: Request) -> Response:
    """Goes back to the page that the run was opened from. A form that is sent twice is no error."""
    id = check.parent_id(request.path_params["id"], "run")
    deleted = await viewer.store.delete_trace(id)
    text = f"Run {id.hex[:8]} is deleted." if deleted else f"Run {id.hex[:8]} was already deleted."
    origin, key = Selection.behind(request), viewer.notices.add(Notice(text))
    # A page that names the run, such as a comparison, cannot be shown without it.
    back = origin.back if origin.back and str(id) not in origin.back.url else None
    return see_other(back.with_notice(key) if back else origin.url(notice=key))
