"""Finds the calls of an example that have since begun to fail, so that they are not held up as a model.

A later error of the same tool is not enough, since most errors are the caller's. The error must fall on something
that the example's call has too, an argument's name or a value, and no call with that may have worked since.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from .._index.facets import canonical
from .._index.run_text import plain_text
from .._index.words import find_whole
from .._model.records import FAILED_STATUSES, ReasoningTrace, ToolCall, ToolCallStatus, calls_of
from .._search.catalogue import Catalogue
from ..backend import TraceQuery

# For each tool, only this many of the newest runs in which it failed are read, and of those that called it since.
_FAILING_RUNS = 5
_LATER_RUNS = 10
_ERROR_LOOKED_AT = 1000
_SHORTEST_NAMED_VALUE = 4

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

    when: tuple[datetime, int]
    run: UUID
    call: ToolCall


class OutdatedCalls:
    """Serves one recall. It reads a run at most once, and only if a tool of an example failed in it later."""

    def __init__(self, catalogue: Catalogue, among: TraceQuery) -> None:
        self._catalogue = catalogue
        # What failed in the current session is the freshest evidence of all.
        self._among = replace(among, exclude_session=None)
        self._pages: dict[tuple[str, bool], list[ReasoningTrace]] = {}
        self._runs: dict[UUID, ReasoningTrace] = {}

    async def of(self, example: ReasoningTrace, calls: Sequence[ToolCall]) -> set[UUID]:
        """The ids of those of the example's `calls` that would probably fail today."""
        outdated = set()
        for tool in {call.tool_name for call in calls}:
            uses = await self._uses_after(example, tool, failing=True)
            suspects = [call for call in calls if call.tool_name == tool and _may_be_outdated(call, uses)]
            if suspects:
                both = {use.call.id: use for use in uses + await self._uses_after(example, tool, failing=False)}
                uses = sorted(both.values(), key=lambda use: use.when)
                outdated |= {call.id for call in suspects if _is_outdated(call, uses)}
        return outdated

    async def _uses_after(self, example: ReasoningTrace, tool: str, failing: bool) -> list[_Use]:
        if (tool, failing) not in self._pages:
            query = (
                replace(self._among, failed_tool=tool, limit=_FAILING_RUNS)
                if failing
                else replace(self._among, tool=tool, limit=_LATER_RUNS)
            )
            self._pages[tool, failing] = await self._catalogue.page(query, with_steps=False)
        ids = [trace.id for trace in self._pages[tool, failing] if trace.started_at > example.started_at]
        self._runs |= {run.id: run for run in await self._catalogue.whole([id for id in ids if id not in self._runs])}
        return [
            _Use((run.started_at, position), run.id, call)
            for run in (self._runs[id] for id in ids if id in self._runs)
            for position, call in enumerate(calls_of(run))
            if call.tool_name == tool
        ]


def _may_be_outdated(call: ToolCall, uses: Sequence[_Use]) -> bool:
    """Whether the runs in which its tool failed give a reason to read those in which it worked."""
    errors = [_error_of(use) for use in uses if use.call.status in FAILED_STATUSES]
    return _is_outdated(call, uses) or any(map(_ABOUT_ARGUMENTS.search, errors))


def _is_outdated(call: ToolCall, uses: Sequence[_Use]) -> bool:
    """`uses` are the later calls of its tool, in order."""
    if _lasts(_failures_since_success([use for use in uses if use.call.arguments == call.arguments])):
        return True
    return any(_name_is_gone(name, uses) or _value_is_gone(name, value, uses) for name, value in call.arguments.items())


def _lasts(failures: Sequence[_Use]) -> bool:
    """One failure shows that a call no longer works, unless it is of a kind that passes."""
    return len({use.run for use in failures}) > 1 or any(
        use.call.status != ToolCallStatus.TIMEOUT and not _PASSING_TROUBLE.search(_error_of(use)) for use in failures
    )


def _name_is_gone(name: str, uses: Sequence[_Use]) -> bool:
    quoted = rf"(?<!\w){re.escape(name)}(?!\w)"
    for failure in _failures_since_success([use for use in uses if name in use.call.arguments]):
        error, given = _error_of(failure), failure.call.arguments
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
    naming = [use for use in failures if find_whole(value, _error_of(use)) >= 0]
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
        elif use.call.status in FAILED_STATUSES and not _DONE_ALREADY.search(_error_of(use)):
            failures.append(use)
    return failures


def _worked_after(failure: _Use, uses: Sequence[_Use]) -> Iterator[dict[str, Any]]:
    return (use.call.arguments for use in uses if use.when > failure.when and use.call.status == ToolCallStatus.SUCCESS)


def _error_of(use: _Use) -> str:
    return plain_text(use.call.error or use.call.result)[:_ERROR_LOOKED_AT]
