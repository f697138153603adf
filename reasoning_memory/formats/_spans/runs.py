"""Finds the runs in a forest of spans, in linear time.

A run is not an OpenTelemetry trace. One trace may hold a whole request or WebSocket, with many runs in it, and the
trace's root may come late or never. A run begins at the outermost agent or chain. The model and tool calls of a trace
that are inside none are one run too, as they are in a loop that was written by hand. Spans of two
users, or under two parents that have not come, are never one run.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from .operation import Operation
from .resources import resource_facts
from .span import RUN_KINDS, USER_ATTRIBUTES, Facts, Span, first, time_of
from .twins import merge_twins


@dataclass
class FoundRun:
    """The operations of one run."""

    #: The id of the span that the trace's id derives from.
    key: str
    #: The outermost operations, in order. There are several where one agent hands over to the next.
    tops: list[Operation]
    #: For calls that no agent or chain holds: the span that they were made in, which ends when the run does.
    frame: Operation | None = None
    #: The tops and everything inside them, in order of their start.
    members: list[Operation] = field(default_factory=list)

    @property
    def trace_id(self) -> str:
        return self.tops[0].span.trace_id

    @property
    def user(self) -> str | None:
        """The `user_digest` of the user whose run it is."""
        return next(filter(None, (operation.user for operation in (*self.tops, *self.around()))), None)

    @property
    def resource(self) -> Facts:
        """What the program that began the run says of it. A tool's span may come from another."""
        spans = (operation.span for operation in (*self.tops, *self.members))
        return resource_facts(next((span.resource for span in spans if span.resource), {}))

    @property
    def root_id(self) -> str:
        """The outermost span that is known to be around it, which may not have come. It is "" if there is none."""
        root = [self.tops[0], *self.around()][-1]
        return root.span.parent_id or ("" if root.kind else root.span.id)

    @property
    def end(self) -> datetime:
        return time_of(max(member.end for member in self.members))

    @property
    def has_ended(self) -> bool:
        if self.frame is None:
            return all(top.span.end is not None for top in self.tops)
        lacks_parent = self.frame.kind is not None and self.frame.span.parent_id is not None
        return self.frame.span.end is not None and not lacks_parent

    def around(self) -> list[Operation]:
        """The spans that the run happened inside, the nearest first."""
        return ancestors_of(self.tops[0])

    def of_kind(self, *kinds: str) -> list[Operation]:
        return [member for member in self.members if member.kind in kinds]


def find_runs(spans: Iterable[Span], users: Mapping[str, str] | None = None) -> list[FoundRun]:
    """Spans may come in any order, more than once, and from several traces.

    `users` gives the `user_digest` of spans that no longer name their user, by their ids.
    """
    operations = _tree_of(spans)
    _keep_users_apart(operations, users or {})
    for operation in operations:
        _place(operation)
    run_of: dict[Operation, Operation] = {}
    for operation in operations:
        if operation.parent in run_of:
            run_of[operation] = run_of[operation.parent]
        elif _begins_run(operation):
            run_of[operation] = operation
    operations.sort(key=_in_order)
    merge_twins(operations, run_of)

    runs: list[FoundRun] = []
    loose: list[Operation] = []
    for operation in operations:
        if run_of.get(operation) is operation:
            runs += _runs_inside(operation)
        elif operation.kind and operation not in run_of and not _is_inside_a_call(operation):
            loose.append(operation)
    runs += _loose_runs(loose, taken={run.key for run in runs})
    _gather_members(runs, operations)
    return sorted(runs, key=lambda run: _in_order(run.tops[0]))


def user_digest(trace_id: str, user: Any) -> str | None:
    """Tells the users of one trace apart without naming them, so it can outlast a user's deleted spans."""
    return None if user is None else hashlib.sha256(ascii([trace_id, str(user)]).encode()).hexdigest()[:16]


def ancestors_of(operation: Operation) -> list[Operation]:
    """The nearest comes first."""
    found = []
    while operation.parent is not None:
        operation = operation.parent
        found.append(operation)
    return found


def _tree_of(spans: Iterable[Span]) -> list[Operation]:
    """Links the spans. Each comes after its parent."""
    by_id = {(span.trace_id, span.id): Operation(span) for span in _merged(spans)}
    for operation in sorted(by_id.values(), key=_in_order):
        operation.parent = by_id.get((operation.span.trace_id, operation.span.parent_id or ""))
        if operation.parent:
            operation.parent.children.append(operation)
    ordered: list[Operation] = []
    unplaced = dict.fromkeys(sorted(by_id.values(), key=lambda operation: operation.parent is not None))
    for root in list(unplaced):
        if root not in unplaced:
            continue
        _detach(root)  # If it has a parent, no root leads here, so the parents go in a circle.
        waiting = [root]
        while waiting:
            operation = waiting.pop()
            del unplaced[operation]
            ordered.append(operation)
            waiting += reversed(operation.children)
    return ordered


def _merged(spans: Iterable[Span]) -> Iterable[Span]:
    """One of each span. A log may tell of a span when it starts and again, in part, when it ends."""
    by_id: dict[tuple[str, str], Span] = {}
    for span in spans:
        earlier = by_id.get((span.trace_id, span.id))
        by_id[span.trace_id, span.id] = earlier.merged_with(span) if earlier else span
    return by_id.values()


