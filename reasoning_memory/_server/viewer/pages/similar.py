"""The runs that are like one run. Its page fetches this afterwards, and so never waits for the embedder."""

from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from ...._index.run_text import requests_of
from ...._model.records import Hit, ReasoningTrace
from ..listing import WEAK
from ..rendering import Viewer

_MOST_SHOWN = 4


class Similar(NamedTuple):
    """A run with its steps, whose calls tell it from others with the same task."""

    trace: ReasoningTrace
    score: float


async def show(viewer: Viewer, request: Request) -> Response:
    """Runs that are like a failure often failed too, so the nearest success is looked for by itself."""
    trace = await viewer.trace_asked_for(request)
    query = _query_for(trace, viewer.info.has_embedder)
    hits = await viewer.store.find(query or "", limit=_MOST_SHOWN + 1, wait=False)
    successes = [] if trace.success else await viewer.store.find(query or "", limit=1, status="success", wait=False)
    taken = {trace.id, *(hit.trace.id for hit in successes)}
    others = [hit for hit in hits if hit.trace.id not in taken and hit.score >= WEAK][:_MOST_SHOWN]
    return await viewer.page(
        request,
        "similar",
        trace=trace,
        is_private=query is None,
        weak=WEAK,
        successes=await _with_steps(viewer, successes),
        others=await _with_steps(viewer, others),
    )


def _query_for(trace: ReasoningTrace, has_embedder: bool) -> str | None:
    """All that the user said, less what must be kept from the embedder. None if that is all of it."""
    if has_embedder and not trace.generate_embedding:
        return None
    steps = [step for step in trace.steps if step.generate_embedding or not has_embedder]
    return "\n".join(requests_of(trace.model_copy(update={"steps": steps})))


async def _with_steps(viewer: Viewer, hits: list[Hit]) -> list[Similar]:
    return [
        Similar(trace, hit.score) for hit in hits if (trace := await viewer.store.get_trace_with_steps(hit.trace.id))
    ]
