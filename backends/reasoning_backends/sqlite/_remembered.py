"""What a client holds in memory about its file."""

from collections.abc import Callable
from sqlite3 import Connection
from typing import Generic, TypeVar

from reasoning_memory.backend.sqlite_file import SqliteFile

T = TypeVar("T")


class Remembered(Generic[T]):
    """An object that follows the file's logs. `make` is called when it is first needed.

    A read-only file is opened anew when it has changed unseen. It may then be another file, such as a backup that was
    copied over it, so the object is made anew too.
    """

    def __init__(self, file: SqliteFile, make: Callable[[], T]) -> None:
        self._file, self._make = file, make
        self._db: Connection | None = None
        self.value: T | None = None

    def of(self, db: Connection) -> T:
        """Call it on the connection's thread."""
        if self.value is None or (self._file.read_only and db is not self._db):
            self._db, self.value = db, self._make()
        return self.value
