"""What a reader gives the importer for each run that it finds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from .._model.errors import InvalidInputError
from .._model.records import ReasoningTrace
from .._store.views import Source


class UnknownFormatError(InvalidInputError):
    """The record is not of a format that we read."""


@dataclass
class LoggedRun:
    """A trace, with what is needed to know it again and what the user should be told about it."""

    trace: ReasoningTrace
    #: The line that it starts on.
    line: int = 1
    source: Source = Source.LOG
    warnings: list[str] = field(default_factory=list)
    #: See `RunView`.
    piece_ids: Collection[UUID] = ()
    #: Where the id is a hash of the content: the ids that the run had while it was shorter, the latest first.
    earlier_ids: Sequence[UUID] = ()
    #: True if another record of its file that it begins with is still another run, as in a set of training examples.
    stands_alone: bool = False
    #: True if only its session can lead to the run as it was while shorter.
    look_in_session: bool = False
    #: The id to take if the trace's own belongs to a run that began alike and then went another way.
    branch_id: UUID | None = None
    #: Of a coding agent's turn: the folder that it worked in, and the URL of its git remote if the log has that.
    folder: str | None = None
    remote: str | None = None
