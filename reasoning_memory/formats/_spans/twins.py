"""Finds the calls that were reported twice, by two instrumentors or by a wrapper and what it wraps."""

from collections import defaultdict, deque
from collections.abc import Hashable, Mapping

from .operation import Operation
from .payloads import last_user_text

# How many of an instrumentor's latest calls a new one is compared with. It keeps the time linear.
_WINDOW = 64


def merge_twins(operations: list[Operation], run_of: Mapping[Operation, Operation]) -> None:
    """Leaves one report of each call, and takes the kind from the others.

    Args:
        operations: In order of their start.
        run_of: The span that begins each operation's run, for those that are inside one.
    """
    for operation in reversed(operations):
        if operation.kind == "model":
            _unwrap(operation)
    _merge_models([operation for operation in operations if operation.kind == "model"], run_of)
    _merge_tools([operation for operation in operations if operation.kind == "tool"], run_of)


def is_same_model_call(one: Operation, other: Operation) -> bool:
    """True if they overlap in time, come from two instrumentors, and agree on all that they both tell."""
    if one.start >= other.end or other.start >= one.end or one.source == other.source or _users_differ(one, other):
        return False
    questions = [last_user_text(operation.prompt) for operation in (one, other)]
    if all(questions) and questions[0] != questions[1]:
        return False
    if one.has_reply and other.has_reply:
        return _said(one) == _said(other)
    if one.usage and other.usage:
        return all(one.usage.get(name) == other.usage.get(name) for name in ("prompt_tokens", "completion_tokens"))
    if one.error or other.error:
        return bool(one.error and other.error)
    return one.span.trace_id == other.span.trace_id


def _unwrap(wrapper: Operation) -> None:
    """A model call that holds others is only a wrapper, whose counts are theirs again or a part of theirs."""
    real = []
    for part in (part for part in wrapper.parts if part.kind == "model"):
        if part.usage or part.error or part.prompt:
            real.append(part)
        else:
            part.kind = None
    if len(real) == 1:
        real[0].absorb(wrapper)
    if real:
        wrapper.kind = "stage"


def _merge_models(models: list[Operation], run_of: Mapping[Operation, Operation]) -> None:
    latest: defaultdict[Hashable, deque[Operation]] = defaultdict(lambda: deque(maxlen=_WINDOW))
    for model in models:
        source = model.source
        others = (other for key, calls in latest.items() if key != source for other in calls if other.end > model.start)
        twin = next((other for other in others if _may_merge(other, model, run_of)), None)
        if twin is not None and (twin in run_of or model not in run_of):
            _absorb(twin, model)
            continue
        if twin is not None:
            _absorb(model, twin)
        latest[source].append(model)


def _may_merge(earlier: Operation, later: Operation, run_of: Mapping[Operation, Operation]) -> bool:
    # Of two equal calls made at once, each has a twin of its own.
    has_twin = any(twin.source == later.source for twin in earlier.twins)
    is_free = earlier.kind == "model" and not has_twin and not _in_two_runs(earlier, later, run_of)
    return is_free and is_same_model_call(earlier, later)


def _in_two_runs(one: Operation, other: Operation, run_of: Mapping[Operation, Operation]) -> bool:
    return one in run_of and other in run_of and run_of[one] is not run_of[other]


def _users_differ(one: Operation, other: Operation) -> bool:
    users = (one.facts.user, other.facts.user)
    return None not in users and str(users[0]) != str(users[1])


def _merge_tools(tools: list[Operation], run_of: Mapping[Operation, Operation]) -> None:
    by_id: dict[tuple[str, str, str | None], Operation] = {}
    for tool in tools:
        key = (tool.span.trace_id, tool.tool_name, tool.call_id)
        whole = tool.whole
        same = by_id.get(key) if tool.call_id else None
        if same and tool.start < same.end and _agree(same, tool) and not _in_two_runs(same, tool, run_of):
            _absorb(same, tool)
        elif whole and whole.kind == "tool" and whole.tool_name == tool.tool_name and _agree(whole, tool):
            _absorb(whole, tool)
        else:
            by_id[key] = tool


def _agree(one: Operation, other: Operation) -> bool:
    has_same_arguments = not one.arguments or not other.arguments or one.arguments == other.arguments
    return has_same_arguments and not _users_differ(one, other)


def _absorb(kept: Operation, twin: Operation) -> None:
    kept.absorb(twin)
    twin.kind = None


def _said(model: Operation) -> tuple[str, list[str]]:
    return model.reply.text.strip(), [call.name for call in model.reply.calls]
