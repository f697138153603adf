"""The optional index that makes `find`, `summarize`, `recall` and the newer filters quick."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from .._index.failures import Failure
from .._index.run_words import RunWords
from .._model.values import from_json
from ._failure_index import FailureIndex
from ._queries import TraceQuery, VectorQuery
from ._vectors import Vector


class Closeness(NamedTuple):
    """The cosine of one of a run's vectors with a query, and the step that it belongs to, if any."""

    trace_id: UUID
    step_number: int | None
    cosine: float


class GroupTotals(NamedTuple):
    """The sums from which the core works out a `Summary`. A run is timed if it has ended, and not as it began."""

    key: Any
    runs: int
    succeeded: int
    failed: int
    tool_calls: int
    prompt_tokens: int
    completion_tokens: int
    #: Those that have ended, and not at the very time that they started.
    timed_runs: int
    total_duration_ms: float


class GroupSums(NamedTuple):
    """A `GroupTotals` with four more sums, for means that leave out unknown values and for intervals."""

    key: Any
    runs: int = 0
    succeeded: int = 0
    failed: int = 0
    tool_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    timed_runs: int = 0
    total_duration_ms: float = 0
    runs_with_tokens: int = 0
    #: Each run's value, squared, and added up. A run's tokens are its prompt's and its completion's together.
    squared_tool_calls: float = 0
    squared_tokens: float = 0
    squared_duration_ms: float = 0


def metadata_group_key(by: str, metadata: str | None) -> Any:
    """The key of a group by "metadata.KEY". A facet is only a hash, so it is read from the row of one of the group."""
    return from_json(metadata or "{}").get(by.removeprefix("metadata."))


class RunIndex(ABC):
    """Keeps a `RunEntry` for each run. A backend that has none gets the same answers from a scan of its traces.

    A write need only note that its run waits. The core has the waiting runs updated before it asks anything else.
    A query's filters always apply before its limit. Only its filters count, not its order, limit or offset.

    Store each part of an entry so:

    - `words`: its `packed` bytes, and its `tokens()` in a full-text engine. Tokens are hashes, so no query syntax meets
      a user's text. They also answer the filter `tokens`.
    - `facets`: two integers for each. A run passes the filters, but for `exclude_session`, if it has all of
      `TraceQuery.facets()`.
    - `counts`: for `totals`. With `by="metadata.KEY"`, group by the facet of that name, and get the key from
      `metadata_group_key`.
    - `failures`: a row for each, for the `failure_index`.
    - `passages`: a row for each, with a mark and room for a vector. One that stays through an update keeps its vector.
      It is a copy, so delete it in the write that replaces its text. `Backend.backlog` lists passages only when it is
      asked for `PASSAGE_MARK`.
    """

    #: Without one, pitfalls come from reading the runs in which a tool failed.
    failure_index: FailureIndex | None = None

    @abstractmethod
    async def waiting_runs(self) -> list[UUID]:
        """The traces that have changed since their entry was made, or that have none."""

    async def large_runs(self, ids: Sequence[UUID], size: int) -> list[UUID]:
        """Those of the traces whose texts, with their steps' and calls', are longer than about `size` in all.

        The core updates these one at a time, and only for a lookup that needs them. The default takes none as large.
        """
        return []

    @abstractmethod
    async def update(self, ids: Sequence[UUID]) -> None:
        """Makes the entries of those traces that still wait. One that changes meanwhile must wait again.

        A new passage takes `PASSAGE_MARK`. `Backend.reset_vectors` gives each that, followed by its own mark.
        An entry is deleted with its trace.
        """

    @abstractmethod
    async def count_runs(self, tokens: Sequence[str]) -> tuple[int, dict[str, int]]:
        """The number of runs, and of those that hold each token. A token that none holds may be left out."""

    @abstractmethod
    async def best_by_words(self, tokens: Sequence[str], query: TraceQuery, limit: int) -> list[UUID]:
        """The runs that hold any of the tokens, by the engine's own ranking. The core ranks them again."""

    @abstractmethod
    async def words_of(self, ids: Sequence[UUID]) -> dict[UUID, RunWords]:
        """The words of those of the runs that have an entry."""

    @abstractmethod
    async def nearest_runs(self, nearest: VectorQuery, query: TraceQuery) -> list[UUID]:
        """The trace of each of the `nearest.limit` nearest tasks, steps and passages. A trace may stand many times."""

    @abstractmethod
    async def closeness(self, vector: Vector, ids: Sequence[UUID]) -> list[Closeness]:
        """For each of the runs that has any vector, at least the closest of its task, steps and passages."""

    @abstractmethod
    async def totals(self, by: str | None, query: TraceQuery) -> Sequence[GroupSums | GroupTotals]:
        """A row for each group, in any order. `by` and the keys are those of `Store.summarize`, but for "week".

        Give `GroupSums`. A `GroupTotals` does not say how many runs have tokens, so if any do, the core reads them all.
        """

    async def failure_totals(
        self, tool_names: Collection[str] | None, pattern: str | None, user_identifier: str | None
    ) -> list[Failure]:
        """No longer called, since an index from before 0.2 may hold older kinds. `failure_index` takes its place."""
        raise NotImplementedError("RunIndex.failure_totals has given way to RunIndex.failure_index.")

    async def runs_with_failure(
        self, tool_name: str, pattern: str, user_identifier: str | None, limit: int
    ) -> list[UUID]:
        """No longer called, like `failure_totals`."""
        raise NotImplementedError("RunIndex.runs_with_failure has given way to RunIndex.failure_index.")
