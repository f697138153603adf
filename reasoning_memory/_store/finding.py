"""The store's methods that find and count runs by filter."""

from typing import Unpack

from .._model import checks as check
from .._model.errors import InvalidInputError
from .._model.failure_groups import FailureGroups
from .._model.filters import Filters
from .._model.records import Capability, Hit, Summary
from .._model.values import valid_text
from .._redaction.intake import without_steps
from .._search.filters import query_of
from .._search.summaries import summarize
from .engine import Engine


class FindingMethods:
    """Each first brings the index up to date, so it sees every write that has returned."""

    _engine: Engine

    async def find(self, query: str, *, limit: int = 10, wait: bool = True, **filters: Unpack[Filters]) -> list[Hit]:
        """Gives the runs that match `query` anywhere, by its words and by its meaning: one hit for each, best first.

        Letter case, accents and English endings do not matter, and no character has a special meaning. Runs that hold
        the whole phrase come first. A query that is an identifier, such as a booking code or a path, finds just the
        runs that hold it, newest first. With `tool` or `failed_tool`, the runs whose call to that tool holds the query
        come before all others, and their `step_number` is that call's. With no embedder, runs are matched by words.

        Args:
            query: What to look for.
            limit: The most hits to give.
            wait: False does not wait for the steps of a large import to be embedded. They are then matched by their
                words only, a warning says so, and they are embedded in the background.
            filters: Those of `list_traces`: `session_id`, `user_identifier`, `since`, `until`, `status`, `tool`,
                `failed_tool`, `metadata`, `scope`, `message_id` and `lesson_id`. They apply before the limit.

        Raises:
            InvalidInputError: A filter or the limit is invalid.
            EmbedderError: The embedder is down, or is not the one that made the store's vectors.
            NotSupportedError: The store lacks the `list` capability.
        """
        self._engine.require(Capability.LIST, "find")
        text = valid_text(check.text(query, "The query"))
        hits = await self._engine.finder.find(text, check.count(limit, "limit"), query_of(filters), wait)
        for hit in hits:
            without_steps(hit.trace)
        return hits

    async def summarize(self, by: str | None = None, **filters: Unpack[Filters]) -> list[Summary]:
        """Counts the runs that pass the filters, with their verdicts, calls, tokens and mean duration.

        Args:
            by: None gives one row for all. "day", "week", "session", "user", "error_kind" or "metadata.KEY" gives a
                row for each value, and one with the key None for runs that have none. Days and weeks are in UTC and
                come in order, and a week's key is its Monday. Other groups come with the largest first.
            filters: Those of `find`.

        Raises:
            InvalidInputError: `by` or a filter is invalid.
            NotSupportedError: The store lacks the `list` capability.
        """
        self._engine.require(Capability.LIST, "summarize")
        return await summarize(self._engine.catalogue, by, query_of(filters))

    async def group_failures(self, *, limit: int = 10, **filters: Unpack[Filters]) -> FailureGroups:
        """Groups the failed runs by what their users asked, and counts the successes on each of those subjects.

        It goes by the words of all of a user's turns, and by the tasks' vectors where those are stored. It calls no
        model and no embedder. In a large store it looks at the newest 1,000 failures at most, and the result says so.

        Args:
            limit: The most groups to give.
            filters: Those of `find`. They choose the successes too, except for `status`, which can only be "failed".

        Raises:
            InvalidInputError: A filter or the limit is invalid.
        """
        from .._recall.grouping.groups import group_failures  # Loads numpy, which recording never needs.
        from .._recall.grouping.sampling import Limits

        self._engine.require()
        query = query_of(filters)
        if filters.get("status") not in (None, "failed"):
            raise InvalidInputError(f"Only failed runs are grouped, not those whose status is {filters['status']!r}.")
        return await group_failures(self._engine.catalogue, query, check.count(limit, "limit"), Limits())
