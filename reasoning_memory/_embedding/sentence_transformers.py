"""Any model that the sentence-transformers library loads, such as a multilingual one."""

import os
from collections.abc import Sequence
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

from .._model.errors import EmbedderError, describe
from .._model.values import one_line
from .._runtime import forking
from .._runtime.threads import Worker
from .english import is_readable
from .errors import ModelMissingError
from .local import run_on

# A vocabulary that is small, and yet has words as rare as these, has no room for another language.
_MOST_TOKENS_OF_ONE_LANGUAGE = 60_000
_RARE_ENGLISH_WORDS = ("nevertheless", "remembered", "throughout", "whispered")


class SentenceTransformerEmbedder:
    """`model` is a name on Hugging Face, or a folder. It is loaded on first use, and shared by the process."""

    def __init__(self, model: str) -> None:
        if find_spec("sentence_transformers") is None:
            raise EmbedderError(
                f"The embedder 'sentence-transformers:{model}' needs the extra reasoning-memory[sentence-transformers]."
            )
        self.name = f"sentence-transformers:{model}"
        #: 0 until the model has given a vector.
        self.dimensions = 0
        self._source = model
        self._model: Any = None
        self._knows_only_english = False

    @property
    def loaded(self) -> bool:
        """Whether it can embed at once."""
        return self._model is not None and not forking.exiting()

    async def embed(self, texts: Sequence[str]) -> Any:
        """Gives an array with a row for each text."""
        vectors = await run_on(_worker(), partial(self._encode, list(texts)))
        self.dimensions = vectors.shape[1]
        return vectors

    async def can_read(self, text: str) -> bool:
        """False if the model knows only English, and the text is in another language. It must be loaded."""
        # On the worker, since the tokenizer may not be used by two threads at once.
        return not self._knows_only_english or await run_on(_worker(), partial(is_readable, text, self._has_token))

    def _encode(self, texts: list[str]) -> Any:
        if self._model is None:
            self._model = _load(self._source)
            is_small = getattr(self._model.tokenizer, "vocab_size", float("inf")) < _MOST_TOKENS_OF_ONE_LANGUAGE
            self._knows_only_english = is_small and all(map(self._has_token, _RARE_ENGLISH_WORDS))
        return self._model.encode(texts, show_progress_bar=False)

    def _has_token(self, word: str) -> bool:
        # Some tokenizers make the space before a word part of its token.
        return len(self._model.tokenizer.tokenize(f" {word}")) == 1


@forking.once_per_process
def _worker() -> Worker:
    return Worker("reasoning-memory-sentence-transformers")


@cache
def _load(source: str) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from sentence_transformers import SentenceTransformer

    try:
        try:
            return SentenceTransformer(source, local_files_only=True)
        except (OSError, ValueError):
            return SentenceTransformer(source)
    except Exception as error:
        raise ModelMissingError(
            f"The embedding model {source} could not be loaded ({one_line(describe(error), 200)})."
        ) from error