def _keep_users_apart(operations: list[Operation], known: Mapping[str, str]) -> None:
    """Gives each operation the user that it or all its parts name. `operations` has each parent before its children.

    An operation lets go of the parts that name another user. One that names none and holds several users' is no run.
    """
    # For each operation: the outermost ones inside it that name a user, by that user.
    named: defaultdict[Operation | None, dict[str, list[Operation]]] = defaultdict(lambda: defaultdict(list))
    # A resource's user only stands in for one that the spans lack, so it tells nobody apart unless there are several.
    resource_users = {operation: first(operation.span.resource, *USER_ATTRIBUTES) for operation in operations}
    if len(set(map(str, filter(None, resource_users.values())))) < 2:
        resource_users = {}
    for operation in reversed(operations):
        inside = dict(named.pop(operation, {}))
        stated = resource_users.get(operation) if operation.facts.user is None else operation.facts.user
        operation.user = known.get(operation.span.id) or user_digest(operation.span.trace_id, stated)
        if operation.user and (operation.kind or (operation.children and not inside)):
            for other in (other for user, parts in inside.items() if user != operation.user for other in parts):
                _detach(other)
            inside = {operation.user: [operation]}
        elif len(inside) > 1:
            operation.kind = None
        elif operation.kind:
            operation.user = next(iter(inside), None)
        for user, parts in inside.items():
            named[operation.parent][user] += parts


def _detach(operation: Operation) -> None:
    if operation.parent:
        operation.parent.children.remove(operation)
        operation.parent = None


def _place(operation: Operation) -> None:
    if (parent := operation.parent) is None:
        return
    operation.whole = parent if parent.kind else parent.whole
    operation.caller = parent if parent.kind in ("tool", "check") else parent.caller
    if operation.kind and operation.whole:
        operation.whole.parts.append(operation)


def _in_order(operation: Operation) -> tuple[int, int]:
    return operation.start, -operation.end


def _begins_run(operation: Operation) -> bool:
    if operation.kind == "chain" and operation.parent is None and operation.span.parent_id is not None:
        # Its parent is in another service, or is the run's own span and has not ended yet.
        return operation.task is not None or any(part.kind in ("agent", "stage") for part in operation.parts)
    return operation.kind in RUN_KINDS


def _runs_inside(operation: Operation) -> list[FoundRun]:
    """One run, unless the operation is a group of agents."""
    key = operation.span.id
    while operation.kind == "group" and [part.kind for part in operation.parts] == ["group"]:
        operation = operation.parts[0]
    if operation.kind != "group" or not operation.parts or not all(map(_leads_to_agent, operation.parts)):
        return [FoundRun(key, [operation])]
    runs: list[FoundRun] = []
    busy_until = 0
    for part in operation.parts:
        if runs and part.kind == "agent" and (part.end <= busy_until or _hands_over(runs[-1].tops[-1])):
            runs[-1].tops.append(part)
        else:
            # The first takes the group's id, which is all that a group with one run needs to be known by.
            runs.append(FoundRun(part.span.id if runs else key, [part]))
        # Some instrumentors put a sub-agent beside its parent, where only time shows that it ran inside a tool.
        busy_until = max([busy_until, *(tool.end for tool in part.parts if tool.kind == "tool")])
    return runs


def _leads_to_agent(operation: Operation) -> bool:
    if operation.kind == "chain":
        return any(part.kind == "agent" for part in operation.parts)
    return operation.kind == "agent"


def _hands_over(agent: Operation) -> bool:
    """True if the agent ended well, yet its last reply was a call."""
    last = agent
    while parts := [part for part in last.parts if part.kind in ("chain", "stage", "model")]:
        last = parts[-1]
    return agent.error is None and agent.answer is None and last.kind == "model" and bool(last.reply.calls)


def _is_inside_a_call(operation: Operation) -> bool:
    whole = operation.whole
    while whole is not None and whole.kind is None:  # A twin that was merged away.
        whole = whole.whole
    return whole is not None


def _loose_runs(tops: list[Operation], taken: set[str]) -> list[FoundRun]:
    """The calls under one root are a run for each user. Those that name none go with the only user, if there is one."""
    by_root: defaultdict[tuple[str, str], list[FoundRun]] = defaultdict(list)
    for top in tops:
        alone = FoundRun(top.span.id, [top], [top, *ancestors_of(top)][-1])
        by_root[top.span.trace_id, alone.root_id].append(alone)
    runs: dict[tuple[str, str, str | None], FoundRun] = {}
    for root, calls in by_root.items():
        users = {call.user for call in calls} - {None}
        for call in calls:
            run = runs.setdefault((*root, call.user if len(users) > 1 else None), call)
            run.tops += [] if run is call else call.tops
    for run in runs.values():
        # The missing parent is most likely the run's own span, so the id will be the same once that has come.
        if run.frame and run.frame.kind and (parent_id := run.frame.span.parent_id) and parent_id not in taken:
            run.key = parent_id
            taken.add(parent_id)
    return list(runs.values())


def _gather_members(runs: list[FoundRun], operations: list[Operation]) -> None:
    run_of = {top: run for run in runs for top in run.tops}
    waiting = list(run_of)
    while waiting:
        operation = waiting.pop()
        for child in operation.children:
            if child not in run_of:
                run_of[child] = run_of[operation]
                waiting.append(child)
    for operation in operations:
        if operation in run_of:
            run_of[operation].members.append(operation)
