"""The commands `stats` and `suggest`."""

from pathlib import Path
from typing import Annotated

import typer

from .._model.errors import InvalidInputError
from .._model.values import from_json
from . import common as cli
from .output import print_json, print_stats, print_table


async def stats(
    tool: Annotated[str | None, typer.Argument(help="Only this tool.")] = None,
    recount: Annotated[bool, typer.Option("--recount", help="Count again from the stored calls first.")] = False,
    user: cli.UserOption = None,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Print each tool's calls, failures and mean time."""
    async with cli.open_existing(store, embedder) as opened:
        if recount:
            await opened.migrate_tool_stats()
        found = await opened.get_tool_stats(tool, user_identifier=user)
    if as_json:
        return print_json(found)
    if not found:
        return cli.note(f"No calls to {tool or 'any tool'} are stored.")
    print_stats(found)


async def suggest(
    task: Annotated[str, typer.Argument(help="The task at hand.")],
    limit: cli.LimitOption = 5,
    descriptions: Annotated[Path | None, typer.Option(help="A JSON file of candidates: name to description.")] = None,
    user: cli.UserOption = None,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Name the tools that worked on similar tasks."""
    try:
        candidates = from_json(descriptions.read_text("utf-8-sig")) if descriptions else None
    except ValueError as error:
        raise InvalidInputError(f"{descriptions} is not JSON: {error}") from None
    async with cli.open_existing(store, embedder) as opened:
        found = await opened.suggest_tools(task, limit=limit, descriptions=candidates, user_identifier=user)
    if as_json:
        return print_json(found)
    if not found:
        return cli.note("No similar successful trace used a tool. --descriptions ranks tools without any.")
    rows = [(tool.name, f"{tool.score:.2f}", " ".join(str(id)[:8] for id in tool.trace_ids[:3])) for tool in found]
    print_table(("tool", "score", "worked in"), rows)
