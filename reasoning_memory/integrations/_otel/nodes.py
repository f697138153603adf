"""The SDK's spans as a tree that outlives them, so that a span that ends knows what to wait for."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from ..._ingest.spans.assembler import Assembler
from ...formats._spans import Event, Span
from ...formats._spans.dialects import context_in, kind_of
from ...formats._spans.resources import resource_from
from ...formats._spans.span import RUN_KINDS, Kind


@dataclass(eq=False)
class Node:
    """One span, open or ended."""

    #: Until the span has ended, this has only its place and its start.
    span: Span
    #: The spans of one tree share one.
    assembler: Assembler
    parent: "Node | None" = None
    #: The SDK's own span, while it is open.
    live: ReadableSpan | None = None
    kind_at_start: Kind | None = None
    kind_at_end: Kind | None = None
    #: The first span inside it that had a kind from its start.
    first_part_id: str | None = None
    #: The ended spans that wait for this one to end.
    held: list["Node"] = field(default_factory=list)
    #: How it looked when spans inside it were last handed over while it was open.
    given: Span | None = None
    #: True if a run inside it was handed over unfinished, and so waits to hear of its end.
    holds_unfinished_run: bool = False
    #: True if it is, or holds, part of a run that one of our integrations stores by itself.
    is_recorded: bool = False
    began_in_recorded_run: bool = False

    @property
    def kind(self) -> Kind | None:
        live = self.live
        return self.kind_at_end if live is None else kind_of(live.attributes or {})

    def ancestors(self) -> Iterator["Node"]:
        """The nearest comes first."""
        node = self.parent
        while node is not None:
            yield node
            node = node.parent

    def run_span(self) -> "Node | None":
        """The span whose end makes this one's run ready, which may be itself. None if it is in no agent or chain."""
        outermost = self if self.kind in RUN_KINDS else None
        inner = self
        for outer in self.ancestors():
            kind = outer.kind
            # A chain directly inside a group is one `Runner.run`, and need not wait for the others.
            if (kind in RUN_KINDS and (kind, inner.kind) != ("group", "chain")) or self._may_be_inside(outer):
                outermost = outer
            inner = outer
        return outermost

    def as_context(self) -> Span:
        """Only its place in the tree, and what it says of the runs inside it."""
        attributes = self.span.attributes if self.live is None else dict(self.live.attributes or {})
        return replace(self.span, attributes=context_in(attributes), events=())

    def _may_be_inside(self, outer: "Node") -> bool:
        """Some instrumentors leave their spans bare until they end. An open one may turn out to be a chain."""
        live = outer.live
        is_same_instrumentor = self.kind_at_start is None and outer.span.scope == self.span.scope
        return live is not None and is_same_instrumentor and not live.attributes


def place_of(span: ReadableSpan) -> Span:
    """A span's ids, name and start. One whose parent is in another process is a root here."""
    context, parent, scope = span.context, span.parent, span.instrumentation_scope
    assert context is not None
    parent_id = None if parent is None or parent.is_remote else f"{parent.span_id:016x}"
    ids = f"{context.trace_id:032x}", f"{context.span_id:016x}", parent_id
    return Span(*ids, span.name, span.start_time or 0, None, {}, scope=scope.name if scope else "")


def copy_of(span: ReadableSpan) -> Span:
    """All that is needed of an agent's span, and of any other only its context and how it ended."""
    copy, attributes = place_of(span), dict(span.attributes or {})
    copy.end = span.end_time
    if kind_of(attributes):
        copy.attributes, copy.resource = attributes, resource_from(dict(span.resource.attributes))
    else:
        copy.attributes = context_in(attributes)
    if span.status.status_code is StatusCode.ERROR:
        copy.error = span.status.description or ""
    copy.events = [Event(event.name, dict(event.attributes or {})) for event in span.events]
    copy.dropped_attributes = span.dropped_attributes
    return copy
