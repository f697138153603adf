"""The text that an agent would be given for a task."""

from starlette.requests import Request
from starlette.responses import Response

from ...._model.errors import EmbedderError, InvalidInputError
from ...._model.records import Capability, Recall
from ...._store import local
from ..problems import message_of, status_of
from ..rendering import Viewer
from ..selection import whole_number
from ..taught import lessons_with

_DEFAULTS = {"task": "", "user": "", "scope": "", "exclude_session": "", "examples": "3", "max_chars": "4000"}


async def show(viewer: Viewer, request: Request) -> Response:
    """As in an agent, a task with no user or scope learns only from the runs that have none."""
    local.require(viewer.store, Capability.LIST, "recall")
    form = {name: request.query_params.get(name) or default for name, default in _DEFAULTS.items()}
    recalled, problem, status = Recall(), None, 200
    try:
        if form["task"].strip():
            recalled = await viewer.store.recall(
                form["task"].replace("\r\n", "\n"),
                examples=whole_number(form["examples"], "Examples", lowest=0),
                max_chars=whole_number(form["max_chars"], "The budget", lowest=0),
                user_identifier=form["user"],
                wait=False,
                scope=form["scope"],
                exclude_session=form["exclude_session"] or None,
            )
    except (EmbedderError, InvalidInputError) as error:
        problem, status = message_of(error), status_of(error)
    sources = [trace for id in recalled.trace_ids if (trace := await viewer.store.get_trace(id))]
    lessons = [noted.lesson for noted in await lessons_with(viewer.store, recalled.lesson_ids) if noted.lesson]
    return await viewer.page(
        request, "recall", status, form=form, problem=problem, text=recalled.text, sources=sources, lessons=lessons
    )
