"""The command `failures`."""

from typing import Annotated

import typer

from .._model.failure_groups import FailureGroup, FailureGroups
from .._runtime.terminal import inert
from . import common as cli
from .filters import FilterFlags, with_filter_flags
from .output import print_json

_RUNS_SHOWN = 6


@with_filter_flags
async def failures(
    flags: FilterFlags,
    limit: cli.LimitOption = 10,
    every_run: Annotated[bool, typer.Option("--all-runs", help="Name every run of a group.")] = False,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Group the failed runs by what was asked."""
    async with cli.open_existing(store, embedder) as opened:
        found = await opened.group_failures(limit=limit, **await flags.filters(opened))
    if as_json:
        print_json(found)
    elif found.groups:
        print("\n\n".join(describe(group, found.estimated, every_run) for group in found.groups))
    note_what_is_left_out(found)
    if not found.failed:
        cli.note("No failed run matches. `reasoning-memory grade ID --failed` marks one.")
    elif found.more_groups:
        cli.note(f"These are the largest {limit:,} of {limit + found.more_groups:,} groups; --limit shows more.")


def heading_of(group: FailureGroup, estimated: bool) -> str:
    """A group's words and figures, on one line."""
    judged = f"{'about ' if estimated else ''}{group.failed + group.succeeded:,}"
    return f"{', '.join(group.words)}: {group.failed:,} of {judged} failed ({group.failure_rate:.0%})"


def describe(group: FailureGroup, estimated: bool, every_run: bool = False) -> str:
    """A group in a few lines. The first run is the one whose request is quoted."""
    ids = [id.hex[:8] for id in group.trace_ids[: None if every_run else _RUNS_SHOWN]]
    more = f" and {group.failed - len(ids):,} more" if group.failed > len(ids) else ""
    related = "" if group.succeeded else " (on a related subject)"
    lines = [
        heading_of(group, estimated),
        f"  asked    {group.request or '(nothing that tells runs apart, so these words are from their first calls)'}",
        f"  failed   {' '.join(ids)}{more}",
        f"  success  {group.success_id.hex[:8] + related if group.success_id else '(none)'}",
    ]
    return inert("\n".join(lines))


def note_what_is_left_out(found: FailureGroups) -> None:
    """Says so if the groups do not cover every failed run."""
    if found.since:
        cli.note(
            f"There are too many runs to read, so these are the newest {found.failed:,} failures, "
            f"from {found.since:%Y-%m-%d %H:%M} UTC on. --until looks at older ones."
        )
    if found.without_subject:
        cli.note(f"Failed runs that name no subject, and so are in no group: {len(found.without_subject):,}.")
