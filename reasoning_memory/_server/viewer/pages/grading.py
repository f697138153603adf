"""Grading a run, undoing that, and going on to the next run that wants a grade."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.requests import Request
from starlette.responses import Response

from ...._model import checks as check
from ...._model.errors import InvalidInputError, NotFoundError
from ...._model.own_ending import grade_of
from ...._model.records import Capability, ReasoningTrace
from ...._runtime.terminal import inert
from ...._store.store import Store
from .. import figures, listing
from ..notices import Notice
from ..rendering import Viewer, as_sent, form_of, see_other
from ..selection import Selection

_VERDICTS = {"success": True, "failed": False, "unknown": None}
_TOLD = {
    "success": "Marked as a success:",
    "failed": "Marked as failed:",
    "unknown": "Cleared the verdict of",
    "keep": "Saved the lesson of",
    "own": "Removed the grade of",
}
_NONE_LEFT = "No other run in this list is waiting for a grade."


async def grade(viewer: Viewer, request: Request) -> Response:
    """The form has `verdict`, and may have `lesson`, the `shown_lesson` that it began with, and `then=next`.

    With `whole=session`, the verdict goes on every run that this run's user has in its session.
    """
    form = await form_of(request)
    verdict = check.choice(form.get("verdict"), "verdict", *_TOLD)
    # Without its steps, since the notice keeps it.
    before = (await viewer.trace_asked_for(request)).model_copy(update={"steps": []})
    # A field that was left alone must not undo a lesson that was written since the page was opened.
    lesson = form.get("lesson") if form.get("lesson") != form.get("shown_lesson") else None
    origin, step = Selection.behind(request), request.query_params.get("step")
    if notice := _conflict(before, lesson, form.get("shown_lesson")):
        return see_other(
            viewer.run_url(before, origin, step=step, then=form.get("then"), notice=viewer.notices.add(notice))
        )
    if form.get("whole") == "session" and verdict in _VERDICTS:
        notice = await _grade_session(viewer, before, verdict, lesson)
    else:
        notice = Notice(_TOLD[verdict], before, await _grade_run(viewer.store, before, verdict, lesson))
    if form.get("then") == "next" and verdict not in ("unknown", "own"):
        return await _to_ungraded(viewer, origin, before, notice)
    return see_other(
        viewer.run_url(before, origin, step=step, then=form.get("then"), notice=viewer.notices.add(notice))
    )


async def undo(viewer: Viewer, request: Request) -> Response:
    """The form has `notice`, the key of the notice that told of the grade. Its lesson goes back into the box."""
    notice = viewer.notices.get((await form_of(request)).get("notice", ""))
    if not (notice and notice.before and notice.after):
        raise InvalidInputError(
            "That grade can no longer be undone. Open the run, and grade it again or remove its grade."
        )
    trace = await viewer.store.undo_grade(notice.before, notice.after)
    changed_again = 0
    for before, after in notice.others:
        try:
            await viewer.store.undo_grade(before, after)
        except (InvalidInputError, NotFoundError):
            changed_again += 1
    pairs = [(notice.before, notice.after), *notice.others]
    lesson = next((after.lesson for before, after in pairs if after.lesson != before.lesson), None)
    text = "The grade is undone." if grade_of(notice.before) != grade_of(notice.after) else "That is undone."
    if changed_again:
        text += f" Left alone, as changed or deleted since: {figures.count(changed_again, 'other run')} of the session."
    if lesson:
        text += " Your lesson is back in its box, and is not saved."
    key = viewer.notices.add(Notice(text, after=trace, unsaved_lesson=lesson))
    step, then = request.query_params.get("step"), request.query_params.get("then")
    return see_other(viewer.run_url(trace, Selection.behind(request), step=step, then=then, notice=key))


async def go_to_first(viewer: Viewer, request: Request) -> Response:
    """Opens a list's first ungraded run."""
    return await _to_ungraded(viewer, Selection.of(request), None, None)


async def go_to_next(viewer: Viewer, request: Request) -> Response:
    """Passes over a run without grading it."""
    return await _to_ungraded(viewer, Selection.behind(request), await viewer.trace_asked_for(request), None)


