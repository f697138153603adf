"""How two groups of `summarize` differ per run, each difference with the interval that `effect` would give it.

Nothing drew these runs into their groups, so an interval rules out only chance, and never says what the cause is.
"""

from math import sqrt

from .._model.effect import FEWEST_RUNS, Comparison
from .._model.records import Summary
from .intervals import Sample, compare_samples

#: What stands under any table of differences.
CAUTION = (
    '"Higher" or "lower" means that chance alone is an unlikely reason. It does not say what the reason is: the groups '
    "may have had other tasks or users. Between groups that are alike, about 1 comparison in 20 still stands out, "
    'and more if tasks repeat. "Cannot tell" does not mean equal.'
)
_FORMS = {"success": ".1%", "tokens": ",.0f"}


def differences(group: Summary, against: Summary) -> dict[str, Comparison]:
    """By measure, for those that both groups have. A comparison's `shown` is `group`, and its `withheld` the other."""
    ours, theirs = _samples(group), _samples(against)
    return {name: compare_samples(ours[name], theirs[name]) for name in ours if name in theirs}


def is_large_enough(group: Summary) -> bool:
    """Whether it has a value of its own, and the runs that an interval needs."""
    return group.key is not None and group.runs >= FEWEST_RUNS


def written(measure: str, value: float | None, sign: str = "") -> str:
    """A mean of the measure, or with the sign "+" a difference. A duration is written in seconds."""
    if value is None:
        return "-"
    if measure == "duration_ms":
        return f"{value / 1000:{sign}z,.2f} s"
    return format(value, f"{sign}z{_FORMS.get(measure, '.2f')}")


def written_interval(measure: str, comparison: Comparison) -> str:
    """As in "-1.5% to +12.0%"."""
    if comparison.low is None:
        return "-"
    return f"{written(measure, comparison.low, '+')} to {written(measure, comparison.high, '+')}"


def _samples(group: Summary) -> dict[str, Sample]:
    graded = group.succeeded + group.failed
    stdev_success = sqrt(group.succeeded * group.failed / graded / (graded - 1)) if graded > 1 else None
    measures = {
        "success": (graded, group.success_rate, stdev_success),
        "calls": (group.runs, group.tool_calls / group.runs, group.stdev_tool_calls),
        "tokens": (group.runs_with_tokens, group.mean_tokens, group.stdev_tokens),
        "duration_ms": (group.timed_runs, group.mean_duration_ms, group.stdev_duration_ms),
    }
    return {
        name: Sample(runs, mean, (runs - 1) * (stdev or 0) ** 2)
        for name, (runs, mean, stdev) in measures.items()
        if mean is not None and (stdev is not None or runs == 1)
    }
