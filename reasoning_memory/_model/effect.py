"""What `Store.effect` gives, and the metadata keys by which a run takes part in the comparison."""

from dataclasses import dataclass

from .records import ReasoningTrace

#: The metadata key that says whether a run was shown recall, and its two values.
ARM_KEY, SHOWN, WITHHELD = "recall", "shown", "withheld"
#: The metadata key for the chance that recall would be withheld. Only a run that took part in a draw has it.
HOLDOUT_KEY = "holdout"
#: The metadata key that names the draw, where several runs share one, as a coding session's turns do.
DRAW_KEY = "holdout_draw"
#: With fewer runs than this in a group, an interval cannot be trusted. Runs that share a draw count as one.
FEWEST_RUNS = 10


def holdout_of(trace: ReasoningTrace) -> float | None:
    """The chance that recall would be withheld from the run. None if chance did not choose its group."""
    share = trace.metadata.get(HOLDOUT_KEY)
    return share if isinstance(share, float) and 0 < share < 1 else None


@dataclass(frozen=True)
class Group:
    """How many ended runs a group has, and how many of them have no verdict."""

    runs: int
    ungraded: int


@dataclass(frozen=True)
class Comparison:
    """One measure's mean per run in each group, and their `difference`, which is shown minus withheld.

    `low` and `high` bound its 95% interval, and are None if a group has too few runs. With no runs to compare, the
    means and the difference are None too.
    """

    shown_runs: int
    withheld_runs: int
    shown: float | None = None
    withheld: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def finding(self) -> str:
        """How the measure is with recall: "higher", "lower", "cannot tell" or "too few runs"."""
        if self.low is None or self.high is None:
            return "too few runs"
        if self.low > 0:
            return "higher"
        return "lower" if self.high < 0 else "cannot tell"


@dataclass(frozen=True)
class Effect:
    """What recall did: the runs that were shown it, compared with those from which a draw withheld it."""

    #: Each group has `runs`, the number of its ended runs, and `ungraded`, the number of those with no verdict.
    shown: Group
    withheld: Group
    #: The comparison on each measure: "success", "calls", "failed_calls" and "tokens".
    measures: dict[str, Comparison]
    #: Runs left out because their holdout was 0 or 1, so that chance did not choose their group.
    not_drawn: int
    #: Runs left out because they have not ended.
    unfinished: int
    #: Runs left out because, at their holdout, one of the two groups has fewer than two runs.
    unmatched: int
    #: For a lesson: the runs that got it only beside an error. Recall may change which runs meet that error, so the
    #: intervals are widened by as much as that could explain, and the plain differences may mislead.
    beside_errors: int = 0
