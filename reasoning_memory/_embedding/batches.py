"""Gives one batch of waiting rows their vectors."""

import asyncio
import hashlib
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence

from .._model.values import one_line
from ..backend import Backend, Backlog, EmbedderId, Pending, Vector
from .embedders import CheckedEmbedder
from .sifting import Sifter

logger = logging.getLogger("reasoning_memory")

#: Reads some part of the backlog. It is given the most rows to list.
ReadBacklog = Callable[[int], Awaitable[Backlog]]

BATCH_SIZE = 256
_REMEMBERED_TEXTS = 4096
_PAUSE_SECONDS = 0.05
# A client that has leased rows and is still alive may have an embedder that hangs.
_SECONDS_TO_WAIT_FOR_ANOTHER = 30.0


def embedded_text(row: Pending) -> str:
    if row.kind != "step":
        return row.texts[0] or ""
    labelled = zip(("Thought", "Action", "Observation"), row.texts, strict=True)
    return " ".join(f"{label}: {text}" for label, text in labelled if text)


class Batches:
    """Embeds one batch at a time. Agents repeat themselves, so it keeps the vectors of the latest texts."""

    def __init__(self, backend: Backend, embedder: CheckedEmbedder) -> None:
        self._backend = backend
        self._embedder = embedder
        self._lock = asyncio.Lock()
        #: By a hash of the text. The one that was used last comes last.
        self._recent: OrderedDict[bytes, Vector] = OrderedDict()

    async def embed_next(self, read: ReadBacklog) -> Backlog:
        """Embeds the first rows that `read` lists, and gives the backlog as it was before."""
        async with self._lock:
            backlog = await read(BATCH_SIZE)
            if await self._embed_or_wait(backlog) < len(backlog.rows):
                # The client that embedded the rest may have been the first to name the store's embedder.
                return backlog._replace(embedder=(await read(1)).embedder)
            return backlog

    async def start_over(self, mark: str) -> None:
        """Drops every vector, and has every row wait for a new one."""
        async with self._lock:
            self._recent.clear()
            await self._backend.reset_vectors(self._embedder.id, mark)

    async def _embed_or_wait(self, backlog: Backlog) -> int:
        """Returns once each row has been embedded, here or by the client that leased it. Gives how many were here."""
        deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_ANOTHER
        waiting, embedded = backlog.rows, 0
        while waiting:
            async with self._backend.lease(waiting) as (ours, waiting):
                if time.monotonic() >= deadline:
                    ours, waiting = ours + waiting, []
                if ours:
                    await self._store_vectors(backlog.embedder, ours)
                    embedded += len(ours)
            if waiting:
                await asyncio.sleep(_PAUSE_SECONDS)
        return embedded

    async def _store_vectors(self, stored: EmbedderId | None, rows: Sequence[Pending]) -> None:
        """A row whose text is refused loses its mark and gets no vector, so that it holds up no search."""
        texts = [embedded_text(row) for row in rows]
        sifter = Sifter(self._embedder)
        vectors: dict[str, Vector] = {}
        if distinct := [text for text in dict.fromkeys(texts) if text.strip()]:
            self._embedder.require_fit(stored)
            vectors = await self._vectors_of(distinct, sifter)
            # Asked every time: another client may have begun a reindex since the rows were read.
            self._embedder.require_fit(await self._backend.claim_embedder(self._embedder.id))
        await self._backend.put_vectors([(row, vectors.get(text)) for row, text in zip(rows, texts, strict=True)])
        for row, text in zip(rows, texts, strict=True):
            if text in sifter.refused:
                logger.warning(
                    "The %s %s is stored, but set aside from search by meaning until a reindex tries it again. %s",
                    row.kind,
                    row.id,
                    one_line(str(sifter.refused[text]), 300),
                )

    async def _vectors_of(self, texts: Sequence[str], sifter: Sifter) -> dict[str, Vector]:
        """Those that the embedder does not refuse. Only new texts reach it."""
        hashes = {text: hashlib.sha256(text.encode(errors="replace")).digest() for text in texts}
        vectors = {text: self._recent[key] for text, key in hashes.items() if key in self._recent}
        await sifter.embed([text for text in texts if text not in vectors])
        # A copy, because a row of a matrix would keep its whole batch in memory.
        vectors |= {text: vector.copy() for text, vector in sifter.vectors.items()}
        for text, vector in vectors.items():
            self._recent[hashes[text]] = vector
            self._recent.move_to_end(hashes[text])
        while len(self._recent) > _REMEMBERED_TEXTS:
            self._recent.popitem(last=False)
        return vectors
