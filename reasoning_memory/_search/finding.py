"""`find`: the runs that match a query, by their words and by their meaning."""

from collections.abc import Mapping, Sequence
from uuid import UUID

from .._index.literals import Literal, is_spelled_as_code, literal_of
from .._model.records import Hit, ReasoningTrace
from .._runtime.threads import in_thread
from ..backend import TraceQuery
from .catalogue import Catalogue
from .excerpts import Match, best_match, match_in_task
from .holding import HolderSearch
from .lookup import Matches
from .matching import Matcher
from .needles import Holder, Needle, Place
from .subject_ranking import HIGHEST_RANKED, SubjectRanking


class Finder:
    """Carries out `Store.find`: an exact search for an identifier, and a ranking for any other query."""

    def __init__(self, catalogue: Catalogue, matcher: Matcher) -> None:
        self._catalogue = catalogue
        self._matcher = matcher

    async def find(self, text: str, limit: int, query: TraceQuery, wait: bool) -> list[Hit]:
        """The best runs that pass the query's filters. Only those that hold the query itself have their steps."""
        ranking = SubjectRanking(text)
        if not ranking.tokens or not limit:
            return []
        holders: list[Holder] = []
        if literal := literal_of(text):
            holders = await HolderSearch(self._catalogue, Needle.of_literal(literal), query).of_term(limit)
            if _is_meant_exactly(literal, holders[:limit]):
                return [_hit(holder.trace, 1, holder.match) for holder in holders[:limit]]
            # That a run has one ordinary word says little, unless it is in a call to the tool that was asked for.
            holders = [holder for holder in holders if holder.place > Place.ANYWHERE]
        matches = await self._matcher.rank(ranking, [query], limit, wait)
        if not literal and (phrase := Needle.of_phrase(text)):
            holders = await HolderSearch(self._catalogue, phrase, query).of_phrase(limit, matches)

        scores = {id: relevance.score for id, relevance in matches.relevance.items()}
        hits = [_hit_of_holder(holder, scores.pop(holder.trace.id, 0)) for holder in holders]
        hits.sort(key=lambda hit: hit.score, reverse=True)
        if len(hits) < limit and (best := await self._best_traces(scores, limit - len(hits))):
            hits += await self._with_excerpts(best, matches, ranking)
        return hits[:limit]

    async def _best_traces(self, scores: Mapping[UUID, float], limit: int) -> list[ReasoningTrace]:
        """The `limit` best runs, without their steps. Among equal scores, the newer run comes first."""
        lowest = min(sorted(scores.values(), reverse=True)[:limit], default=0)
        ids = [id for id, score in scores.items() if score >= lowest]
        traces = await self._catalogue.backend.get_traces(ids, with_steps=False) if ids else []
        return sorted(traces, key=lambda trace: (scores[trace.id], trace.started_at, trace.id), reverse=True)[:limit]

    async def _with_excerpts(
        self, traces: Sequence[ReasoningTrace], matches: Matches, ranking: SubjectRanking
    ) -> list[Hit]:
        weights = ranking.weights_of_forms()
        found: dict[UUID, Match | None] = {}
        for trace in traces:
            _, _, cosine, step_number = matches.relevance[trace.id]
            stems = ranking.stems_in(matches.words[trace.id])
            found[trace.id] = match_in_task(trace.task, stems, weights, cosine or 0, step_number)

        def in_whole_run(trace: ReasoningTrace) -> Match:
            _, _, cosine, step_number = matches.relevance[trace.id]
            return best_match(trace, weights, cosine or 0, step_number)

        if whole := await self._catalogue.whole([id for id, match in found.items() if match is None]):
            found |= await in_thread(lambda: {trace.id: in_whole_run(trace) for trace in whole})
        return [_hit(trace, matches.relevance[trace.id].score, match) for trace in traces if (match := found[trace.id])]


def _is_meant_exactly(literal: Literal, holders: Sequence[Holder]) -> bool:
    as_code = sum(is_spelled_as_code(holder.match.spelling) for holder in holders)
    is_ordinary_word = literal.is_word and as_code < len(holders) / 2
    return literal.is_identifier or (bool(holders) and not is_ordinary_word)


def _hit_of_holder(holder: Holder, ranked_score: float) -> Hit:
    """The scores above those of ranked runs are cut into a band for each place. The ranking gives the order in each."""
    band = (1 - HIGHEST_RANKED) / len(Place)
    return _hit(holder.trace, round(HIGHEST_RANKED + band * (holder.place + ranked_score), 8), holder.match)


def _hit(trace: ReasoningTrace, score: float, match: Match) -> Hit:
    return Hit(trace=trace, score=score, step_number=match.step_number, excerpt=match.excerpt)
