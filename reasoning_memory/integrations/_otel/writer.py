"""Sends the collector's batches through the outbox, and stores those that are waiting together in one write."""

import math
import time
from functools import partial

from ..._ingest.outbox import Job, Outbox
from ..._ingest.spans.storing import store_runs
from ..._ingest.trouble import logger
from ..._store.views import MergedRuns
from ...formats._spans.dialects import kind_of
from .collector import Batch

# How long a model call outside any agent waits, in case it proves to be a second report of an agent's.
_TWIN_WAIT = 1.0
# A run that is being stored in parts may go this far past the limit on waiting spans, so that it has no gap.
_ALLOWANCE = 20_000
# How many stored spans of one trace are remembered, for those that come late.
_SPANS_REMEMBERED = 50_000
_BATCHES_IN_A_WRITE = 50

#: Batches that may be written together and have not been yet, in order and by their `id`.
_Lot = dict[int, Batch]


class Writer:
    """One process's. All batches share one lane of the outbox, since a later one may add to an earlier."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._lot: _Lot = {}
        self._warned: set[str] = set()

    def send(self, batch: Batch, *, whatever_the_limit: bool = False) -> None:
        """Call it under the collector's lock."""
        is_bare_call = all(kind_of(span.attributes) in ("model", None) for span in batch.spans)
        if is_bare_call or len(self._lot) >= _BATCHES_IN_A_WRITE:
            self._lot = {}
        lot = {} if is_bare_call else self._lot
        lot[id(batch)] = batch
        not_before = time.monotonic() + _TWIN_WAIT if is_bare_call else 0
        job = Job(partial(self._store, batch, lot), size=len(batch.spans), not_before=not_before)
        allowance = _ALLOWANCE if batch.is_part else 0
        batch.is_accepted = self._outbox.send(job, past_limit=math.inf if whatever_the_limit else allowance)
        if not batch.is_accepted:
            lot.pop(id(batch), None)

    async def _store(self, own: Batch, lot: _Lot) -> MergedRuns:
        if id(own) not in lot:  # An earlier job has taken it along.
            return MergedRuns()
        # One that is just being sent may yet be refused, and would then be both stored and counted as lost.
        batches = [batch for batch in list(lot.values()) if batch is own or batch.is_accepted]
        for batch in batches:
            batch.assembler.add(batch.spans)
        assemblers = list(dict.fromkeys(batch.assembler for batch in batches))
        outcome = await store_runs(self._outbox.handle, assemblers, shows_running=False)
        for batch in batches:
            lot.pop(id(batch), None)
        for assembler in assemblers:
            assembler.close()
            assembler.keep_newest(_SPANS_REMEMBERED)
            assembler.changed_spans.clear()
            assembler.changed_runs.clear()
        for warning in set(outcome.warnings) - self._warned:
            self._warned.add(warning)
            logger.warning(warning)
        return outcome
