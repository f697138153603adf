"""Gathers the runs that may match a text, and scores them. `find` and `recall` both stand on this."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from uuid import UUID

from .._index.run_words import RunWords
from ..backend import Closeness, RunIndex, TraceQuery, Vector, VectorQuery
from .catalogue import Catalogue
from .filters import passes
from .pruning import cheap_tokens, held_tokens, tokens_that_matter
from .ranking import Ranking, TaskRanking, WordCounts, average_lengths
from .similar import SimilaritySearch

# Words and meaning each offer this many runs, and then all of those are scored by both.
_MIN_CANDIDATES = 50
_CANDIDATES_PER_HIT = 3
# Below this, a run that shares no word with the query is taken as unrelated.
_LOWEST_COSINE = 0.25
_MOST_ROWS_BY_MEANING = 2000
# A run's length is set against that of so many of the nearest, which do not depend on the words that are looked up.
_PEERS = 50

#: Takes a query, how many runs are wanted and how many are needed.
_Search = Callable[[TraceQuery, int, int], Awaitable[set[UUID]]]


class Relevance(NamedTuple):
    """How well one run matches. `cosine` and `step_number` are those of its closest vector, if it has any."""

    score: float
    by_words: float = 0
    cosine: float | None = None
    step_number: int | None = None


class Matches(NamedTuple):
    """The runs that match at all, their own words, and how common the query's tokens are."""

    relevance: dict[UUID, Relevance]
    words: Mapping[UUID, RunWords]
    counts: WordCounts


class _Candidates:
    """The runs that one lookup has read so far."""

    def __init__(self, index: RunIndex, ranking: Ranking, vector: Vector | None) -> None:
        self._index, self._ranking, self._vector = index, ranking, vector
        self.words: dict[UUID, RunWords] = {}
        self._closest: dict[UUID, Closeness] = {}

    async def add(self, ids: Collection[UUID]) -> None:
        if new := [id for id in ids if id not in self.words]:
            self.words |= await self._index.words_of(new)
            if self._vector is not None:
                self._closest |= _closest(await self._index.closeness(self._vector, new))

    def scored(self) -> dict[UUID, Relevance]:
        """Those that have a word of the text, or are near it in meaning."""
        peers = sorted(self.words.keys() & self._closest, key=lambda id: (self._closest[id].cosine, id))[-_PEERS:]
        lengths = average_lengths(self.words[id] for id in peers or self.words)
        relevance = {}
        for id, words in self.words.items():
            by_words, closest = self._ranking.by_words(words, lengths), self._closest.get(id)
            cosine, step_number = (closest.cosine, closest.step_number) if closest else (None, None)
            if by_words or (cosine or 0) >= _LOWEST_COSINE:
                relevance[id] = Relevance(self._ranking.score(by_words, cosine), by_words, cosine, step_number)
        return relevance


class Matcher:
    """Gathers candidate runs from the index, and scores each against a text."""

    def __init__(self, catalogue: Catalogue, similarity: SimilaritySearch) -> None:
        self._catalogue = catalogue
        self._similarity = similarity
        self._remembered: dict[str, Vector | None] | None = None

    def remembering(self) -> "Matcher":
        """A copy for one lookup, which embeds each text only once."""
        twin = copy(self)
        twin._remembered = {}
        return twin

    async def match(
        self, text: str, queries: Sequence[TraceQuery], needed: int, wait: bool, only: Collection[UUID] = ()
    ) -> Matches:
        """`rank`, for a text that is itself a task."""
        return await self.rank(TaskRanking(text), queries, needed, wait, only)

    async def rank(
        self, ranking: Ranking, queries: Sequence[TraceQuery], needed: int, wait: bool, only: Collection[UUID] = ()
    ) -> Matches:
        """Scores the likely runs among those that pass each of the queries; at least `needed`, if so many match.

        `wait` is that of `Store.find`. If `only` has ids, just those runs are scored, and none is searched for.
        """
        nothing = Matches({}, {}, WordCounts(0, {}))
        if not ranking.tokens:
            return nothing
        index = await self._catalogue.index_for(*map(self._catalogue.as_indexed, queries))
        # After the index, which may have added passages that wait for a vector.
        vector = await self.vector_of(ranking.gist, wait)
        counts = WordCounts(*await index.count_runs(ranking.tokens))
        if not counts.runs:
            return nothing
        gains = ranking.weigh(counts)
        candidates = _Candidates(index, ranking, vector)
        if only:
            await candidates.add(only)
            return Matches(candidates.scored(), candidates.words, counts)

        async def offered(search: _Search, query: TraceQuery) -> set[UUID]:
            return await self._passing(search, query, max(_MIN_CANDIDATES, _CANDIDATES_PER_HIT * needed), needed)

        async def holding(tokens: Sequence[str], query: TraceQuery) -> set[UUID]:
            return await offered(partial(_by_words, index, tokens), query) if tokens else set()

        # A first look shows how good the results are, and that says which words can still change them.
        looked_up = cheap_tokens(gains, counts) if vector is None else []
        first = [
            await (holding(looked_up, query) if vector is None else offered(partial(_by_meaning, index, vector), query))
            for query in queries
        ]
        await candidates.add(set().union(*first))
        so_far = candidates.scored()
        more: set[UUID] = set()
        for query, found in zip(queries, first, strict=True):
            best = [so_far[id] for id in found if id in so_far]
            tokens = tokens_that_matter(gains, counts, partial(_could_win, ranking, best, needed))
            by_words = found if tokens == looked_up else await holding(tokens, query)
            if (
                len(by_words | found) < needed
                and (every := held_tokens(gains, counts) + ranking.last_resorts()) != tokens
            ):
                by_words = by_words | await holding(every, query)
            more |= by_words
        await candidates.add(more)
        return Matches(candidates.scored(), candidates.words, counts)

    async def _passing(self, search: _Search, query: TraceQuery, wanted: int, needed: int) -> set[UUID]:
        """What the search offers. An older index knows fewer filters, so it is asked for more until enough pass."""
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

    async def vector_of(self, text: str, wait: bool) -> Vector | None:
        """The text's vector, or None if it has to be matched by its words alone."""
        vectors = self._similarity.vectors
        if vectors.embedder is None:
            return None
        known = {} if self._remembered is None else self._remembered
        if text not in known:
            known[text] = await vectors.for_matching(self._similarity.clean(text, "The query"), wait)
        return known[text]


def _could_win(ranking: Ranking, found: Sequence[Relevance], needed: int, by_words: float) -> bool:
    """Whether a run that has not been found, and has this word score, could be among the `needed` best."""
    if len(found) < needed or not found:
        return True
    to_beat = sorted(run.score for run in found)[-needed]
    # It is no nearer than the farthest run that was found, or else it has no vector.
    cosine = min((run.cosine for run in found if run.cosine is not None), default=None)
    return max(ranking.score(by_words, cosine), ranking.score(by_words, None)) >= to_beat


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
