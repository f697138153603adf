"""Checks whether a program's hooks work, and says what is in their way."""

import asyncio
import os
import re
import shlex
import shutil
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from ..._embedding.local import is_downloaded
from ..._model.errors import InvalidInputError, ReasoningMemoryError
from ..._runtime.repository import scope_of_folder
from ..._runtime.urls import SERVER_SCHEMES
from . import state
from .options import Options, default_store, parse
from .passwords import shown_url
from .programs import CODEX, PROGRAMS, Program
from .settings import Settings, events_of, settings_path
from .stores import open_for_hooks

#: A label, and what is said under it.
Row = tuple[str, str]

HOW_TO_TRUST = "Start `codex`, and trust them on the screen that it shows. Until then it skips them without a word."
_NOT_OPENED = "was not opened, as no hook here has used it yet. If it is yours, give it as --store."
_SECONDS_FOR_THE_STORE = 30


async def status_of(program: Program, store: str | None = None) -> list[Row]:
    """The rows labelled "problem" come last. `store` takes the place of the one that the hooks name."""
    rows: list[Row] = []
    options, may_open = None, True
    for path in settings_paths(program):
        try:
            settings = Settings(program, path)
            if hook := next(settings.ours(), None):
                rows.append(("hooks", path))
                options = parse(hook.words[2:])
                rows += [("problem", problem) for problem in _problems_of(settings, options)]
                may_open = _may_open(options, path)
        except (InvalidInputError, OSError) as error:
            rows.append(("problem", str(error)))
    if not rows:
        rows.append(("hooks", f"not installed; `reasoning-memory hooks install {program.name}` adds them"))
    if not (options or store or state.latest(program, state.EVENT) or state.latest(program, state.ERROR)):
        return rows
    if store or not options:
        options, may_open = parse([program.name, "--store", store or default_store()]), True
    rows += await _of_store(options) if may_open else [("store", f"{shown_url(options.store)} {_NOT_OPENED}")]
    if options.holdout:
        rows.append(("holdout", f"{options.holdout:.0%} of sessions are shown nothing"))
    if options.embedder == "local" and not options.store.startswith(SERVER_SCHEMES) and not is_downloaded():
        rows.append(("model", "not downloaded yet, so prompts are matched by their words; each recorded turn tries"))
    for label, slot in (("last event", state.EVENT), ("last recorded", state.RECORDED), ("last error", state.ERROR)):
        rows.append((label, _described(state.latest(program, slot))))
    folders = [state.state_folder(program), *([os.path.dirname(options.store_file)] if options.store_file else [])]
    rows += [("problem", problem) for folder in folders if (problem := _why_unwritable(folder))]
    return sorted(rows, key=lambda row: row[0] == "problem")


def installed_store() -> str | None:
    """The store that hooks write to in the working folder, or else their default one if that exists."""
    for program in PROGRAMS.values():
        for path in reversed(settings_paths(program)):
            with suppress(InvalidInputError, OSError):
                hook = next(Settings(program, path).ours(), None)
                if hook and _may_open(options := parse(hook.words[2:]), path):
                    return options.store
    return default_store() if os.path.exists(default_store()) else None


def settings_paths(program: Program) -> list[str]:
    """The files whose hooks run in the working folder. The project's comes last."""
    return list(dict.fromkeys(settings_path(program, of_project) for of_project in (False, True)))


def _is_of_project(program: Program, path: str) -> bool:
    return path != settings_path(program, of_project=False)


def _may_open(options: Options, path: str) -> bool:
    """A project's settings may have come with the clone, and a server would be sent the user's token or password."""
    is_in_use = os.path.isdir(state.sessions_folder(options))
    return bool(options.store_file) or is_in_use or not _is_of_project(options.program, path)


def _problems_of(settings: Settings, options: Options) -> Iterator[str]:
    program, ours = settings.program, list(settings.ours())
    # An install replaces the options, so it has to repeat them.
    words = options._replace(store=shown_url(options.store)).arguments()
    words += ["--project"] if _is_of_project(program, settings.path) else []
    again = f"Run `reasoning-memory hooks install {shlex.join(words)}` again."
    if missing := [event for event in events_of(program) if all(hook.event != event for hook in ours)]:
        yield f"There is no hook for {', '.join(missing)}. {again}"
    if not shutil.which(os.path.expandvars(os.path.expanduser(ours[0].words[0]))):
        yield f"The hooks run {ours[0].words[0]}, which is gone. {again}"
    if settings.values.get("disableAllHooks"):
        yield f"{settings.path} sets disableAllHooks."
    if program is CODEX and not _is_trusted(settings):
        yield f"Codex does not trust the hooks yet. {HOW_TO_TRUST}"


def _is_trusted(settings: Settings) -> bool:
    """False if Codex has never been told to trust one of ours. That a hook has changed since does not show."""
    path = Path(CODEX.path("config.toml"))
    trusted = set()
    try:
        config = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
        for key, entry in config.get("hooks", {}).get("state", {}).items():
            file, *place = key.rsplit(":", 3)  # Such as "/home/ann/.codex/hooks.json:session_start:0:0".
            if entry.get("trusted_hash") and entry.get("enabled", True):
                trusted.add((os.path.realpath(file), *place))
    except (ValueError, AttributeError) as error:
        raise InvalidInputError(f"{path} cannot be read: {error}") from None
    file = os.path.realpath(settings.path)
    return all(
        (file, re.sub(r"\B([A-Z])", r"_\1", hook.event).lower(), str(hook.group), str(hook.position)) in trusted
        for hook in settings.ours()
    )


async def _of_store(options: Options) -> list[Row]:
    scope = scope_of_folder(os.getcwd())
    rows = [("store", shown_url(options.store)), ("scope here", scope)]
    if options.store_file and not os.path.exists(options.store_file):
        return [*rows, ("problem", "The store does not exist. Recording the next turn makes it.")]
    try:
        async with asyncio.timeout(_SECONDS_FOR_THE_STORE), await open_for_hooks(options, None, waits=False) as store:
            by_scope = await store.summarize("metadata.scope", metadata={"source": options.program.source})
    except TimeoutError:
        return [*rows, ("problem", f"The store did not answer within {_SECONDS_FOR_THE_STORE} seconds.")]
    except ReasoningMemoryError as error:
        return [*rows, ("problem", str(error))]
    runs = {group.key: group.runs for group in by_scope if isinstance(group.key, str)}
    total = sum(group.runs for group in by_scope)
    return [*rows, ("runs", f"{total:,}, of which {runs.get(scope, 0):,} in this scope")]


def _described(note: state.Note | None) -> str:
    if note is None:
        return "none"
    return f"{datetime.fromtimestamp(note.time, UTC):%Y-%m-%d %H:%M:%S} UTC, {note.text}"


def _why_unwritable(folder: str) -> str | None:
    """A hook that cannot write at all cannot note why, so this tries it."""
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b" ")
    except OSError as error:
        return f"Nothing can be written in {folder}: {error.strerror}."
    return None
