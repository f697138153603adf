"""What an index keeps of one run's errors."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._model.records import FAILED_STATUSES, ReasoningTrace, calls_of
from .actions import Action, actions_of
from .fixes import Fix, fixes_in


class Failure(NamedTuple):
    """One run's errors of one kind from one tool."""

    tool_name: str
    pattern: str
    #: True if the pattern sets aside plain words that the call was given, so that other words may stand there too.
    echoes_words: bool
    errors: int
    #: How many of them have a fix.
    recovered: int


def failures_of(trace: ReasoningTrace) -> list[Failure]:
    if not any(call.status in FAILED_STATUSES for call in calls_of(trace)):
        return []
    actions = actions_of(trace)
    fixes = _fixes(trace, actions)
    failures: dict[tuple[str, str], Failure] = {}
    for position, action in enumerate(actions):
        for pattern, echoes_words, _ in action.kinds if action.failed else ():
            kind = action.call.tool_name, pattern
            so_far = failures.get(kind, Failure(*kind, False, 0, 0))
            recovered = so_far.recovered + ((position, pattern) in fixes)
            failures[kind] = Failure(*kind, so_far.echoes_words or echoes_words, so_far.errors + 1, recovered)
    return list(failures.values())


def last_fixes_of(trace: ReasoningTrace) -> dict[tuple[str, str], Fix]:
    """For each tool and pattern, the last way in which the run got past it."""
    last: dict[tuple[str, str], Fix] = {}
    for (_, pattern), fix in _fixes(trace, actions_of(trace)).items():
        last.setdefault((fix.failed.call.tool_name, pattern), fix)
    return last


def fix_keys_of(trace: ReasoningTrace, failures: Sequence[Failure]) -> list[int | None]:
    """For each of the run's `failures`, a number of 63 bits that runs with the same fix share. None if it has none."""
    fixes = last_fixes_of(trace) if any(failure.recovered for failure in failures) else {}
    return [fix.key() if (fix := fixes.get((each.tool_name, each.pattern))) else None for each in failures]


def _fixes(trace: ReasoningTrace, actions: list[Action]) -> dict[tuple[int, str], Fix]:
    # What made a call work may be the very thing for which the run was judged a failure.
    return {} if trace.success is False else fixes_in(actions)
