"""Decides when ended spans are handed over: as a rule, when their run's own span ends. The assembler sorts them."""

from collections import OrderedDict, deque
from dataclasses import dataclass, replace

from opentelemetry.sdk.trace import ReadableSpan

from ..._ingest.frameworks import active_run
from ..._ingest.spans.assembler import Assembler
from ...formats._spans import Span
from ...formats._spans.dialects import kind_of
from ...formats._spans.operation import Operation
from ...formats._spans.span import RUN_KINDS
from ...formats._spans.twins import is_same_model_call
from .nodes import Node, copy_of, place_of

# A program may never end some spans.
_MAX_OPEN = 100_000
# Ended spans are remembered, without their content, for the sake of tasks that outlive them.
_MAX_ENDED = 10_000
_RECENT_MODEL_CALLS = 64


@dataclass
class Batch:
    """Ended spans, with the spans around them."""

    assembler: Assembler
    spans: list[Span]
    #: True if their run is too long to hold, and is handed over in several batches.
    is_part: bool
    #: True once the outbox has taken it.
    is_accepted: bool = False


class Collector:
    """Each method gives the batches that have become ready to store. It is not safe for threads by itself."""

    def __init__(self, max_spans: int) -> None:
        self._max_spans = max_spans
        self._open: OrderedDict[tuple[str, str], Node] = OrderedDict()
        self._ended: OrderedDict[tuple[str, str], Node] = OrderedDict()
        #: The spans that others wait for, the oldest first.
        self._holders: OrderedDict[Node, None] = OrderedDict()
        self._held = 0
        self._recent_calls: deque[tuple[Operation, Node | None]] = deque(maxlen=_RECENT_MODEL_CALLS)

    def start(self, live: ReadableSpan) -> None:
        span = place_of(live)
        parent_key = (span.trace_id, span.parent_id or "")
        parent = (self._open.get(parent_key) or self._ended.get(parent_key)) if span.parent_id else None
        assembler = parent.assembler if parent else Assembler(span.trace_id)
        node = Node(span, assembler, parent, live, kind_at_start=kind_of(live.attributes or {}))
        if parent and node.kind_at_start:
            parent.first_part_id = parent.first_part_id or span.id
        if active_run():
            node.began_in_recorded_run = node.is_recorded = True
            _pass_on_mark(node)
        _remember(self._open, node, _MAX_OPEN)

    def end(self, ended: ReadableSpan) -> list[Batch]:
        span = copy_of(ended)
        if node := self._open.pop((span.trace_id, span.id), None):
            span.parent_id = span.parent_id if node.parent else None  # Its parent was never seen, as after a fork.
            node.span, node.live, node.kind_at_end = span, None, kind_of(span.attributes)
            _remember(self._ended, node, _MAX_ENDED)
            _pass_on_mark(node)
            batches = self._place(node) or _news_for_stored_runs(node)
        else:
            batches = self._place_by_trace(span)
        while self._held > self._max_spans:
            batches += self._hand_over_early(next(iter(self._holders)))
        return batches

    def unfinished(self) -> list[Batch]:
        """Gives up every run, as far as it got."""
        return [batch for holder in list(self._holders) for batch in self._hand_over_early(holder)]

    def _place(self, node: Node) -> list[Batch]:
        ended = self._release(node)
        if node.kind == "group" and node.given and not node.holds_unfinished_run:
            node.kind_at_end, node.span = None, node.as_context()  # Its runs have gone ahead of it.
        if node.kind or ended:
            ended.append(node)
        run_span = node.run_span()
        if node.kind == "model":
            self._look_for_twin(node, run_span)
        if run_span is node:
            run_span = _group_to_wait_for(node, ended) or node
        if run_span and run_span.live:
            return self._hold(run_span, ended)
        # A call in no run waits for the span around it, and a late one for the part of its run that is still open.
        for outer in () if run_span is node else node.ancestors():
            if outer is run_span:
                break
            if outer.live:
                return self._hold(outer, ended)
        return _hand_over(run_span or node, ended)

    def _place_by_trace(self, span: Span) -> list[Batch]:
        """For a span whose start was not seen: with no tree to go by, its trace is held until the root ends."""
        holder = self._open.pop((span.trace_id, ""), None) or Node(replace(span, id=""), Assembler(span.trace_id))
        node = Node(span, holder.assembler, kind_at_end=kind_of(span.attributes))
        if span.parent_id is not None:
            _remember(self._open, holder, _MAX_OPEN)
            return self._hold(holder, [node])
        return _hand_over(holder, [*self._release(holder), node])

    def _look_for_twin(self, node: Node, owner: Node | None) -> None:
        """A second instrumentor may report a run's model call outside the run, even in a trace of its own."""
        call = Operation(node.span)
        for earlier, earlier_owner in self._recent_calls:
            if (owner is None) != (earlier_owner is None) and is_same_model_call(earlier, call):
                outsider, run = (earlier.span, owner) if owner else (call.span, earlier_owner)
                if run is not None and run.live is not None:
                    self._hold(run, [Node(replace(outsider), run.assembler, kind_at_end="model")])
                outsider.attributes = {}  # Wherever else it waits, it is no longer a call.
                self._recent_calls.remove((earlier, earlier_owner))
                return
        self._recent_calls.append((call, owner))

    def _hold(self, holder: Node, ended: list[Node]) -> list[Batch]:
        if ended:
            holder.held += ended
            self._holders[holder] = None
            self._held += len(ended)
        return []

    def _release(self, holder: Node) -> list[Node]:
        held, holder.held = holder.held, []
        self._holders.pop(holder, None)
        self._held -= len(held)
        return held

    def _hand_over_early(self, holder: Node) -> list[Batch]:
        return _hand_over(holder, self._release(holder))


