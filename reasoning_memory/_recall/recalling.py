"""`recall`: chooses the earlier runs that are worth showing to the next one."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from .._model.marker import without_marked
from .._model.records import Recall, calls_of
from .._search.catalogue import Catalogue
from .._search.matching import Matcher, Relevance, words_by_token
from ..backend import RunWords, TraceQuery
from .duplicates import Duplicates
from .pitfalls import pitfalls
from .wording import recall_text

# An unrelated run costs tokens and can mislead, so recall asks for more than `find` does.
_CLOSE_IN_MEANING = 0.4
_RELATED_IN_MEANING = 0.25
_CLOSE_IN_WORDS = 0.55
_CLOSE_IN_WORDS_ALONE = 0.35
# Where all tasks follow one template, its words weigh nothing and a new id weighs everything. So plain counting helps.
_SHARE_OF_WORDS_SAID = 0.8
_MOST_LESSONS = 3
_MOST_PITFALLS = 3


async def recall(
    matcher: Matcher,
    catalogue: Catalogue,
    duplicates: Duplicates,
    task: str,
    examples: int,
    max_chars: int,
    user: str | None,
    wait: bool,
) -> Recall:
    """Successful runs serve as examples, and runs of any outcome give their lessons."""
    successful = TraceQuery(user_identifier=user, success=True)
    taught = TraceQuery(user_identifier=user, has_lesson=True)
    any_lesson = await catalogue.page(replace(taught, limit=1), with_steps=False)
    queries = [successful, taught] if any_lesson else [successful]
    task = without_marked(task)
    matches, tokens = await matcher.match(task, queries, examples, wait), list(words_by_token(task))
    strong = {
        id: relevance.score
        for id, relevance in matches.relevance.items()
        if _is_strong(relevance, matches.words[id], tokens)
    }
    headers = await catalogue.backend.get_traces(list(strong), with_steps=False)
    best_first = sorted(headers, key=lambda trace: (strong[trace.id], trace.started_at, trace.id), reverse=True)

    versions = {run.id: (run.completed_at, hash(matches.words[run.id].packed)) for run in best_first if run.success}
    shown = await duplicates.first_distinct(versions, examples)
    by_lesson: dict[str, UUID] = {}
    for trace in best_first:
        if trace.lesson:
            by_lesson.setdefault(" ".join(trace.lesson.lower().split()), trace.id)
    lessons = await catalogue.whole(list(by_lesson.values())[:_MOST_LESSONS])
    tools = {call.tool_name for trace in (*shown, *lessons) for call in calls_of(trace)}
    known = await pitfalls(catalogue, tools, None, _MOST_PITFALLS, user) if tools else []
    return recall_text(shown, lessons, known, max_chars)


def _is_strong(relevance: Relevance, words: RunWords, tokens: Sequence[str]) -> bool:
    if relevance.cosine is None:
        return relevance.by_words >= _CLOSE_IN_WORDS_ALONE or _share_said(words, tokens) >= _SHARE_OF_WORDS_SAID
    both = relevance.cosine >= _RELATED_IN_MEANING and relevance.by_words >= _CLOSE_IN_WORDS
    return both or relevance.cosine >= _CLOSE_IN_MEANING


def _share_said(words: RunWords, tokens: Sequence[str]) -> float:
    """The share of the task's words that the run's user said too."""
    return sum(words.occurrences(token)[0] > 0 for token in tokens) / len(tokens)
