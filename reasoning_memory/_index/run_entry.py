"""What an index keeps about one run. All of it is derived from the trace, so it can always be made again."""

from collections import Counter
from typing import Any, NamedTuple, Self
from uuid import UUID, uuid5

from .._model.records import ReasoningTrace, calls_of
from .._model.turns import TurnData
from .facets import Facet, facets_of
from .failures import Failure, failures_of
from .run_text import Piece, pieces_of, readings_of, shortened
from .run_words import SHORTENED, RunWords, pack_words
from .tags import tags_of
from .words import count_words

_PASSAGE_LENGTH = 2000
# More is a mistake in the data, and a sum of such counts would overflow a database's integers.
_MOST_TOKENS = 10**12


class Passage(NamedTuple):
    """A later user turn, the outcome or the lesson, which gets a vector of its own. Its id derives from its text."""

    id: UUID
    step_number: int | None
    text: str


class RunCounts(NamedTuple):
    """What one run adds to a summary, beyond its trace's own fields."""

    tool_calls: int
    prompt_tokens: int
    completion_tokens: int


class RunEntry(NamedTuple):
    """The words, facets, passages, counts and failures of a run."""

    words: RunWords
    facets: set[Facet]
    passages: list[Passage]
    counts: RunCounts
    failures: list[Failure]

    @classmethod
    def of(cls, trace: ReasoningTrace) -> Self:
        """The entry of a trace with its steps. It takes milliseconds for a long run, so keep it off the event loop."""
        pieces = pieces_of(trace)
        indexed = shortened(pieces)
        request = "\n".join(piece.text for piece in indexed if piece.is_request)
        in_rest = _words_in("\n".join(piece.text for piece in indexed if not piece.is_request))
        if indexed != pieces:
            in_rest[SHORTENED] = 1
        in_request = _words_in(request)
        words = pack_words(in_request, in_rest, tags_of(in_request, calls_of(trace)))
        return cls(words, facets_of(trace), _passages(trace, pieces), counts_of(trace), failures_of(trace))


def counts_of(trace: ReasoningTrace) -> RunCounts:
    """Counts a run's calls and tokens. Tokens come from the steps' `usage`, or else from the run's `metrics`."""
    usages = [TurnData(step).usage for step in trace.steps]
    prompt, completion = (
        sum(tokens_in(usage, name) for usage in usages) or tokens_in(trace.metrics, name)
        for name in ("prompt_tokens", "completion_tokens")
    )
    return RunCounts(len(calls_of(trace)), prompt, completion)


def _words_in(text: str) -> Counter[str]:
    as_it_is, *other_readings = map(count_words, readings_of(text))
    for words in other_readings:
        as_it_is |= words
    return as_it_is


def tokens_in(usage: Any, name: str) -> int:
    """The count under this name in a `usage` or in `metrics`; 0 if there is none that makes sense."""
    count = usage.get(name) if isinstance(usage, dict) else None
    return int(count) if isinstance(count, int | float) and 0 <= count < _MOST_TOKENS else 0


def _passages(trace: ReasoningTrace, pieces: list[Piece]) -> list[Passage]:
    wanted = [piece for piece in pieces if piece.is_request] + [
        Piece(text) for text in (trace.outcome, trace.lesson) if text
    ]
    # The task and the steps have vectors already, and an outcome is often just the last step's reply.
    embedded = [trace.task, *(TurnData(step).content for step in trace.steps[-1:])]
    texts = {(piece.step_number, piece.text[:_PASSAGE_LENGTH]) for piece in wanted if piece.text not in embedded}
    passages = [Passage(uuid5(trace.id, f"{number} {text}"), number, text) for number, text in texts if text.strip()]
    private: set[int | None] = {step.step_number for step in trace.steps if not step.generate_embedding}
    return may_be_embedded(passages, private if trace.generate_embedding else private | {None})


def may_be_embedded(passages: list[Passage], private: set[int | None]) -> list[Passage]:
    """Leaves out the passages that could give a private text to the embedder.

    `private` has the numbers of the steps that are kept from the embedder, and None if the task is. A private task
    hides every passage. A private step hides its own, and also the outcome and the lesson, which may repeat it.
    """
    if None in private:
        return []
    return [p for p in passages if p.step_number not in private and (p.step_number is not None or not private)]
