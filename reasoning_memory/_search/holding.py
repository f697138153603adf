"""Finds the runs that hold a text. An index knows only that a run has the words, so each such run is read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from uuid import UUID

from .._index.run_words import SHORTENED, count_held, token_for, word_code
from .._index.tags import call_tag
from .._model.records import ReasoningTrace
from .._runtime.threads import in_thread
from ..backend import TraceQuery
from .catalogue import Catalogue
from .filters import spellings_of
from .lookup import Matches
from .needles import Holder, Needle, Place
from .pruning import MOST_WORDS_LOOKED_UP

# Beyond the limit, at most so many runs are read in search of better ones.
_MOST_READ = 100
_READ_AT_ONCE = 20
_RAREST_WORDS = 8


class HolderSearch:
    """One search, among the runs that pass `query`. It gives the best places first, and the newest first in each."""

    def __init__(self, catalogue: Catalogue, needle: Needle, query: TraceQuery) -> None:
        self._catalogue = catalogue
        self._needle = needle
        self._query = query
        self._tools = {query.tool, query.failed_tool} - {None}
        #: Each run that has been read, and None for one that does not hold the text.
        self._read: dict[UUID, Holder | None] = {}

    async def of_term(self, limit: int) -> list[Holder]:
        """The newest runs that hold a single term. With a tool there may be more than `limit`."""
        await self._read_calls(limit)
        if len(self._holders(Place.ARGUMENTS)) >= limit:
            return self._holders()
        wanted = max(limit, _MOST_READ) if self._tools else limit
        await self._read_newest(wanted, map(token_for, self._needle.words))
        if "tokens" in self._catalogue.backend.applied_filters:
            # The index lacks some words of a very long run, so the database searches the text of those.
            await self._read_newest(wanted, [token_for(SHORTENED)], self._spellings())
        return self._holders()

    async def of_phrase(self, limit: int, matches: Matches) -> list[Holder]:
        """At least `limit` runs that hold the phrase, if so many do. The best of `matches` are tried first."""
        tokens = sorted(map(token_for, self._needle.words), key=matches.counts.of)
        if not matches.counts.of(tokens[0]):
            return []
        await self._read_calls(limit)
        codes = frozenset(map(word_code, self._needle.words))
        likely = [id for id in matches.relevance if count_held(matches.words[id], codes) == len(codes)]
        likely.sort(key=lambda id: (matches.relevance[id].score, id), reverse=True)
        if await self._read_until_enough(likely, limit):
            return self._holders()
        with_words = replace(self._query, tokens=tuple(tokens[:_RAREST_WORDS]), limit=_MOST_READ + 1)
        others = [trace.id for trace in await self._catalogue.page(with_words, with_steps=False)]
        if not await self._read_until_enough(others, limit) and (
            len(others) > _MOST_READ or any(id not in self._read for id in others)
        ):
            # Too many runs have the words. The database can search their text, but only for given spellings.
            await self._read_newest(limit, tokens[:_RAREST_WORDS], self._spellings())
        return self._holders()

    async def _read_calls(self, limit: int) -> None:
        """Reads the runs whose call to the tool has the words, however many newer runs mention them elsewhere."""
        for tool in filter(None, self._tools):
            tags = [token_for(call_tag(tool, word)) for word in self._needle.words]
            await self._read_newest(max(limit, _MOST_READ), tags, lowest=Place.RESULT)

    async def _read_newest(
        self, limit: int, tokens: Iterable[str], spellings: tuple[str, ...] = (), lowest: Place = Place.ANYWHERE
    ) -> None:
        def holds_it(trace: ReasoningTrace) -> bool:
            holder = self._holder(trace)
            return holder is not None and holder.place >= lowest

        query = replace(self._query, tokens=tuple(tokens)[:MOST_WORDS_LOOKED_UP], spellings=spellings, limit=limit)
        await self._catalogue.page(query, True, holds_it)

    async def _read_until_enough(self, ids: Sequence[UUID], limit: int) -> bool:
        """Reads runs in this order. False if too few of those that it may read hold the text in a place that leads."""
        lowest = Place.RESULT if self._tools else Place.ANYWHERE
        unread = [id for id in ids if id not in self._read][: max(0, limit + _MOST_READ - len(self._read))]
        while unread and len(self._holders(lowest)) < limit:
            traces = await self._catalogue.whole(unread[:_READ_AT_ONCE])
            await in_thread(partial(_for_each, self._holder, traces))
            del unread[:_READ_AT_ONCE]
        return len(self._holders(lowest)) >= limit

    def _holder(self, trace: ReasoningTrace) -> Holder | None:
        if trace.id not in self._read:
            self._read[trace.id] = self._needle.holder(trace, self._query)
        return self._read[trace.id]

    def _holders(self, lowest: Place = Place.ANYWHERE) -> list[Holder]:
        holders = [holder for holder in self._read.values() if holder and holder.place >= lowest]
        return sorted(holders, key=lambda held: (held.place, held.trace.started_at, held.trace.id), reverse=True)

    def _spellings(self) -> tuple[str, ...]:
        typed = self._needle.typed
        return spellings_of(typed, typed.lower(), typed.upper(), typed.capitalize())


def _for_each(job: Callable[[ReasoningTrace], object], traces: Sequence[ReasoningTrace]) -> None:
    for trace in traces:
        job(trace)
