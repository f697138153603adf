"""One run, and the changes to it while it is in progress.

The page is made of parts: each step, and a few around them. A part of a run in progress carries a version. The browser
sends the versions that it has, and gets only the parts whose version is not among them.
"""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from ...._model import checks as check
from ...._model.labels import DEFAULT_SESSION
from ...._model.records import FAILED_STATUSES, Capability, ReasoningTrace
from ...._runtime.threads import in_thread
from ..alignment import placed_calls
from ..conversation import is_delegated, lead_agent, steps_before_task
from ..highlighting import pattern_for
from ..rendering import Viewer
from ..selection import Selection, whole_number
from ..taught import Noted, lessons_noted_by

STEPS_AT_ONCE = 1000
_MOST_RECALLED = 50
_NEIGHBOURS_EACH_WAY = 4


class Part(NamedTuple):
    """An element of the page, which is rendered only if it is needed."""

    id: str
    #: "" if the run has ended.
    version: str
    render: Callable[[], Markup]


async def show(viewer: Viewer, request: Request) -> Response:
    """With `step`, it shows the thousand steps that hold that one, and there marks what was searched for."""
    trace = await viewer.trace_asked_for(request)
    recalled, noted = await _recalled(viewer, trace), await lessons_noted_by(viewer.store, trace)
    is_live = viewer.is_running(trace)
    return await viewer.page(
        request,
        "run",
        trace=trace,
        origin=Selection.behind(request),
        is_live=is_live,
        parts=await in_thread(partial(_parts, viewer, request, trace, recalled, noted, is_live)),
        neighbours=await _neighbours(viewer, trace),
    )


async def changes(viewer: Viewer, request: Request) -> Response:
    """It changes nothing, and is a POST only because the versions would not fit a URL."""
    known = set((await request.body()).decode("latin-1").split())
    trace = await viewer.trace_asked_for(request)
    recalled, noted = await _recalled(viewer, trace), await lessons_noted_by(viewer.store, trace)

    def answer() -> dict[str, Any]:
        parts = _parts(viewer, request, trace, recalled, noted, with_versions=True).values()
        return {
            "changed": [
                {"id": part.id, "version": part.version, "html": part.render()}
                for part in parts
                if part.version not in known
            ],
            "outdated": sorted(known - {part.version for part in parts}),
            "running": viewer.is_running(trace),
        }

    return JSONResponse(await in_thread(answer))


def _parts(
    viewer: Viewer,
    request: Request,
    trace: ReasoningTrace,
    recalled: dict[UUID, ReasoningTrace | None],
    noted: list[Noted],
    with_versions: bool,
) -> dict[str, Part]:
    """By id, with the steps in order."""
    macros: Any = viewer.templates.get_template("conversation.html").module
    origin = Selection.behind(request)
    asked = whole_number(request.query_params.get("step") or "0", "The step", lowest=0)
    start = max(min(asked, len(trace.steps)) - 1, 0) // STEPS_AT_ONCE * STEPS_AT_ONCE
    shown = range(start, min(start + STEPS_AT_ONCE, len(trace.steps)))
    pattern = pattern_for(origin.text, origin.as_typed)
    outside_steps = None if asked else pattern
    errors = [placed for placed in placed_calls(trace) if placed.call.status in FAILED_STATUSES]

    def version(content: str) -> str:
        return hashlib.blake2b(content.encode(), digest_size=6).hexdigest() if with_versions else ""

    around = {
        "facts": macros.facts(trace, origin, errors, shown, STEPS_AT_ONCE),
        "opening": macros.opening(trace, recalled, noted, shown, outside_steps),
        "ending": macros.ending(trace, origin, shown, STEPS_AT_ONCE, outside_steps),
        "details": macros.details(trace),
    }
    parts = [Part(id, version(id + html), partial(Markup, html)) for id, html in around.items()]
    lead = lead_agent(trace)
    for index in shown:
        step = trace.steps[index]
        marked = pattern if step.step_number == asked else None
        task_follows = trace if index + 1 == steps_before_task(trace) else None
        render = partial(macros.step, step, is_delegated(step, lead), marked, task_follows)
        parts.append(Part(f"step-{step.step_number}", version(step.model_dump_json()) if with_versions else "", render))
    return {part.id: part for part in parts}


async def _recalled(viewer: Viewer, trace: ReasoningTrace) -> dict[UUID, ReasoningTrace | None]:
    """None stands for a run that has since been deleted."""
    listed = trace.metadata.get("recalled")
    ids = [check.known_id(str(text)) for text in listed[:_MOST_RECALLED]] if isinstance(listed, list) else []
    return {id: await viewer.store.get_trace(id) for id in ids if id}


async def _neighbours(viewer: Viewer, trace: ReasoningTrace) -> list[ReasoningTrace]:
    """The session's runs around this one, oldest first. Some logs keep each sub-agent as such a run."""
    if trace.session_id == DEFAULT_SESSION or not viewer.can(Capability.LIST):
        return []
    of_session = partial(viewer.store.list_traces, session_id=trace.session_id, limit=_NEIGHBOURS_EACH_WAY + 1)
    earlier = await of_session(until=trace.started_at)
    later = await of_session(since=trace.started_at, order_dir="asc")
    by_id = {other.id: other for other in (*reversed(earlier), trace, *later)}
    return list(by_id.values()) if len(by_id) > 1 else []
