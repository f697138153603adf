"""Writing a lesson, and changing one. A form that is refused comes back with all that was typed into it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response

from ...._model import checks as check
from ...._model.errors import InvalidInputError, NotFoundError, ReasoningMemoryError
from ...._model.labels import scope_of
from ...._model.lessons import MAX_LESSON_LENGTH, Lesson, LessonChanges
from ...._model.records import ReasoningTrace
from ...._recall.lessons.source import when_from
from .. import taught
from ..notices import Notice
from ..problems import message_of, status_of
from ..rendering import Viewer, form_of, see_other
from ..selection import link

_TEXTS = ("text", "when", "tool", "scope", "user_identifier")


class _Action(NamedTuple):
    changes: LessonChanges
    told: str


_ACTIONS = {
    "save": _Action({}, "The lesson is saved."),
    "pin": _Action({"pinned": True}, "The lesson is pinned."),
    "unpin": _Action({"pinned": False}, "The lesson is no longer pinned."),
    "retire": _Action({"retired": True}, "The lesson is retired. It stays on record, and no run is shown it."),
    "restore": _Action({"retired": False}, "The lesson is in use again."),
    "accept": _Action({"accepted": True}, "The lesson is accepted."),
    "share": _Action({"accepted": True, "user_identifier": None}, "The lesson is accepted for every user."),
}


async def show_new(viewer: Viewer, request: Request) -> Response:
    """With `source`, the form starts from that run's lesson, task and scope. `when` takes the task's place."""
    await viewer.store.list_lessons(
        scope="", user_identifier=""
    )  # A store that keeps none says so before one is typed.
    asked = request.query_params
    source = await viewer.trace(asked["source"], asked.get("session")) if asked.get("source") else None
    return await _page(viewer, request, None, source, _suggested(source, asked.get("when")))


async def teach(viewer: Viewer, request: Request) -> Response:
    """The form has the lesson's fields, and may have `source`."""
    form, source = await form_of(request), None
    fields = _fields_of(form)
    try:
        source = await _run(viewer, form.get("source"))
        source_id = source.id if source else None
        lesson = await _same_as(viewer, fields) or await viewer.store.teach(**fields, source=source_id)
    except ReasoningMemoryError as error:
        return await _page(viewer, request, None, source, _suggested(None, None), fields, error)
    return see_other(link(f"/lessons/{lesson.id}", notice=viewer.notices.add(Notice("The lesson is taught."))))


async def show(viewer: Viewer, request: Request) -> Response:
    """One lesson, in a form for those who may change it."""
    lesson = await taught.lesson_named(viewer.store, request.path_params["id"])
    return await _page(viewer, request, lesson, await _run(viewer, lesson.source), _stored(lesson))


async def change(viewer: Viewer, request: Request) -> Response:
    """The form has `action` and the `version` that was shown. It has either the fields, or the `list` to go back to."""
    form, lesson = await form_of(request), None
    typed = _fields_of(form) if "text" in form else None
    try:
        action = _ACTIONS[check.choice(form.get("action", "save"), "action", *_ACTIONS)]
        lesson = await taught.lesson_named(viewer.store, request.path_params["id"])
        if form.get("version") != lesson.updated_at.isoformat():
            raise InvalidInputError(
                f"Nothing was saved, since the lesson was changed after you opened it. It now reads: “{lesson.text}” "
                "Reload to see all of it. What you typed is kept."
            )
        changes = {name: value for name, value in (typed or {}).items() if value != _stored(lesson)[name]}
        # With the text, so that what is accepted is what was read, whatever another writer does meanwhile.
        if action.changes.get("accepted"):
            changes.setdefault("text", lesson.text)
        await viewer.store.update_lesson(lesson.id, **cast(LessonChanges, changes | action.changes))
    except ReasoningMemoryError as error:
        if typed is None:
            raise
        if isinstance(error, NotFoundError):
            lesson, error = None, NotFoundError("This lesson has been deleted. You can teach your text as a new one.")
        saved = _stored(lesson) if lesson else _suggested(None, None)
        return await _page(viewer, request, lesson, None, saved, typed, error)
    key = viewer.notices.add(Notice(action.told))
    if typed is None:
        return see_other(link("/lessons", **dict(parse_qsl(form.get("list", ""))) | {"notice": key}))
    return see_other(link(f"/lessons/{lesson.id}", notice=key))


async def _page(
    viewer: Viewer,
    request: Request,
    lesson: Lesson | None,
    source: ReasoningTrace | None,
    saved: Mapping[str, Any],
    typed: Mapping[str, Any] | None = None,
    error: ReasoningMemoryError | None = None,
) -> Response:
    """`saved` is what the fields hold before anything is typed."""
    fields = typed or saved
    return await viewer.page(
        request,
        "lesson",
        status_of(error) if error else 200,
        problem=message_of(error) if error else None,
        lesson=lesson,
        source=source,
        fields=fields,
        saved=saved,
        values=taught.values_of_run_in(f"{fields['text']}\n{fields['when']}", source) if source else [],
        hidden=taught.unseen_characters_in(fields["text"]),
        longest=MAX_LESSON_LENGTH,
    )


def _fields_of(form: Mapping[str, str]) -> dict[str, Any]:
    return {name: form.get(name, "").strip() for name in _TEXTS} | {"pinned": "pinned" in form}


def _stored(lesson: Lesson) -> dict[str, Any]:
    return {name: getattr(lesson, name) or "" for name in _TEXTS} | {"pinned": lesson.pinned}


def _suggested(source: ReasoningTrace | None, when: str | None) -> dict[str, Any]:
    if source is None:
        return _fields_of({"when": when or ""})
    return _fields_of({"text": source.lesson or "", "when": when_from(source, when), "scope": scope_of(source)})


async def _run(viewer: Viewer, id: object) -> ReasoningTrace | None:
    """None if it has been deleted, which does not stop a lesson from being taught."""
    known = check.known_id(str(id)) if id else None
    return await viewer.store.get_trace_with_steps(known) if known else None


async def _same_as(viewer: Viewer, fields: Mapping[str, Any]) -> Lesson | None:
    """A form that is sent twice teaches one lesson."""
    lessons = await viewer.store.list_lessons(scope=fields["scope"], user_identifier=fields["user_identifier"])
    return next((lesson for lesson in lessons if lesson.accepted and _stored(lesson) == fields), None)
