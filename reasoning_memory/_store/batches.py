"""Cuts streams of traces into batches that one transaction can take."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Sequence
from uuid import UUID

from .._model.errors import InvalidInputError
from .._model.records import ReasoningTrace, calls_of

_MAX_TRACES = 500
_MAX_ROWS = 5000


async def in_batches(
    traces: Iterable[ReasoningTrace] | AsyncIterable[ReasoningTrace],
) -> AsyncIterator[list[ReasoningTrace]]:
    """Each batch is bounded in traces and in rows."""
    batch: list[ReasoningTrace] = []
    rows = 0
    async for trace in as_async(traces):
        batch.append(trace)
        rows += 1 + len(trace.steps) + len(calls_of(trace))
        if len(batch) >= _MAX_TRACES or rows >= _MAX_ROWS:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


async def as_async(traces: Iterable[ReasoningTrace] | AsyncIterable[ReasoningTrace]) -> AsyncIterator[ReasoningTrace]:
    """Lets one loop read either kind of iterable."""
    if isinstance(traces, AsyncIterable):
        async for trace in traces:
            yield trace
    else:
        for trace in traces:
            yield trace


def without_repeats(traces: Sequence[ReasoningTrace]) -> list[ReasoningTrace]:
    """The last trace of each id. Refuses a step or call id that stands twice."""
    latest = list({trace.id: trace for trace in traces}.values())
    seen: set[UUID] = set()
    for trace in latest:
        for id in [step.id for step in trace.steps] + [call.id for call in calls_of(trace)]:
            if id in seen:
                raise InvalidInputError(f"The step or call id {id} is used twice, last in trace {trace.id}.")
            seen.add(id)
    return latest