def _conflict(run: ReasoningTrace, lesson: str | None, shown: str | None) -> Notice | None:
    """The refusal, if the lesson would replace one that was written since the page was opened, as in another tab."""
    if lesson is None or shown is None or not run.lesson or as_sent(run.lesson) in (shown, lesson):
        return None
    text = (
        f"Nothing was saved, since the lesson was changed elsewhere. It now reads “{inert(run.lesson)}”. "
        "Yours is still in its box: save again to replace that one."
    )
    return Notice(text, after=run, unsaved_lesson=lesson, is_refusal=True)


async def _grade_run(store: Store, run: ReasoningTrace, verdict: str, lesson: str | None) -> ReasoningTrace:
    if verdict in _VERDICTS:
        return await store.grade(run.id, _VERDICTS[verdict], lesson=lesson, removable=True)
    if lesson is not None:
        run = await store.set_lesson(run.id, lesson)
    return await store.remove_grade(run.id) if verdict == "own" else run


async def _grade_session(viewer: Viewer, run: ReasoningTrace, verdict: str, lesson: str | None) -> Notice:
    store, user = viewer.store, run.user_identifier or ""
    runs = store.iter_traces(session_id=run.session_id, user_identifier=user, with_steps=False)
    before = {trace.id: trace async for trace in runs}
    graded = await store.grade_session(run.session_id, _VERDICTS[verdict], lesson=lesson, user_identifier=user)
    after = next((trace for trace in graded if trace.id == run.id), None)
    others = tuple((before[trace.id], trace) for trace in graded if trace.id != run.id and trace.id in before)
    text = f"{_TOLD[verdict]} all {len(graded):,} runs in the session of"
    if replaced := next((old.lesson for old, new in others if old.lesson != new.lesson), None):
        text = f"Replaced the first run's lesson, “{inert(replaced)}”. {text}"
    return Notice(text, run, after, others)


async def _to_ungraded(
    viewer: Viewer, origin: Selection, current: ReasoningTrace | None, notice: Notice | None
) -> Response:
    """With none left, it goes back to the list."""
    async with aclosing(_runs_after(viewer, origin, current)) as traces:
        async for trace in traces:
            # In a list of one outcome, such as the failures, a run's own verdict is there to be checked.
            wants_grade = trace.graded_at is None if origin.get("outcome") else trace.success is None
            if wants_grade and not viewer.is_running(trace) and (current is None or trace.id != current.id):
                return see_other(
                    viewer.run_url(trace, origin, then="next", notice=notice and viewer.notices.add(notice))
                )
    last = notice._replace(text=f"{_NONE_LEFT} {notice.text}") if notice else Notice(_NONE_LEFT)
    return see_other(origin.url(notice=viewer.notices.add(last)))


async def _runs_after(
    viewer: Viewer, origin: Selection, current: ReasoningTrace | None
) -> AsyncGenerator[ReasoningTrace, None]:
    """The list's runs that follow the current one, and then the list from its start."""
    store = viewer.store
    if origin.text or not viewer.can(Capability.LIST):
        traces = await _runs_shown(viewer, origin, current)
        position = next((index for index, trace in enumerate(traces) if current and trace.id == current.id), 0)
        for trace in traces[position:] + traces[:position]:
            yield trace
        return
    filters = await origin.filters(store)
    filters["status"] = filters["status"] or "unknown"
    if current:
        older = filters.copy()
        older["until"] = min(filters["until"] or current.started_at, current.started_at)
        async for trace in listing.each_run(store, older, origin.group):
            if (trace.started_at, trace.id) < (current.started_at, current.id):
                yield trace
    async for trace in listing.each_run(store, filters, origin.group):
        yield trace


async def _runs_shown(viewer: Viewer, origin: Selection, current: ReasoningTrace | None) -> list[ReasoningTrace]:
    """A search's hits, or on a store that cannot list, a session's runs."""
    if viewer.can(Capability.LIST):
        limit = min(origin.page * listing.HITS_AT_ONCE, listing.MOST_HITS)
        return [hit.trace for hit in await listing.search(viewer.store, origin, limit)]
    session = current.session_id if current else origin.get("session")
    return await viewer.store.get_session_traces(session, limit=2**30)
