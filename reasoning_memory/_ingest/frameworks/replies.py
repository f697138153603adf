"""What was added ahead of the latest replies, for applications that keep a reply and drop its metadata."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterable

from ..._runtime.forking import once_per_process
from ..loop.shown import Record

# A shorter id, such as "chatcmpl-1", comes again in other conversations.
_UNIQUE_LENGTH = 16
_MOST_NAMES = 4000

#: A run's user and its scope.
Reader = tuple[str | None, str]

_lock = once_per_process(threading.Lock)


def unique_names(names: Iterable[object]) -> list[str]:
    """Those of a reply's ids and signatures that no other reply has."""
    return [name for name in names if isinstance(name, str) and len(name) >= _UNIQUE_LENGTH]


class RecentReplies:
    """One integration's, in this process. A record is found only for the user and the scope that it was made for."""

    def __init__(self) -> None:
        self._records: OrderedDict[bytes, Record] = OrderedDict()

    def keep(self, reader: Reader, names: Iterable[object], record: Record) -> None:
        with _lock():
            for key in _keys(reader, names):
                self._records.pop(key, None)
                if record:
                    self._records[key] = record
            while len(self._records) > _MOST_NAMES:
                self._records.popitem(last=False)

    def find(self, reader: Reader, names: Iterable[object]) -> Record | None:
        with _lock():
            for key in _keys(reader, names) if self._records else ():
                if key in self._records:
                    self._records.move_to_end(key)
                    return self._records[key]
        return None


def _keys(reader: Reader, names: Iterable[object]) -> list[bytes]:
    return [hashlib.sha256(ascii((reader, name)).encode()).digest() for name in unique_names(names)]
