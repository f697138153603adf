"""The difference between two groups' means, with a 95% interval, when chance filled the groups at several shares.

Groups are compared only within one share. Otherwise a month with a large holdout and hard tasks would make recall look
good, whatever it did. The differences are then averaged, each weighted by how much it can tell.

The interval is Welch's, widened where a small group looks steadier than both together. In the tests' simulations with
no true effect, skewed counts and small groups included, it covers zero 93 to 98 times in 100. Around a true effect on
very skewed counts, it is somewhat too narrow while a group has only tens of runs.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from .._model.effect import FEWEST_RUNS, Comparison

# Chosen by simulation. With none, an interval for skewed counts and a small group holds only 80 to 90 times in 100.
_BORROWED_RUNS = 4


class Draw(NamedTuple):
    """The values, all whole numbers, of the runs that were drawn at one holdout share."""

    shown: Sequence[int]
    withheld: Sequence[int]
    #: How many times likelier a shown run was to be among these than a withheld one. It is 1 unless they were picked by
    #: something that happened after the draw, such as an error, which recall itself may have prevented or caused.
    imbalance: float = 1.0
    #: For each shown and each withheld value, a name that is the same for runs which were drawn together.
    #: With none, each run was drawn by itself.
    shown_units: Sequence[str] = ()
    withheld_units: Sequence[str] = ()

    @property
    def comparable(self) -> bool:
        """A group needs two runs to have a spread."""
        return bool(self.shown and self.withheld) and all(sample.runs >= 2 for sample in self.samples())

    def samples(self) -> tuple["Sample", "Sample"]:
        return Sample.of(self.shown, self.shown_units), Sample.of(self.withheld, self.withheld_units)


class Sample(NamedTuple):
    """All that an interval needs of one group's values."""

    runs: int
    mean: float
    #: The sum of their squared deviations from the mean.
    squares: float

    @classmethod
    def of(cls, values: Sequence[int], units: Sequence[str] = ()) -> "Sample":
        """There must be at least one. Those of one unit count as one run, which gives the cluster-robust variance."""
        mean = fmean(values)
        deviations: dict[object, float] = defaultdict(float)
        for unit, value in zip(units or range(len(values)), values, strict=True):
            deviations[unit] += value - mean
        unit_size = len(values) / len(deviations)
        return cls(len(deviations), mean, sum((deviation / unit_size) ** 2 for deviation in deviations.values()))


def compare_samples(one: Sample, other: Sample) -> Comparison:
    """Like `compare` for a single draw, where only the groups' sums are known."""
    difference = one.mean - other.mean
    figures = one.runs, other.runs, one.mean, other.mean, difference
    if min(one.runs, other.runs) < FEWEST_RUNS:
        return Comparison(*figures)
    margin = _margin([(one, other)], [1])
    return Comparison(*figures, difference - margin, difference + margin)


def compare(every_draw: Iterable[Draw]) -> Comparison:
    """Draws that are not comparable are left out."""
    draws = [draw for draw in every_draw if draw.comparable]
    if not draws:
        return Comparison(0, 0)
    precisions = [1 / (1 / len(draw.shown) + 1 / len(draw.withheld)) for draw in draws]
    weights = [precision / sum(precisions) for precision in precisions]
    shown = fmean([fmean(draw.shown) for draw in draws], weights)
    withheld = fmean([fmean(draw.withheld) for draw in draws], weights)
    difference = shown - withheld
    counts = sum(len(draw.shown) for draw in draws), sum(len(draw.withheld) for draw in draws)
    pairs = [draw.samples() for draw in draws]
    if min(sum(sample.runs for sample in group) for group in zip(*pairs, strict=True)) < FEWEST_RUNS:
        return Comparison(*counts, shown, withheld, difference)
    margin = _margin(pairs, weights)
    lowest, highest = (fmean(bounds, weights) for bounds in zip(*map(_bounds_of_difference, draws), strict=True))
    return Comparison(*counts, shown, withheld, difference, lowest - margin, highest + margin)


def _bounds_of_difference(draw: Draw) -> tuple[float, float]:
    """Lee's bounds. One group has surplus runs whose like the other lacks, and they may be its best or its worst."""
    shown_low, shown_high = _extreme_means(draw.shown, 1 / draw.imbalance)
    withheld_low, withheld_high = _extreme_means(draw.withheld, draw.imbalance)
    return shown_low - withheld_high, shown_high - withheld_low


def _extreme_means(group: Sequence[int], share_kept: float) -> tuple[float, float]:
    """The mean of the lowest values, and that of the highest. A share of 1 or more keeps them all."""
    kept, ordered = max(round(share_kept * len(group)), 1), sorted(group)
    return fmean(ordered[:kept]), fmean(ordered[-kept:])


def _margin(pairs: Sequence[tuple[Sample, Sample]], weights: Sequence[float]) -> float:
    """Welch's margin, with Satterthwaite's degrees of freedom."""
    total = unsteadiness = 0.0
    for pair, weight in zip(pairs, weights, strict=True):
        for group in pair:
            part = weight**2 * _variance(group, pair) / group.runs
            total += part
            unsteadiness += part**2 / (group.runs - 1)
    return _t_quantile(total**2 / unsteadiness) * sqrt(total)


def _variance(group: Sample, pair: tuple[Sample, Sample]) -> float:
    """A small group looks steadier than it is until it meets one of the rare, very long runs.

    So it borrows a few runs' worth of the spread of both groups together, wherever that widens its own.
    """
    pooled = sum(map(_squares, pair)) / (pair[0].runs + pair[1].runs - 2)
    freedom = group.runs - 1
    own = _squares(group) / freedom
    return max(own, fmean([own, pooled], [freedom, _BORROWED_RUNS]))


def _squares(group: Sample) -> float:
    """Runs that were all alike so far prove no certainty, so one counts as 1 apart."""
    return max(group.squares, 1 - 1 / group.runs)


def _t_quantile(freedom: float) -> float:
    """The 97.5% point of Student's t, by Fisher's series. It is within 1% from 3 degrees of freedom on."""
    z = NormalDist().inv_cdf(0.975)
    return (
        z
        + (z**3 + z) / (4 * freedom)
        + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
        + (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * freedom**3)
    )
