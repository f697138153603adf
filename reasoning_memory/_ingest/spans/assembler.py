"""Sorts the spans of one OpenTelemetry trace into runs as they come, by the rules that `find_runs` applies to a file.

A batch is read with its relatives in the tree, and not with the whole trace, so the work is linear in the trace.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import Literal
from uuid import UUID, uuid5

from ..._model.records import ReasoningTrace
from ...formats._spans import Span
from ...formats._spans.dialects import context_in, kind_of
from ...formats._spans.operation import Operation
from ...formats._spans.runs import FoundRun, find_runs
from ...formats._spans.traces import is_worth_keeping, trace_id_for

#: A trace with no more spans than this is read whole for each batch.
SHORT_TRACE = 50
# How many batches of late spans have all that is inside an ended span read again. Further ones are appended.
_MOST_REREADS = 10

RunState = Literal[
    "unsure",  # It is about to be written or replaced, so the store may or may not have it.
    "open",  # It is stored, and its spans have their content, so it can be read again from them.
    "closed",  # It is stored, and only outlines of its spans are left. More spans are appended to the stored trace.
    "deleted",  # Someone deleted it. More spans are refused.
]


@dataclass(eq=False)
class KeptRun:
    """A run that has been made of the spans."""

    id: UUID
    state: RunState = "unsure"
    #: As in `FoundRun`.
    user: str | None = None
    #: The end of its latest span. None once the run has ended.
    running_until: datetime | None = None
    span_ids: set[str] = field(default_factory=set)
    #: The trace as it was last written, while more steps are expected.
    trace: ReasoningTrace | None = None
    #: The run that this one proved to be a piece of.
    replaced_by: UUID | None = None


@dataclass
class KeptSpan:
    """A span, or just its outline once its content has been let go."""

    span: Span
    run_id: UUID | None = None
    #: True for the agent's or chain's span that a run begins with.
    begins_run: bool = False
    has_content: bool = True
    rereads: int = 0

    def let_go(self) -> None:
        """Leaves its place in the tree, and enough of a kind for `find_runs` to see a run there."""
        attributes = {"gen_ai.operation.name": "invoke_agent" if self.begins_run else "execute_task"}
        self.span = replace(self.span, name="", attributes=attributes, error=None, events=(), resource={})
        self.has_content = False


@dataclass
class RunChange:
    """What new spans do to one run."""

    run: KeptRun
    found: FoundRun
    #: The runs, this one perhaps among them, whose stored traces stand in for spans that are not being read.
    extends: list[KeptRun]
    #: Other runs that have proved to be pieces of this one.
    pieces: list[KeptRun] = field(default_factory=list)


class Assembler:
    """Call `add`, then `changes`, and then `settle` for each change that the store has taken. It does no I/O."""

    def __init__(self, trace_id: str) -> None:
        self.trace_id = trace_id
        self.spans: dict[str, KeptSpan] = {}
        self.runs: dict[UUID, KeptRun] = {}
        #: The ended spans that have been added, and whose runs have not been stored with them yet.
        self.new: set[str] = set()
        #: The spans that have their content, each with its size if the caller notes that.
        self.sizes: dict[str, int] = {}
        #: The sum of all the sizes that were noted. It bounds the memory that the spans and their runs' traces take.
        self.total_size = 0
        #: What has changed since the caller last cleared these.
        self.changed_spans: dict[str, None] = {}
        self.changed_runs: set[KeptRun] = set()
        self._children: defaultdict[str | None, set[str]] = defaultdict(set)
        #: For the runs that are in no agent: the latest span of each, by the run's `root_id` and its user.
        self._loose: dict[str, dict[str | None, str]] = {}
        self._has_been_read = False

    def keep(self, kept: KeptSpan) -> None:
        """Takes a span whose run is known already."""
        id = kept.span.id
        self.spans[id] = kept
        self._children[kept.span.parent_id].add(id)
        if run := self._run_of(id):
            run.span_ids.add(id)

    def add(self, spans: Iterable[Span]) -> None:
        """A span that has come before is passed over, unless it was still open then."""
        for span in spans:
            earlier = self.spans.get(span.id)
            if earlier is None or earlier.span.end is None:
                self.keep(KeptSpan(span, earlier.run_id if earlier else None))
                self.sizes[span.id], self.changed_spans[span.id] = 0, None
                if span.end is not None:
                    self.new.add(span.id)

    def changes(self) -> list[RunChange]:
        """The runs that the new spans make, add to or lie around."""
        spans = {id: self.spans[id].span for id in self._ids_to_read()}
        earlier = {run for id in spans if (run := self._run_of(id))}
        # A run that is not read whole keeps its id, its user and its spans.
        partial = {run for run in earlier if run.state == "deleted" or not self._is_whole(run, spans)}
        users = {id: run.user for id in spans if (run := self._run_of(id)) and run in partial and run.user}
        for id in spans:
            if self.spans[id].begins_run and self.is_deleted(id):  # A deleted agent takes no outer run with it.
                spans[id] = replace(spans[id], parent_id=None)
        changes: dict[UUID, RunChange] = {}
        for found in find_runs(spans.values(), users):
            extends = [run for run in self._runs_of(found.members) if run in partial]
            if not extends and not is_worth_keeping(found):
                continue
            run = self._run_for(found, extends)
            if run.id in changes:
                changes[run.id].found.members += found.members
                continue
            if run not in extends and run.state != "unsure" and (run in partial or run not in earlier):
                extends.append(run)
            changes[run.id] = RunChange(run, found, sorted(extends, key=lambda other: other is not run))
            if found.frame:
                self._loose.setdefault(found.root_id, {})[found.user] = found.tops[-1].span.id
        self._give_out_pieces(changes, partial)
        self._has_been_read = True
        return [change for change in changes.values() if self._has_news(change)]

    def news_in(self, change: RunChange) -> list[Operation]:
        """The members that the traces which it extends do not hold yet."""
        members = change.found.members
        return [one for one in members if one.span.id in self.new or self._run_of(one.span.id) not in change.extends]

    def settle(self, change: RunChange) -> None:
        """Notes that the run has its spans now, and that its pieces are gone."""
        run, found = change.run, change.found
        self.runs[run.id], run.user = run, run.user if run in change.extends and run.user else found.user
        beginnings = set() if found.frame else {top.span.id for top in found.tops}
        members = {member.span.id for member in found.members}
        for id in members.union(*(piece.span_ids for piece in change.pieces if piece in change.extends)):
            self._move(id, run, begins_run=id in beginnings)
        for piece in change.pieces:
            self.runs.pop(piece.id).replaced_by = run.id
        self.changed_runs.update([run, *change.pieces])
        self.new -= members
        if run.state != "open":
            self._let_go(run.span_ids & self.sizes.keys() if change.pieces else members)

    def mark_deleted(self, run: KeptRun) -> None:
        """Notes that the run has gone from the store."""
        run.state, run.running_until, run.trace = "deleted", None, None
        self.changed_runs.add(run)
        self._let_go(run.span_ids)

    def is_deleted(self, span_id: str) -> bool:
        """True if the span is of a run that was deleted."""
        run = self._run_of(span_id)
        return run is not None and run.state == "deleted"

    def close(self) -> None:
        """Lets go of all content. A span that is in no run keeps only what it says of the runs inside it."""
        for id in list(self.sizes):
            if run := self._run_of(id):
                run.state = "closed" if run.state == "open" else run.state
                self.changed_runs.add(run)
                self._let_go([id])
            else:
                kept = self.spans[id]
                kept.span = replace(kept.span, attributes=context_in(kept.span.attributes), events=())
                self.changed_spans[id] = None
        self.sizes.clear()

    def remove(self, span_ids: Iterable[str]) -> None:
        """Forgets these spans, as if they had never come."""
        for id in list(span_ids):
            if (run := self._run_of(id)) and run.span_ids == {id}:
                del self.runs[run.id]
            self._move(id, None, begins_run=False)
            parent_id = self.spans.pop(id).span.parent_id
            self._children[parent_id].discard(id)
            if not self._children[parent_id]:
                del self._children[parent_id]
            self.new.discard(id)
            self.sizes.pop(id, None)
            self._loose.pop(id, None)
            self.changed_spans[id] = None

    def keep_newest(self, count: int) -> None:
        """Forgets the oldest spans past that count."""
        self.remove(islice(self.spans, max(0, len(self.spans) - count)))

    def _ids_to_read(self) -> list[str]:
        if len(self.spans) <= SHORT_TRACE or not self._has_been_read:
            return list(self.spans)
        chosen = self._with_ancestors(self.new)
        unvisited = [id for id in chosen if id in self.new or self._is_to_be_reread(self.spans[id])]
        # One span stands for each run that calls in no agent may join.
        roots = {*chosen, *(self.spans[id].span.parent_id or "" for id in chosen)}
        chosen |= self._with_ancestors(id for root in roots for id in self._loose.get(root, {}).values())
        visited = set()
        while unvisited:
            if (id := unvisited.pop()) not in visited:
                visited.add(id)
                unvisited += self._children.get(id, ())
        return sorted(chosen | visited)

    def _is_to_be_reread(self, outer: KeptSpan) -> bool:
        if outer.span.end is None:
            return False
        outer.rereads += 1
        # The runs in a group can only be told apart by comparing each with the one before.
        return outer.rereads <= _MOST_REREADS or kind_of(outer.span.attributes) == "group"

    def _with_ancestors(self, span_ids: Iterable[str]) -> set[str]:
        found = set()
        for id in span_ids:
            while id in self.spans and id not in found:
                found.add(id)
                id = self.spans[id].span.parent_id or ""
        return found

    def _is_whole(self, run: KeptRun, spans: dict[str, Span]) -> bool:
        return run.state != "closed" and all(id in spans and self.spans[id].has_content for id in run.span_ids)

    def _run_of(self, span_id: str) -> KeptRun | None:
        run_id = self.spans[span_id].run_id
        return self.runs.get(run_id) if run_id else None

    def _runs_of(self, operations: Iterable[Operation]) -> list[KeptRun]:
        return list(dict.fromkeys(run for operation in operations if (run := self._run_of(operation.span.id))))

    def _run_for(self, found: FoundRun, extends: list[KeptRun]) -> KeptRun:
        id = trace_id_for(self.trace_id, found.key)
        if extends:
            return min(extends, key=lambda run: (run.state != "deleted", run.id != id))
        taken = self.runs.get(id)
        if taken and found.user and taken.user not in (None, found.user) and taken not in self._runs_of(found.members):
            id = uuid5(id, found.user)
        return self.runs.get(id) or KeptRun(id)

    def _give_out_pieces(self, changes: dict[UUID, RunChange], partial: set[KeptRun]) -> None:
        """An earlier run that is no run any more goes to the first run that has any of its spans."""
        placed = set(changes)
        for change in changes.values():
            members = change.found.members
            related = [*members, *(twin for member in members for twin in member.twins), *change.found.around()]
            whole = [run for run in self._runs_of(related) if run not in partial]
            change.pieces = [run for run in (*change.extends, *whole) if run.id not in placed]
            placed.update(piece.id for piece in change.pieces)

    def _has_news(self, change: RunChange) -> bool:
        run, found = change.run, change.found
        if change.pieces or run.state == "unsure" or any(outer.span.id in self.new for outer in found.around()):
            return True
        if change.extends:
            return bool(self.news_in(change))
        members = {member.span.id for member in found.members}
        return members != run.span_ids or not members.isdisjoint(self.new)

    def _move(self, span_id: str, run: KeptRun | None, *, begins_run: bool) -> None:
        kept, earlier = self.spans[span_id], self._run_of(span_id)
        if (earlier, kept.begins_run) != (run, begins_run):
            if earlier:
                earlier.span_ids.discard(span_id)
            if run:
                run.span_ids.add(span_id)
            kept.run_id, kept.begins_run = run.id if run else None, begins_run
            self.changed_spans[span_id] = None

    def _let_go(self, span_ids: Iterable[str]) -> None:
        for id in span_ids:
            if self.spans[id].has_content:
                self.spans[id].let_go()
                self.sizes.pop(id, None)
                self.changed_spans[id] = None
