"""What every page is given: the store, the templates, and the ways to name a run."""

from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ..._index.facets import statuses_of
from ..._index.run_entry import counts_of, tokens_in
from ..._model.labels import scope_of
from ..._model.own_ending import is_graded, own_ending_of
from ..._model.records import FAILED_STATUSES, UNTIMED_KEY, Capability, ReasoningStep, ReasoningTrace, duration_ms_of
from ..._model.turns import TurnData, own_action, own_observation
from ..._model.values import as_text, one_line
from ..._runtime.terminal import inert
from ..._runtime.threads import in_thread
from ..._store import local
from ..._store.store import Store
from ..roles import TOKEN_NAME_KEY, allows, role_of
from . import conversation, figures
from .alignment import PlacedCall, arguments_of, placed_calls
from .blocks import block_of
from .highlighting import highlighted
from .notices import Notice, Notices
from .selection import Selection, link, spelled
from .way_back import WayBack, address_of


class Viewer:
    """One store's viewer. `url` is the one that opened the store, if that is known."""

    def __init__(self, store: Store, url: str | None) -> None:
        self.store = store
        self.url = url
        self.info = local.info_of(store)
        self.notices = Notices()
        self.templates = Environment(
            loader=PackageLoader(__package__),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self.templates.filters.update(
            short=_short,
            inert=inert,
            spelled=spelled,
            highlighted=highlighted,
            counted=figures.count,
            compact=figures.compact,
            percent=figures.percent,
            duration=figures.duration,
        )
        self.templates.globals.update(
            can={capability.value for capability in store.capabilities},
            store_name=self.info.name,
            has_embedder=self.info.has_embedder,
            texts_left_out=partial(local.texts_left_out, store),
            missing_model=partial(local.missing_model, store),
            scope_of=scope_of,
            is_graded=is_graded,
            own_ending_of=own_ending_of,
            failed_statuses=FAILED_STATUSES,
            untimed_key=UNTIMED_KEY,
            everything=Selection(),
            link=link,
            address_of=address_of,
            opened_from=Selection().opened_from,
            way_back=WayBack.to,
            run_url=self.run_url,
            call_url=self.call_url,
            is_running=self.is_running,
            duration_ms_of=duration_ms_of,
            counts_of=counts_of,
            tokens_of=_tokens_of,
            block_of=block_of,
            placed_calls=placed_calls,
            arguments_of=arguments_of,
            own_action=own_action,
            own_observation=own_observation,
            conversation=conversation,
            TurnData=TurnData,
        )

    def can(self, capability: Capability) -> bool:
        """Whether the store has it."""
        return capability in self.store.capabilities

    def is_running(self, trace: ReasoningTrace) -> bool:
        """A store that does not keep how runs ended cannot tell."""
        return self.can(Capability.DURABLE_TRACES) and "running" in statuses_of(trace)

    async def page(self, request: Request, template: str, status: int = 200, **values: Any) -> Response:
        """It is rendered in a thread, so that a long run does not hold up other requests."""
        key = request.query_params.get("notice", "")
        # An error's page must not need the store, which may be down.
        notice = await self._notice_still_true(key) if status < 400 else None
        role = role_of(request.scope)
        shared: dict[str, Any] = {"request": request, "notice": notice, "notice_key": key}
        shared |= {"may_write": allows(role, "write"), "may_delete": allows(role, "admin")}
        shared |= {"role": role, "token_name": request.scope.get(TOKEN_NAME_KEY)}
        render = self.templates.get_template(f"{template}.html").render
        return HTMLResponse(await in_thread(partial(render, shared | values)), status)

    async def _notice_still_true(self, key: str) -> Notice | None:
        """Back and a reload ask for the same URL again, however the run has changed."""
        notice = self.notices.get(key)
        if notice and notice.after and not notice.holds_for(await self.store.get_trace(notice.after.id)):
            return None
        return notice

    async def trace(self, id: str, session: str | None = None) -> ReasoningTrace:
        """The whole run with this id, or with an id that starts so."""
        if session:  # Shows the store a trace that only its session reveals.
            await self.store.get_session_traces(session, limit=1)
        return await self.store.get_trace_by_prefix(id)

    async def trace_asked_for(self, request: Request) -> ReasoningTrace:
        """The run that the request's path names."""
        return await self.trace(request.path_params["id"], request.query_params.get("session"))

    def run_url(self, trace: ReasoningTrace, origin: Selection | None = None, action: str = "", **more: Any) -> str:
        """The run's page, or one of the routes under it. `origin` is the list to go back to."""
        session = None if self.can(Capability.LIST) else trace.session_id
        path = f"/runs/{trace.id}/{action}".removesuffix("/")
        return link(path, session=session, list=origin and origin.query_string, **more)

    def call_url(self, trace: ReasoningTrace, placed: PlacedCall, origin: Selection | None = None) -> str:
        """The run's page, opened at one call."""
        return f"{self.run_url(trace, origin, step=placed.step.step_number)}#{placed.anchor}"


async def form_of(request: Request) -> dict[str, str]:
    """The fields that a form sent, with plain line breaks."""
    fields = parse_qsl((await request.body()).decode("utf-8", "replace"), keep_blank_values=True)
    return {name: as_sent(value) for name, value in fields}


def as_sent(text: str) -> str:
    """A browser changes a field's line breaks, and any NUL in it."""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")


def see_other(url: str) -> Response:
    """The answer to a form."""
    return RedirectResponse(url, 303)


def _short(value: Any, length: int) -> str:
    return inert(one_line(as_text(value), length))


def _tokens_of(step: ReasoningStep) -> int:
    return sum(tokens_in(TurnData(step).usage, name) for name in ("prompt_tokens", "completion_tokens"))
