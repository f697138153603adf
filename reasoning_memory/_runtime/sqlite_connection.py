"""Opens, checks and upgrades a SQLite file, and opens it again whenever that is needed."""

import os
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from .._model.errors import StorageError, StorageFormatError
from .sqlite_errors import not_ours, own_error
from .sqlite_log import LOG_SETTINGS, WriteAheadLog

T = TypeVar("T")

MEMORY = ":memory:"
_OLDEST_SQLITE = (3, 30)

_SETTINGS = (
    "synchronous = NORMAL",
    "foreign_keys = ON",
    "secure_delete = ON",
    "cache_size = -16000",
    # A statement that fires a trigger keeps a journal, which would otherwise go through a temporary file.
    "temp_store = MEMORY",
    *LOG_SETTINGS,
)


@dataclass(frozen=True)
class FileFormat:
    """A kind of file: the `label` that errors call it by, the `application_id` that marks it, and its tables.

    `migrations[n]` holds the statements that take a file from version n to n + 1. Append; never edit a released entry.
    A read-only file cannot be upgraded, so `temporary_views[n]` may make one of version n look like the newest.
    """

    label: str
    application_id: int
    migrations: Sequence[Sequence[str]]
    temporary_views: Mapping[int, Sequence[str]] = field(default_factory=dict)


class Connection:
    """A connection for use by one thread. It connects on first use, and again after `put_away`."""

    def __init__(self, path: str, format: FileFormat, timeout: float, read_only: bool) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StorageError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and a {format.label} needs 3.30 or later."
            )
        self._path = path
        self._format = format
        self._timeout = timeout
        on_disk = path != MEMORY
        writable = not os.path.exists(path) or (os.access(path, os.W_OK) and os.access(Path(path).parent, os.W_OK))
        self.read_only = on_disk and (read_only or not writable)
        self.log = WriteAheadLog(path) if on_disk and not self.read_only else None
        self._db: sqlite3.Connection | None = None
        self._was_opened = False
        #: The state of a file that was opened as immutable. SQLite will not notice it change, so we compare this.
        self._snapshot: tuple[int, ...] | None = None

    def use(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Runs the job on an open connection. If a snapshot's file changes meanwhile, it runs again."""
        while True:
            if self._snapshot_is_stale():
                self.close()
            try:
                result = job(self._db or self._open())
            except (sqlite3.Error, OSError, StorageError) as error:
                if self._snapshot_is_stale():
                    continue
                if isinstance(error, OSError):
                    raise StorageError(f"Cannot open {self._path}: {error}") from error
                if isinstance(error, sqlite3.Error):
                    raise own_error(error, self._path, self._format.label, self._timeout) from error
                raise
            if not self._snapshot_is_stale():
                return result

    def settle(self) -> bool:
        """Moves the log into the file. False if another connection is in the way."""
        return self._db is None or self.log is None or self.log.settle(self._db)

    def put_away(self) -> None:
        """Closes the connection before a fork or at exit. One in memory stays open, or its data would be lost."""
        if self._path != MEMORY:
            self.close()

    def take_out(self) -> None:
        """Opens a file again at once, so that others can see that it is in use. The next job reports any failure."""
        if self._was_opened:
            with suppress(StorageError):
                self.use(lambda db: None)

    def close(self) -> None:
        if self._db is not None:
            self.settle()
            self._db.close()
        self._db = self._snapshot = None

    def _open(self) -> sqlite3.Connection:
        db = self._connect_to_read() if self.read_only else self._connect_to_write()
        try:
            version = self._version(db)
            if self.log:
                self._use_write_ahead_log(db)
            for setting in _SETTINGS:
                db.execute(f"PRAGMA {setting}")
            if self.read_only and version:
                for statement in self._format.temporary_views.get(version, ()):
                    db.execute(statement)
            elif version < len(self._format.migrations):
                self._upgrade(db)
        except BaseException:
            db.close()
            raise
        self._db, self._was_opened = db, True
        return db

    def _connect_to_read(self) -> sqlite3.Connection:
        state = self._file_state()
        has_log = state[-1]
        # Without a log to read, `immutable` spares SQLite the side files that it could not make or remove.
        self._snapshot = None if has_log else state
        return self._connect(f"{Path(self._path).as_uri()}?mode=ro&immutable={int(not has_log)}")

    def _connect_to_write(self) -> sqlite3.Connection:
        if self._path == MEMORY:
            return self._connect(MEMORY)
        file = Path(self._path)
        if self._was_opened and not file.exists():  # A new, empty one would look like a store that has lost everything.
            raise StorageError(f"{file} was moved or deleted while the store was open.")
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists() and Path(f"{file}-wal").exists():
            # Closing a writable connection would fold the log into a file that may not be ours.
            with closing(self._connect(f"{file.as_uri()}?mode=ro")) as probe:
                self._version(probe)
        return self._connect(file.as_uri())

    def _connect(self, uri: str) -> sqlite3.Connection:
        return sqlite3.connect(uri, uri=True, timeout=self._timeout, isolation_level=None, cached_statements=256)

    def _file_state(self) -> tuple[int, ...]:
        file = os.stat(self._path)
        return file.st_ino, file.st_size, file.st_mtime_ns, os.path.exists(f"{self._path}-wal")

    def _snapshot_is_stale(self) -> bool:
        return self._snapshot is not None and os.path.exists(self._path) and self._snapshot != self._file_state()

    def _use_write_ahead_log(self, db: sqlite3.Connection) -> None:
        # This switch does not wait for a lock, so two processes that create the file at once must try again.
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                db.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _version(self, db: sqlite3.Connection) -> int:
        """The file's format version. Raises `StorageFormatError` for another program's file, or a newer format."""
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        # SQLite takes a file of one byte for an empty database.
        stray_byte = self._path != MEMORY and os.path.getsize(self._path) == 1
        if application != self._format.application_id and (application or version or tables or stray_byte):
            raise not_ours(self._path, self._format.label)
        if version > len(self._format.migrations):
            raise StorageFormatError(
                f"{self._path} has format version {version}, newer than the {len(self._format.migrations)} "
                "that this release reads. Upgrade reasoning-memory; the file was left untouched."
            )
        return int(version)

    def _upgrade(self, db: sqlite3.Connection) -> None:
        with db:
            db.execute("BEGIN IMMEDIATE")
            # Read again under the lock: another process may have been first.
            for migration in self._format.migrations[self._version(db) :]:
                for statement in migration:
                    db.execute(statement)
            db.execute(f"PRAGMA application_id = {self._format.application_id}")
            db.execute(f"PRAGMA user_version = {len(self._format.migrations)}")
