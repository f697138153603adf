"""The command `edits`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from .._model.errors import InvalidInputError
from .._model.filters import Filters
from .._model.values import one_line
from .._runtime.repository import repository_of
from .._runtime.terminal import inert
from .._runtime.urls import missing_file
from .._store.store import Store
from ..integrations._coding.edits import EditingRun, diff_lines, runs_that_edited
from . import common as cli
from .filters import FilterFlags, with_filter_flags
from .output import print_json, short_id

_MOST_EDITS = 3
_MOST_LINES = 4


@with_filter_flags
async def edits(
    path: Annotated[str, typer.Argument(help="A file in this repository, or any file's name or the end of its path.")],
    flags: FilterFlags,
    limit: cli.LimitOption = 10,
    as_json: cli.JsonOption = False,
    store: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Default: REASONING_MEMORY_URL, else reasoning.db, else the hooks'."),
    ] = None,
) -> None:
    """Show the runs that edited a file, in any clone or worktree: each one's task, and the edit."""
    if store is None and missing_file(None):
        from ..integrations._coding.status import installed_store

        store = installed_store()
    async with cli.open_existing(store, "none") as opened:
        # One more than is shown, which tells whether there are more.
        found = await _runs(opened, path, limit + 1, await flags.filters(opened))
    if as_json:
        print_json([_as_data(run) for run in found[:limit]])
    elif found:
        print("\n\n".join(inert(_as_text(run)) for run in found[:limit]))
    else:
        cli.note("No run edited that file with an editing tool. `find` also covers commands that name it.")
        cli.point_to_hooks_store(store)
    if len(found) > limit:
        cli.note(f"These are the newest {limit:,}; --limit shows more.")


async def _runs(store: Store, path: str, limit: int, filters: Filters) -> list[EditingRun]:
    """A file that is here means that file of this repository, and not every file of its name."""
    file = os.path.abspath(path)
    if os.path.isdir(file):
        raise InvalidInputError(f"{path} is a folder. Name a file in it.")
    is_here = os.path.isfile(file) or os.path.isabs(path) or path.startswith(("./", "../"))
    if not (is_here and (repository := repository_of(os.path.dirname(file)))):
        return await runs_that_edited(store, file if path.startswith("../") else path, limit, **filters)
    from_top = f"./{Path(file).relative_to(repository.root).as_posix()}"
    if filters.get("scope") is None:
        if await store.list_traces(scope=repository.name, limit=1):
            filters["scope"] = repository.name
        else:
            cli.note(inert(f"No run has the scope {repository.name}, so this looks in all other repositories."))
    return await runs_that_edited(store, from_top, limit, **filters)


def _as_text(run: EditingRun) -> str:
    lines = [f"{short_id(run.trace)}  {run.trace.started_at:%Y-%m-%d %H:%M}  {one_line(run.trace.task, 200)}"]
    for step_number, tool_name, edit in run.edits[:_MOST_EDITS]:
        lines.append(f"  step {step_number}: {one_line(tool_name, 80)} {one_line(edit.file, 200)}")
        lines += [f"    {one_line(line, 160)}" for line in diff_lines(edit, _MOST_LINES)]
    if len(run.edits) > _MOST_EDITS:
        lines.append(f"  and {len(run.edits) - _MOST_EDITS:,} more, which --json gives")
    return "\n".join(lines)


def _as_data(run: EditingRun) -> dict[str, object]:
    edits = [
        {"step_number": step_number, "tool_name": tool, "file": edit.file, "removed": edit.removed, "added": edit.added}
        for step_number, tool, edit in run.edits
    ]
    return {
        "trace_id": run.trace.id,
        "task": run.trace.task,
        "started_at": run.trace.started_at.isoformat(),
        "edits": edits,
    }
