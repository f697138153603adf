"""Works out what new spans do to one OpenTelemetry trace: the runs to write, and the spans to keep or refuse."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple
from uuid import UUID

from ..._model.errors import describe
from ..._model.records import ReasoningTrace
from ..._redaction.intake import Intake
from .records import Arrival, KeptTrace, span_in
from .sorting import Share, shares_of
from .span_file import Change, RunRow

DELETED = "The span's run was deleted."


class Write(NamedTuple):
    """A run for the store, and its row for the file."""

    trace: ReasoningTrace
    row: RunRow
    #: The runs that held some of its spans until now.
    earlier_ids: set[UUID]
    warnings: list[str]
    #: True if neither the store nor the file has had this run.
    is_new: bool


class Update:
    """Call `sort`, then `read`, then `change`. It touches neither the store nor the file."""

    def __init__(self, trace: KeptTrace, arrivals: Iterable[Arrival]) -> None:
        self.trace = trace
        self.writes: list[Write] = []
        #: Why each refused span was refused, by its id.
        self.refused: dict[str, str] = {}
        self._new: dict[str, Arrival] = {}
        self._shares: dict[UUID, Share] = {}
        self._failed: set[UUID] = set()
        self._deleted = trace.runs_that_are("deleted")
        self._spans_of_run: defaultdict[UUID | None, set[str]] = defaultdict(set)
        for kept in trace.spans.values():
            self._spans_of_run[kept.run_id].add(kept.id)
        for arrival in arrivals:
            if (earlier := trace.spans.get(arrival.span.id)) is None:
                self._new[arrival.span.id] = arrival
            elif earlier.run_id in self._deleted:
                self.refused[earlier.id] = DELETED

    @property
    def has_news(self) -> bool:
        """False if every span had come before, or none could be read."""
        return bool(self._new)

    def sort(self) -> None:
        """Finds the run of each waiting span."""
        if not self._new:
            return
        try:
            waiting = {id: span_in(kept.body) for id, kept in self.trace.spans.items() if kept.body}
            waiting |= {id: arrival.span for id, arrival in self._new.items()}
            self._shares = {share.run_id: share for share in shares_of(self.trace, waiting)}
        except Exception as error:  # Spans may hold anything, and one sender's must not stop the others'.
            self.refused |= dict.fromkeys(self._new, f"The span's trace could not be read: {describe(error)}")
            self._new = {}

    def runs_to_add_to(self) -> list[UUID]:
        """The runs whose earlier spans are not at hand. The store may have one from a file, or from long ago."""
        return [id for id in self._shares if self.trace.runs.get(id) in ("closed", None)]

    def read(self, stored: Mapping[UUID, ReasoningTrace], intake: Intake) -> None:
        """Makes a trace of each run that has changed. `stored` has those of `runs_to_add_to` that exist."""
        for id, share in self._shares.items():
            if id in self._deleted:
                self.refused |= {span.id: DELETED for span in share.spans if span.id in self._new}
            elif self._has_changed(share):
                try:
                    self.writes.append(self._write(share, stored.get(id), intake))
                except Exception as error:  # As in `sort`.
                    self.fail(id, f"The span's run could not be stored: {describe(error)}")

    def fail(self, run_id: UUID, reason: str) -> None:
        """Refuses the run's new spans, and leaves it as it was."""
        share = self._shares[run_id]
        self._failed.add(run_id)
        self.writes = [write for write in self.writes if write.trace.id != run_id]
        self.refused |= {span.id: reason for span in (*share.spans, *share.around) if span.id in self._new}

    def outdated(self) -> set[UUID]:
        """The stored runs that have proved to be parts of others."""
        still_needed = {id for failed in self._failed for id in self._earlier_ids(self._shares[failed])}
        return self.trace.runs_that_are("open", "unsure") - self._shares.keys() - still_needed if self._new else set()

    def change(self) -> Change:
        """What the file must note, once the store has the writes."""
        change = Change(self.trace.id, runs=[write.row for write in self.writes], outdated=self.outdated())
        share_of = {span.id: share for share in self._shares.values() for span in share.spans}
        arrived = [arrival.kept for arrival in self._new.values()]
        for kept in (*arrived, *(kept for kept in self.trace.spans.values() if kept.body)):
            share = share_of.get(kept.id)
            if (share and share.run_id in self._failed) or self.refused.get(kept.id) not in (None, DELETED):
                continue
            begins_run = share is not None and kept.id in share.beginnings
            placed = replace(kept, run_id=share.run_id if share else None, begins_run=begins_run)
            if kept.id not in self._new:
                change.moved += [placed] if placed != kept else []
            elif kept.id in self.refused:  # Its id tells which spans come from the same deleted run.
                change.added.append(replace(placed, body=None, user=None))
            else:
                change.added.append(placed)
        return change

    def _has_changed(self, share: Share) -> bool:
        state = self.trace.runs.get(share.run_id)
        if any(span.id in self._new for span in share.around):
            return True
        if state == "closed":
            return bool(share.spans)
        return state != "open" or self._spans_of_run[share.run_id] != {span.id for span in share.spans}

    def _write(self, share: Share, stored: ReasoningTrace | None, intake: Intake) -> Write:
        run = share.read(stored)
        trace = intake.whole_trace(run.trace)
        latest = trace.completed_at or trace.started_at
        has_ended = share.has_ending or (stored is not None and stored.completed_at is not None)
        trace.completed_at = latest if has_ended else None
        row = RunRow(trace.id, "open" if stored is None else "closed", None if has_ended else latest)
        is_new = stored is None and trace.id not in self.trace.runs
        return Write(trace, row, self._earlier_ids(share), run.warnings if has_ended else [], is_new)

    def _earlier_ids(self, share: Share) -> set[UUID]:
        earlier = (self.trace.spans.get(span.id) for span in share.spans)
        return {kept.run_id for kept in earlier if kept and kept.run_id}
