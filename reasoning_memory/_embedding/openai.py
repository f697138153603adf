"""The embedder for `openai:MODEL`."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._model.errors import EmbedderError, describe
from .errors import EmbedderDownError

if TYPE_CHECKING:
    from openai import AsyncOpenAI

# A token is at least one byte. So a text stays within OpenAI's 8,192 tokens, and a batch within its 300,000.
_MAX_BYTES = 8000
BATCH_SIZE = 32
_SHORTEST_BYTES = 100
_ABOUT_SIZE = re.compile(r"(?i)token|too (long|large|many)|context|length|batch size")
_NOT_ABOUT_THE_TEXT = (401, 403, 404, 408, 429, 502, 503, 504)


class _TooLarge(Exception):
    """The server refused a request for its size."""


class OpenAIEmbedder:
    """Any endpoint with OpenAI's embeddings route."""

    def __init__(self, model: str) -> None:
        self.name = f"openai:{model}"
        self.dimensions = 0  # Learned from the first reply.
        self._model = model

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A batch that the server finds too large is split, and a text is shortened, until it fits."""
        import openai

        key, base_url = os.environ.get("OPENAI_API_KEY", "").strip(), os.environ.get("OPENAI_BASE_URL")
        if not key and not base_url:
            raise EmbedderDownError(
                f"The embedder {self.name} needs OPENAI_API_KEY, or OPENAI_BASE_URL for a local server."
            )
        clipped = [_first_bytes(text, _MAX_BYTES) for text in texts]
        vectors: list[list[float]] = []
        try:
            async with openai.AsyncOpenAI(api_key=key or "none", base_url=base_url or None) as client:
                for start in range(0, len(texts), BATCH_SIZE):
                    vectors += await self._embed_fitting(client, clipped[start : start + BATCH_SIZE])
        except (openai.OpenAIError, _TooLarge) as error:
            down = (
                isinstance(error, openai.APIConnectionError) or getattr(error, "status_code", 0) in _NOT_ABOUT_THE_TEXT
            )
            kind = EmbedderDownError if down else EmbedderError
            # Providers quote a refused key, so the cause is not chained.
            reason = describe(error).replace(key, "***") if key else describe(error)
            raise kind(f"The embedder {self.name} failed: {reason}") from None
        self.dimensions = self.dimensions or len(vectors[0])
        return vectors

    async def _embed_fitting(self, client: "AsyncOpenAI", texts: list[str]) -> list[list[float]]:
        try:
            return await self._request(client, texts)
        except _TooLarge:
            if len(texts) > 1:
                middle = len(texts) // 2
                return await self._embed_fitting(client, texts[:middle]) + await self._embed_fitting(
                    client, texts[middle:]
                )
            size = len(texts[0].encode())
            if size < _SHORTEST_BYTES:
                raise
            return await self._embed_fitting(client, [_first_bytes(texts[0], size // 2)])

    async def _request(self, client: "AsyncOpenAI", texts: list[str]) -> list[list[float]]:
        import openai

        # First without the client's retries: llama.cpp refuses a long text with a 500, which they would repeat.
        once = client.with_options(max_retries=0)
        try:
            reply = await once.embeddings.create(model=self._model, input=texts, encoding_format="float")
        except openai.APIError as error:
            status = getattr(error, "status_code", None)
            if status == 413 or (status in (400, 422, 500) and _ABOUT_SIZE.search(str(error))):
                raise _TooLarge(str(error)) from None
            reply = await client.embeddings.create(model=self._model, input=texts, encoding_format="float")
        return [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]


def _first_bytes(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
