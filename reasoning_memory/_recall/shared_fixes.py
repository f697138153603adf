"""Puts other users' fixes into words that hold nothing of any one of them.

Only names are given, never values. A name may be a value too, as in `{"Ann Lee": 2}` or a tool made for one customer.
So a name is given only if enough users' runs have it, and a fix that cannot be told without a rarer one is not given.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple

from .._index.failures import Failure, last_fixes_of
from .._index.failures.changes import Absent, Change
from .._index.failures.fixes import Fix
from .._model.records import ReasoningTrace, calls_of
from .fix_wording import describe_by_names
from .fix_worth import are_names_worth_showing

#: Nothing is shared unless the runs of this many users have it.
FEWEST_USERS = 3

_POSITION_IN_A_LIST = re.compile(r"\[\d+\]")


class SharedFix(NamedTuple):
    """A fix that any user may read."""

    text: str
    worth_showing: bool


def shared_fix(
    kind: Failure, traces: Sequence[ReasoningTrace], has_more_users: bool, error: str | None
) -> SharedFix | None:
    """The fix that most users confirm, and of equals the newest. `error` is the one at hand, if any.

    `traces` are runs that met this kind of error, each of another user, with their steps and the newest first.
    """
    fixes = [fix for trace in traces if (fix := last_fixes_of(trace).get((kind.tool_name, kind.pattern)))]
    tools = _common({action.call.tool_name for action in fix.remedies} for fix in fixes)
    arguments = _common(_arguments_given(trace, kind.tool_name) for trace in traces)
    votes = Counter(told for fix in fixes if (told := _by_names(fix, tools, arguments, error)))
    if not votes:
        return None
    best, users = votes.most_common(1)[0]
    # It has no date, since that would be one user's.
    confirmed = f"{users} or more users" if has_more_users else f"{users} user{'s' * (users > 1)}"
    return best._replace(text=f"{best.text} Confirmed by {confirmed}.")


def _common(names_of_each_user: Iterable[Set[str]]) -> set[str]:
    counts = Counter(name for names in names_of_each_user for name in names)
    return {name for name, users in counts.items() if users >= FEWEST_USERS}


def _arguments_given(trace: ReasoningTrace, tool_name: str) -> set[str]:
    return {path for call in calls_of(trace) if call.tool_name == tool_name for path in _paths_in(call.arguments)}


def _paths_in(value: Any, path: str = "") -> Iterator[str]:
    """The name of each part of the arguments, such as "legs" and "legs.day"."""
    if isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{key}" if path else key
            yield inner
            yield from _paths_in(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from _paths_in(item, path)


def _by_names(fix: Fix, common_tools: Set[str], common_arguments: Set[str], error: str | None) -> SharedFix | None:
    tools = list(dict.fromkeys(action.call.tool_name for action in fix.remedies))
    named = [_named_change(change, common_arguments) for change in fix.changes]
    if set(tools) - common_tools or None in named:
        return None
    changes = sorted({change for change in named if change})  # Sorted, so that users who did the same agree.
    return SharedFix(describe_by_names(tools, changes), are_names_worth_showing(fix, changes, error))


def _named_change(change: Change, common: Set[str]) -> tuple[str, str] | None:
    """What was done to which argument. A part with a rare name counts as a change to the part that holds it."""
    path = _POSITION_IN_A_LIST.sub("", change.name)
    if path in common:
        verb = "left out" if change.after is Absent.ABSENT else "added" if change.before is Absent.ABSENT else "changed"
        return verb, path
    holders = [name for name in common if path.startswith(f"{name}.")]
    return ("changed", max(holders, key=len)) if holders else None
