"""The vectors of taught lessons. The first client that needs them makes them, and stores them for all the others.

Each is stored with a digest of its embedder's name and its texts. So another embedder, or an edit, makes it count as
missing, and nothing has to be marked.
"""

import base64
import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from uuid import UUID

from ..._embedding.batches import BATCH_SIZE
from ..._embedding.embedders import CheckedEmbedder
from ..._embedding.sifting import Sifter
from ..._model.errors import StorageError
from ..._model.lessons import Lesson
from ..._model.values import one_line
from ...backend import Backend, DocumentKey, Vector
from .entry import Entry
from .stored import LESSON, VECTORS, matched_texts

logger = logging.getLogger("reasoning_memory")

# Half precision moves a cosine by less than 0.001, and halves what a new process has to read.
_STORED_TYPE = "<f2"


class LessonVectors:
    """Fills in `Entry.vectors`. With no embedder it does nothing."""

    def __init__(self, backend: Backend, embedder: CheckedEmbedder | None) -> None:
        self._backend = backend
        self._embedder = embedder
        self._revision = 0
        #: The documents that have been read and not yet needed.
        self._unused: dict[UUID, str | None] = {}
        self._refused: set[str] = set()

    async def for_lookup(self, entries: Sequence[Entry], wait: bool) -> None:
        """Without `wait`, it embeds one batch at most. The lookup goes on if the vectors cannot be stored."""
        missing = await self._missing(entries)
        for batch in _batches(missing if wait else missing[:BATCH_SIZE]):
            await self._embed(batch)
            with suppress(StorageError):
                await self._store(batch)

    async def flush(self, entries: Sequence[Entry], again: bool = False) -> None:
        """Makes and stores the vectors that are missing, or with `again` all of them."""
        for batch in _batches(entries if again else await self._missing(entries)):
            await self._embed(batch)
            await self._store(batch)

    async def _missing(self, entries: Sequence[Entry]) -> list[Entry]:
        """Takes what the store has, and gives the lessons that are still to be embedded."""
        wanted = [entry for entry in entries if entry.vectors is None and self._refused.isdisjoint(entry.texts)]
        if not wanted or self._embedder is None:
            return []
        for id, text, revision in await self._backend.read_documents(VECTORS, self._revision):
            self._unused[id], self._revision = text, max(self._revision, revision)
        for entry in wanted:
            if text := self._unused.pop(entry.lesson.id, None):
                entry.vectors = _read(text, entry, self._embedder)
        return [entry for entry in wanted if entry.vectors is None]

    async def _embed(self, entries: Sequence[Entry]) -> None:
        if self._embedder is None:
            return
        import numpy as np

        sifter = Sifter(self._embedder)
        await sifter.embed(list(dict.fromkeys(text for entry in entries for text in entry.texts)))
        self._refused.update(sifter.refused)
        for entry in entries:
            if errors := [sifter.refused[text] for text in entry.texts if text in sifter.refused]:
                reason = one_line(str(errors[0]), 300)
                logger.warning("The lesson %s is matched by its words only. %s", entry.lesson.id, reason)
            else:  # Rounded as the stored ones are, so that every client gets the same cosines.
                entry.vectors = np.array([sifter.vectors[text] for text in entry.texts], _STORED_TYPE).astype("f4")

    async def _store(self, entries: Sequence[Entry]) -> None:
        if self._embedder is None or self._backend.read_only:
            return
        made = {
            entry.lesson.id: (entry.texts, _written(entry.vectors, entry, self._embedder))
            for entry in entries
            if entry.vectors is not None
        }

        def write(lessons: Mapping[DocumentKey, str]) -> dict[DocumentKey, str]:
            """A lesson that was deleted or edited meanwhile gets none."""
            return {
                DocumentKey(VECTORS, key.id): made[key.id][1]
                for key, text in lessons.items()
                if matched_texts(Lesson.model_validate_json(text)) == made[key.id][0]
            }

        await self._backend.change_documents([DocumentKey(LESSON, id) for id in made], write)


def _batches(entries: Sequence[Entry]) -> list[Sequence[Entry]]:
    return [entries[start : start + BATCH_SIZE] for start in range(0, len(entries), BATCH_SIZE)]


def _digest(entry: Entry, embedder: CheckedEmbedder) -> str:
    return hashlib.sha256(json.dumps([embedder.id.name, *entry.texts]).encode()).hexdigest()[:32]


def _written(vectors: Vector, entry: Entry, embedder: CheckedEmbedder) -> str:
    packed = base64.b64encode(vectors.astype(_STORED_TYPE).tobytes()).decode()
    return json.dumps({"of": _digest(entry, embedder), "vectors": packed})


def _read(text: str, entry: Entry, embedder: CheckedEmbedder) -> "Vector | None":
    """None unless this embedder made them, from the lesson's present texts."""
    import numpy as np

    fields = json.loads(text)
    if fields["of"] != _digest(entry, embedder):
        return None
    vectors = np.frombuffer(base64.b64decode(fields["vectors"]), _STORED_TYPE).reshape(len(entry.texts), -1)
    # A remote embedder's size is 0 until it has answered.
    return vectors.astype(np.float32) if embedder.id.dimensions in (0, vectors.shape[1]) else None
