"""Leaves near-duplicates out of the runs that `recall` shows."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple
from uuid import UUID

from .._index.run_text import requests_of
from .._index.run_words import word_code
from .._index.words import count_words
from .._model.records import ReasoningTrace, calls_of
from .._search.catalogue import Catalogue

# Of two runs with the same calls whose requests share this much of their words, one is enough.
_NEAR_DUPLICATE = 0.8
_MOST_OUTLINES = 500


class _Outline(NamedTuple):
    """What runs are compared by: the tools that were called, and the codes of the words that the user said."""

    tools: tuple[str, ...]
    words: frozenset[int]

    def is_like(self, other: "_Outline") -> bool:
        shared = len(self.words & other.words)
        return self.tools == other.tools and shared >= _NEAR_DUPLICATE * len(self.words | other.words)


class Duplicates:
    """One store's. It keeps the outlines of runs, so that a task that comes daily does not read all its runs anew."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._outlines: dict[tuple[UUID, Hashable], _Outline] = {}

    async def first_distinct(self, versions: Mapping[UUID, Hashable], wanted: int) -> list[ReasoningTrace]:
        """The first runs that are not like one before them. A run's version changes when the run does."""
        ids = list(versions)
        chosen: list[ReasoningTrace] = []
        outlines: list[_Outline] = []
        start = 0
        while len(chosen) < wanted and start < len(ids):
            end = 2 * start + wanted
            worth_reading = [id for id in ids[start:end] if _is_new(self._outlines.get((id, versions[id])), outlines)]
            for trace in await self._catalogue.whole(worth_reading):
                outline = self._note_outline(trace, versions[trace.id])
                if _is_new(outline, outlines):
                    chosen.append(trace)
                    outlines.append(outline)
            start = end
        return chosen[:wanted]

    def _note_outline(self, trace: ReasoningTrace, version: Hashable) -> _Outline:
        words = frozenset(map(word_code, count_words("\n".join(requests_of(trace)))))
        outline = _Outline(tuple(call.tool_name for call in calls_of(trace)), words)
        self._outlines[trace.id, version] = outline
        if len(self._outlines) > _MOST_OUTLINES:
            del self._outlines[next(iter(self._outlines))]
        return outline


def _is_new(outline: _Outline | None, chosen: list[_Outline]) -> bool:
    """A run whose outline is not known may be."""
    return outline is None or not any(outline.is_like(other) for other in chosen)
