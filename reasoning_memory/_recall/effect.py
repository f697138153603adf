"""What recall did: the runs that were shown it, against those from which a random draw withheld it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._index.facets import statuses_of
from .._index.run_entry import counts_of
from .._model.effect import ARM_KEY, HOLDOUT_KEY, SHOWN, WITHHELD, Effect, Group
from .._model.records import FAILED_STATUSES, ReasoningTrace, calls_of
from .._search.catalogue import Catalogue
from ..backend import TraceQuery
from .intervals import Draw, compare


class _Measured(NamedTuple):
    """One run's group and measures. `success` is None if it has no verdict, and `tokens` if it counted none."""

    arm: str
    success: int | None
    calls: int
    failed_calls: int
    tokens: int | None


_MEASURES: dict[str, Callable[[_Measured], int | None]] = {
    "success": lambda run: run.success,
    "calls": lambda run: run.calls,
    "failed_calls": lambda run: run.failed_calls,
    "tokens": lambda run: run.tokens,
}


async def measure_effect(catalogue: Catalogue, query: TraceQuery) -> Effect:
    """Compares the runs that pass the query's filters. A shown run counts as such even if recall found nothing."""
    by_share: dict[float, list[_Measured]] = defaultdict(list)
    not_drawn = unfinished = 0
    for arm in (SHOWN, WITHHELD):
        metadata = {ARM_KEY: arm, **(query.metadata or {})}
        if metadata[ARM_KEY] != arm:  # The caller's own filter selects the other group.
            continue
        async for trace in catalogue.every(replace(query, metadata=metadata), with_steps=True):
            share = trace.metadata.get(HOLDOUT_KEY)
            if not isinstance(share, float) or not 0 < share < 1:
                not_drawn += 1
            elif "running" in statuses_of(trace):
                unfinished += 1
            else:
                by_share[share].append(_measure(trace, arm))
    shares = list(by_share.values())
    runs = [run for drawn in shares for run in drawn]
    measures = {name: compare(_draw_of(drawn, value) for drawn in shares) for name, value in _MEASURES.items()}
    unmatched = len(runs) - measures["calls"].shown_runs - measures["calls"].withheld_runs
    return Effect(_group_of(runs, SHOWN), _group_of(runs, WITHHELD), measures, not_drawn, unfinished, unmatched)


def _measure(trace: ReasoningTrace, arm: str) -> _Measured:
    counts = counts_of(trace)
    return _Measured(
        arm,
        success=None if trace.success is None else int(trace.success),
        calls=counts.tool_calls,
        failed_calls=sum(call.status in FAILED_STATUSES for call in calls_of(trace)),
        tokens=counts.prompt_tokens + counts.completion_tokens or None,
    )


def _draw_of(runs: Sequence[_Measured], value_of: Callable[[_Measured], int | None]) -> Draw:
    def values(arm: str) -> list[int]:
        return [value for run in runs if run.arm == arm and (value := value_of(run)) is not None]

    return Draw(values(SHOWN), values(WITHHELD))


def _group_of(runs: Sequence[_Measured], arm: str) -> Group:
    verdicts = [run.success for run in runs if run.arm == arm]
    return Group(len(verdicts), verdicts.count(None))
