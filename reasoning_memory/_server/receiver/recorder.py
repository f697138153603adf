"""Turns spans into stored runs. One task does all the writing, for as many requests at once as are waiting."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from time import monotonic
from uuid import UUID

from ..._model.errors import describe
from ..._model.records import ReasoningTrace
from ..._model.values import one_line
from ..._store.engine import Engine
from ..._store.merging import merge_runs, stored_runs
from ..._store.store import Store
from ..._store.views import RunView, Source
from .limits import Limits
from .records import Arrival, KeptTrace
from .span_file import SpanFile
from .update import Update

logger = logging.getLogger("reasoning_memory")

#: Why spans were refused, by their trace's id and their own.
Refusals = dict[tuple[str, str], str]

_IDS_AT_A_TIME = 1000
_SECONDS_BETWEEN_REPEATS = 600
_MOST_WARNINGS = 100


class Recorder:
    """`run` must be under way for `record` to return."""

    def __init__(self, engine: Engine, file: SpanFile, limits: Limits) -> None:
        self._engine, self._file, self._limits = engine, file, limits
        self._requests: dict[asyncio.Future[Refusals], Sequence[Arrival]] = {}
        self._has_requests = asyncio.Event()
        self._warnings: set[str] = set()
        self._warned_since = monotonic()

    async def record(self, arrivals: Sequence[Arrival]) -> list[str]:
        """Returns once the store has the spans' runs and the file has the spans. Gives a reason for each refused one.

        Raises:
            StorageError: The store or the file failed. Sending the same spans again is safe.
        """
        done: asyncio.Future[Refusals] = asyncio.get_running_loop().create_future()
        self._requests[done] = arrivals
        self._has_requests.set()
        try:
            refusals = await done
        finally:
            self._requests.pop(done, None)
        keys = ((arrival.span.trace_id, arrival.span.id) for arrival in arrivals)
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
        text = self._engine.intake.value(one_line(text, 1000), "A warning")  # It may quote a span.
        if text not in self._warnings and len(self._warnings) < _MOST_WARNINGS:
            self._warnings.add(text)
            logger.warning("%s", text)

    async def _serve_requests(self) -> None:
        requests, self._requests = self._requests, {}
        by_trace: defaultdict[str, list[Arrival]] = defaultdict(list)
        for arrivals in requests.values():
            for arrival in arrivals:
                by_trace[arrival.span.trace_id].append(arrival)
        refusals: Refusals = {}
        failure: Exception | None = None
        try:
            while by_trace:
                traces = await self._read_some(list(by_trace))
                updates = [Update(trace, by_trace.pop(trace.id)) for trace in traces]
                await self._store([update for update in updates if update.has_news])
                refusals |= {(update.trace.id, id): why for update in updates for id, why in update.refused.items()}
        except Exception as error:
            failure = error
        for done in (done for done in requests if not done.cancelled()):
            if failure:
                done.set_exception(failure)
            else:
                done.set_result(refusals)

    async def _read_some(self, trace_ids: list[str]) -> list[KeptTrace]:
        traces = await self._file.read_some(trace_ids)
        if await self._forget_deleted([id for trace in traces for id in trace.runs_that_are("open", "closed")]):
            return await self._file.read_some([trace.id for trace in traces])
        return traces

    async def _store(self, updates: list[Update]) -> None:
        """The store is written before the file, so after a crash in between, the resent spans are still new."""
        if not updates:
            return
        engine = self._engine
        await _in_thread(updates, Update.sort)
        stored = await stored_runs(Store(engine), [id for update in updates for id in update.runs_to_add_to()])
        intake = engine.intake.for_one_batch()
        await _in_thread(updates, lambda update: update.read(stored, intake))

        writes = {write.trace.id: (update, write) for update in updates for write in update.writes}
        outdated = [id for update in updates for id in update.outdated()]
        graded = await self._graded(outdated)
        added = [(update.trace.id, write.row) for update, write in writes.values() if write.is_new]
        await self._file.mark_unsure(added, outdated)

        # A part that someone has graded passes its grade on to the whole.
        runs = [RunView(write.trace, Source.SUCCESSOR, write.earlier_ids & graded) for _, write in writes.values()]
        for id, error in (await merge_runs(Store(engine), runs)).refused.items():
            writes[id][0].fail(id, f"The span's run could not be stored: {error}")
        await self._delete([id for update in updates for id in update.outdated()])
        await self._delete(await self._file.apply([update.change() for update in updates if update.has_news]))
        for warning in (warning for _, write in writes.values() for warning in write.warnings):
            self.warn(warning)

    async def _graded(self, ids: Sequence[UUID]) -> set[UUID]:
        traces = await self._engine.require().get_traces(ids, with_steps=False) if ids else []
        return {trace.id for trace in traces if trace.graded_at or trace.lesson}

    async def _delete(self, ids: Sequence[UUID]) -> None:
        if ids:
            await self._engine.require().delete_traces(ids)

    async def _forget_deleted(self, ids: Sequence[UUID]) -> Collection[UUID]:
        """Erases the spans of those of the runs that have gone from the store, whoever deleted them."""
        gone = set(ids)
        for start in range(0, len(ids), _IDS_AT_A_TIME):
            gone -= await self._engine.require().held_ids(ids[start : start + _IDS_AT_A_TIME])
        if gone:
            await self._file.forget(gone)
        return gone

    async def _sweep(self) -> None:
        await self._file.expire()  # First, so that spans' content goes on time even while the store is away.
        await self._forget_deleted(await self._file.open_runs())
        for id, last_heard in (await self._file.overdue_runs()).items():
            await self._engine.require().update_trace(id, partial(_ended, last_heard), None)
            await self._file.mark_ended(id)


async def _in_thread(updates: list[Update], work: Callable[[Update], None]) -> None:
    """Reading a large lot takes a while, and the viewer and MCP share this loop."""

    def each() -> None:
        for update in updates:
            work(update)

    await asyncio.to_thread(each)


def _ended(at: datetime, trace: ReasoningTrace) -> ReasoningTrace:
    return trace.model_copy(update={"completed_at": trace.completed_at or at})
