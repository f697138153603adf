"""What was added ahead of the latest replies, for applications that keep a reply and drop its metadata."""

import threading
from collections import OrderedDict
from collections.abc import Iterable

from ..._runtime.forking import once_per_process
from ..loop.shown import Entry, Record

# A shorter id, such as "chatcmpl-1", comes again in other conversations.
_UNIQUE_LENGTH = 16
_MOST_NAMES = 4000

#: A run's user and its scope.
Reader = tuple[str | None, str]
#: A reader, and the length and the hash of a name. A signature may be too long to keep.
_Key = tuple[Reader, int, int]

_lock = once_per_process(threading.Lock)


def unique_names(names: Iterable[object]) -> list[str]:
    """Those of a reply's ids and signatures that no other reply has."""
    return [name for name in names if isinstance(name, str) and len(name) >= _UNIQUE_LENGTH]


class RecentReplies:
    """One integration's, in this process. A record is found only for the user and the scope that it was made for."""

    def __init__(self) -> None:
        self._records: OrderedDict[_Key, Record] = OrderedDict()

    def keep(self, reader: Reader, reply: Entry, record: Record) -> None:
        with _lock():
            for key in _keys(reader, reply):
                self._records.pop(key, None)
                if record:
                    self._records[key] = record
            while len(self._records) > _MOST_NAMES:
                self._records.popitem(last=False)

    def with_records(self, reader: Reader, entries: Iterable[Entry]) -> list[Entry]:
        """The entries, in which each reply that has lost its record has it again, if it is kept here."""
        found = list(entries)
        with _lock():
            for position, entry in enumerate(found) if self._records else ():
                if entry.role == "reply" and not entry.record and (record := self._find(reader, entry)):
                    found[position] = entry._replace(record=record)
        return found

    def _find(self, reader: Reader, reply: Entry) -> Record | None:
        for key in _keys(reader, reply):
            if key in self._records:
                self._records.move_to_end(key)
                return self._records[key]
        return None


def _keys(reader: Reader, reply: Entry) -> list[_Key]:
    """Every step asks for those of every reply. A text keeps its `hash`, where a digest would be worked out anew."""
    return [(reader, len(name), hash(name)) for name in unique_names([*reply.ids, *reply.signatures])]
