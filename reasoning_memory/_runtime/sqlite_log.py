"""Looks after a SQLite file's write-ahead log: moves it into the file, and empties it after a delete."""

import logging
import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

logger = logging.getLogger("reasoning_memory")

# Each checkpoint waits for the disk twice, so the log is let grow this far first.
_LIMIT = 32_000_000
_GROWTH_BETWEEN_TRIES = 2_000_000
_TRIES_TO_EMPTY = 4
_SECONDS_BETWEEN_TRIES = 0.005

#: For each connection that writes. SQLite's own checkpoints are off: see `WriteAheadLog._checkpoint`.
LOG_SETTINGS = ("wal_autocheckpoint = 0", f"journal_size_limit = {_LIMIT}")


class WriteAheadLog:
    """The log of one connection, used on its thread. No method waits for another process or raises after a write."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._checkpoint_at = _LIMIT
        self._has_our_writes = False
        self._has_deleted_text = False

    def after_write(self, db: sqlite3.Connection) -> None:
        """Keeps the log from growing without end."""
        self._has_our_writes = True
        size = self._size()
        if size <= _LIMIT:
            self._checkpoint_at = _LIMIT
        elif size > self._checkpoint_at:
            self._checkpoint(db)
            self._checkpoint_at = size + _GROWTH_BETWEEN_TRIES

    def after_delete(self, db: sqlite3.Connection) -> None:
        """Empties the log, which still holds the deleted text. If a reader is in the way, `settle` tries again."""
        already_warned, self._has_deleted_text = self._has_deleted_text, True
        for _ in range(1 if already_warned else _TRIES_TO_EMPTY):
            if self.settle(db):
                return
            time.sleep(_SECONDS_BETWEEN_TRIES)
        if self._has_deleted_text and not already_warned:
            logger.warning("%s is busy, so deleted text stays in its log until its other users let go.", self._path)

    def settle(self, db: sqlite3.Connection) -> bool:
        """Moves what was written into the file itself, so that a copy of it is whole. False if that has to wait."""
        if self._has_deleted_text and self._checkpoint(db) and self._truncate(db):
            self._has_deleted_text = self._has_our_writes = False
        elif self._has_our_writes and self._checkpoint(db):
            self._has_our_writes = False
        return not (self._has_our_writes or self._has_deleted_text)

    def _checkpoint(self, db: sqlite3.Connection) -> bool:
        """Copies the log into the file, and says whether all of it was copied.

        Before SQLite 3.51.3, a checkpoint that starts just as another connection writes can lose a transaction.
        So a second connection holds the write lock meanwhile. See "The WAL-Reset Bug" in sqlite.org/wal.html.
        """
        uri = f"{Path(self._path).as_uri()}?mode=rw"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True, timeout=0)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            busy, pages, copied = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            return not busy and pages == copied
        return False

    def _truncate(self, db: sqlite3.Connection) -> bool:
        """Cuts the log to nothing by one small write, which after a whole checkpoint applies the size limit of 0."""
        uri = f"{Path(self._path).as_uri()}?mode=rw"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True, timeout=0)) as writer:
            application, page_size = db.execute("SELECT * FROM pragma_application_id, pragma_page_size").fetchone()
            writer.executescript(
                f"""PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 0;
                PRAGMA application_id = {application}"""
            )
            return bool(self._size() < 2 * page_size)
        return False

    def _size(self) -> int:
        try:
            return os.path.getsize(f"{self._path}-wal")
        except OSError:
            return 0
