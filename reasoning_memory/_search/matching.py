"""Matches a text against a store's runs, by words and by meaning. `find` and `recall` both stand on this."""

from collections.abc import Collection, Sequence
from copy import copy
from uuid import UUID

from ..backend import TraceQuery, Vector
from .catalogue import Catalogue
from .common_words import CommonWords
from .lookup import Lookup, Matches
from .ranking import Ranking, TaskRanking, WordCounts
from .scanning_index import ScanningIndex
from .similar import SimilaritySearch

# Among so few runs, looking up every word is as quick as working out which to skip.
_SMALL_STORE = 1000


class Matcher:
    """Gathers candidate runs from the index, and scores each against a text."""

    def __init__(self, catalogue: Catalogue, similarity: SimilaritySearch) -> None:
        self._catalogue = catalogue
        self._similarity = similarity
        self._common_words = CommonWords()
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
        if isinstance(index, ScanningIndex):  # It reads every run anyway, and offers them all.
            counts, is_large = WordCounts(*await index.count_runs(ranking.tokens)), False
        else:
            counts = await self._common_words.count(index, ranking.tokens)
            is_large = counts.runs > _SMALL_STORE
        if not counts.runs:
            return nothing
        lookup = Lookup(self._catalogue, index, ranking, vector, counts)
        if only:
            return await lookup.of(only)
        return await (lookup.pruned if is_large else lookup.in_full)(queries, needed)

    async def vector_of(self, text: str, wait: bool) -> Vector | None:
        """The text's vector, or None if it has to be matched by its words alone."""
        vectors = self._similarity.vectors
        if vectors.embedder is None:
            return None
        known = {} if self._remembered is None else self._remembered
        if text not in known:
            known[text] = await vectors.for_matching(self._similarity.clean(text, "The query"), wait)
        return known[text]
