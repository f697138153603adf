"""Reads a session's log while it grows, each time from the turn at which the last reading ended."""

import json
from collections.abc import Iterator
from typing import Any, BinaryIO

from ._reading import Problem, read_records
from ._records import Found, records_in_line
from ._run import LoggedRun
from ._session import Bookmark, Session


def read_on(file: BinaryIO, session: Session, bookmark: Bookmark | None) -> Iterator[LoggedRun | Problem]:
    """The runs from the bookmark on, as an import of the whole file gives them. Each `line` is an offset in bytes.

    Afterwards, `session.bookmark()` is where to go on next time.
    """
    if bookmark:
        session.go_on_from(bookmark, _parsed(file.readline()))
        file.seek(bookmark.line)
    return read_records(_records(file), session)


def _records(file: BinaryIO) -> Iterator[Found]:
    offset = file.tell()
    for line in file:
        if not line.endswith(b"\n") and not _parsed(line):
            return  # It is still being written.
        text = line.decode("utf-8-sig", errors="surrogateescape")
        yield from ((offset, record) for _, record in records_in_line(text))
        offset += len(line)


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}
