"""Holds the spans of each unfinished run, and gives them up when the run's own span ends."""

from collections import OrderedDict, deque
from dataclasses import replace
from typing import Literal

from opentelemetry.sdk.trace import ReadableSpan

from ..._ingest.frameworks import active_run
from ...formats._spans import Span
from ...formats._spans.dialects import kind_of
from ...formats._spans.operation import Operation
from ...formats._spans.pieces import Piece
from ...formats._spans.span import RUN_KINDS
from ...formats._spans.twins import is_same_model_call
from .nodes import Node, copy_of, place_of

# A program may never end some spans.
_MAX_OPEN = 100_000
# Ended spans are remembered, without their content, for the sake of tasks that outlive them.
_MAX_ENDED = 10_000
_RECENT_MODEL_CALLS = 64


class Collector:
    """Each method gives the pieces that have become ready to store. It is not safe for threads by itself."""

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
        node = Node(span, parent, live, kind_at_start=kind_of(live.attributes or {}))
        if parent and node.kind_at_start:
            parent.first_part_id = parent.first_part_id or span.id
        if active_run():
            node.began_in_recorded_run = node.is_recorded = True
            _pass_on_mark(node)
        _remember(self._open, node, _MAX_OPEN)

    def end(self, ended: ReadableSpan) -> list[Piece]:
        span = copy_of(ended)
        if node := self._open.pop((span.trace_id, span.id), None):
            span.parent_id = span.parent_id if node.parent else None  # Its parent was never seen, as after a fork.
            node.span, node.live, node.kind_at_end = span, None, kind_of(span.attributes)
            _remember(self._ended, node, _MAX_ENDED)
            _pass_on_mark(node)
            pieces = [*self._place(node), *_owner_updates(node)]
        else:
            pieces = self._place_by_trace(Node(span, kind_at_end=kind_of(span.attributes)))
        while self._held > self._max_spans:
            pieces += self._hand_over_early(next(iter(self._holders)))
        return pieces

    def unfinished(self) -> list[Piece]:
        """Gives up every run, as far as it got."""
        return [piece for holder in list(self._holders) for piece in self._hand_over_early(holder)]

    def _place(self, node: Node) -> list[Piece]:
        ended = self._release(node)
        if node.kind == "group" and node.inner_keys and not node.key:
            node.kind_at_end, node.span = None, node.as_context()  # Its runs have gone ahead of it.
        if node.kind:
            ended.append(node)
        if not ended:
            return []
        owner = node.owner()
        if node.kind == "model":
            self._look_for_twin(node, owner)
        if owner is node and (group := _group_to_wait_for(node, ended)):
            owner = group
        if owner is node:
            return self._hand_over(node, ended, "last", node.own_key())
        if owner is not None and owner.live is not None:
            owner.holds_own_run = True
            return self._hold(owner, ended, node.key)
        if owner is not None:  # The run has been stored. A part of it that is still under way is waited for.
            unfinished = [outer for outer in node.ancestors() if outer.live is not None and outer.kind]
            if unfinished and owner in unfinished[0].ancestors():
                return self._hold(unfinished[0], ended, owner.key)
            return self._hand_over(owner, ended, "late", owner.own_key())
        if around := next((outer for outer in node.ancestors() if outer.live is not None), None):
            return self._hold(around, ended, node.key)
        root = [node, *node.ancestors()][-1]
        root.key = root.key or node.key
        return self._hand_over(root, ended, "last", _loose_key(ended))

    def _place_by_trace(self, node: Node) -> list[Piece]:
        """For a span whose start was not seen: with no tree to go by, its trace is held until the root ends."""
        whole_trace = replace(node.span, id="", parent_id=None, end=None, attributes={}, error=None, events=())
        holder = self._open.get((node.span.trace_id, "")) or Node(whole_trace)
        if node.span.parent_id is not None:
            _remember(self._open, holder, _MAX_OPEN)
            return self._hold(holder, [node], None)
        self._open.pop((node.span.trace_id, ""), None)
        return self._hand_over(holder, [*self._release(holder), node], "last", None)

    def _look_for_twin(self, node: Node, owner: Node | None) -> None:
        """A second instrumentor may report a run's model call outside the run, even in a trace of its own."""
        call = Operation(node.span)
        for earlier, earlier_owner in self._recent_calls:
            if (owner is None) != (earlier_owner is None) and is_same_model_call(earlier, call):
                outsider, run = (earlier.span, owner) if owner else (call.span, earlier_owner)
                if run is not None and run.live is not None:
                    self._hold(run, [Node(replace(outsider), kind_at_end="model")], None)
                outsider.attributes = {}  # Wherever else it waits, it is no longer a call.
                self._recent_calls.remove((earlier, earlier_owner))
                return
        self._recent_calls.append((call, owner))

    def _hold(self, holder: Node, ended: list[Node], key: str | None) -> list[Piece]:
        holder.held += ended
        holder.key = holder.key or key
        self._holders[holder] = None
        self._held += len(ended)
        return []

    def _release(self, holder: Node) -> list[Node]:
        held, holder.held = holder.held, []
        self._holders.pop(holder, None)
        self._held -= len(held)
        return held

    def _hand_over_early(self, holder: Node) -> list[Piece]:
        ended = self._release(holder)
        return self._hand_over(holder, ended, "early", holder.own_key() if holder.holds_own_run else _loose_key(ended))

    def _hand_over(
        self, holder: Node, ended: list[Node], timing: Literal["early", "last", "late"], new_key: str | None
    ) -> list[Piece]:
        ended = [node for node in ended if not node.is_recorded]
        if (holder.is_recorded and holder.kind in RUN_KINDS) or not any(node.kind for node in ended):
            return []
        spans = {node: node.span for node in ended}
        for node in ended:
            for outer in node.ancestors():
                if outer in spans:
                    break
                # An open span of the run is given whole, since it may name the task or the agent.
                is_in_run = timing == "early" and (outer is holder or holder in outer.ancestors())
                spans[outer] = copy_of(outer.live) if is_in_run and outer.live else outer.as_context()
        for node in ended:
            node.span = node.as_context()
        continues = holder.key is not None
        holder.key = holder.key or new_key
        for outer in holder.ancestors():
            if outer.live is not None and holder.key and not continues:
                outer.remember_run(holder.key)
        # A group that has ended may hold several runs, which the assembler tells apart.
        key = None if holder.kind == "group" and timing == "last" and not continues else holder.key
        return [Piece(holder.span.trace_id, list(spans.values()), key, continues, timing)]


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


def _loose_key(ended: list[Node]) -> str | None:
    """Calls that are in no agent or chain are known by the first of them."""
    if any(node.kind in RUN_KINDS for node in ended):
        return None
    calls: list[Span] = [node.span for node in ended if node.kind and node.span.attributes]
    return min(calls, key=lambda span: (span.start, -(span.end or 0))).id if calls else None


def _owner_updates(node: Node) -> list[Piece]:
    """A request's span may be given its user only after the runs inside it have been stored."""
    keys, node.inner_keys = node.inner_keys, None
    if not keys or (context := node.as_context()).attributes == node.context_given:
        return []
    return [Piece(node.span.trace_id, [context], key, continues=True, timing="late") for key in keys]
