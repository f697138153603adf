"""Hands pieces of runs to the outbox."""

import time

from ..._ingest.outbox import Job, Outbox
from ..._ingest.trouble import logger
from ..._model.records import ReasoningTrace
from ..._runtime.threads import in_thread
from ..._store.merging import MergedRuns, merge_runs, stored_runs
from ..._store.views import RunView
from ...formats._spans.dialects import kind_of
from ...formats._spans.pieces import Piece, runs_in

# How long a model call outside any agent waits, in case it proves to be a second report of an agent's.
_TWIN_WAIT = 1.0
# A run that is being stored in pieces may go this far past the limit on waiting spans, so that it has no gap.
_ALLOWANCE = 20_000


class Writer:
    """All pieces share one lane, since a later one may add to an earlier."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._warned: set[str] = set()

    def open_store(self) -> None:
        """Opens it in the background, so that a bad URL shows before the first run."""
        self._outbox.send(Job(lambda: self._outbox.handle.use(lambda store: merge_runs(store, [])), None, 0, False))

    def add(self, piece: Piece, *, whatever_the_limit: bool = False) -> None:
        in_pieces = piece.continues or piece.timing == "early"
        is_bare_call = all(kind_of(span.attributes) in ("model", None) for span in piece.spans)
        not_before = time.monotonic() + _TWIN_WAIT if is_bare_call else 0
        job = Job(lambda: self._write(piece), size=len(piece.spans), not_before=not_before)
        self._outbox.send(job, past_limit=float("inf") if whatever_the_limit else _ALLOWANCE * in_pieces)

    async def _write(self, piece: Piece) -> MergedRuns:
        handle, stored = self._outbox.handle, None
        if id := piece.continued_id:
            stored = (await handle.use(lambda store: stored_runs(store, [id]))).get(id)
            if stored is None:
                return MergedRuns(deleted={id})
        views = await in_thread(lambda: self._views_of(piece, stored))
        return await handle.use(lambda store: merge_runs(store, views))

    def _views_of(self, piece: Piece, stored: ReasoningTrace | None) -> list[RunView]:
        runs = runs_in(piece, stored)
        for warning in (warning for run in runs for warning in run.warnings if warning not in self._warned):
            self._warned.add(warning)
            logger.warning(warning)
        intake = self._outbox.handle.intake
        return [RunView(intake.whole_trace(run.trace), was_stored=stored is not None) for run in runs]
