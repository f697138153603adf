"""Copies a store that may be in use into one SQLite file."""

import os
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from .._model.errors import InvalidInputError
from .._runtime.threads import on_loop
from .engine_access import engine_of
from .migration import Migration
from .store import Store


async def back_up(store: Store, file: Path, replace: bool, progress: Callable[[int], None] | None = None) -> None:
    """The file appears whole or not at all, readable by its owner alone. It opens as a store, vectors included."""
    target = file.resolve()
    _require_free(target, engine_of(store).backend.location, replace)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=target.parent) as folder:
        draft = Path(folder, "draft.db")
        draft.touch(mode=0o600)
        engine = engine_of(store)
        if not await on_loop(engine.loop, engine.backend.copy_to_sqlite_file(str(draft))):
            async with AsyncExitStack() as stack:
                migration = await Migration.between(stack, store, draft, None, None, dry_run=False)
                await migration.copy(allow_loss=False, progress=progress)
        draft.replace(target)


def _require_free(target: Path, location: str, replace: bool) -> None:
    if str(target) in (location, f"{location}-wal", f"{location}-shm"):
        raise InvalidInputError(f"{target} is the store itself. Name another file.")
    if target.is_dir():
        raise InvalidInputError(f"{target} is a folder. Name a file in it.")
    if os.path.exists(f"{target}-wal"):
        raise InvalidInputError(f"{target} is a database that is in use or was not closed, and is not replaced.")
    if target.exists() and not replace:
        raise InvalidInputError(f"{target} exists. Name another file, or pass --replace.")
