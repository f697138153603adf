"""The commands `import` and `export`."""

from collections.abc import AsyncIterator
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from .._model.records import Capability, ReasoningTrace
from .._store import local
from .._store.connect import open_store
from .._store.copying_lessons import every_lesson
from . import common as cli
from .filters import FilterFlags, with_filter_flags
from .output import embed_with_progress, print_json


class Format(StrEnum):
    jsonl = "jsonl"
    chat = "chat"
    atif = "atif"
    finetune = "finetune"


async def import_files(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders, or - for standard input.")],
    scope: Annotated[str | None, typer.Option(help="The agent or project that the runs belong to.")] = None,
    redact: cli.RedactOption = False,
    wait: Annotated[bool, typer.Option("--wait", help="Embed every step now, and not just the tasks.")] = False,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Import logs: providers' and frameworks' messages, coding agents' sessions, traces, or our own exports."""
    from .. import formats

    async with await open_store(store, cli.embedder_spec(embedder), "secrets" if redact else None) as opened:
        local.embed_only_on_demand(opened)
        local.show_progress(opened, cli.progress)
        if Capability.DURABLE_TRACES not in opened.capabilities:
            cli.note(
                "warning: This store keeps only steps and calls, and a second import doubles them. Add ?ledger=FILE."
            )
        with cli.progress("Importing") as advance:
            report = await formats.import_files(
                opened,
                paths,
                scope=scope,
                progress=lambda so_far: advance(so_far.imported + so_far.updated + so_far.skipped),
            )
        for warning in report.warnings:
            cli.note(f"warning: {warning}")
        for problem in report.problems:
            cli.note(f"error: {problem}")
        if as_json:
            print_json(asdict(report))
        else:
            updated = f"updated {report.updated:,} that had changed; " if report.updated else ""
            print(
                f"Imported {report.imported:,} traces ({report.successful:,} successful, "
                f"{report.tool_calls:,} tool calls); {updated}skipped {report.skipped:,} already stored."
                + (f" Imported {report.lessons:,} lessons." if report.lessons else "")
            )
        await local.index_runs(opened)
        await embed_with_progress(
            lambda advance: opened.flush(progress=advance) if wait else local.embed_what_is_quick(opened, advance)
        )
        if left_out := local.texts_left_out(opened):
            cli.note(
                f"You can search now. {left_out:,} steps and later turns are found by their words only, "
                "until `reasoning-memory flush` embeds them."
            )
    if report.problems:
        raise typer.Exit(1)


@with_filter_flags
async def export(
    flags: FilterFlags,
    output: Annotated[str, typer.Option("--output", "-o", metavar="PATH", help="A file, a folder/, or -.")] = "-",
    format: Annotated[
        Format, typer.Option(help="jsonl loses nothing; finetune is chat by OpenAI's rules.")
    ] = Format.jsonl,
    limit: Annotated[int | None, typer.Option(min=0, help="Only the newest so many.")] = None,
    contains: cli.ContainsOption = None,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Write whole traces to a file, oldest first.

    jsonl has taught lessons too, if no filter but --user or --scope is set.
    """
    from .. import formats

    async with await cli.open_to_copy(store) as opened:
        matching = partial(opened.iter_traces, contains=contains, **await flags.filters(opened))
        # Counted first, so that the newest are found without holding any.
        skip = 0 if limit is None else sum([1 async for _ in matching()]) - limit

        async def chosen() -> AsyncIterator[ReasoningTrace]:
            position = 0
            async for trace in matching():
                if (position := position + 1) > skip:
                    yield trace

        picks_runs = flags != FilterFlags(user=flags.user, scope=flags.scope) or limit is not None or bool(contains)
        lessons = [] if picks_runs or format != Format.jsonl else await every_lesson(opened, flags.user, flags.scope)
        count = await formats.export_traces(chosen(), output, format=format.value, store=opened, lessons=lessons)
    cli.note(f"Exported {count:,} traces" + (f" and {len(lessons):,} lessons." if lessons else "."))
