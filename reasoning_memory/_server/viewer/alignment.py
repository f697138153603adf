"""Lines two runs' calls up, and says where they differ."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from ..._index.facets import canonical
from ..._index.failures.actions import actions_of
from ..._model.records import ReasoningStep, ReasoningTrace, ToolCall

# What pairing two calls is worth. Equal arguments decide between several calls to one tool.
_SAME_TOOL, _SAME_CALL = 2, 3

Difference = Literal["tool", "alone", "arguments", "status", "result"]


class PlacedCall(NamedTuple):
    """A call, and where it stands in its run."""

    step: ReasoningStep
    #: From 1, within the step.
    position: int
    call: ToolCall

    @property
    def anchor(self) -> str:
        """Its id on the run's page."""
        return f"step-{self.step.step_number}-call-{self.position}"


class Pair(NamedTuple):
    """Two calls that stand level. Where only one run made a call, the other side is None."""

    left: PlacedCall | None
    right: PlacedCall | None

    @property
    def difference(self) -> Difference | None:
        """The first thing in which they differ, if any."""
        if self.left is None or self.right is None:
            return "alone"
        left, right = self.left.call, self.right.call
        if left.tool_name != right.tool_name:
            return "tool"
        if canonical(arguments_of(left)) != canonical(arguments_of(right)):
            return "arguments"
        if left.status != right.status:
            return "status"
        return "result" if canonical([left.result, left.error]) != canonical([right.result, right.error]) else None


def placed_calls(trace: ReasoningTrace) -> list[PlacedCall]:
    """Every call of the run, in order."""
    return [PlacedCall(step, *numbered) for step in trace.steps for numbered in enumerate(step.tool_calls, 1)]


def failing_calls(trace: ReasoningTrace, tool: str, pattern: str | None) -> list[PlacedCall]:
    """The run's calls to the tool that failed: all of them, or those of one pitfall."""
    return [
        placed
        for placed, action in zip(placed_calls(trace), actions_of(trace), strict=True)
        if action.failed
        and action.call.tool_name == tool
        and (pattern is None or any(kind.pattern == pattern for kind in action.kinds))
    ]


def arguments_of(call: ToolCall) -> Any:
    """What the model wrote, even if that was not a JSON object."""
    return call.arguments or call.metadata.get("raw_arguments") or {}


def align(left: Sequence[PlacedCall], right: Sequence[PlacedCall]) -> list[Pair]:
    """Pairs as many calls to the same tool as their order allows. Calls left over at the same place stand level too.

    This is the longest common subsequence with weights, so the time grows with the product of the two lengths.
    """
    keys = [[(placed.call.tool_name, canonical(arguments_of(placed.call))) for placed in run] for run in (left, right)]

    def worth(row: int, column: int) -> int:
        one, other = keys[0][row], keys[1][column]
        if one[0] != other[0]:
            return 0
        return _SAME_CALL if one == other else _SAME_TOOL

    # best[row][column] is the most that left[row:] and right[column:] are worth together.
    best = [[0] * (len(right) + 1) for _ in range(len(left) + 1)]
    for row in reversed(range(len(left))):
        here, below = best[row], best[row + 1]
        for column in reversed(range(len(right))):
            here[column] = max(below[column + 1] + worth(row, column), below[column], here[column + 1])

    pairs = []
    row = column = 0
    while row < len(left) and column < len(right):
        if best[row][column] == best[row + 1][column + 1] + worth(row, column):
            pairs.append(Pair(left[row], right[column]))
            row, column = row + 1, column + 1
        elif best[row][column] == best[row + 1][column]:
            pairs.append(Pair(left[row], None))
            row += 1
        else:
            pairs.append(Pair(None, right[column]))
            column += 1
    return pairs + [Pair(placed, None) for placed in left[row:]] + [Pair(None, placed) for placed in right[column:]]


def first_difference(pairs: Sequence[Pair]) -> int | None:
    """Where the runs first act differently. A result may differ by a mere timestamp, so it counts only if none does."""
    differences = {index: difference for index, pair in enumerate(pairs) if (difference := pair.difference)}
    in_action = [index for index, difference in differences.items() if difference != "result"]
    return min(in_action or differences, default=None)


class Change(NamedTuple):
    """A place in two values, such as "flights[0].date", and what each has there: one item, or none."""

    path: str
    left: list[Any]
    right: list[Any]


def changes(left: Any, right: Any, path: str = "") -> Iterator[Change]:
    """The innermost places at which two JSON values differ."""
    if canonical(left) == canonical(right):
        return
    if type(left) is not type(right) or not isinstance(left, dict | list):
        yield Change(path, [left], [right])
        return
    ours, theirs = _by_path(left, path), _by_path(right, path)
    for place in ours | theirs:
        if place in ours and place in theirs:
            yield from changes(ours[place], theirs[place], place)
        else:
            yield Change(place, [ours[place]] if place in ours else [], [theirs[place]] if place in theirs else [])


def _by_path(value: dict[str, Any] | list[Any], path: str) -> dict[str, Any]:
    if isinstance(value, list):
        return {f"{path}[{index}]": item for index, item in enumerate(value)}
    return {f"{path}.{key}" if path else key: item for key, item in value.items()}
