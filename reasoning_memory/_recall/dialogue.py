"""What the user asked of a run. A conversation drifts, so its opening alone often does not explain what was done."""

import re

from .._index.run_text import plain_text, requests_of
from .._model.records import ReasoningTrace
from .._model.turns import TurnData
from .lines import line
from .subjects import subject_words

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
# Later turns would otherwise take the room of the reasons for what was done.
_CONVERSATION_LENGTH = 260
_TURN_LENGTH = 200
_LOOKED_AT = 1000


def request_line(trace: ReasoningTrace, length: int) -> str:
    """The task, and what the user's later turns add to it."""
    task, *later_turns = requests_of(trace)
    said = [task, *filter(None, map(_to_the_point, later_turns))]
    return line(" / ".join(said), min(length, max(len(task), _CONVERSATION_LENGTH)))


def latest_requests(trace: ReasoningTrace) -> list[str]:
    """For each call, the last thing with a subject that the user had said since the task, or ""."""
    requests, latest = [], ""
    for step in trace.steps:
        for message in TurnData(step).messages_before:
            if message["role"] == "user":
                latest = line(_to_the_point(plain_text(message.get("content"))), _TURN_LENGTH) or latest
        requests += [latest] * len(step.tool_calls)
    return requests


def telling_sentences(turn: str) -> list[str]:
    """The turn's sentences, without those that only greet, agree or give an id."""
    return [sentence for sentence in _SENTENCE_END.split(turn[:_LOOKED_AT]) if subject_words(sentence)]


def _to_the_point(turn: str) -> str:
    return " ".join(telling_sentences(turn))
