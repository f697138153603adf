"""Finds the calls of an example that have since begun to fail, so that they are not held up as a model.

A later error of the same tool is not enough, since most errors are the caller's. The error must fall on something
that the example's call has too, an argument's name or a value, and no call with that may have worked since.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID

from .._index.facets import canonical
from .._index.run_text import plain_text
from .._index.words import find_whole
from .._model.records import FAILED_STATUSES, ReasoningTrace, ToolCall, ToolCallStatus
from .._search.catalogue import Catalogue
from ..backend import CallInRun, TraceQuery

# For each tool, only this many of the newest runs in which it failed are read, and of those that called it since.
_FAILING_RUNS = 5
_LATER_RUNS = 10
_ERROR_LOOKED_AT = 1000
_SHORTEST_NAMED_VALUE = 4
_EVER, _NEVER = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)

_PASSING_TROUBLE = re.compile(
    r"time[d ]*out|try again|retry|temporar|rate.?limit|too many|busy|unavailable|overload|\b(429|50[0234])\b", re.I
)
# That a thing cannot be done twice says nothing against the way in which it was done.
_DONE_ALREADY = re.compile(r"\balready\b|\bduplicate", re.IGNORECASE)
_NOT_KNOWN = r"(?:unexpected|unknown|unrecogni[sz]ed|unsupported|no such|extra|deprecated|removed)"
_ARGUMENT = r"(?:keyword )?(?:argument|parameter|param|field|property|option|key)s?"
_ABOUT_ARGUMENTS = re.compile(r"argument|param|field|property|required|missing|invalid|bad request", re.IGNORECASE)
_GONE = r"(?:renamed|removed|deprecated|no longer|unexpected|not (?:allowed|permitted|supported|recogni[sz]ed))"


class _Use(NamedTuple):
    """A call, with its place in time."""

    when: tuple[datetime, UUID, int]
    run: UUID
    call: ToolCall
    #: "" if it did not fail.
    error: str


class OutdatedCalls:
    """Serves one recall. Of a tool's later calls, it reads at first only those in the runs where it failed."""

    def __init__(self, catalogue: Catalogue, among: TraceQuery) -> None:
        self._catalogue = catalogue
        # What failed in the current session is the freshest evidence of all.
        self._among = replace(among, exclude_session=None)
        self._uses: dict[tuple[str, bool], list[_Use]] = {}
        #: The earliest start of an example that each of those lists can serve.
        self._read_from: dict[tuple[str, bool], datetime] = {}

    async def of(self, example: ReasoningTrace, calls: Sequence[ToolCall]) -> set[UUID]:
        """The ids of those of the example's `calls` that would probably fail today."""
        failing = await self._uses_after(example, calls, failing=True)
        suspects = [call for call in calls if _may_be_outdated(call, failing[call.tool_name])]
        latest = await self._uses_after(example, suspects, failing=False)
        uses = {tool: _in_order({use.call.id: use for use in failing[tool] + latest[tool]}.values()) for tool in latest}
        return {call.id for call in suspects if _is_outdated(call, uses[call.tool_name])}

    async def _uses_after(
        self, example: ReasoningTrace, calls: Sequence[ToolCall], failing: bool
    ) -> dict[str, list[_Use]]:
        """By tool, in order."""
        tools, start = {call.tool_name for call in calls}, example.started_at
        if unread := [tool for tool in tools if self._read_from.get((tool, failing), _NEVER) > start]:
            later = replace(self._among, since=start)
            queries = [
                replace(later, failed_tool=tool, limit=_FAILING_RUNS)
                if failing
                else replace(later, tool=tool, limit=_LATER_RUNS)
                for tool in unread
            ]
            for tool, found in zip(unread, await self._catalogue.calls_to_tools(queries), strict=True):
                self._uses[tool, failing] = _in_order(_as_uses(found))
                # Only the newest runs count, so with enough of them an older example would get the same.
                is_full = len({call.trace_id for call in found}) == queries[0].limit
                self._read_from[tool, failing] = _EVER if is_full else start
        return {tool: [use for use in self._uses[tool, failing] if use.when[0] > start] for tool in tools}


