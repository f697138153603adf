"""One text's search of an index: it gathers the runs that may match, and scores them."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from uuid import UUID

from .._index.run_words import RunWords
from .._runtime.tasks import together
from ..backend import Closeness, RunIndex, TraceQuery, Vector, VectorQuery
from .catalogue import Catalogue
from .filters import passes
from .pruning import FEWEST_PLACES, Bar, cheap_tokens, held_tokens, tokens_that_matter
from .ranking import Ranking, Relevance, WordCounts, average_lengths

# Words and meaning each offer this many runs, and then all of those are scored by both.
_MIN_CANDIDATES = 50
_CANDIDATES_PER_HIT = 3
# Below this, a run that shares no word with the query is taken as unrelated.
_LOWEST_COSINE = 0.25
_MOST_ROWS_BY_MEANING = 2000
# Lucene refuses a query of more than 1,024.
_MOST_TOKENS = 1000

#: Takes a query, how many runs are wanted and how many are needed.
_Search = Callable[[TraceQuery, int, int], Awaitable[set[UUID]]]


class Matches(NamedTuple):
    """The runs that match at all, their own words, and how common the query's tokens are."""

    relevance: dict[UUID, Relevance]
    words: Mapping[UUID, RunWords]
    counts: WordCounts


class Lookup:
    """One text's search of one index, and the runs that it has read so far."""

    def __init__(
        self, catalogue: Catalogue, index: RunIndex, ranking: Ranking, vector: Vector | None, counts: WordCounts
    ) -> None:
        self._catalogue, self._index, self._ranking, self._vector = catalogue, index, ranking, vector
        self._counts = counts
        self._gains = ranking.weigh(counts, vector is not None)
        self._words: dict[UUID, RunWords] = {}
        self._closest: dict[UUID, Closeness] = {}

    async def of(self, ids: Collection[UUID]) -> Matches:
        """Scores just these runs."""
        await self._read_words(ids)
        await self._read_closeness(ids)
        return Matches(self._scored(self._words, average_lengths(self._words.values())), self._words, self._counts)

    async def in_full(self, queries: Sequence[TraceQuery], needed: int) -> Matches:
        """Scores the best runs by meaning, and the best by all of the words."""
        ids: set[UUID] = set()
        for query in queries:
            ids |= await self._nearest(query, needed)
            ids |= await self._by_all_words(query, needed)
        return await self.of(ids)

    async def pruned(self, queries: Sequence[TraceQuery], needed: int) -> Matches:
        """A first look shows how good the results are. Only words that can still change them are then looked up.

        What does not depend on another answer is asked at once, so that a server can use several processors for it.
        """
        firsts = await together(*(self._first_look(query, needed) for query in queries))
        found = set().union(*firsts)
        if len(found) < FEWEST_PLACES:  # Too few to set a bar, or to tell what length is usual.
            return await self.of(found.union(*[await self._by_all_words(query, needed) for query in queries]))
        await together(self._read_words(found), self._read_closeness(found))
        # From the first look alone, so that no score depends on which words are looked up.
        lengths = average_lengths(self._words.values())
        relevance = self._scored(found, lengths)

        async def second_look(query: TraceQuery, first: set[UUID]) -> tuple[Bar, set[UUID]]:
            places = needed if query.has_lesson else max(needed, FEWEST_PLACES)
            bar = Bar.set_by([relevance[id] for id in first if id in relevance], self._ranking, max(places, 1))
            return bar, await self._by_words(bar.is_reached_by, query, needed) - found

        offers = await together(*map(second_look, queries, firsts))
        await self._read_words({id for _, ids in offers for id in ids})
        likely = {
            id
            for bar, ids in offers
            for id in ids & self._words.keys()
            if bar.is_reached_by(self._ranking.by_words(self._words[id], lengths))
        }
        await self._read_closeness(likely)
        return Matches(relevance | self._scored(likely, lengths), self._words, self._counts)

    def _scored(self, ids: Iterable[UUID], lengths: tuple[float, float]) -> dict[UUID, Relevance]:
        """Those that have a word of the text, or are near it in meaning."""
        relevance = {}
        for id in ids:
            if (words := self._words.get(id)) is None:  # It has just been deleted.
                continue
            by_words, closest = self._ranking.by_words(words, lengths), self._closest.get(id)
            cosine, step_number = (closest.cosine, closest.step_number) if closest else (None, None)
            if by_words or (cosine or 0) >= _LOWEST_COSINE:
                relevance[id] = Relevance(self._ranking.score(by_words, cosine), by_words, cosine, step_number)
        return relevance

    async def _read_words(self, ids: Collection[UUID]) -> None:
        if ids:
            self._words |= await self._index.words_of(list(ids))

    async def _read_closeness(self, ids: Collection[UUID]) -> None:
        if ids and self._vector is not None:
            self._closest |= _closest(await self._index.closeness(self._vector, list(ids)))

    async def _first_look(self, query: TraceQuery, needed: int) -> set[UUID]:
        return await self._nearest(query, needed) or await self._holding(
            cheap_tokens(self._gains, self._counts), query, needed
        )

    async def _nearest(self, query: TraceQuery, needed: int) -> set[UUID]:
        if self._vector is None:
            return set()
        return await self._passing(partial(_by_meaning, self._index, self._vector), query, needed)

    async def _by_all_words(self, query: TraceQuery, needed: int) -> set[UUID]:
        return await self._by_words(lambda gain: True, query, needed, self._ranking.other_forms())

    async def _by_words(
        self, could_win: Callable[[float], bool], query: TraceQuery, needed: int, more_tokens: Sequence[str] = ()
    ) -> set[UUID]:
        """The best by the words that matter. If any run could win and those lead to too few, by every word and form."""
        tokens = [*tokens_that_matter(self._gains, self._counts, could_win), *more_tokens]
        found = await self._holding(tokens, query, needed)
        if len(found) < needed and could_win(0):
            every = held_tokens(self._gains, self._counts) + self._ranking.other_forms()
            if set(every) != set(tokens):
                found |= await self._holding(every[:_MOST_TOKENS], query, needed)
        return found

    async def _holding(self, tokens: Sequence[str], query: TraceQuery, needed: int) -> set[UUID]:
        return await self._passing(partial(_by_words, self._index, tokens), query, needed) if tokens else set()

    async def _passing(self, search: _Search, query: TraceQuery, needed: int) -> set[UUID]:
        """What the search offers. An older index knows fewer filters, so it is asked for more until enough pass."""
        wanted = max(_MIN_CANDIDATES, _CANDIDATES_PER_HIT * needed)
        indexed = self._catalogue.as_indexed(query)
        if indexed == query:
            return await search(query, wanted, needed)
        seen: set[UUID] = set()
        passing: set[UUID] = set()
        while len(passing) < needed and (new := await search(indexed, wanted, wanted) - seen):
            with_steps = bool(query.message_id or query.tool or query.failed_tool)
            traces = await self._catalogue.backend.get_traces(list(new), with_steps)
            passing |= {trace.id for trace in traces if passes(trace, query)}
            seen |= new
            wanted *= 4
        return passing


def _closest(rows: Sequence[Closeness]) -> dict[UUID, Closeness]:
    """Picks each run's closest vector. Among equally close ones, the earliest step wins."""
    return {row.trace_id: row for row in sorted(rows, key=lambda row: (row.cosine, -(row.step_number or 0)))}


async def _by_words(index: RunIndex, tokens: Sequence[str], query: TraceQuery, wanted: int, needed: int) -> set[UUID]:
    return set(await index.best_by_words(tokens, query, wanted))


async def _by_meaning(index: RunIndex, vector: Vector, query: TraceQuery, wanted: int, needed: int) -> set[UUID]:
    nearest = VectorQuery(vector=vector, limit=wanted, threshold=(1 + _LOWEST_COSINE) / 2)
    while True:
        owners = await index.nearest_runs(nearest, query)
        # A few long runs can own all of the nearest steps.
        if len(set(owners)) >= needed or len(owners) < nearest.limit or nearest.limit >= _MOST_ROWS_BY_MEANING:
            return set(owners)
        nearest = replace(nearest, limit=4 * nearest.limit)