def _hand_over(holder: Node, ended: list[Node]) -> list[Batch]:
    """`holder` is the span that the ended ones waited for. If that is still open, their run is unfinished."""
    for node in ended:
        node.span = node.as_context() if node.is_recorded else node.span
    ended = [node for node in ended if not node.is_recorded]
    if (holder.is_recorded and holder.kind in RUN_KINDS) or not any(node.kind for node in ended):
        return []
    outside = set(holder.ancestors())
    spans = {node: node.span for node in ended}
    for node in ended:
        for outer in node.ancestors():
            if outer in spans:
                break
            if outer.live is None:
                spans[outer] = outer.span
                continue
            # An open span of the run may name the task or the agent, and a group gives its first run its id.
            is_needed = outer not in outside or (outer.kind == "group" and outer.first_part_id == holder.span.id)
            spans[outer] = outer.given = copy_of(outer.live) if is_needed else outer.as_context()
            outer.holds_unfinished_run |= holder.live is not None and (outer is holder or outer.kind is None)
    for node in ended:
        node.span = node.as_context()
    return [Batch(holder.assembler, list(spans.values()), holder.live is not None or holder.holds_unfinished_run)]


def _news_for_stored_runs(node: Node) -> list[Batch]:
    """A request's span may end a run that was stored early, or be given its user after its runs were stored."""
    if node.kind or not node.given or (node.given.attributes == node.span.attributes and not node.holds_unfinished_run):
        return []
    return [Batch(node.assembler, [node.span], is_part=True)]


def _remember(nodes: OrderedDict[tuple[str, str], Node], node: Node, limit: int) -> None:
    nodes[node.span.trace_id, node.span.id] = node
    if len(nodes) > limit:
        nodes.popitem(last=False)


def _pass_on_mark(node: Node) -> None:
    """A run that an integration stores has spans that began before the integration heard of it, so marks go upward.

    They stop at the tool of another agent. Some instrumentors say that a span is a tool's only as it ends.
    """
    if node.kind == "tool" and not node.began_in_recorded_run:
        node.is_recorded = False
    elif node.is_recorded and node.parent:
        node.parent.is_recorded = True


def _group_to_wait_for(node: Node, ended: list[Node]) -> Node | None:
    """A chain in a group is a run only if it ran an agent."""
    group = node.parent
    if group is None or group.live is None or group.kind != "group":
        return None
    return None if any(inner.kind == "agent" and inner.parent is node for inner in ended) else group
