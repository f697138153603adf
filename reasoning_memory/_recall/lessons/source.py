"""What a lesson takes from the run that it came from."""

from ..._index.words import count_words
from ..._model.lessons import MAX_WHEN_LENGTH
from ..._model.records import ReasoningTrace, has_private_text
from ..._model.values import clip

_SHARE_OF_WORDS_QUOTED = 0.8


def when_from(run: ReasoningTrace, request: str | None = None) -> str:
    """The `when` for a lesson from this whole run: `request`, or else the run's task.

    It is "" if some of the run is kept from the embedder, since a `when` is embedded.
    """
    # It leaves room, since redaction may lengthen it.
    return "" if has_private_text(run) else clip((request or run.task).strip(), MAX_WHEN_LENGTH // 2)


def is_mostly_from(when: str, *texts: str) -> bool:
    """True if `when` has words, and nearly all of them are in the texts."""
    words, said = count_words(when).keys(), count_words("\n".join(texts)).keys()
    return bool(words) and len(words & said) >= _SHARE_OF_WORDS_QUOTED * len(words)
