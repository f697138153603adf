"""The order in which close runs are offered as examples: the more trusted, the closer and the newer.

Of runs that were asked nearly the same, the newest is shown. Old runs rank up to 30% lower.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from .._index.run_words import request_codes
from .closeness import Candidate
from .duplicates import ask_alike
from .standing import Standing, standing_of

# A run loses up to this share of its score for being older than the newest, and half of that at the given age.
_MOST_LOST_TO_AGE = 0.3
_HALF_LIFE_DAYS = 180
_LATER = timedelta(days=1)


def by_preference(candidates: Sequence[Candidate]) -> Iterator[Candidate]:
    """Those that may be examples, by their standing. `candidates` are best first."""
    standings = [(standing_of(run.trace), run) for run in candidates]
    for standing in Standing:
        runs = [run for its_standing, run in standings if its_standing is standing]
        yield from _newer_ways_first(_by_score_and_age(runs))


def _by_score_and_age(runs: list[Candidate]) -> list[Candidate]:
    """Age counts from the newest of the runs and not from today, so the same store always gives the same text."""
    if not runs:
        return []
    newest = max(run.trace.started_at for run in runs)

    def worth(run: Candidate) -> float:
        freshness: float = 0.5 ** ((newest - run.trace.started_at).days / _HALF_LIFE_DAYS)
        return run.score * (1 - _MOST_LOST_TO_AGE * (1 - freshness))

    return sorted(runs, key=worth, reverse=True)


def _newer_ways_first(runs: list[Candidate]) -> Iterator[Candidate]:
    """A run gives its place to the newer ones that were asked the same, or nearly the same on a later day."""
    requests = [request_codes(run.words) for run in runs]
    starts = [run.trace.started_at for run in runs]
    waiting = list(range(len(runs)))
    while waiting:
        best, *rest = waiting
        start = starts[best]
        newer = [
            at for at in rest if starts[at] > start and _supersedes(requests[at], requests[best], starts[at] - start)
        ]
        waiting = [at for at in rest if at not in newer] if newer else rest
        yield from (runs[at] for at in sorted(newer, key=lambda at: starts[at], reverse=True))
        yield runs[best]


def _supersedes(request: frozenset[int], other: frozenset[int], later_by: timedelta) -> bool:
    return ask_alike(request, other) if later_by >= _LATER else request == other
