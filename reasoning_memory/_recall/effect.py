"""What recall did: the runs that were shown it, against those from which a random draw withheld it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._index.facets import statuses_of
from .._index.run_entry import counts_of
from .._model.effect import ARM_KEY, DRAW_KEY, HOLDOUT_KEY, SHOWN, WITHHELD, Effect, Group, holdout_of
from .._model.labels import AT_START, lesson_ids_in
from .._model.records import FAILED_STATUSES, ReasoningTrace, calls_of
from .._search.catalogue import Catalogue
from .._search.summaries import summarize
from ..backend import TraceQuery
from .intervals import Draw, compare


class _Measured(NamedTuple):
    """One run's group and measures. `success` is None if it has no verdict, and `tokens` if it counted none."""

    arm: str
    #: The same for runs that share a draw.
    unit: str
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


class _Stratum(NamedTuple):
    """Runs are compared only with those that have the same of these."""

    holdout: float
    #: True for the runs that got the lesson in question only beside an error.
    beside_error: bool


async def measure_effect(catalogue: Catalogue, query: TraceQuery) -> Effect:
    """Compares the runs that pass the query's filters. A shown run counts as such even if recall found nothing."""
    strata: dict[_Stratum, list[_Measured]] = defaultdict(list)
    not_drawn = unfinished = 0
    for arm in (SHOWN, WITHHELD):
        if (query.metadata or {}).get(ARM_KEY, arm) != arm:  # The caller's own filter selects the other group.
            continue
        async for trace in catalogue.every(_of_arm(query, arm), with_steps=True):
            share = holdout_of(trace)
            if share is None:
                not_drawn += 1
            elif "running" in statuses_of(trace):
                unfinished += 1
            else:
                beside_error = query.lesson_id not in (None, *lesson_ids_in(trace.metadata, AT_START))
                strata[_Stratum(share, beside_error)].append(_measure(trace, arm))
    sets = [(drawn, await _imbalance(catalogue, query, stratum, drawn)) for stratum, drawn in strata.items()]
    measures = {
        name: compare(_draw_of(drawn, value, imbalance) for drawn, imbalance in sets)
        for name, value in _MEASURES.items()
    }
    runs = [run for drawn in strata.values() for run in drawn]
    return Effect(
        _group_of(runs, SHOWN),
        _group_of(runs, WITHHELD),
        measures,
        not_drawn,
        unfinished,
        unmatched=len(runs) - measures["calls"].shown_runs - measures["calls"].withheld_runs,
        beside_errors=sum(len(drawn) for stratum, drawn in strata.items() if stratum.beside_error),
    )


def _of_arm(query: TraceQuery, arm: str) -> TraceQuery:
    return replace(query, metadata={**(query.metadata or {}), ARM_KEY: arm})


async def _imbalance(catalogue: Catalogue, query: TraceQuery, stratum: _Stratum, runs: Sequence[_Measured]) -> float:
    """As `Draw` has it. What a run gets before its task depends on that task alone, and not on its group."""
    met = Counter(run.arm for run in runs)
    if not (stratum.beside_error and met[SHOWN] and met[WITHHELD]):
        return 1.0
    drawn = replace(query, lesson_id=None, metadata={**(query.metadata or {}), HOLDOUT_KEY: stratum.holdout})
    rates = {}
    for arm in (SHOWN, WITHHELD):
        (total,) = await summarize(catalogue, None, _of_arm(drawn, arm))
        rates[arm] = met[arm] / max(total.runs, met[arm])  # Runs may have been deleted since they were read.
    return rates[SHOWN] / rates[WITHHELD]


def _measure(trace: ReasoningTrace, arm: str) -> _Measured:
    counts = counts_of(trace)
    return _Measured(
        arm,
        unit=str(trace.metadata.get(DRAW_KEY) or trace.id),
        success=None if trace.success is None else int(trace.success),
        calls=counts.tool_calls,
        failed_calls=sum(call.status in FAILED_STATUSES for call in calls_of(trace)),
        tokens=counts.prompt_tokens + counts.completion_tokens or None,
    )


def _draw_of(runs: Sequence[_Measured], value_of: Callable[[_Measured], int | None], imbalance: float) -> Draw:
    def values(arm: str) -> list[int]:
        return [value for run in runs if run.arm == arm and (value := value_of(run)) is not None]

    def units(arm: str) -> list[str]:
        return [run.unit for run in runs if run.arm == arm and value_of(run) is not None]

    return Draw(values(SHOWN), values(WITHHELD), imbalance, units(SHOWN), units(WITHHELD))


def _group_of(runs: Sequence[_Measured], arm: str) -> Group:
    verdicts = [run.success for run in runs if run.arm == arm]
    return Group(len(verdicts), verdicts.count(None))
