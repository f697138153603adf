"""Embeds what can be embedded of a batch, and tells a text that is refused from an embedder that is down."""

import time
from collections.abc import Sequence

from .._model.errors import EmbedderError
from ..backend import Vector
from .embedders import CheckedEmbedder
from .errors import EmbedderDownError, EmbedderTimeoutError

# One text alone gets this share of the time limit, and ten times what a healthy answer has just taken.
_SHARE_FOR_ONE_TEXT = 0.25


class Sifter:
    """After `embed`, each text is in `vectors` or in `refused`."""

    def __init__(self, embedder: CheckedEmbedder) -> None:
        self.vectors: dict[str, Vector] = {}
        self.refused: dict[str, EmbedderError] = {}
        self._embedder = embedder
        self._seconds_when_healthy = 0.0

    async def embed(self, texts: Sequence[str]) -> None:
        """Raises `EmbedderError` if the fault is the embedder's own."""
        size = self._embedder.batch_size
        for start in range(0, len(texts), size):
            await self._sift(texts[start : start + size])

    async def _sift(self, texts: Sequence[str]) -> None:
        error = await self._attempt(texts)
        if error is None:
            return
        if isinstance(error, EmbedderTimeoutError):
            # Halving would wait out the whole limit at every level.
            seconds = _SHARE_FOR_ONE_TEXT * self._embedder.timeout + 10 * self._seconds_when_healthy
            for text in texts:
                await self._last_attempt(text, seconds)
        elif len(texts) == 1:
            await self._last_attempt(texts[0], None)
        else:
            await self._sift(texts[: len(texts) // 2])
            await self._sift(texts[len(texts) // 2 :])

    async def _last_attempt(self, text: str, seconds: float | None) -> None:
        if error := await self._attempt([text], seconds):
            self.refused[text] = error

    async def _attempt(self, texts: Sequence[str], seconds: float | None = None) -> EmbedderError | None:
        """Gives the error if the texts failed although the embedder works."""
        try:
            self.vectors.update(zip(texts, await self._embedder.embed(texts, seconds), strict=True))
        except EmbedderDownError:
            raise
        except EmbedderError as error:
            started = time.monotonic()
            await self._embedder.require_working()
            self._seconds_when_healthy = time.monotonic() - started
            return error
        return None
