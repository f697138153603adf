"""What a run is about: the words of its user's turns, or where those say nothing, the words of its first calls."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice
from uuid import UUID

from ..._embedding.english import count_english_words
from ..._index.descriptions import FILLERS
from ..._index.run_text import plain_text, requests_of
from ..._index.word_forms import stem_of
from ..._index.words import count_words
from ..._model.records import UNTIMED_KEY, ReasoningTrace, ToolCall, calls_of, has_private_text
from ..dialogue import telling_sentences
from ..subjects import subject_words

# A conversation states its subject early, and then turns to details and thanks. So each turn counts less than the last.
_FADING = 0.7
_MOST_TURNS = 8
# The stemmer knows only English. Counting just the start of a long word drops many endings of other languages.
_STEM_LENGTH = 7
_MOST_WORDS_OF_A_TURN = 60
# In English, a capital within a sentence marks a person or a place: a detail of one case, more than its subject.
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+")
_WEIGHT_OF_NAME = 0.5
_MOST_CALLS = 3
# The folders above a file's own are much the same in every call.
_UPPER_FOLDERS = re.compile(r"(?:[/\\][\w.-]+)+(?=(?:[/\\][\w.-]+){2})")
_CALL_LENGTH = 300
# Runs of one session that are further apart than this are not taken for one conversation.
_LONGEST_PAUSE = timedelta(hours=1)
# If this many runs all have the same request, it is a program's fixed prompt.
_MANY_RUNS = 50


def stem(word: str) -> str:
    """What the forms of a word share."""
    return stem_of(word)[:_STEM_LENGTH]


@dataclass(frozen=True)
class Wording:
    """The words of some texts, by their stems."""

    #: How much each stem counts.
    weights: dict[str, float]
    #: The word that each stem was first written as.
    spellings: dict[str, str]
    #: The first text's share of all the weight.
    share_of_first: float

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Wording":
        """A text with no subject, such as "Hi, I need help", is passed over, and does not make the next count less."""
        weights: dict[str, float] = defaultdict(float)
        spellings: dict[str, str] = {}
        weight, of_first = 1.0, 0.0
        for position, text in enumerate(texts):
            words = _single_words(text)[:_MOST_WORDS_OF_A_TURN]
            stems = {stem(word): word for word in reversed(words)}
            names = count_words(" ".join(_NAME.findall(text) if count_english_words(text) else []))
            for each, word in reversed(stems.items()):
                weights[each] += weight * (_WEIGHT_OF_NAME if word in names else 1)
            spellings = stems | spellings
            of_first = of_first if position else sum(weights.values())
            weight *= _FADING if len(stems) > 1 else 1
        return cls(dict(weights), spellings, of_first / sum(weights.values()) if weights else 0)


@dataclass(frozen=True)
class Topic:
    """What grouping keeps of one run, which is little enough for thousands to be held."""

    id: UUID
    failed: bool
    started_at: datetime
    #: The session and the user. None if the run has no time, and so no known neighbours, or if some of it is kept from
    #: the embedder: a request that another run has borrowed may become a lesson's `when`, which is embedded.
    conversation: tuple[str, str | None] | None
    #: The sentences of the user's that have a subject, in order.
    sentences: list[str]
    asked: Wording
    done: Wording

    @classmethod
    def of(cls, trace: ReasoningTrace) -> "Topic":
        """Takes a trace with its steps."""
        task, *later = map(telling_sentences, requests_of(trace)[: 3 * _MOST_TURNS])
        turns = [task, *islice(filter(None, later), _MOST_TURNS - 1)]
        calls = map(_text_of, calls_of(trace)[:_MOST_CALLS])
        stands_alone = has_private_text(trace) or trace.metadata.get(UNTIMED_KEY)
        return cls(
            id=trace.id,
            failed=trace.success is False,
            started_at=trace.started_at,
            conversation=None if stands_alone else (trace.session_id, trace.user_identifier),
            sentences=[sentence for turn in turns for sentence in turn],
            asked=Wording.of(" ".join(turn) for turn in turns),
            done=replace(Wording.of(calls), share_of_first=0),
        )

    @property
    def wording(self) -> Wording:
        """The words to group it by. Its `share_of_first` says how well the run's task stands for them."""
        return self.asked if self.asked.weights else self.done


def in_context(topics: Sequence[Topic]) -> list[Topic]:
    """The topics, oldest first, corrected by what the other runs show."""
    ordered = sorted(topics, key=lambda topic: (topic.started_at, topic.id))
    requests = Counter(frozenset(topic.asked.weights) for topic in ordered if topic.asked.weights)
    if len(requests) == 1 and requests.total() >= _MANY_RUNS:
        return [
            replace(topic, sentences=[], asked=Wording.of([])) if topic.done.weights else topic for topic in ordered
        ]
    return _carried_on(_carried_on(ordered)[::-1])[::-1]


def _carried_on(topics: Sequence[Topic]) -> list[Topic]:
    """Where each turn is a run, one such as "yes, go ahead" takes the request of its neighbour in the conversation."""
    latest: dict[tuple[str, str | None], Topic] = {}
    result = []
    for topic in topics:
        neighbour = latest.get(topic.conversation) if topic.conversation else None
        if not topic.asked.weights and neighbour and abs(topic.started_at - neighbour.started_at) <= _LONGEST_PAUSE:
            topic = replace(topic, sentences=neighbour.sentences, asked=replace(neighbour.asked, share_of_first=0))
        if topic.conversation and topic.asked.weights:
            latest[topic.conversation] = topic
        result.append(topic)
    return result


def stems_in(text: str) -> set[str]:
    """The stems by which `Wording` knows the text's words."""
    return set(map(stem, _single_words(text)))


def _text_of(call: ToolCall) -> str:
    values = plain_text([value for value in call.arguments.values() if isinstance(value, str)])
    return f"{call.tool_name} {_UPPER_FOLDERS.sub('', values[:_CALL_LENGTH])}"


def _single_words(text: str) -> list[str]:
    """Without fillers, and the pairs that are made of joined words, such as "book flight" for `book_flight`."""
    return [word for word in subject_words(text) if " " not in word and len(word) > 1 and word not in FILLERS]
