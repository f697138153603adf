"""Sorts the spans of one OpenTelemetry trace into runs, once new ones have come."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from uuid import UUID

from ..._model.errors import NotFoundError
from ..._model.records import ReasoningTrace, calls_of
from ...formats._spans import Span, SpanRun
from ...formats._spans.dialects import kind_of
from ...formats._spans.pieces import Piece, runs_in
from ...formats._spans.runs import Run, find_runs
from ...formats._spans.span import RUN_KINDS
from ...formats._spans.traces import is_worth_keeping, read_run, trace_id_for
from .records import KeptTrace


@dataclass
class Share:
    """The waiting spans that belong to one run."""

    run_id: UUID
    spans: list[Span] = field(default_factory=list)
    #: The spans that the run happened inside. Other runs may have them too.
    around: list[Span] = field(default_factory=list)
    #: The ids of those of `spans` whose parents are no part of the run.
    beginnings: set[str] = field(default_factory=set)
    #: Whether the span that ends the run is among `spans` or `around`.
    has_ending: bool = False
    #: What the assembler found. None for spans that only add to a closed run.
    run: Run | None = None

    def read(self, stored: ReasoningTrace | None) -> SpanRun:
        """The run as a trace. `stored` is what the spans add to, if the earlier ones are no longer at hand."""
        if stored is None:
            if self.run is None:
                raise NotFoundError("It has just been deleted.")
            return read_run(self.run)
        held = {row.metadata.get("span_id") for row in stored.steps} | {
            call.metadata.get("span_id") for call in calls_of(stored) if call.status != "pending"
        }
        spans = [span for span in self.spans if span.id not in held] + self.around
        first = (self.spans or self.around)[0]
        piece = Piece(first.trace_id, spans, first.id, continues=True)
        if not self.has_ending:
            piece.timing = "late" if stored.completed_at else "early"
        return runs_in(piece, stored)[0]


def shares_of(trace: KeptTrace, waiting: Mapping[str, Span]) -> list[Share]:
    """`waiting` is the trace's spans that have their content, the new ones included. Some may be in no run."""
    shares = _ClosedRuns(trace, waiting).shares()
    taken = {span.id for share in shares.values() for span in share.spans}
    for run in filter(is_worth_keeping, find_runs(span for span in waiting.values() if span.id not in taken)):
        id = trace_id_for(trace.id, run.key)
        share = shares.setdefault(id, Share(id, run=run))
        share.spans += [member.span for member in run.members]
        share.around += [outer.span for outer in run.around()]
        share.has_ending = share.has_ending or run.has_ended
        if run.frame is None:
            share.beginnings |= {top.span.id for top in run.tops}
    return list(shares.values())


class _ClosedRuns:
    """Only ids are left of a closed or deleted run, so its new spans are known by their place in the tree."""

    def __init__(self, trace: KeptTrace, waiting: Mapping[str, Span]) -> None:
        closed = trace.runs_that_are("closed", "deleted")
        self._waiting = waiting
        self._earlier = [(span, span.run_id) for span in trace.spans.values() if span.run_id and span.run_id in closed]
        #: The run of each span that is known to be in one.
        self._run_of = {span.id: run_id for span, run_id in self._earlier}
        #: The parents that a run's spans lack. One may be the run's own span, or a mere request around it.
        self._awaited: dict[str, UUID] = {}
        self._shares: dict[UUID, Share] = {}

    def shares(self) -> dict[UUID, Share]:
        tops = {(span.parent_id, run_id, span.begins_run) for span, run_id in self._earlier}
        for parent_id, run_id, begins_run in tops:
            if parent_id is not None and parent_id not in self._run_of:
                self._claim_upwards(parent_id, run_id, is_in_run=not begins_run)
        self._claim_downwards()
        for span in self._waiting.values():
            if span.id in self._run_of:
                self._share(self._run_of[span.id]).spans.append(span)
        return self._shares

    def _share(self, run_id: UUID) -> Share:
        return self._shares.setdefault(run_id, Share(run_id))

    def _claim_upwards(self, parent_id: str, run_id: UUID, is_in_run: bool) -> None:
        """The parents that have now come, up to the one that begins the run, and the spans around that."""
        if is_in_run:
            self._awaited[parent_id] = run_id
        for outer in _upwards(parent_id, self._waiting):
            kind = kind_of(outer.attributes)
            if kind is None and outer not in self._share(run_id).around:
                self._share(run_id).around.append(outer)
            if not is_in_run:
                continue
            if kind is not None:
                self._run_of[outer.id] = run_id
            if kind in RUN_KINDS or outer.parent_id is None:
                self._share(run_id).has_ending = True
                self._share(run_id).beginnings.add(outer.id)
                is_in_run = False
            else:
                self._awaited[outer.parent_id] = run_id

    def _claim_downwards(self) -> None:
        """Whatever is under those spans. An agent under a mere request begins a run of its own."""
        children = defaultdict(list)
        for span in self._waiting.values():
            children[span.parent_id].append(span)
        unvisited = [(id, run_id, False) for id, run_id in self._awaited.items() if id not in self._run_of]
        unvisited += [(id, run_id, True) for id, run_id in self._run_of.items()]
        while unvisited:
            parent_id, run_id, is_in_run = unvisited.pop()
            for child in children.pop(parent_id, []):
                kind = kind_of(child.attributes)
                is_placed = child.id in self._run_of or child.id in self._awaited
                if not is_placed and (is_in_run or kind not in RUN_KINDS):
                    self._run_of[child.id] = run_id
                    unvisited.append((child.id, run_id, is_in_run or kind is not None))


def _upwards(span_id: str, spans: Mapping[str, Span]) -> Iterator[Span]:
    """That span and its ancestors, for as far as they are there. Parents that go in a circle are given once."""
    seen = set()
    while span_id in spans and span_id not in seen:
        seen.add(span_id)
        yield spans[span_id]
        span_id = spans[span_id].parent_id or ""