def _as_uses(calls: Sequence[CallInRun]) -> Iterator[_Use]:
    made = Counter[UUID]()
    for run, started_at, call in calls:
        made[run] += 1
        yield _Use((started_at, run, made[run]), run, call, _error_of(call))


def _in_order(uses: Iterable[_Use]) -> list[_Use]:
    return sorted(uses, key=lambda use: use.when)


def _may_be_outdated(call: ToolCall, uses: Sequence[_Use]) -> bool:
    """Whether the runs in which its tool failed give a reason to read those in which it worked."""
    errors = [use.error for use in uses if use.error]
    return bool(uses) and (any(map(_ABOUT_ARGUMENTS.search, errors)) or _is_outdated(call, uses))


def _is_outdated(call: ToolCall, uses: Sequence[_Use]) -> bool:
    """`uses` are the later calls of its tool, in order."""
    if _lasts(_failures_since_success([use for use in uses if use.call.arguments == call.arguments])):
        return True
    return any(_name_is_gone(name, uses) or _value_is_gone(name, value, uses) for name, value in call.arguments.items())


def _lasts(failures: Sequence[_Use]) -> bool:
    """One failure shows that a call no longer works, unless it is of a kind that passes."""
    return len({use.run for use in failures}) > 1 or any(
        use.call.status != ToolCallStatus.TIMEOUT and not _PASSING_TROUBLE.search(use.error) for use in failures
    )


def _name_is_gone(name: str, uses: Sequence[_Use]) -> bool:
    quoted = rf"(?<!\w){re.escape(name)}(?!\w)"
    for failure in _failures_since_success([use for use in uses if name in use.call.arguments]):
        error, given = failure.error, failure.call.arguments
        refused = rf"{_NOT_KNOWN} {_ARGUMENT}\W+{quoted}|{quoted}\W+(?:(?:is|was|has|been|extra inputs are) )*{_GONE}"
        if re.search(refused, error, re.IGNORECASE):
            return True
        for arguments in _worked_after(failure, uses):
            # The same value under a new name, or a new name that the error asked for.
            new_names = arguments.keys() - given.keys()
            if any(arguments[new] == given[name] or find_whole(new, error) >= 0 for new in new_names):
                return True
    return False


def _value_is_gone(name: str, value: Any, uses: Sequence[_Use]) -> bool:
    """True if errors name the value, such as a host, and either keep coming or ended when just it was changed."""
    if not isinstance(value, str) or len(value) < _SHORTEST_NAMED_VALUE:
        return False
    failures = _failures_since_success([use for use in uses if use.call.arguments.get(name) == value])
    naming = [use for use in failures if find_whole(value, use.error) >= 0]
    return len({use.run for use in naming}) > 1 or any(
        canonical(arguments | {name: value}) == canonical(failure.call.arguments)
        for failure in naming
        for arguments in _worked_after(failure, [use for use in uses if use.run == failure.run])
    )


def _failures_since_success(uses: Sequence[_Use]) -> list[_Use]:
    failures: list[_Use] = []
    for use in uses:
        if use.call.status == ToolCallStatus.SUCCESS:
            failures.clear()
        elif use.call.status in FAILED_STATUSES and not _DONE_ALREADY.search(use.error):
            failures.append(use)
    return failures


def _worked_after(failure: _Use, uses: Sequence[_Use]) -> Iterator[dict[str, Any]]:
    return (use.call.arguments for use in uses if use.when > failure.when and use.call.status == ToolCallStatus.SUCCESS)


def _error_of(call: ToolCall) -> str:
    return plain_text(call.error or call.result)[:_ERROR_LOOKED_AT] if call.status in FAILED_STATUSES else ""
