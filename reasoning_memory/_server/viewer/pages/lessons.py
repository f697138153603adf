"""The taught lessons: their list, and one lesson with its twins and its runs."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ...._model import checks as check
from ...._model.effect import ARM_KEY, SHOWN
from ...._model.errors import EmbedderError, InvalidInputError
from ...._model.lessons import Lesson
from ...._model.records import Capability
from .. import taught
from ..problems import message_of, status_of
from ..rendering import Viewer
from ..selection import Selection

_PAGE_SIZE = 25
_MOST_TWINS = 5
_MOST_RUNS = 8


async def show_list(viewer: Viewer, request: Request) -> Response:
    """Takes `q`, `scope`, `user`, `page`, and `show`: "proposed", "pinned" or "retired"."""
    selection, show = Selection.of(request), request.query_params.get("show", "")
    form: dict[str, Any] = {"selection": selection, "show": show}
    try:
        found = await viewer.store.list_lessons(
            query=selection.text or None,
            scope=selection.get("scope") or None,
            user_identifier=selection.get("user") or None,
            retired=None,
        )
        by_state = _by_state(found)
        chosen = by_state[show and check.choice(show, "show", *filter(None, by_state))]
        start = (selection.page - 1) * _PAGE_SIZE
    except (EmbedderError, InvalidInputError) as error:
        return await viewer.page(request, "lessons", status_of(error), **form, problem=message_of(error))
    lessons = chosen[start : start + _PAGE_SIZE]
    counted = lessons if viewer.can(Capability.LIST) else []
    return await viewer.page(
        request,
        "lessons",
        **form,
        problem=None,
        lessons=lessons,
        counts={state: len(each) for state, each in by_state.items()},
        more=start + _PAGE_SIZE < len(chosen),
        times_shown={lesson.id: await taught.times_shown(viewer.store, lesson) for lesson in counted},
    )


async def show_twins(viewer: Viewer, request: Request) -> Response:
    """It may wait for the embedder, so a lesson's page fetches it afterwards."""
    lesson = await taught.lesson_named(viewer.store, request.path_params["id"])
    twins = await viewer.store.list_lessons(twins_of=lesson.id)
    return await viewer.page(request, "lesson_twins", lesson=lesson, twins=twins[:_MOST_TWINS], total=len(twins))


async def show_runs(viewer: Viewer, request: Request) -> Response:
    """The newest runs that were shown the lesson."""
    lesson = await taught.lesson_named(viewer.store, request.path_params["id"])
    return await viewer.page(
        request,
        "lesson_runs",
        lesson=lesson,
        total=await taught.times_shown(viewer.store, lesson),
        traces=await viewer.store.list_traces(lesson_id=lesson.id, metadata={ARM_KEY: SHOWN}, limit=_MOST_RUNS),
    )


def _by_state(lessons: list[Lesson]) -> dict[str, list[Lesson]]:
    in_use = [lesson for lesson in lessons if not lesson.retired]
    return {
        "": in_use,
        "proposed": [lesson for lesson in in_use if not lesson.accepted],
        "pinned": [lesson for lesson in in_use if lesson.pinned],
        "retired": [lesson for lesson in lessons if lesson.retired],
    }
