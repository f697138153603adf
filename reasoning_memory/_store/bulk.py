"""The store's methods that take, give or delete whole traces."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Sequence
from uuid import UUID

from .._model import checks as check
from .._model.errors import InvalidInputError
from .._model.protocol import ReasoningStore
from .._model.records import Capability, ReasoningTrace
from .batches import as_async, in_batches, without_repeats
from .engine import Engine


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

    async def iter_traces(self, *, session_id: str | None = None) -> AsyncIterator[ReasoningTrace]:
        """Yields every trace, or one session's, with its steps. The oldest comes first, and memory stays flat."""
        async for trace in self._engine.require().scan_traces(check.optional_name(session_id, "session_id")):
            yield trace

    async def delete_trace(self, trace_id: UUID | str) -> bool:
        """Deletes a trace with its steps, calls, vectors and counts. Gives False if there was none.

        Raises:
            NotSupportedError: The store lacks the `delete` capability.
        """
        backend, id = self._engine.require(Capability.DELETE, "delete_trace"), check.known_id(trace_id)
        return id is not None and await backend.delete_traces([id]) > 0
