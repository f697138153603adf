"""Reads one store's traces by filter. Whatever filter the backend cannot apply is applied here."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from uuid import UUID

from .._embedding.queue import VectorQueue
from .._model.records import Capability, ReasoningTrace, calls_of
from .._runtime.progress import ShowProgress, log_if_long
from ..backend import Backend, CallInRun, FailureIndex, RunIndex, TraceQuery
from ..backend._overrides import implements
from ..backend._queries import LATER_FILTERS, OPTIONAL_FILTERS
from .filters import Keep, passes
from .scanned_failures import ScannedFailures
from .scanning_index import ScanningIndex, ScanSource

_RUNS_AT_ONCE = 200
_FIRST_PAGE = 100
_LARGEST_PAGE = 1000
# In characters. A run of this size takes about 50 ms to index, and is indexed anew after each change.
_LARGE_RUN = 200_000

#: Inside `advising`: the catalogues whose index this lookup has brought up to date, each with the user it was for.
_updated_for_advice: ContextVar[set[tuple["Catalogue", str | None]] | None] = ContextVar("advice", default=None)


@contextmanager
def advising() -> Iterator[None]:
    """Marks a lookup that an agent waits for.

    It brings the index up to date once, however often it asks it. It does not index a large run until that has ended
    or been graded.
    """
    token = _updated_for_advice.set(set())
    try:
        yield
    finally:
        _updated_for_advice.reset(token)


class Catalogue:
    """Pages through traces, and keeps the backend's index up to date for those who ask it."""

    def __init__(self, backend: Backend, vectors: VectorQueue) -> None:
        self.backend = backend
        self._scan_source = ScanSource(backend, vectors, lambda query: self.every(query, with_steps=True), {})
        self.show_progress: ShowProgress = log_if_long
        self._warned_of_scan = False
        self._indexing = asyncio.Lock()
        #: The waiting runs that are known to be large, so that they are not measured again.
        self._large: set[UUID] = set()

    async def index_for(self, *queries: TraceQuery) -> RunIndex:
        """The index for one lookup with these queries: the backend's own, brought up to date, or else a scan."""
        if any(self.as_indexed(query) != query for query in queries):
            return ScanningIndex(self._scan_source, queries)
        users = {query.user_identifier for query in queries}
        user = users.pop() if len(users) == 1 else None
        return await self.current_index(user) or ScanningIndex(self._scan_source, queries)

    def scan_for(self, query: TraceQuery) -> RunIndex:
        """An index that reads the runs themselves, for what the backend's own cannot tell."""
        return ScanningIndex(self._scan_source, [query])

    def as_indexed(self, query: TraceQuery) -> TraceQuery:
        """The query without the filters that the backend's own index is too old to apply."""
        if self.backend.run_index is None:
            return query
        dropped: dict[str, Any] = dict.fromkeys(set(LATER_FILTERS) - self.backend.applied_filters)
        return replace(query, **dropped) if dropped else query

    async def failure_index(self, user: str | None) -> FailureIndex:
        """The failures for one lookup among this user's runs: the backend's own, brought up to date, or else a scan."""
        index = await self.current_index(user)
        if index and isinstance(index.failure_index, FailureIndex):  # An older index may use the name for its own.
            return index.failure_index
        finds_failed_tools = index is not None and "failed_tool" in self.backend.applied_filters
        return ScannedFailures(self._scan_source.traces, finds_failed_tools)

    async def current_index(self, user: str | None = None) -> RunIndex | None:
        """Brings the backend's index up to date, and gives it. None if it has none, or runs wait and it is read-only.

        With a `user`, other users' large runs are left waiting.
        """
        index, updated = self.backend.run_index, _updated_for_advice.get()
        if index is None or (self, user) in (updated or ()):
            return index
        async with self._indexing:
            waiting = await index.waiting_runs()
            if waiting and self.backend.read_only:
                self._warn_of_scan(len(waiting))
                return None
            self._large.intersection_update(waiting)
            if waiting:
                with self.show_progress("Indexing runs that are new, changed or upgraded") as progress:
                    for start in range(0, len(waiting), _RUNS_AT_ONCE):
                        progress(start, len(waiting))
                        await self._update(index, waiting[start : start + _RUNS_AT_ONCE], user)
        if updated is not None:
            updated.add((self, user))
        return index

    async def whole(self, ids: Sequence[UUID]) -> list[ReasoningTrace]:
        """Those of the traces that exist, with their steps, in the order of `ids`."""
        found = {trace.id: trace for trace in await self.backend.get_traces(ids, with_steps=True)} if ids else {}
        return [found[id] for id in ids if id in found]

    async def page(self, query: TraceQuery, with_steps: bool, keep: Keep | None = None) -> list[ReasoningTrace]:
        """The traces that pass the query and `keep`, within the query's offset and limit."""
        if not query.limit:
            return []
        applied = await self._as_applied(query)
        if applied == query and keep is None:
            return await self.backend.find_traces(query, with_steps)
        found: list[ReasoningTrace] = []
        wanted = query.offset + query.limit
        async with aclosing(self._in_pages(applied, True, first_page=wanted)) as traces:
            async for trace in traces:
                if passes(trace, query) and (keep is None or keep(trace)):
                    found.append(trace)
                if len(found) == wanted:
                    break
        return found[query.offset :]

    async def calls_to_tools(self, queries: Sequence[TraceQuery]) -> list[list[CallInRun]]:
        """As `FailureIndex.calls_to_tools`, for any backend."""
        if await self._as_applied(queries[0]) == queries[0]:
            index = await self.failure_index(queries[0].user_identifier)
            if (found := await index.calls_to_tools(queries)) is not None:
                return found
        pages = [await self.page(query, with_steps=False) for query in queries]
        runs = {trace.id: trace for trace in await self.whole(list({trace.id for page in pages for trace in page}))}
        return [
            [
                CallInRun(trace.id, trace.started_at, call)
                for trace in page
                for call in (calls_of(runs[trace.id]) if trace.id in runs else ())
                if call.tool_name == (query.tool or query.failed_tool)
            ]
            for query, page in zip(queries, pages, strict=True)
        ]

    async def every(
        self, query: TraceQuery, with_steps: bool, keep: Keep | None = None
    ) -> AsyncGenerator[ReasoningTrace, None]:
        """Every trace that passes the query and `keep`, in the query's order. It may come with steps unasked."""
        if self._should_scan(query, with_steps):
            traces, query = self.backend.scan_traces(query.session_id), replace(query, session_id=None)
            filter_here = True
        else:
            applied = await self._as_applied(query)
            filter_here = applied != query
            traces = self._in_pages(applied, with_steps or filter_here or keep is not None, _FIRST_PAGE)
        async with aclosing(traces):
            async for trace in traces:
                if (not filter_here or passes(trace, query)) and (keep is None or keep(trace)):
                    yield trace

    async def _update(self, index: RunIndex, ids: Sequence[UUID], user: str | None) -> None:
        """Indexes the small runs together. Indexes the large ones that this lookup needs singly, to bound memory."""
        unmeasured = [id for id in ids if id not in self._large]
        if unmeasured and implements(index.large_runs, RunIndex.large_runs):
            self._large.update(await index.large_runs(unmeasured, _LARGE_RUN))
        if small := [id for id in ids if id not in self._large]:
            await index.update(small)
        if large := [id for id in ids if id in self._large]:
            is_advising = _updated_for_advice.get() is not None
            for trace in await self.backend.get_traces(large, with_steps=False):
                under_way = trace.completed_at is None and trace.success is None and not trace.lesson
                if user in (None, trace.user_identifier or "") and not (under_way and is_advising):
                    await index.update([trace.id])

    def _should_scan(self, query: TraceQuery, with_steps: bool) -> bool:
        """A scan gives whole traces, oldest first. It needs neither the `list` capability nor a current index."""
        if query.descending:
            return False
        unfiltered = query == TraceQuery(session_id=query.session_id, descending=False)
        cannot_list = Capability.LIST not in self.backend.capabilities
        return cannot_list or (with_steps and (unfiltered or self.backend.read_only))

    def _warn_of_scan(self, waiting: int) -> None:
        if not self._warned_of_scan:
            self._warned_of_scan = True
            logging.getLogger("reasoning_memory").warning(
                "The store is read-only and %s runs are not indexed, so every run is read instead, which is slow. "
                "A find or summary by a client that can write indexes them.",
                f"{waiting:,}",
            )

    async def _as_applied(self, query: TraceQuery) -> TraceQuery:
        """The query without the filters that the backend would not apply."""
        asked = {name for name in OPTIONAL_FILTERS if getattr(query, name) is not None}
        applied = asked & self.backend.applied_filters
        if applied and self.backend.run_index is not None and await self.current_index(query.user_identifier) is None:
            applied = set()
        dropped: dict[str, Any] = dict.fromkeys(asked - applied)
        return replace(query, **dropped) if dropped else query

    async def _in_pages(
        self, query: TraceQuery, with_steps: bool, first_page: int
    ) -> AsyncGenerator[ReasoningTrace, None]:
        """Yields all that the backend finds for the query, each trace once."""
        page = replace(query, offset=0, limit=min(first_page, _LARGEST_PAGE))
        seen: set[UUID] = set()
        while True:
            traces = await self.backend.find_traces(page, with_steps)
            for trace in traces:
                if trace.id not in seen:
                    yield trace
            if len(traces) < page.limit:
                return
            limit = min(4 * page.limit, _RUNS_AT_ONCE if with_steps else _LARGEST_PAGE)
            if page.order_by == "started_at":
                # The next page starts at a time. An offset would skip runs if the caller deletes or grades as it goes.
                edge = traces[-1].started_at
                seen = {trace.id for trace in traces if trace.started_at == edge}
                page = replace(page, until=edge) if page.descending else replace(page, since=edge)
                page = replace(page, limit=max(limit, 2 * len(seen)))
            else:
                seen.update(trace.id for trace in traces)
                page = replace(page, offset=page.offset + page.limit, limit=limit)
