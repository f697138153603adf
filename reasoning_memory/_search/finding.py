"""`find`: the runs that match a query, by their words and by their meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from uuid import UUID

from .._index.literals import Literal, is_spelled_as_code, literal_of
from .._index.run_words import SHORTENED, token_of, word_code
from .._model.records import Hit, ReasoningTrace
from .._runtime.threads import in_thread
from ..backend import TraceQuery
from .catalogue import Catalogue
from .excerpts import Match, best_match, literal_match
from .filters import spellings_of
from .matching import MOST_WORDS_LOOKED_UP, Matcher, Matches, words_by_token


class Finder:
    """Carries out `Store.find`: an exact search for an identifier, and a ranking for any other query."""

    def __init__(self, catalogue: Catalogue, matcher: Matcher) -> None:
        self._catalogue = catalogue
        self._matcher = matcher

    async def find(self, text: str, limit: int, query: TraceQuery, wait: bool) -> list[Hit]:
        """The best runs that pass the query's filters. Their traces have their steps."""
        if not words_by_token(text) or not limit:
            return []
        if literal := literal_of(text):
            tokens = tuple(words_by_token(literal.term))[:MOST_WORDS_LOOKED_UP]
            holders = await self._runs_holding(literal, replace(query, tokens=tokens, limit=limit))
            as_code = sum(is_spelled_as_code(match.spelling) for _, match in holders)
            ordinary_word = literal.is_word and as_code < len(holders) / 2
            if literal.is_identifier or (holders and not ordinary_word):
                return [_hit(trace, 1, match) for trace, match in holders]
        matches = await self._matcher.match(text, [query], limit, wait)
        best = await self._best_traces({id: relevance.score for id, relevance in matches.relevance.items()}, limit)
        return await in_thread(partial(_with_excerpts, best, matches))

    async def _runs_holding(self, literal: Literal, query: TraceQuery) -> list[tuple[ReasoningTrace, Match]]:
        """The newest runs that hold the literal, each with the place where it does."""
        matches: dict[UUID, Match] = {}

        def holds_it(trace: ReasoningTrace) -> bool:
            if match := literal_match(trace, literal.folded):
                matches[trace.id] = match
            return match is not None

        found = await self._catalogue.page(query, True, holds_it)
        if "tokens" in self._catalogue.backend.applied_filters:
            # The index lacks some words of a very long run, so the database searches the text of those.
            spellings = spellings_of(literal.term, literal.term.lower(), literal.term.upper())
            shortened = replace(query, tokens=(token_of(word_code(SHORTENED)),), spellings=spellings)
            found += await self._catalogue.page(
                shortened, True, lambda trace: trace.id not in matches and holds_it(trace)
            )
            found.sort(key=lambda trace: (trace.started_at, trace.id), reverse=True)
        return [(trace, matches[trace.id]) for trace in found[: query.limit]]

    async def _best_traces(self, scores: Mapping[UUID, float], limit: int) -> list[ReasoningTrace]:
        """Reads the `limit` best runs whole. Among equal scores, the newer run comes first."""
        backend = self._catalogue.backend
        lowest = min(sorted(scores.values(), reverse=True)[:limit], default=0)
        ids = [id for id, score in scores.items() if score >= lowest]

        def in_order(traces: list[ReasoningTrace]) -> list[ReasoningTrace]:
            return sorted(traces, key=lambda trace: (scores[trace.id], trace.started_at, trace.id), reverse=True)

        if len(ids) > limit:
            ids = [trace.id for trace in in_order(await backend.get_traces(ids, with_steps=False))[:limit]]
        return in_order(await backend.get_traces(ids, with_steps=True))


def _with_excerpts(traces: Sequence[ReasoningTrace], matches: Matches) -> list[Hit]:
    hits = []
    for trace in traces:
        relevance = matches.relevance[trace.id]
        match = best_match(trace, matches.weights, relevance.cosine or 0, relevance.step_number)
        hits.append(_hit(trace, relevance.score, match))
    return hits


def _hit(trace: ReasoningTrace, score: float, match: Match) -> Hit:
    return Hit(trace=trace, score=min(score, 1), step_number=match.step_number, excerpt=match.excerpt)
