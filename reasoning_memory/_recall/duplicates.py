"""Leaves near-duplicates out of the runs that `recall` shows."""

from collections.abc import AsyncGenerator, Hashable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple
from uuid import UUID

from .._index.facets import canonical
from .._index.run_words import request_codes
from .._model.records import ReasoningTrace, calls_of
from .._search.catalogue import Catalogue
from .call_kinds import Kind
from .closeness import Candidate
from .highlights import Deed, deeds_of
from .standing import Standing, standing_of

# Of two runs with the same calls whose requests share this much of their words, one is enough.
_NEAR_DUPLICATE = 0.8
_MOST_OUTLINES = 500


def ask_alike(one: frozenset[int], other: frozenset[int]) -> bool:
    """Whether two requests, given by the codes of their words, are nearly the same."""
    return len(one & other) >= _NEAR_DUPLICATE * len(one | other)


def _hash_of_changes(deeds: Sequence[Deed]) -> int | None:
    """The same number for runs that made the very same changes, however they were asked and whatever they looked up.

    It is None unless the arguments tell what was changed. Unlike tasks end in the same `make test` or `submit()`.
    """
    changes = [deed for deed in deeds if deed.kind is not Kind.LOOKUP]
    if any(deed.kind is not Kind.OTHER_CHANGE for deed in changes) or not any(deed.call.arguments for deed in changes):
        return None
    return hash(canonical([[deed.call.tool_name, deed.call.arguments] for deed in changes]))


class _Outline(NamedTuple):
    """What runs are compared by."""

    tools: tuple[str, ...]
    arguments_hash: int
    changes_hash: int | None
    request: frozenset[int]
    standing: Standing | None
    day: int

    def adds_nothing_to(self, shown: "_Outline") -> bool:
        """A later run that did it another way is worth seeing, even beside a run that is more trusted."""
        # The same changes again add nothing, unless they show that they still worked on a later day.
        if self.changes_hash is not None and self.changes_hash == shown.changes_hash and self.day <= shown.day:
            return True
        is_newer_way = (
            self.standing != shown.standing and self.day > shown.day and self.arguments_hash != shown.arguments_hash
        )
        return self.tools == shown.tools and ask_alike(self.request, shown.request) and not is_newer_way


class Duplicates:
    """One store's. It keeps the outlines of runs, so that a task that comes daily does not read all its runs anew."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._outlines: dict[tuple[UUID, Hashable], _Outline] = {}

    async def distinct(
        self, candidates: Iterable[Candidate], shown: list[ReasoningTrace], wanted: int
    ) -> AsyncGenerator[tuple[ReasoningTrace, list[Deed]], None]:
        """Yields the whole runs that are not like one in `shown`, each with its deeds.

        The caller adds those that it takes to `shown`.
        """
        remaining, size = iter(candidates), wanted
        outlines: dict[UUID, _Outline] = {}

        def may_be_new(outline: _Outline | None) -> bool:
            return outline is None or not any(outline.adds_nothing_to(outlines[trace.id]) for trace in shown)

        while batch := {run.trace.id: run for run in islice(remaining, size)}:
            worth_reading = [id for id, run in batch.items() if may_be_new(self._outlines.get(_key_of(run)))]
            for trace in await self._catalogue.whole(worth_reading):
                deeds = deeds_of(trace)
                outlines[trace.id] = self._note_outline(trace, deeds, batch[trace.id])
                if may_be_new(outlines[trace.id]):
                    yield trace, deeds
            size *= 2

    def _note_outline(self, trace: ReasoningTrace, deeds: Sequence[Deed], run: Candidate) -> _Outline:
        calls = calls_of(trace)
        outline = _Outline(
            tuple(call.tool_name for call in calls),
            hash(canonical([call.arguments for call in calls])),
            _hash_of_changes(deeds),
            request_codes(run.words),
            standing_of(trace),
            trace.started_at.toordinal(),
        )
        self._outlines[_key_of(run)] = outline
        if len(self._outlines) > _MOST_OUTLINES:
            del self._outlines[next(iter(self._outlines))]
        return outline


def _key_of(run: Candidate) -> tuple[UUID, Hashable]:
    """It changes when the run does."""
    return run.trace.id, (run.trace.started_at, run.trace.completed_at, run.trace.graded_at, hash(run.words.packed))
