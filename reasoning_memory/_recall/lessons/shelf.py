"""Finds the lessons that fit a task among those that one reader may be shown."""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from functools import cached_property

from ...backend import Vector
from .entry import Entry
from .terms import overlap

# The cosines with a lesson's text and with its `when` that are enough alone. The second is higher because any two
# requests to one agent are somewhat alike, as "book a flight" and "cancel my flight" are.
_CLOSE_TO_TEXT, _CLOSE_TO_WHEN = 0.5, 0.55
# A rule is seldom as close to a request as another request is. So with no `when`, this is enough with one shared term.
_CLOSE_WITH_A_TERM = 0.4
# The cosine that is enough if the words fit too.
_RELATED_IN_MEANING = 0.3
# One shared word is chance. Beyond that: how far the terms must overlap, or the share of a `when` that the task says.
_FEWEST_SHARED_TERMS = 2
_CLOSE_IN_WORDS = 0.35
_MOST_OF_WHEN = 0.6
_MOST_CANDIDATES = 200
# Only among this many of the nearest are words read to settle a doubt.
_MOST_DOUBTFUL = 20


class Shelf:
    """Lessons that are not retired. It is thrown away when any lesson changes, so its indexes never go stale."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.pinned = [entry for entry in entries if entry.is_pinned]
        self.unpinned = [entry for entry in entries if not entry.is_pinned]
        self.by_tool: dict[str | None, list[Entry]] = defaultdict(list)
        for entry in entries:
            self.by_tool[entry.lesson.tool].append(entry)
        #: Those of `unpinned` that were last seen without vectors. They are matched by words.
        self.unembedded = self.unpinned
        self._matrix: Vector | None = None
        #: For each row of the matrix: its lesson, and the cosine with it that is enough.
        self._rows: list[tuple[Entry, float]] = []

    def scores(self, terms: Set[str], vector: Vector | None) -> dict[Entry, float]:
        """The unpinned lessons that fit a task with these terms and this vector, each with a score up to 1."""
        scores: dict[Entry, float] = {}
        for place, (entry, enough, cosine) in enumerate([] if vector is None else self._nearest(vector)):
            if cosine >= enough or (place < _MOST_DOUBTFUL and _do_words_settle_it(entry, terms, cosine)):
                scores.setdefault(entry, cosine)
        if vector is None or self.unembedded:
            shared: Counter[Entry] = Counter()
            for term in terms:
                shared.update(self._by_term.get(term, ()))
            for entry, _ in shared.most_common(_MOST_CANDIDATES):
                if (vector is None or entry.vectors is None) and (score := _fit_in_words(entry, terms)):
                    scores[entry] = score
        return scores

    @cached_property
    def _by_term(self) -> dict[str, list[Entry]]:
        index = defaultdict(list)
        for entry in self.unpinned:
            for term in entry.text_terms | entry.when_terms:
                index[term].append(entry)
        return index

    def _nearest(self, vector: Vector) -> list[tuple[Entry, float, float]]:
        """The related rows with their cosines, closest first. A lesson has two if it has a `when`."""
        import numpy as np  # Matching by words never loads it.

        if any(entry.vectors is not None for entry in self.unembedded):
            embedded = [(entry, entry.vectors) for entry in self.unpinned if entry.vectors is not None]
            self._matrix = np.concatenate([vectors for _, vectors in embedded])
            limits = (_CLOSE_TO_TEXT, _CLOSE_TO_WHEN)
            self._rows = [(entry, enough) for entry, _ in embedded for enough in limits[: len(entry.texts)]]
            self.unembedded = [entry for entry in self.unpinned if entry.vectors is None]
        if self._matrix is None:
            return []
        cosines = np.einsum("ij,j->i", self._matrix, vector)  # Unlike `@`, it wakes no threads.
        related = np.flatnonzero(cosines >= _RELATED_IN_MEANING)
        rows = related[np.argsort(-cosines[related], kind="stable")[:_MOST_CANDIDATES]]
        return [(*self._rows[row], cosine) for row, cosine in zip(rows.tolist(), cosines[rows].tolist(), strict=True)]


def _do_words_settle_it(entry: Entry, task: Set[str], cosine: float) -> bool:
    """Whether a lesson fits although its cosine is not enough alone."""
    if cosine >= _CLOSE_WITH_A_TERM and not entry.lesson.when and entry.text_terms & task:
        return True
    return _fit_in_words(entry, task) > 0


def _fit_in_words(entry: Entry, task: Set[str]) -> float:
    """How far the task's terms overlap with the lesson's, or 0 if that is not enough."""
    best = 0.0
    for terms in (entry.text_terms, entry.when_terms):
        shared = len(terms & task)
        if shared and shared >= min(_FEWEST_SHARED_TERMS, len(task), len(terms)):
            score = overlap(terms, task)
            if score >= _CLOSE_IN_WORDS or shared >= _MOST_OF_WHEN * len(terms):
                best = max(best, score)
    return best
