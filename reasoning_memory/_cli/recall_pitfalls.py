"""The commands `recall` and `pitfalls`."""

from typing import Annotated

import typer

from .._model.filters import Filters
from .._model.records import Capability
from .._runtime.terminal import inert
from .._store.store import Store
from . import common as cli
from .filters import FilterFlags
from .output import print_json


async def recall(
    task: Annotated[str, typer.Argument(help="The task at hand.")],
    examples: Annotated[int, typer.Option(min=0, help="At most this many runs.")] = 3,
    max_chars: Annotated[int, typer.Option(min=0, help="The longest that the text may be.")] = 4000,
    user: cli.UserOption = None,
    scope: cli.ScopeOption = None,
    shared: cli.SharedOption = False,
    exclude_session: Annotated[str | None, typer.Option(help="Leave out this session's runs.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Only runs from this time on (UTC).")] = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only runs with this; may be repeated.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Only runs whose task says much the same.")] = False,
    wait: cli.WaitOption = False,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Print what an agent would be told before a task. Give its --user and --scope, or every run counts."""
    cli.check_shared(shared, user)
    async with cli.open_existing(store, embedder) as opened:
        filters = await FilterFlags(user=user, scope=scope, since=since, metadata=metadata).filters(opened)
        recalled = await opened.recall(
            task,
            examples=examples,
            max_chars=max_chars,
            user_identifier=user,
            wait=wait,
            scope=scope,
            exclude_session=exclude_session,
            since=filters["since"],
            metadata=filters["metadata"],
            shared=shared,
            strict=strict,
        )
        if as_json:
            print_json(recalled)
        elif recalled.text:
            print(inert(recalled.text))
        elif await _hides_every_run(opened, filters):
            cli.note("Nothing is recalled: runs are stored, but no run passes these flags, and no lesson fits.")
        else:
            cli.note("Nothing is recalled: no example or lesson is close to this task and fits --max-chars.")


async def _hides_every_run(store: Store, filters: Filters) -> bool:
    if Capability.LIST not in store.capabilities:
        return False
    return not await store.list_traces(limit=1, **filters) and bool(await store.list_traces(limit=1))


async def pitfalls(
    tool: Annotated[str | None, typer.Argument(help="Only this tool.")] = None,
    error: Annotated[str | None, typer.Option(help="Only the kinds that this output states.")] = None,
    limit: cli.LimitOption = 10,
    user: cli.UserOption = None,
    scope: cli.ScopeOption = None,
    shared: cli.SharedOption = False,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Print tools' errors by kind, and what got past them."""
    cli.check_shared(shared, user)
    async with cli.open_existing(store, embedder) as opened:
        found = await opened.get_pitfalls(
            tool, error=error, limit=limit, user_identifier=user, scope=scope, shared=shared
        )
    if as_json:
        return print_json(found)
    if not found:
        return cli.note("No such error is stored.")
    for pitfall in found:
        runs = " ".join(str(id)[:8] for id in pitfall.trace_ids[:3])
        label = "fix" if pitfall.worth_showing else "fix, not shown to a model"
        lines = [
            f"{pitfall.tool_name}: {pitfall.pattern}",
            f"  failed {pitfall.count:,}, recovered {pitfall.recovered:,}; in {runs or 'the runs of other users'}",
            *([f"  {label}: {pitfall.fix}"] if pitfall.fix else []),
        ]
        print("\n".join(inert(line).replace("\n", " ") for line in lines))
