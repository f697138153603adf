"""The store's methods that take, give or delete whole traces."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Literal, Unpack
from uuid import UUID

from .._model import checks as check
from .._model.errors import InvalidInputError
from .._model.filters import FiltersBesideSession
from .._model.protocol import ReasoningStore
from .._model.records import Capability, ReasoningTrace
from .._redaction.intake import without_steps
from .._runtime.progress import Progress
from .._search.filters import containing, query_of
from .batches import as_async, in_batches, without_repeats
from .engine import Engine

_DELETED_AT_ONCE = 500


class BulkMethods(ReasoningStore):
    """Imports, exports and migrations are built on these."""

    _engine: Engine

    async def put_traces(self, traces: Iterable[ReasoningTrace] | AsyncIterable[ReasoningTrace]) -> int:
        """Stores whole traces with their own ids and times, and gives how many. One with a stored id replaces it.

        A list is checked whole before anything is written. Any other iterable is stored in batches as it is read.

        Raises:
            InvalidInputError: A trace is invalid, was read without its steps, or has another trace's step or call id.
        """
        self._engine.require()
        if isinstance(traces, ReasoningTrace) or not isinstance(traces, Iterable | AsyncIterable):
            raise InvalidInputError(f"put_traces takes a list or stream of traces, not {type(traces).__name__}.")
        checked: Iterable[ReasoningTrace] | AsyncIterable[ReasoningTrace]
        if isinstance(traces, Sequence):  # All is checked before anything is written.
            checked = without_repeats([self._engine.intake.whole_trace(trace) for trace in traces])
        else:
            checked = (self._engine.intake.whole_trace(trace) async for trace in as_async(traces))
        stored = 0
        async for batch in in_batches(checked):
            await self._engine.put_batch(batch, {})
            stored += len(batch)
        return stored

    async def iter_traces(
        self,
        *,
        session_id: str | None = None,
        contains: str | None = None,
        order_dir: Literal["asc", "desc"] = "asc",
        with_steps: bool = True,
        **filters: Unpack[FiltersBesideSession],
    ) -> AsyncGenerator[ReasoningTrace, None]:
        """Yields every trace that passes the filters of `list_traces`, with its steps, oldest first.

        It reads a page at a time, and you may grade or delete traces as you go. `order_dir="desc"` puts the newest
        first, and `with_steps=False` is much quicker.

        Raises:
            InvalidInputError: A filter or the order is invalid.
            NotSupportedError: The order is "desc", and the store lacks the `list` capability.
        """
        descending = check.choice(order_dir, "order_dir", "asc", "desc") == "desc"
        self._engine.require(Capability.LIST if descending else None, 'iter_traces(order_dir="desc")')
        query, keep = containing(query_of({"session_id": session_id, **filters}), contains)
        traces = self._engine.catalogue.every(replace(query, descending=descending), with_steps, keep)
        async with aclosing(traces):
            async for trace in traces:
                yield trace if with_steps else without_steps(trace)

    async def delete_trace(self, trace_id: UUID | str) -> bool:
        """Deletes a trace with its steps, calls, vectors and counts. Gives False if there was none.

        Raises:
            NotSupportedError: The store lacks the `delete` capability.
        """
        backend, id = self._engine.require(Capability.DELETE, "delete_trace"), check.known_id(trace_id)
        return id is not None and await backend.delete_traces([id]) > 0

    async def delete_traces(self, trace_ids: Iterable[UUID | str], *, progress: Progress | None = None) -> int:
        """Deletes many traces, a batch at a time, and gives how many there were. `progress` is that of `flush`.

        Raises:
            InvalidInputError: `trace_ids` is not a list of ids.
            NotSupportedError: The store lacks the `delete` capability.
        """
        backend = self._engine.require(Capability.DELETE, "delete_traces")
        if isinstance(trace_ids, str) or not isinstance(trace_ids, Iterable):
            raise InvalidInputError(f"delete_traces takes a list of ids, not {type(trace_ids).__name__}.")
        ids, deleted = [id for id in dict.fromkeys(map(check.known_id, trace_ids)) if id], 0
        for start in range(0, len(ids), _DELETED_AT_ONCE):
            if progress:
                progress(start, len(ids))
            deleted += await backend.delete_traces(ids[start : start + _DELETED_AT_ONCE])
        return deleted
