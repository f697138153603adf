"""Turns spans into stored runs. One task does all the writing, for as many requests at once as are waiting."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from time import monotonic
from uuid import UUID

from ..._ingest.spans.assembler import Assembler
from ..._ingest.spans.storing import store_runs
from ..._model.errors import describe
from ..._model.values import one_line
from ..._store.handle import StoreHandle
from ..._store.merging import merge_runs, stored_ids, stored_runs
from ..._store.views import RunView, Source
from ...formats._spans import Span
from .limits import Limits
from .span_file import SpanFile

logger = logging.getLogger("reasoning_memory")

#: Why spans were refused, by their trace's id and their own.
Refusals = dict[tuple[str, str], str]

_IDS_AT_A_TIME = 1000
_SECONDS_BETWEEN_REPEATS = 600
_MOST_WARNINGS = 100


class Recorder:
    """`run` must be under way for `record` to return. Each warning starts with `label`."""

    def __init__(self, handle: StoreHandle, file: SpanFile, limits: Limits, label: str = "") -> None:
        self._handle, self._file, self._limits, self._label = handle, file, limits, label
        self._requests: dict[asyncio.Future[Refusals], Sequence[Span]] = {}
        self._has_requests = asyncio.Event()
        self._warnings: set[str] = set()
        self._warned_since = monotonic()

    async def record(self, spans: Sequence[Span]) -> list[str]:
        """Returns once the store has the spans' runs and the file has the spans. Gives a reason for each refused one.

        Raises:
            StorageError: The store or the file failed. Sending the same spans again is safe.
        """
        done: asyncio.Future[Refusals] = asyncio.get_running_loop().create_future()
        self._requests[done] = spans
        self._has_requests.set()
        try:
            refusals = await done
        finally:
            self._requests.pop(done, None)
        keys = ((span.trace_id, span.id) for span in spans)
        return [refusals[key] for key in keys if key in refusals]

    async def run(self) -> None:
        """Serves requests, and sweeps between them, until it is cancelled."""
        next_sweep = monotonic() + self._limits.sweep_interval
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(next_sweep - monotonic()):
                    await self._has_requests.wait()
            self._has_requests.clear()
            await self._serve_requests()
            if monotonic() >= next_sweep:
                try:
                    await self._sweep()
                except Exception as error:
                    self.warn(f"Waiting spans could not be tidied, which will be tried again. {describe(error)}")
                next_sweep = monotonic() + self._limits.sweep_interval

    def warn(self, text: str) -> None:
        """Logs a warning, unless it did so lately. Senders repeat their mistakes with every batch."""
        if monotonic() > self._warned_since + _SECONDS_BETWEEN_REPEATS:
            self._warnings, self._warned_since = set(), monotonic()
        text = self._handle.intake.value(one_line(text, 1000), "A warning")  # It may quote a span.
        if text not in self._warnings and len(self._warnings) < _MOST_WARNINGS:
            self._warnings.add(text)
            logger.warning("%s%s", self._label, text)

    async def _serve_requests(self) -> None:
        requests, self._requests = self._requests, {}
        by_trace: defaultdict[str, list[Span]] = defaultdict(list)
        for span in (span for spans in requests.values() for span in spans):
            by_trace[span.trace_id].append(span)
        refusals: Refusals = {}
        failure: Exception | None = None
        try:
            while by_trace:
                traces = await self._file.read_some(list(by_trace))
                refusals |= await self._store({trace: by_trace.pop(trace.trace_id) for trace in traces})
        except Exception as error:
            failure = error
        for done in (done for done in requests if not done.cancelled()):
            if failure:
                done.set_exception(failure)
            else:
                done.set_result(refusals)

    async def _store(self, spans_of: dict[Assembler, list[Span]]) -> Refusals:
        """The store is written before the file, so after a crash in between, the resent spans are still new."""
        for trace, spans in spans_of.items():
            trace.add(spans)
        traces = list(spans_of)
        outcome = await store_runs(self._handle, traces, shows_running=True, before_writing=self._file.mark_unsure)
        for warning in outcome.warnings:
            self.warn(warning)
        refusals = outcome.refused_spans | {
            (span.trace_id, span.id): "The span's run was deleted."
            for trace, spans in spans_of.items()
            for span in spans
            if span.id in trace.spans and trace.is_deleted(span.id)
        }
        if deleted_meanwhile := await self._file.apply(traces):
            await self._handle.use(lambda store: store.delete_traces(deleted_meanwhile))
        await self._forget({*outcome.deleted, *deleted_meanwhile})
        return refusals

    async def _forget(self, run_ids: Collection[UUID]) -> None:
        if run_ids:
            await self._file.forget(run_ids)

    async def _sweep(self) -> None:
        """Erases the spans of runs that have gone from the store, and ends the runs that have timed out."""
        await self._file.expire()  # First, so that spans' content goes on time even while the store is away.
        store, open_runs = await self._handle.open(), await self._file.open_runs()
        for start in range(0, len(open_runs), _IDS_AT_A_TIME):
            ids = open_runs[start : start + _IDS_AT_A_TIME]
            await self._forget(set(ids) - await stored_ids(store, ids))
        for id, last_heard in (await self._file.overdue_runs()).items():
            if (run := (await stored_runs(store, [id], with_steps=False)).get(id)) and run.completed_at is None:
                ended = run.model_copy(update={"completed_at": last_heard})
                await merge_runs(store, [RunView(ended, Source.RECORDER, earlier=run)])
            await self._file.mark_ended(id)
