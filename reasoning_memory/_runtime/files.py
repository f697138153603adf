"""Writes a file whole or not at all, and never over a database."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TextIO
from uuid import uuid4

from .._model.errors import InvalidInputError

_SIDE_FILES = ("-wal", "-shm", "-journal")


@contextmanager
def replacing(path: str | os.PathLike[str], private: bool = False) -> Iterator[TextIO]:
    """Opens a file that replaces `path` if the block ends without an error. Only its owner can read a private one."""
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or device is written to, never replaced.
        with open(path, "w", encoding="utf-8") as stream:
            yield stream
        return
    refuse_database(path)
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid4().hex}.part")
    try:
        draft.touch(0o600 if private else 0o666, exist_ok=False)
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            if target.exists() and not private:
                _copy_access(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(source: Path, target: Path) -> None:
    """The mode, and the owner and group where we may set them. Under sudo, the file would otherwise become root's."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(target, source.stat().st_uid, source.stat().st_gid)
    shutil.copymode(source, target)


def refuse_database(path: str | os.PathLike[str]) -> None:
    """Raises `InvalidInputError` if writing to `path` would destroy a SQLite database."""
    if is_database(path):
        raise InvalidInputError(
            f"{os.fspath(path)} is a database or a part of one, perhaps the store itself, and is not replaced."
        )


def is_database(path: str | os.PathLike[str]) -> bool:
    """True for a SQLite database, and for the names of the files that SQLite keeps beside one."""
    name = os.path.realpath(path)
    for suffix in _SIDE_FILES:
        if name.endswith(suffix) and is_database(name.removesuffix(suffix)):
            return True
    if not os.path.isfile(name):
        return False
    # SQLite itself must look. Closing a file that we had opened would drop this process's locks on it.
    try:
        with closing(sqlite3.connect(f"{Path(name).as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            return bool(database.execute("PRAGMA page_count").fetchone()[0])
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT
