"""Which runs a URL asks for, and the URLs that ask for others. All of a list's state is in its query string."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, time
from typing import Any, NamedTuple, Self, cast
from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request

from ..._index.facets import group_key, statuses_of
from ..._model import checks as check
from ..._model.effect import holdout_of
from ..._model.errors import InvalidInputError
from ..._model.filters import Filters, Status, typed_value
from ..._model.records import ReasoningTrace
from ..._model.values import to_json
from ..._store.store import Store
from .way_back import WayBack, address_of

_METADATA = "metadata."
#: The filters that a summary can take too.
_FILTERS = ("outcome", "tool", "failed_tool", "session", "user", "scope", "message_id", "lesson_id", "since", "until")
_OTHERS = ("q", "by", "page", "error_kind", "lacks", "only")


def _took_part_in_draw(trace: ReasoningTrace) -> bool:
    return holdout_of(trace) is not None and "running" not in statuses_of(trace)


#: What the parameter `only` may be. The verdicts are for lists whose `outcome` is taken, or cannot say it.
_ONLY: dict[str, Callable[[ReasoningTrace], bool]] = {
    "success": lambda trace: trace.success is True,
    "failed": lambda trace: trace.success is False,
    "ungraded": lambda trace: trace.success is None,
    "drawn": _took_part_in_draw,
}


class Group(NamedTuple):
    """The runs behind one number of a summary. The store has no filter for these, so the viewer applies it."""

    by: str | None
    key: str | None
    only: str = ""

    def holds(self, trace: ReasoningTrace) -> bool:
        """Whether the run is one of them."""
        return group_key(trace, self.by) == self.key and (not self.only or _ONLY[self.only](trace))


class Selection:
    """The parameters that have a value. Reading one that is invalid raises `InvalidInputError`."""

    def __init__(self, parameters: Iterable[tuple[str, str]] = (), back: WayBack | None = None) -> None:
        self.parameters: dict[str, str] = {}
        #: The page that a run was opened from, where that is not this list.
        self.back = back
        # What was typed comes last, and so replaces the value that the form already had for its key.
        for name, value in sorted(parameters, key=lambda parameter: parameter[0] == "metadata"):
            if name == "metadata" and "=" in value:  # As typed into the form.
                key, _, value = value.partition("=")
                name, value = _METADATA + key, value or '""'
            if value and (name in (*_FILTERS, *_OTHERS, "metadata") or name.startswith(_METADATA)):
                self.parameters[name] = value

    @classmethod
    def of(cls, request: Request) -> Self:
        """What the request itself asks for."""
        return cls(request.query_params.multi_items())

    @classmethod
    def behind(cls, request: Request) -> Self:
        """The list from which a run was opened, which the run's URLs carry along."""
        parameters = parse_qsl(request.query_params.get("list", ""))
        return cls(parameters, WayBack.to(dict(parameters).get("back")))

    def opened_from(self, request: Request, anchor: str = "") -> "Selection":
        """As the origin of a run that the request's page links to. The run then leads back there, to `anchor`."""
        return Selection(self.parameters.items(), WayBack.to(address_of(request, anchor)))

    def get(self, name: str) -> str:
        """The parameter as it was typed, or ""."""
        return self.parameters.get(name, "")

    def changed(self, **changes: Any) -> "Selection":
        """The first page with these parameters instead. None removes one."""
        changed = self.parameters | {"page": None} | changes
        return Selection((name, _as_parameter(name, value)) for name, value in changed.items() if value is not None)

    def in_group(self, by: str, key: Any) -> "Selection":
        """Narrowed to the runs of one row of `summarize(by)`."""
        if key is None:
            return self.changed(lacks=by)
        return self.changed(**{by: spelled(key) if by.startswith(_METADATA) else key})

    def with_verdict(self, verdict: str) -> "Selection":
        """Narrowed to the runs that are "success", "failed" or "ungraded", within any outcome that it has."""
        if verdict == "ungraded" or self.get("outcome") not in ("", verdict):
            return self.changed(only=verdict)
        return self.changed(outcome=verdict)

    def filters_alone(self) -> "Selection":
        """Without what a summary cannot take."""
        return self.changed(**dict.fromkeys(_OTHERS))

    def url(self, path: str = "/", **more: Any) -> str:
        """The path with this selection, and with `more` parameters that are the page's own."""
        return link(path, **(self.parameters | more))

    @property
    def query_string(self) -> str:
        """For the parameter `list`."""
        return urlencode(self.parameters | ({"back": self.back.url} if self.back else {}))

    @property
    def text(self) -> str:
        """What is searched for. People put quotes around an exact text, and do not mean them as part of it."""
        text = self.get("q").strip()
        return text[1:-1] if self.as_typed and re.fullmatch('["“][^"“”]+["”]', text) else text

    @property
    def as_typed(self) -> bool:
        """True to look for the very characters, in place of words and meaning."""
        return self.get("by") == "text"

    @property
    def page(self) -> int:
        """From 1."""
        return whole_number(self.get("page") or "1", "The page", lowest=1)

    @property
    def group(self) -> Group | None:
        """The one filter that the viewer applies itself."""
        kind, lacks = self.get("error_kind"), self.get("lacks")
        if kind and lacks:
            raise InvalidInputError("A list takes either an error kind or a missing value, and not both.")
        if lacks and lacks not in ("error_kind", "user") and not lacks.startswith(_METADATA):
            raise InvalidInputError(f"A run may lack an error_kind, a user or a metadata.KEY, but not {lacks!r}.")
        if only := self.get("only"):
            check.choice(only, "only", *_ONLY)
        if kind:
            return Group("error_kind", kind, only)
        return Group(lacks or None, None, only) if lacks or only else None

    async def filters(self, store: Store) -> Filters:
        """The keywords for the store's methods."""
        since, until = check.moment(self.get("since") or None, "From"), check.end_of(self.get("until") or None, "To")
        if since and until and since > until:
            raise InvalidInputError(f"From ({self.get('since')}) is after To ({self.get('until')}). Swap them.")
        if outcome := self.get("outcome"):
            check.choice(outcome, "The outcome", "success", "failed", "unknown", "running")
        if typed := self.get("metadata"):
            raise InvalidInputError(f"Write metadata as KEY=VALUE, such as prompt=v2, and not as {typed!r}.")
        metadata = {
            name.removeprefix(_METADATA): await _stored_value(store, name.removeprefix(_METADATA), text)
            for name, text in self.parameters.items()
            if name.startswith(_METADATA)
        }
        return Filters(
            session_id=check.optional_name(self.get("session") or None, "The session"),
            user_identifier=check.optional_name(self.get("user") or None, "The user"),
            since=since,
            until=until,
            status=cast(Status | None, outcome or None),
            tool=check.optional_name(self.get("tool") or None, "The tool"),
            failed_tool=check.optional_name(self.get("failed_tool") or None, "The tool"),
            metadata=metadata,
            scope=check.optional_name(self.get("scope") or None, "The scope"),
            message_id=check.optional_name(self.get("message_id").strip() or None, "The message id"),
            lesson_id=self.get("lesson_id") or None,
        )


def link(path: str, /, **parameters: Any) -> str:
    """The path with those parameters that have a value."""
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")}, doseq=True)
    return f"{path}?{query}" if query else path


def spelled(value: Any) -> str:
    """Plain text as it is, and all else as JSON, so that the text "2" is not taken for the number."""
    is_plain = isinstance(value, str) and value.isprintable() and value != "" and typed_value(value) == value
    return value if is_plain else to_json(value)


def whole_number(text: str, what: str, lowest: int) -> int:
    """A number that was typed into a URL or a form."""
    if not (text.isdecimal() and len(text) < 8 and int(text) >= lowest):
        raise InvalidInputError(f"{what} must be a number from {lowest}, not {text!r}.")
    return int(text)


def _as_parameter(name: str, value: Any) -> str:
    if not isinstance(value, datetime):
        return str(value)
    is_whole_day = value.time() == (time.min if name == "since" else time.max)
    return value.date().isoformat() if is_whole_day else value.replace(tzinfo=None).isoformat()


async def _stored_value(store: Store, key: str, text: str) -> Any:
    """2 may mean the number or the text. It is the number if any run has that."""
    value = typed_value(text)
    return value if isinstance(value, str) or await store.list_traces(metadata={key: value}, limit=1) else text
