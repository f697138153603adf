"""The filter flags that `list`, `find`, `summary`, `export` and `delete` share."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Annotated, Any, cast

import typer

from .._model import checks as check
from .._model.errors import InvalidInputError
from .._model.filters import Filters, Status, typed_value
from .._store.store import Store
from .common import MessageOption, ScopeOption, UserOption, note

Command = Callable[..., Coroutine[Any, Any, None]]


class StatusChoice(StrEnum):
    success = "success"
    failed = "failed"
    unknown = "unknown"
    running = "running"


@dataclass(frozen=True)
class FilterFlags:
    """The flags as they were typed. A command has them all by taking one parameter `flags` of this type."""

    session: Annotated[str | None, typer.Option("--session", help="Only this session.")] = None
    user: UserOption = None
    scope: ScopeOption = None
    message_id: MessageOption = None
    since: Annotated[str | None, typer.Option("--since", metavar="DATE", help="Started at or after this (UTC).")] = None
    until: Annotated[str | None, typer.Option("--until", metavar="DATE", help="Started at or before this (UTC).")] = (
        None
    )
    success: Annotated[bool | None, typer.Option("--success/--failed", help="Only this verdict.")] = None
    status: Annotated[StatusChoice | None, typer.Option("--status", help="Only runs in this state.")] = None
    tool: Annotated[str | None, typer.Option("--tool", help="Only runs that called this tool.")] = None
    failed_tool: Annotated[str | None, typer.Option("--failed-tool", help="Only runs in which this tool failed.")] = (
        None
    )
    metadata: Annotated[
        list[str] | None, typer.Option("--metadata", metavar="KEY=VALUE", help="Only runs with this; may be repeated.")
    ] = None

    async def filters(self, store: Store) -> Filters:
        """The keywords for the store's methods."""
        metadata = {key: await _as_stored(store, key, text) for key, text in key_values(self.metadata).items()}
        return Filters(
            session_id=check.optional_name(self.session, "--session"),
            user_identifier=check.user_filter(self.user),
            since=check.moment(self.since, "--since"),
            until=check.end_of(self.until, "--until"),
            status=self._status(),
            tool=check.optional_name(self.tool, "--tool"),
            failed_tool=check.optional_name(self.failed_tool, "--failed-tool"),
            metadata=metadata,
            scope=check.scope_filter(self.scope),
            message_id=check.optional_name(self.message_id, "--message-id"),
        )

    def _status(self) -> Status | None:
        if self.success is None:
            return cast(Status | None, self.status and self.status.value)
        verdict: Status = "success" if self.success else "failed"
        if self.status not in (None, verdict):
            raise InvalidInputError(f"--{verdict} contradicts --status {self.status}.")
        return verdict


def with_filter_flags(command: Command) -> Command:
    """Shows typer each field of `FilterFlags` as an option, in place of the command's parameter `flags`."""

    @functools.wraps(command)
    async def run(**options: Any) -> None:
        flags = FilterFlags(**{field.name: options.pop(field.name) for field in fields(FilterFlags)})
        await command(flags=flags, **options)

    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        parameters += inspect.signature(FilterFlags).parameters.values() if parameter.name == "flags" else [parameter]
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(run)["__signature__"] = inspect.Signature(keywords)
    return run


def key_values(pairs: list[str] | None) -> dict[str, str]:
    """The values of a repeated `--metadata KEY=VALUE`, by key."""
    found: dict[str, str] = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise InvalidInputError(f"--metadata takes KEY=VALUE, not {pair!r}.")
        if found.setdefault(key, value) != value:
            raise InvalidInputError(f"--metadata gives {key!r} two values, and a run has only one.")
    return found


async def _as_stored(store: Store, key: str, text: str) -> Any:
    """On a command line, 2 may mean the number or the text. It is the number if any run has that."""
    value = typed_value(text)
    if isinstance(value, str):
        return value
    if not await _any_run_has(store, key, value):
        return text
    if await _any_run_has(store, key, text):
        note(f"""warning: Runs that have {key}={text} as text are left out; --metadata '{key}="{text}"' takes those.""")
    return value


async def _any_run_has(store: Store, key: str, value: Any) -> bool:
    async with aclosing(store.iter_traces(metadata={key: value}, with_steps=False)) as traces:
        return await anext(traces, None) is not None
