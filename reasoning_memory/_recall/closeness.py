"""Which runs are close enough to a task, or to a conversation, to be recalled."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from uuid import UUID

from .._embedding.english import count_english_words
from .._index.run_words import code_of, count_held, counts_among, token_for, word_code
from .._model.records import ReasoningTrace
from .._runtime.threads import in_thread
from .._search.catalogue import Catalogue
from .._search.lookup import Matches
from .._search.matching import Matcher
from .._search.pruning import MOST_WORDS_LOOKED_UP
from .._search.ranking import Relevance, tokens_of
from ..backend import RunEntry, RunWords, TraceQuery
from .lessons.terms import overlap, terms_of
from .subjects import from_latest_subject, is_only_small_talk, refers_back, subject_words

# An unrelated run costs tokens and can mislead, so recall asks for more than `find` does.
_CLOSE_IN_MEANING = 0.4
_RELATED_IN_MEANING = 0.25
_CLOSE_IN_WORDS = 0.55
_CLOSE_IN_WORDS_ALONE = 0.35
# Where all tasks follow one template, its words weigh nothing and a new id weighs everything. So plain counting helps.
_SHARE_OF_WORDS_SAID = 0.8
_CLOSE_IN_SPELLING = 0.45
# Of the words that are no small talk: the share that a run must hold, and the share that is enough by itself.
_SHARE_OF_SUBJECT = 0.25
_MOST_OF_SUBJECT = 0.6
_SAME_IN_MEANING = 0.7
_SAME_IN_WORDS = 0.75
_SPELLING_LOOKED_AT = 400
_MANY_REPEATS = 25
_LATEST_REPEATS = 5
# How much of a run's score comes from the newest turn, and not from the whole conversation.
_WEIGHT_OF_NEWEST_TURN = 0.6
_WEIGHT_OF_FOLLOW_UP = 0.25


class Candidate(NamedTuple):
    """A run that is close enough. Its trace may lack its steps."""

    trace: ReasoningTrace
    score: float
    words: RunWords


class _Search(NamedTuple):
    """All that matched one text, and those of them that are close."""

    matches: Matches
    close: dict[UUID, Candidate]

    def score_of(self, id: UUID) -> float:
        return self.matches.relevance[id].score if id in self.matches.relevance else 0


async def close_runs(
    matcher: Matcher,
    catalogue: Catalogue,
    turns: Sequence[str],
    queries: Sequence[TraceQuery],
    needed: int,
    wait: bool,
    strict: bool = False,
) -> list[Candidate]:
    """Best first, and of equals the newer. `turns` is what the user said, oldest first; the newest leads.

    `strict` keeps only the runs whose own task says much the same as that turn.
    """

    async def search(text: str, only: Collection[UUID] = ()) -> _Search:
        matches = await matcher.match(text, queries, needed, wait, only)
        return _Search(matches, await _close_among(catalogue, matches, text))

    lead, *earlier = turns if len(turns) == 1 else from_latest_subject(turns)
    if is_only_small_talk(lead):
        return []
    by_lead = await search(lead)
    found = list(by_lead.close.values())
    if earlier:
        # Newest first, because only the start of a long text is matched. If the lead has found its subject, the rest of
        # the conversation only has to put those runs in order, which spares a second search.
        only = by_lead.matches.relevance if by_lead.close and not refers_back(lead) else ()
        # A turn that leans on the earlier ones would drown them with its own words, which every conversation has.
        context = earlier if refers_back(lead) else [lead, *earlier]
        found = _led_by(lead, by_lead, await search("\n".join(context), only))
    if strict:
        found = [run for run in found if _is_same_task(lead, run.trace, by_lead.matches)]
    return sorted(found, key=lambda run: (run.score, run.trace.started_at, run.trace.id), reverse=True)


async def latest_repeats(catalogue: Catalogue, close: Sequence[Candidate], among: TraceQuery) -> list[Candidate]:
    """The newest runs of the closest task, if that comes so often that the search may have passed them over."""
    if not close or sum(run.trace.task == close[0].trace.task for run in close) < _MANY_REPEATS:
        return []
    best, known = close[0], {run.trace.id for run in close}
    tokens = tuple(tokens_of(best.trace.task))[:MOST_WORDS_LOOKED_UP]
    newest = await catalogue.page(replace(among, tokens=tokens or None, limit=_LATEST_REPEATS), with_steps=False)
    missed = await catalogue.whole([run.id for run in newest if run.task == best.trace.task and run.id not in known])
    return [Candidate(trace, best.score, (await in_thread(partial(RunEntry.of, trace))).words) for trace in missed]


def _led_by(lead: str, by_lead: _Search, by_all: _Search) -> list[Candidate]:
    """The runs that are close to the leading turn, and those close to the conversation if the turn carries it on."""
    # In another language, small talk cannot be told from a new subject on which there is no run.
    may_follow_up = refers_back(lead) or not count_english_words(lead)
    subject = [token_for(word) for word in subject_words(lead)]

    def bears_on_lead(run: Candidate) -> bool:
        cosine = by_lead.matches.relevance.get(run.trace.id, Relevance(0)).cosine or 0
        return cosine >= _RELATED_IN_MEANING or any(run.words.occurrences(token)[0] for token in subject)

    keeps_all = may_follow_up and not by_lead.close
    kept = {id: run for id, run in by_all.close.items() if keeps_all or bears_on_lead(run)} | by_lead.close
    weight = _WEIGHT_OF_FOLLOW_UP if refers_back(lead) else _WEIGHT_OF_NEWEST_TURN
    return [
        run._replace(score=weight * by_lead.score_of(id) + (1 - weight) * by_all.score_of(id))
        for id, run in kept.items()
    ]


async def _close_among(catalogue: Catalogue, matches: Matches, text: str) -> dict[UUID, Candidate]:
    codes = frozenset(map(code_of, tokens_of(text)))
    relevance = matches.relevance
    strong = {id for id in relevance if _is_strong(relevance[id], matches.words[id], codes)}
    # Most languages change their words' endings far more than English does, so whole words often fail to match.
    doubtful = set() if count_english_words(text) else {id for id in relevance if relevance[id].cosine is None}
    spelling = _spelling_of(text) if doubtful else set()
    subject = frozenset(map(word_code, subject_words(text)))

    def is_close(trace: ReasoningTrace) -> bool:
        words = matches.words[trace.id]
        if is_doubtful := trace.id in doubtful:
            says_most = bool(subject) and _share_said(words, subject) >= _MOST_OF_SUBJECT
            if says_most or _are_spelled_alike(spelling, _spelling_of(trace.task)):
                return True
        if trace.id not in strong:
            return False
        if not subject or count_held(words, subject) / len(subject) >= _SHARE_OF_SUBJECT:
            return True
        # "I would like to" is the same in any request, and a run whose task is "yes" may have done anything.
        return not (is_doubtful or is_only_small_talk(trace.task))

    return {
        trace.id: Candidate(trace, relevance[trace.id].score, matches.words[trace.id])
        for trace in await catalogue.backend.get_traces(list(strong | doubtful), with_steps=False)
        if is_close(trace)
    }


def _is_same_task(text: str, trace: ReasoningTrace, matches: Matches) -> bool:
    """Both measures go both ways. By its score alone, "run the tests" matches every task that holds those words."""
    relevance = matches.relevance.get(trace.id, Relevance(0))
    of_task = relevance.cosine if relevance.step_number is None else None
    return (of_task or 0) >= _SAME_IN_MEANING or overlap(terms_of(text), terms_of(trace.task)) >= _SAME_IN_WORDS


def _is_strong(relevance: Relevance, words: RunWords, codes: frozenset[int]) -> bool:
    if relevance.cosine is None:
        return relevance.by_words >= _CLOSE_IN_WORDS_ALONE or _share_said(words, codes) >= _SHARE_OF_WORDS_SAID
    both = relevance.cosine >= _RELATED_IN_MEANING and relevance.by_words >= _CLOSE_IN_WORDS
    return both or relevance.cosine >= _CLOSE_IN_MEANING


def _share_said(words: RunWords, codes: frozenset[int]) -> float:
    """The share of the task's words that the run's user said too."""
    return sum(in_request > 0 for _, in_request, _ in counts_among(words, codes)) / len(codes)


def _spelling_of(text: str) -> set[str]:
    """Each three letters in a row of the longer words. Scripts without spaces are matched in pieces already."""
    words = [word for word in subject_words(text[:_SPELLING_LOOKED_AT]) if len(word) > 3 and word.isalpha()]
    return {word[at : at + 3] for word in words for at in range(len(word) - 2)}


def _are_spelled_alike(one: set[str], other: set[str]) -> bool:
    return bool(one and other) and len(one & other) >= _CLOSE_IN_SPELLING * math.sqrt(len(one) * len(other))
