"""Scores runs against a text, by their words and by their meaning. `find` and `recall` both stand on this."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from uuid import UUID

from .._index.run_words import RunWords, token_of, word_code
from .._index.words import count_words
from ..backend import Closeness, RunIndex, TraceQuery, Vector, VectorQuery
from .catalogue import Catalogue
from .filters import passes
from .ranking import word_scores, word_weights
from .similar import SimilaritySearch

# Words and meaning each offer this many runs, and then all of those are scored by both.
_MIN_CANDIDATES = 50
_CANDIDATES_PER_HIT = 3
# Only a query's first words count, and only the rarest of those are looked up: common ones cost most and tell least.
_MOST_WORDS = 300
MOST_WORDS_LOOKED_UP = 60
_MOST_MATCHES_LOOKED_UP = 20_000
# Below this, a run that shares no word with the query is taken as unrelated.
_LOWEST_COSINE = 0.25
_MOST_ROWS_BY_MEANING = 2000

#: Takes a query, how many runs are wanted and how many are needed.
_Search = Callable[[TraceQuery, int, int], Awaitable[set[UUID]]]


class Relevance(NamedTuple):
    """How well one run matches. `cosine` and `step_number` are those of its closest vector, if it has any."""

    by_words: float
    cosine: float | None = None
    step_number: int | None = None

    @property
    def score(self) -> float:
        """The mean of the word score and the cosine, or the word score alone for a run with no vector."""
        return round(self.by_words if self.cosine is None else (self.by_words + max(self.cosine, 0)) / 2, 6)


class Matches(NamedTuple):
    """The runs that match at all, each word's share of the query, and the runs' own words."""

    relevance: dict[UUID, Relevance]
    weights: dict[str, float]
    words: Mapping[UUID, RunWords]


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
        """Scores the likely runs among those that pass each of the queries; at least `needed`, if so many match.

        `wait` is that of `Store.find`. If `only` has ids, just those runs are scored, and none is searched for.
        """
        word_by_token = words_by_token(text)
        if not word_by_token:
            return Matches({}, {}, {})
        tokens = list(word_by_token)
        index = await self._catalogue.index_for(*map(self._catalogue.as_indexed, queries))
        # After the index, which may have added passages that wait for a vector.
        vector = await self.vector_of(text, wait)

        runs, runs_with = await index.count_runs(tokens)
        if not runs:
            return Matches({}, {}, {})
        wanted = max(_MIN_CANDIDATES, _CANDIDATES_PER_HIT * needed)
        candidates = set(only)
        for query in () if only else queries:
            candidates |= await self._passing(partial(_by_words, index, runs_with), query, wanted, needed)
            if vector is not None:
                candidates |= await self._passing(partial(_by_meaning, index, vector), query, wanted, needed)
        closest = {} if vector is None else _closest(await index.closeness(vector, list(candidates)))

        weights = word_weights(tokens, runs, runs_with)
        relevance = {}
        words = await index.words_of(list(candidates))
        for id, by_words in word_scores(weights, words).items():
            found = (
                Relevance(by_words, closest[id].cosine, closest[id].step_number)
                if id in closest
                else Relevance(by_words)
            )
            if by_words or (found.cosine or 0) >= _LOWEST_COSINE:
                relevance[id] = found
        return Matches(relevance, {word_by_token[token]: weight for token, weight in weights.items()}, words)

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


def words_by_token(text: str) -> dict[str, str]:
    """A query's words, by the token that an index holds for each."""
    return {token_of(word_code(word)): word for word in list(count_words(text))[:_MOST_WORDS]}


def _closest(rows: Sequence[Closeness]) -> dict[UUID, Closeness]:
    """Picks each run's closest vector. Among equally close ones, the earliest step wins."""
    return {row.trace_id: row for row in sorted(rows, key=lambda row: (row.cosine, -(row.step_number or 0)))}


async def _by_words(
    index: RunIndex, runs_with: Mapping[str, int], query: TraceQuery, wanted: int, needed: int
) -> set[UUID]:
    held = sorted((token for token, count in runs_with.items() if count), key=lambda token: (runs_with[token], token))
    rare: list[str] = []
    matches = 0
    for token in held[:MOST_WORDS_LOOKED_UP]:
        if rare and matches + runs_with[token] > _MOST_MATCHES_LOOKED_UP:
            break
        rare.append(token)
        matches += runs_with[token]
    found = set(await index.best_by_words(rare, query, wanted)) if rare else set()
    if len(found) < needed and len(rare) < len(held):
        found.update(await index.best_by_words(held, query, wanted))
    return found


async def _by_meaning(index: RunIndex, vector: Vector, query: TraceQuery, wanted: int, needed: int) -> set[UUID]:
    nearest = VectorQuery(vector=vector, limit=wanted, threshold=(1 + _LOWEST_COSINE) / 2)
    while True:
        owners = await index.nearest_runs(nearest, query)
        # A few long runs can own all of the nearest steps.
        if len(set(owners)) >= needed or len(owners) < nearest.limit or nearest.limit >= _MOST_ROWS_BY_MEANING:
            return set(owners)
        nearest = replace(nearest, limit=4 * nearest.limit)
