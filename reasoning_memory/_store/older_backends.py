"""Makes up for what a backend lacks if it was written before traces had lessons, or before merging was atomic."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from datetime import datetime
from typing import Any, cast
from uuid import UUID

from .._index.facets import canonical
from .._model.records import Capability, ReasoningTrace
from ..backend import Backend, TraceQuery, Vector, VectorQuery
from ..backend._merging import TraceChange
from ..backend._overrides import implements

_KEY = "reasoning_memory.grade"
_MERGING = ("merge_traces", "extend_trace")


def brought_up_to_date(backend: Backend) -> Backend:
    """The backend itself, or a wrapper around it."""
    if not backend.keeps_grades:
        backend = cast(Backend, _GradesInMetrics(backend))
    elif not all(implements(getattr(backend, name), getattr(Backend, name)) for name in _MERGING):
        backend = cast(Backend, _DefaultMerging(backend))
    merges_by_default = getattr(backend.merge_traces, "__func__", None) is Backend.merge_traces
    can_replace = Capability.DELETE in backend.capabilities
    return cast(Backend, _ChangesInTurn(backend)) if merges_by_default and can_replace else backend


class _ChangesInTurn:
    """The default merge may read a trace and then replace it. This keeps the client's own grades from that gap."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._turn = asyncio.Lock()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._backend, name)
        if name not in (*_MERGING, "update_trace", "delete_traces"):
            return found

        async def in_turn(*arguments: Any) -> Any:
            async with self._turn:
                return await found(*arguments)

        return in_turn


class _DefaultMerging:
    """Merges by the seam's defaults, through this wrapper, whatever the backend itself has under those names."""

    merge_traces = Backend.merge_traces
    extend_trace = Backend.extend_trace

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)


class _GradesInMetrics(_DefaultMerging):
    """Moves what `grade` sets into the trace's metrics on the way in, and back on the way out.

    Not into its metadata: nothing used to change that, so an older backend's update may leave it out.
    """

    keeps_grades = True

    async def update_trace(self, trace_id: UUID, change: TraceChange, step_mark: str | None) -> ReasoningTrace | None:
        def packed_change(stored: ReasoningTrace) -> ReasoningTrace:
            return _packed(change(_unpacked(stored)), stored.metadata)

        updated = await self._backend.update_trace(trace_id, packed_change, step_mark)
        return updated and _unpacked(updated)

    async def put_traces(
        self, traces: Sequence[ReasoningTrace], mark: str, vectors: Mapping[UUID, "Vector | None"]
    ) -> None:
        await self._backend.put_traces(list(map(_packed, traces)), mark, vectors)

    async def adopt_traces(self, traces: Sequence[ReasoningTrace]) -> None:
        await self._backend.adopt_traces(list(map(_packed, traces)))

    def lost_fields(self, trace: ReasoningTrace) -> set[str]:
        return self._backend.lost_fields(_packed(trace))

    async def get_traces(self, ids: Sequence[UUID], with_steps: bool) -> list[ReasoningTrace]:
        return list(map(_unpacked, await self._backend.get_traces(ids, with_steps)))

    async def scan_traces(self, session_id: str | None) -> AsyncGenerator[ReasoningTrace, None]:
        async with aclosing(self._backend.scan_traces(session_id)) as traces:
            async for trace in traces:
                yield _unpacked(trace)

    async def find_traces(self, query: TraceQuery, with_steps: bool) -> list[ReasoningTrace]:
        return list(map(_unpacked, await self._backend.find_traces(query, with_steps)))

    async def nearest_traces(self, query: VectorQuery) -> list[tuple[ReasoningTrace, float]]:
        return [(_unpacked(trace), similarity) for trace, similarity in await self._backend.nearest_traces(query)]


def _packed(trace: ReasoningTrace, stored_metadata: dict[str, Any] | None = None) -> ReasoningTrace:
    stored = trace.metadata if stored_metadata is None else stored_metadata
    added = {
        key: value
        for key, value in trace.metadata.items()
        if key not in stored or canonical(stored[key]) != canonical(value)
    }
    removed = sorted(stored.keys() - trace.metadata.keys())
    if trace.lesson is None and trace.graded_at is None and not added and not removed:
        return trace
    grade: dict[str, Any] = {
        "lesson": trace.lesson,
        "graded_at": trace.graded_at and trace.graded_at.isoformat(),
        "metadata": added,
    }
    grade |= {"removed": removed} if removed else {}
    emptied = {"lesson": None, "graded_at": None, "metadata": stored}
    return trace.model_copy(update={**emptied, "metrics": trace.metrics | {_KEY: grade}})


def _unpacked(trace: ReasoningTrace) -> ReasoningTrace:
    if _KEY not in trace.metrics:
        return trace
    metrics = dict(trace.metrics)
    grade = metrics.pop(_KEY)
    restored = {
        "lesson": grade["lesson"],
        "graded_at": grade["graded_at"] and datetime.fromisoformat(grade["graded_at"]),
        "metadata": {key: value for key, value in trace.metadata.items() if key not in grade.get("removed", ())}
        | grade["metadata"],
    }
    return trace.model_copy(update={**restored, "metrics": metrics})
