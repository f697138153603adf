"""What a client holds in memory about its file."""

from collections.abc import Callable
from sqlite3 import Connection
from typing import Generic, TypeVar

from reasoning_memory.backend.sqlite_file import SqliteFile

T = TypeVar("T")


class Remembered(Generic[T]):
    """An object that follows the file's logs. `make` is called when it is first needed.

    It is made anew when the logs may have been set back: after a backup was restored into the file, which raises its
    `schema_version`, and when a read-only file is opened anew, since another may have been copied over it.
    """

    def __init__(self, file: SqliteFile, make: Callable[[], T]) -> None:
        self._file, self._make = file, make
        self._db: Connection | None = None
        self._schema_version = 0
        self.value: T | None = None

    def of(self, db: Connection) -> T:
        """Call it on the connection's thread."""
        (version,) = db.execute("PRAGMA schema_version").fetchone()
        if self.value is None or version != self._schema_version or (self._file.read_only and db is not self._db):
            self._db, self._schema_version, self.value = db, version, self._make()
        return self.value
