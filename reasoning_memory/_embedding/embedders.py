"""What an embedder is, and the checked form in which the core uses one."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Sequence
from typing import Any, Protocol

from .._model.errors import EmbedderError, EmbedderMismatchError, InvalidInputError, describe
from ..backend import EmbedderId, Vector
from .absence import Absence
from .errors import EmbedderTimeoutError, ModelMissingError
from .local import LocalEmbedder
from .openai import BATCH_SIZE, OpenAIEmbedder
from .sentence_transformers import SentenceTransformerEmbedder

MAX_EMBEDDED_CHARACTERS = 8000
DEFAULT_TIMEOUT = 30.0
_HARMLESS_TEXT = "A short test sentence."
_RUN_HERE = (LocalEmbedder, SentenceTransformerEmbedder)


class Embedder(Protocol):
    """Turns texts into vectors. A store remembers `name` and `dimensions`, and refuses any other.

    A task is given as it is, and a step as `Thought: … Action: … Observation: …`, both cut to 8,000 characters. A
    repeated text is embedded once. Its cosines are trusted in every language.
    """

    @property
    def name(self) -> str:
        """Names the model, and changes whenever its vectors do."""

    @property
    def dimensions(self) -> int:
        """The length of each vector."""

    async def embed(self, texts: Sequence[str]) -> Any:
        """Gives one vector for each text, as lists of floats or an array. Any error is reported as `EmbedderError`."""


class CheckedEmbedder:
    """Clips what an embedder is given, and refuses anything from it but one usable vector per text."""

    def __init__(self, spec: Embedder | str, timeout: float = DEFAULT_TIMEOUT) -> None:
        if not (isinstance(timeout, int | float) and timeout > 0):
            raise InvalidInputError(f"embedder_timeout must be seconds above 0, not {timeout!r}.")
        self._embedder = _resolve(spec)
        #: The seconds that `batch_size` texts may take.
        self.timeout = timeout
        self.batch_size = BATCH_SIZE if isinstance(self._embedder, OpenAIEmbedder) else 256
        self._absence = Absence(self._embedder.name)

    @property
    def id(self) -> EmbedderId:
        return EmbedderId(self._embedder.name, self._embedder.dimensions)

    @property
    def loaded(self) -> bool:
        return not isinstance(self._embedder, _RUN_HERE) or self._embedder.loaded

    def require_not_missing(self) -> None:
        """Raises `ModelMissingError` at once if the model could not be had a short while ago."""
        if not self.loaded and (reason := self._absence.recent_reason()):
            raise ModelMissingError(reason)

    async def can_read(self, text: str) -> bool:
        """False if the text's cosines would mean nothing. Ask once it has been embedded.

        Only a model that runs here shows which languages it knows. Any other is trusted.
        """
        return not isinstance(self._embedder, _RUN_HERE) or await self._embedder.can_read(text)

    def fits(self, stored: EmbedderId | None) -> bool:
        name, dimensions = self.id
        return stored is None or (stored.name in (None, name) and dimensions in (0, stored.dimensions))

    def require_fit(self, stored: EmbedderId | None) -> None:
        if stored is None or self.fits(stored):
            return
        name, dimensions = self.id
        theirs = f"vectors were made by {stored.name!r} with" if stored.name else "vector index has"
        ours = f"{name!r} with {dimensions} dimensions" if dimensions else repr(name)
        raise EmbedderMismatchError(
            f"This store's {theirs} {stored.dimensions} dimensions, but the embedder is {ours}. "
            "Use the store's embedder, or re-embed with store.reindex() or `reasoning-memory reindex`."
        )

    async def require_working(self) -> None:
        """Raises `EmbedderError` unless it can embed a text that no embedder should mind."""
        await self.embed([_HARMLESS_TEXT])

    async def embed(self, texts: Sequence[str], seconds: float | None = None) -> Vector:
        """A unit vector in each row. `seconds` replaces the usual time limit."""
        answer = await self._ask(texts, seconds or self.timeout * math.ceil(len(texts) / self.batch_size))

        import numpy as np

        name = self._embedder.name
        expected = f"{len(texts)} vectors of {self._embedder.dimensions} dimensions"
        try:
            vectors = np.asarray(answer, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise EmbedderError(f"The embedder {name!r} did not give {expected}: {error}") from error
        if vectors.shape != (len(texts), self._embedder.dimensions):
            raise EmbedderError(f"The embedder {name!r} gave the shape {vectors.shape} in place of {expected}.")
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(lengths).all() and lengths.all()):
            raise EmbedderError(f"The embedder {name!r} gave a vector that is zero or not finite.")
        unit: Vector = (vectors / lengths).astype(np.float32)
        return unit

    async def _ask(self, texts: Sequence[str], seconds: float) -> Any:
        name = self._embedder.name
        was_loaded = self.loaded
        # A model that runs here cannot hang, and its first answer may have to wait for a download.
        limit = asyncio.timeout(None if isinstance(self._embedder, _RUN_HERE) else seconds)
        try:
            async with limit:
                answer = await self._embedder.embed([text[:MAX_EMBEDDED_CHARACTERS] for text in texts])
        except ModelMissingError as error:
            self._absence.note(str(error))
            raise
        except EmbedderError:
            raise
        except Exception as error:
            if limit.expired():
                raise EmbedderTimeoutError(
                    f"The embedder {name!r} gave no answer in {seconds:.3g} seconds (embedder_timeout)."
                ) from None
            raise EmbedderError(f"The embedder {name!r} failed: {describe(error)}") from error
        if not was_loaded:
            self._absence.forget()
        return answer


def _resolve(spec: Embedder | str) -> Embedder:
    if isinstance(spec, str):
        provider, _, model = spec.partition(":")
        if spec == "local":
            return LocalEmbedder()
        if provider == "openai" and model:
            return OpenAIEmbedder(model)
        if provider == "sentence-transformers" and model:
            return SentenceTransformerEmbedder(model)
        raise InvalidInputError(
            f'Unknown embedder {spec!r}. Use "local", "openai:MODEL", "sentence-transformers:NAME" or none.'
        )
    name, dimensions = getattr(spec, "name", None), getattr(spec, "dimensions", None)
    if not (isinstance(name, str) and isinstance(dimensions, int) and dimensions > 0 and hasattr(spec, "embed")):
        raise InvalidInputError("An embedder needs `name` (text), `dimensions` (above 0) and `async embed(texts)`.")
    return spec
