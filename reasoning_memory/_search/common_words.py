"""Counts the runs that hold a query's words. An index may visit each run to do so, so common words are remembered."""

import time
from collections.abc import Sequence

from ..backend import RunIndex
from .ranking import WordCounts

# A few runs more or less hardly change the weight of a word that so many hold.
_COMMON = 500
_SIZE_CHANGE_THAT_COUNTS = 0.02
# A store that drops as many runs as it gains changes without growing.
_SECONDS_KEPT = 600


class CommonWords:
    """One store's. It keeps the counts of common words for as long as the store stays much the same."""

    def __init__(self) -> None:
        self._runs_with: dict[str, int] = {}
        self._runs = 0
        self._since = time.monotonic()

    async def count(self, index: RunIndex, tokens: Sequence[str]) -> WordCounts:
        """Asks the index once, or twice if what was remembered turns out to be stale."""
        known = {token: self._runs_with[token] for token in tokens if token in self._runs_with}
        runs, counted = await index.count_runs([token for token in tokens if token not in known])
        has_changed = abs(runs - self._runs) > _SIZE_CHANGE_THAT_COUNTS * runs
        if has_changed or time.monotonic() - self._since > _SECONDS_KEPT:
            self._runs_with, self._runs, self._since = {}, runs, time.monotonic()
            if known:
                counted, known = counted | (await index.count_runs(list(known)))[1], {}
        self._runs_with |= {token: count for token, count in counted.items() if count >= _COMMON}
        return WordCounts(runs, known | counted)
