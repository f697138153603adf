"""Two runs, call by call."""

from functools import partial
from itertools import zip_longest

from starlette.requests import Request
from starlette.responses import Response

from ...._model.errors import InvalidInputError
from ...._runtime.threads import in_thread
from ..alignment import align, changes, first_difference, placed_calls
from ..conversation import other_metadata, said_around_calls
from ..rendering import Viewer

MOST_CALLS = 1000


async def show(viewer: Viewer, request: Request) -> Response:
    """The two are named by the parameter `run`, given twice."""
    ids = [id.strip() for id in request.query_params.getlist("run")]
    if len(ids) != 2:
        raise InvalidInputError(f"Choose exactly two runs to compare, not {len(ids)}.")
    traces = [await viewer.trace(id, request.query_params.get("session")) for id in ids]
    left, right = map(placed_calls, traces)
    pairs = await in_thread(partial(align, left[:MOST_CALLS], right[:MOST_CALLS]))
    is_cut = max(len(left), len(right)) > MOST_CALLS
    set_ups = [other_metadata(trace) | {"system_prompt": trace.metadata.get("system_prompt")} for trace in traces]
    said_before, said_last = zip(*map(said_around_calls, traces), strict=True)
    return await viewer.page(
        request,
        "compare",
        traces=traces,
        pairs=pairs,
        said_before=said_before,
        # Past the cut, these would stand beside calls that they did not follow.
        last_words=[] if is_cut else list(zip_longest(*said_last)),
        first=first_difference(pairs),
        changes=changes,
        set_up_changes=list(changes(set_ups[0], set_ups[1])),
        cut_at=MOST_CALLS if is_cut else None,
    )
