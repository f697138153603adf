"""The commands for coding agents: `hooks` with its subcommands, and `hook`."""

import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Callable, Coroutine
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from .._model.errors import InvalidInputError
from .._model.values import one_line
from .._runtime.terminal import inert
from ..integrations._coding.options import SECONDS_TO_ANSWER, Options, checked_options
from ..integrations._coding.programs import CODEX, PROGRAMS
from . import common as cli
from .import_export import import_files


class ProgramName(StrEnum):
    claude = "claude"
    codex = "codex"


ProgramArgument = Annotated[ProgramName, typer.Argument(help="Claude Code or Codex.")]
StoreOption = Annotated[
    str | None, typer.Option("--store", metavar="URL", help="Default: ~/.local/share/reasoning-memory/coding.db.")
]
ProjectOption = Annotated[bool, typer.Option("--project", help="In this repository's settings, and not in your own.")]
HoldoutOption = Annotated[
    float, typer.Option("--holdout", help="The share of sessions that are shown nothing, for `effect` to compare.")
]
TimeoutOption = Annotated[float, typer.Option("--timeout", help="The seconds after which a hook says nothing.")]


async def install(
    program: ProgramArgument,
    store: StoreOption = None,
    project: ProjectOption = False,
    holdout: HoldoutOption = 0.0,
    timeout: TimeoutOption = SECONDS_TO_ANSWER,
    embedder: cli.EmbedderOption = "local",
    history: Annotated[
        bool | None, typer.Option("--import/--no-import", help="Import earlier sessions. Default: ask.")
    ] = None,
) -> None:
    """Add our hooks beside your own. Doing it again replaces ours."""
    from ..integrations._coding.passwords import refuse_secrets, shown_url
    from ..integrations._coding.settings import Settings, settings_path
    from ..integrations._coding.status import HOW_TO_TRUST
    from ..integrations._coding.stores import open_for_hooks

    options = checked_options(program, store, embedder, holdout, timeout)
    refuse_secrets(options.store)
    path, executable = settings_path(options.program, project), _own_executable()
    Settings(options.program, path)  # A file that is refused leaves no store behind.
    async with await open_for_hooks(options, embedder):  # One that cannot be used is better known now.
        pass
    settings = Settings(options.program, path)  # That can take long, and a running agent writes to its settings.
    settings.add_ours(executable, options)
    has_changed = settings.save()
    where = shown_url(options.store)
    _say(f"{'Added the hooks to' if has_changed else 'The hooks are already in'} {settings.path}.")
    _say(f"Each turn's prompt, reasoning, tool calls and their output will be stored in {where}.")
    _say("Common keys and passwords are masked first. To look at it:")
    _say(f"  reasoning-memory list --store {shlex.quote(where)}")
    if options.program is CODEX:
        _say(f"Codex runs new or changed hooks only once you trust them. {HOW_TO_TRUST}")
    _say("`reasoning-memory hooks status` shows whether they work.")
    if history is not False:
        await _offer_history(options, where, must_ask=history is None)


async def uninstall(program: ProgramArgument, project: ProjectOption = False) -> None:
    """Remove our hooks, and nothing else. The store stays."""
    from ..integrations._coding.settings import Settings, settings_path
    from ..integrations._coding.status import settings_paths

    settings = Settings(PROGRAMS[program], settings_path(PROGRAMS[program], project))
    settings.remove_ours()
    if settings.save():
        _say(f"Removed our hooks from {settings.path}. What they stored is still there.")
        if settings.program is CODEX and settings.values.get("hooks"):
            _say("Codex knows a hook by its place in the file, so it may ask you to trust your own again.")
    else:
        _say(f"{settings.path} has no hooks of ours.")
    for path in set(settings_paths(settings.program)) - {settings.path}:
        with suppress(InvalidInputError, OSError):
            if any(Settings(settings.program, path).ours()):
                _say(f"{path} still has them. To remove those, {'leave out' if project else 'add'} --project.")


async def status(
    program: Annotated[ProgramName | None, typer.Argument(help="Default: both.")] = None,
    store: Annotated[str | None, typer.Option(metavar="URL", help="Default: the one that the hooks name.")] = None,
) -> None:
    """Show whether the hooks work: the last event, the last error, and the runs so far."""
    from ..integrations._coding.status import status_of

    for each in [PROGRAMS[program]] if program else PROGRAMS.values():
        _say(each.title)
        for label, text in await status_of(each, store):
            _say(f"  {label:<14} {one_line(text, 1200)}")


async def hook(
    program: ProgramArgument,
    store: StoreOption = None,
    holdout: HoldoutOption = 0.0,
    timeout: TimeoutOption = SECONDS_TO_ANSWER,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """What a coding agent runs: answer one event on standard input. It always exits with 0."""
    from ..integrations._coding.hook import main

    main(checked_options(program, store, embedder, holdout, timeout).arguments())


def build_app() -> typer.Typer:
    """The group `hooks`."""
    app = cli.new_app("Give Claude Code or Codex a memory.", "reasoning-memory hooks install claude")
    examples: dict[str, tuple[Callable[..., Coroutine[Any, Any, None]], str]] = {
        "install": (install, "codex --import"),
        "uninstall": (uninstall, "claude --project"),
        "status": (status, "claude"),
    }
    for name, (command, example) in examples.items():
        app.command(name, epilog=cli.epilog(f"reasoning-memory hooks {name} {example}"))(cli.blocking(command))
    return app


async def _offer_history(options: Options, store: str, must_ask: bool) -> None:
    folder = options.program.path(options.program.history_folder)
    if not (count := sum(1 for _ in Path(folder).rglob("*.jsonl"))):
        return
    found = f"{folder} has {count:,} {'transcript' if count == 1 else 'transcripts'} of earlier sessions."
    if must_ask and not (sys.stdin.isatty() and typer.confirm(inert(f"{found} Import them now?"))):
        embedder = [] if options.embedder == "local" else ["--embedder", options.embedder]
        _say("To import them later:" if sys.stdin.isatty() else f"{found} To import them:")
        _say(f"  {shlex.join(['reasoning-memory', 'import', folder, '--redact', '--store', store, *embedder])}")
    else:
        await import_files([folder], redact=True, store=options.store, embedder=options.embedder)


def _own_executable() -> str:
    """Its whole path, since the coding agent may be started with another PATH."""
    from ..integrations._coding.settings import COMMAND

    folders = [sysconfig.get_path("scripts"), os.path.dirname(sys.argv[0])]
    if found := shutil.which(COMMAND, path=os.pathsep.join(filter(None, folders))) or shutil.which(COMMAND):
        return os.path.abspath(found)
    raise InvalidInputError(f"The hooks would run `{COMMAND}`, which is not installed as a command.")


def _say(text: str) -> None:
    print(inert(text))
