"""The optional part of a run index that makes pitfalls quick."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from .._index.failures import Failure
from .._model.records import ToolCall
from ._queries import TraceQuery


@dataclass(frozen=True, kw_only=True)
class FailureQuery:
    """Which kinds of error are asked for, and among whose runs. None is no filter."""

    #: Count only this user's runs, or with "" those that have no user.
    user_identifier: str | None = None
    #: Count only the runs of which `scope_of` gives this.
    scope: str | None = None
    tool_names: Collection[str] | None = None
    #: Keep the kinds that have one of these patterns, and all those with `echoes_words`.
    patterns: Collection[str] | None = None
    #: Keep the kinds of which some run has recovered.
    only_recovered: bool = False
    limit: int | None = None


class CallInRun(NamedTuple):
    """A call, with the id and the start of its run."""

    trace_id: UUID
    started_at: datetime
    call: ToolCall


class FailureIndex(ABC):
    """Keeps each `Failure` of each `RunEntry`, with its fix's key and its run's user, scope and start.

    Offer one only once all of its entries were made by release 0.2 or later. Earlier releases had other kinds.
    """

    @abstractmethod
    async def totals(self, query: FailureQuery) -> list[Failure]:
        """The runs' failures, added up for each tool and pattern: most errors first, then by tool and pattern."""

    @abstractmethod
    async def runs(self, kind: Failure, query: FailureQuery, limit: int) -> list[tuple[UUID, int | None]]:
        """The runs of the query's user and scope that have this tool and pattern, each with its key from `fix_keys_of`.

        Those that recovered come first, then the newest, then the greatest id.
        """

    @abstractmethod
    async def one_run_per_user(self, kind: Failure, query: FailureQuery, limit: int) -> list[tuple[UUID, int | None]]:
        """Of what `runs` would give with no limit, only each user's first run, and none that has no user."""

    async def calls_to_tools(self, queries: Sequence[TraceQuery]) -> list[list[CallInRun]] | None:
        """For each query, the calls to its `tool` or `failed_tool` in the newest `limit` runs that pass it.

        Each query has one of the two, and the queries differ in nothing else. A run's calls stand in the order in which
        they were made. The default gives None, and the core then reads those runs whole.
        """
        return None
