"""The commands `migrate` and `backup`."""

from contextlib import AsyncExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from .._model.errors import ReasoningMemoryError
from .._store.migration import Migration
from . import common as cli
from .output import embed_with_progress, print_json


async def migrate(
    source: Annotated[str, typer.Argument(help="The URL to read. It is not changed.")],
    target: Annotated[str, typer.Argument(help="The URL to write.")],
    session: Annotated[list[str] | None, typer.Option(help="Only this session; may be repeated.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would happen.")] = False,
    allow_loss: Annotated[bool, typer.Option("--allow-loss", help="Go on if the target drops fields.")] = False,
    verify: Annotated[bool, typer.Option("--verify", help="Then compare both sides, trace by trace.")] = False,
    as_json: cli.JsonOption = False,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Copy what is missing or changed from one store to another."""
    async with AsyncExitStack() as stack:
        migration = await Migration.between(
            stack, source, target, cli.embedder_spec(embedder), session or None, dry_run
        )
        with cli.progress("Copying") as advance:
            await migration.copy(allow_loss, advance)
        await embed_with_progress(migration.embed)
        if verify:
            await migration.verify()
    report, verb = migration.report, "Would copy" if dry_run else "Copied"
    if as_json:
        print_json(asdict(report))
    else:
        print(
            f"{verb} {report.copied:,} traces "
            f"with {report.vectors_carried:,} vectors; {report.unchanged:,} were already there."
            + (f" {verb} {report.lessons_copied:,} lessons." if report.lessons_copied else "")
            + (f" Not kept by the target: {', '.join(report.lost_fields)}." if report.lost_fields else "")
            + (" Verified: every trace is equal." if report.mismatched == [] else "")
        )
    if report.mismatched:
        raise ReasoningMemoryError(
            f"{len(report.mismatched):,} traces or lessons differ in the target, first {report.mismatched[0]}."
        )


async def backup(
    file: Annotated[Path, typer.Argument(help="The SQLite file to write. It opens as a store.")],
    replace: Annotated[bool, typer.Option("--replace", help="Replace the file if it exists.")] = False,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Copy the whole store into one file, also while it is in use."""
    from .._store.backup import back_up  # No other command should pay for loading it.

    async with await cli.open_to_copy(store) as opened:
        with cli.progress("Copying") as advance:
            await back_up(opened, file, replace, advance)
    if as_json:
        return print_json({"file": str(file), "bytes": file.stat().st_size})
    cli.note(f"Backed up to {file} ({file.stat().st_size:,} bytes).")
