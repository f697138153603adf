"""One store's traces as the filters see them: what the backend cannot filter is filtered here."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any
from uuid import UUID

from .._embedding.queue import VectorQueue
from .._model.records import ReasoningTrace
from .._runtime.progress import Progress, log_if_long
from ..backend import Backend, RunIndex, TraceQuery
from ..backend._queries import OPTIONAL_FILTERS
from .filters import passes
from .scanning_index import ScanningIndex, ScanSource

_RUNS_AT_ONCE = 200
_LARGEST_PAGE = 1000


class Catalogue:
    """Pages through traces, and keeps the backend's index up to date for those who ask it."""

    def __init__(self, backend: Backend, vectors: VectorQueue) -> None:
        self.backend = backend
        self._scan_source = ScanSource(backend, vectors, lambda query: self.every(query, with_steps=True), {})
        self._warned_of_scan = False
        self._indexing = asyncio.Lock()

    async def index_for(self, *queries: TraceQuery) -> RunIndex:
        """The index for one lookup with these queries: the backend's own, brought up to date, or else a scan."""
        return await self.current_index() or ScanningIndex(self._scan_source, queries)

    async def current_index(self, progress: Progress | None = None) -> RunIndex | None:
        """The index, once it has every write that has returned. None if there is none, or it cannot be written."""
        index = self.backend.run_index
        if index is None:
            return None
        async with self._indexing:
            waiting = await index.waiting_runs()
            if waiting and self.backend.read_only:
                self._warn_of_scan(len(waiting))
                return None
            progress = progress or log_if_long("Indexing runs that are new, changed or upgraded")
            for start in range(0, len(waiting), _RUNS_AT_ONCE):
                progress(start, len(waiting))
                await index.update(waiting[start : start + _RUNS_AT_ONCE])
        return index

    async def whole(self, ids: Sequence[UUID]) -> list[ReasoningTrace]:
        """Those of the traces that exist, with their steps, in the order of `ids`."""
        found = {trace.id: trace for trace in await self.backend.get_traces(ids, with_steps=True)} if ids else {}
        return [found[id] for id in ids if id in found]

    async def page(
        self, query: TraceQuery, with_steps: bool, keep: Callable[[ReasoningTrace], bool] | None = None
    ) -> list[ReasoningTrace]:
        """The traces that the query asks for. `keep` is one more filter, which is given whole traces."""
        if not query.limit:
            return []
        narrowed = await self._as_applied(query)
        if narrowed == query and keep is None:
            return await self.backend.find_traces(query, with_steps)
        found: list[ReasoningTrace] = []
        wanted = query.offset + query.limit
        async with aclosing(self._passing(query, narrowed, True, wanted)) as traces:
            async for trace in traces:
                if keep is None or keep(trace):
                    found.append(trace)
                if len(found) == wanted:
                    break
        return found[query.offset :]

    async def every(self, query: TraceQuery, with_steps: bool) -> AsyncGenerator[ReasoningTrace, None]:
        """Every trace that passes the filters, in the query's order, whatever its limit and offset."""
        async for trace in self._passing(query, await self._as_applied(query), with_steps, _LARGEST_PAGE):
            yield trace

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
        if applied and self.backend.run_index is not None and await self.current_index() is None:
            applied = set()
        dropped: dict[str, Any] = dict.fromkeys(asked - applied)
        return replace(query, **dropped)

    async def _passing(
        self, query: TraceQuery, narrowed: TraceQuery, with_steps: bool, first_page: int
    ) -> AsyncGenerator[ReasoningTrace, None]:
        filter_here = narrowed != query
        page = replace(narrowed, offset=0, limit=min(first_page, _LARGEST_PAGE))
        seen = set()  # A trace that is added meanwhile pushes one from each page on to the next.
        while True:
            traces = await self.backend.find_traces(page, with_steps or filter_here)
            for trace in traces:
                if trace.id not in seen and (not filter_here or passes(trace, query)):
                    seen.add(trace.id)
                    yield trace
            if len(traces) < page.limit:
                return
            page = replace(page, offset=page.offset + page.limit, limit=min(4 * page.limit, _LARGEST_PAGE))
