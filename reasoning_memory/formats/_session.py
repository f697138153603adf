"""What the logs of coding agents share: a session of many lines, in which each prompt starts a run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from .._store.views import Source
from ._messages import Message
from ._run import LoggedRun
from ._transcript import Transcript


class Bookmark(NamedTuple):
    """A place from which a new reader can go on, and get the runs that one would which had read it all."""

    line: int
    #: What the reader knew from earlier lines, as JSON values. It holds none of the conversation.
    known: dict[str, Any]


@dataclass
class Turn:
    """A prompt, and all that the agent did for it."""

    id: UUID
    line: int
    session_id: str | None
    #: The prompt comes first, unless the log begins after it.
    messages: list[Message]
    metadata: dict[str, Any] = field(default_factory=dict)
    ended_at: datetime | None = None
    #: The kind of error and what the log says of it, if the turn ended in one.
    failure: tuple[str, str] | None = None
    #: The URL of the repository. It may hold a token, so it is no part of the metadata.
    remote: str | None = None

    def run(self) -> LoggedRun:
        """A session does not say whether the work was good, so a turn that did not fail has an unknown outcome."""
        transcript = Transcript()
        for message in self.messages:
            if message.role == "assistant" and transcript.task is None:
                transcript.task = ""
            transcript.add(message)
        transcript.task = transcript.task or ""
        transcript.note_time(self.ended_at)
        error_kind, error = self.failure or (None, None)
        if error:
            transcript.say("system", error)
        trace = transcript.finish(
            self.id,
            self.metadata,
            session_id=self.session_id,
            success=False if self.failure else None,
            error_kind=error_kind,
            outcome=error,
        )
        folder = cwd if isinstance(cwd := self.metadata.get("cwd"), str) else None
        return LoggedRun(trace, self.line, Source.GROWING_LOG, transcript.warnings(), folder=folder, remote=self.remote)


class Session(ABC):
    """Reads one file line by line, and holds only the turns that are still open."""

    name: str

    def __init__(self) -> None:
        #: Turns that are over. The caller takes them away.
        self.ended: list[Turn] = []

    @abstractmethod
    def recognises(self, record: dict[str, Any]) -> bool:
        """True for a line that only this kind of log has."""

    @abstractmethod
    def add(self, line: int, record: dict[str, Any]) -> None:
        """Takes the next line. One of an unknown type is passed over, since new ones come with most releases."""

    @abstractmethod
    def close(self) -> None:
        """Ends the turns that are open."""

    @abstractmethod
    def bookmark(self) -> Bookmark | None:
        """A place at or before the start of the latest turn, which may yet grow. None is the start of the file."""

    @abstractmethod
    def go_on_from(self, bookmark: Bookmark, first_record: dict[str, Any]) -> None:
        """Makes a new reader ready for the bookmark's line. `first_record` is that of the file's first line."""
