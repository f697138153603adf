"""Seeded simulations of experiments whose true effect is known."""

import numpy as np
import pytest

from reasoning_memory._recall.intervals import Draw, _t_quantile, compare
from tests.conftest import LONG

TRIALS = 10_000 if LONG else 1000

# Each makes the values of some runs. `level` scales their mean.
MEASURES = {
    "success": lambda chance, runs, level: chance.random(runs) < 0.4 * level,
    "calls": lambda chance, runs, level: chance.geometric(1 / (1 + 3 * level), runs) - 1,
    "tokens": lambda chance, runs, level: level * chance.lognormal(8, 1, runs),
}
# For each share: the runs, the holdout, and the level of the tasks while it was in use.
DESIGNS = {
    "smallest": [(24, 0.5, 1)],
    "small holdout": [(100, 0.15, 1)],
    "share changed with the tasks": [(60, 0.5, 0.6), (140, 0.1, 1.4)],
}


def experiments(measure, design, factor=1):
    """Those that have enough runs for an interval."""
    chance, found = np.random.default_rng(0), []
    while len(found) < TRIALS:
        draws = []
        for runs, holdout, level in design:
            withheld = chance.binomial(runs, holdout)
            groups = (runs - withheld, level * factor), (withheld, level)
            draws.append(Draw(*(MEASURES[measure](chance, *group).astype(int).tolist() for group in groups)))
        if (comparison := compare(draws)).low is not None:
            found.append(comparison)
    return found


def share_covering(value, comparisons):
    return np.mean([comparison.low <= value <= comparison.high for comparison in comparisons])


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("measure", MEASURES)
def test_with_no_effect_the_interval_covers_zero_about_95_times_in_100(measure, design):
    assert 0.93 <= share_covering(0, experiments(measure, DESIGNS[design])) <= 0.98


@pytest.mark.parametrize(
    ("measure", "factor", "truth"), [("success", 1.5, 0.2), ("calls", 0.6, -1.2), ("tokens", 0.55, -0.45 * np.exp(8.5))]
)
def test_a_true_effect_is_found_and_covered(measure, factor, truth):
    found = experiments(measure, [(200, 0.5, 1), (100, 0.3, 1)], factor)
    assert share_covering(0, found) < 0.15 and share_covering(truth, found) >= 0.92


def test_runs_that_were_all_alike_prove_no_certainty():
    comparison = compare([Draw([1] * 10, [1] * 10)])
    assert comparison.low < -0.25 and comparison.high > 0.25


def test_the_t_quantile_agrees_with_the_tables():
    assert [_t_quantile(freedom) for freedom in (3, 9, 120)] == pytest.approx([3.182, 2.262, 1.980], rel=0.01)


def test_turns_that_share_their_sessions_draw_do_not_pass_for_independent_runs():
    chance = np.random.default_rng(0)

    def group(sessions):
        sizes = 1 + chance.poisson(5, sessions)
        values = chance.poisson(np.repeat(chance.gamma(2, 2, sessions), sizes))
        return values.tolist(), np.repeat(np.arange(sessions), sizes).astype(str).tolist()

    pairs = [(group(60), group(15)) for _ in range(400)]
    by_session = [compare([Draw(one[0], other[0], 1, one[1], other[1])]) for one, other in pairs]
    by_run = [compare([Draw(one[0], other[0])]) for one, other in pairs]
    covered = [np.mean([each.low <= 0 <= each.high for each in found]) for found in (by_session, by_run)]
    assert covered[0] >= 0.92 and covered[1] < 0.8
    assert compare([Draw([1, 2] * 20, [1, 2] * 20, 1, ["a", "b"] * 20, ["c", "d"] * 20)]).finding == "too few runs"
