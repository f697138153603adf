"""One client's copy of the taught lessons, which each use first brings up to date."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple
from uuid import UUID

from ..._embedding.embedders import CheckedEmbedder
from ..._model.lessons import Lesson
from ..._runtime.threads import in_thread
from ...backend import Backend, Document
from .entry import Entry
from .shelf import Shelf
from .stored import LESSON
from .vectors import LessonVectors


class _ShelfKey(NamedTuple):
    user: str
    #: None for every scope.
    scope: str | None
    #: Whether the run that reads it has a user, and whether it has a scope.
    reader_has_user: bool
    reader_has_scope: bool

    def holds(self, lesson: Lesson) -> bool:
        """Whether this lesson of the user's belongs on the shelf."""
        # What a model drew from runs with no user, or no scope, stays with such runs until a person has read it.
        reaches_further = (self.reader_has_user and not lesson.user_identifier) or (
            self.reader_has_scope and not lesson.scope
        )
        in_scope = self.scope is None or lesson.scope in (None, self.scope)
        return in_scope and (lesson.accepted or not reaches_further)


class LessonBook:
    """It asks the backend only for what has changed, which is mostly nothing."""

    def __init__(self, backend: Backend, embedder: CheckedEmbedder | None) -> None:
        self.vectors = LessonVectors(backend, embedder)
        #: The pinned lessons of which the client has warned that they did not fit.
        self.warned_of: set[UUID] = set()
        self._backend = backend
        self._revision = 0
        self._turn = asyncio.Lock()
        self._entries: dict[UUID, Entry] = {}
        #: The lessons that are not retired, by their user, or "" for those that are everyone's.
        self._by_user: dict[str, list[Entry]] = {}
        self._scopes: set[str | None] = set()
        self._shelves: dict[_ShelfKey, Shelf] = {}

    async def entries(self) -> list[Entry]:
        """Every lesson, retired ones too. A backend that cannot keep lessons has none."""
        await self._catch_up()
        return list(self._entries.values())

    async def shelves(self, user: str | None, scope: str | None) -> list[Shelf]:
        """What a run may be shown. A user's own lessons take that user's name: None gives only those with no user."""
        await self._catch_up()
        # All scopes that have no lessons of their own share one shelf.
        shelved_under = scope if scope is None or scope in self._scopes else ""
        owners = [owner for owner in (["", user] if user else [""]) if owner in self._by_user]
        return [self._shelf(_ShelfKey(owner, shelved_under, bool(user), bool(scope))) for owner in owners]

    async def embed(self, again: bool = False) -> None:
        """Stores the vectors that are missing, or with `again` new ones for every lesson."""
        await self.vectors.flush(await self.entries(), again)

    def _shelf(self, key: _ShelfKey) -> Shelf:
        if key not in self._shelves:
            self._shelves[key] = Shelf([entry for entry in self._by_user[key.user] if key.holds(entry.lesson)])
        return self._shelves[key]

    async def _catch_up(self) -> None:
        if not self._backend.keeps_documents:
            return
        if not (changes := await self._backend.read_documents(LESSON, self._revision)):
            return
        async with self._turn:
            # Another lookup may have taken in these changes meanwhile, or later ones.
            if not (changes := [document for document in changes if document.revision > self._revision]):
                return
            for id, entry in (await in_thread(partial(_read, changes))).items():
                before = self._entries.pop(id, None)
                if entry:
                    entry.vectors = before.vectors if before and before.texts == entry.texts else None
                    self._entries[id] = entry
            self._revision = max(document.revision for document in changes)
            self._sort()

    def _sort(self) -> None:
        self._by_user, self._shelves = defaultdict(list), {}
        for entry in reversed(self._entries.values()):  # Of lessons that fit equally, the later ones are looked at.
            if not entry.lesson.retired:
                self._by_user[entry.lesson.user_identifier or ""].append(entry)
        self._scopes = {entry.lesson.scope for entry in self._entries.values()}


def _read(documents: Sequence[Document]) -> dict[UUID, Entry | None]:
    in_order = sorted(documents, key=lambda document: document.revision)
    return {id: None if text is None else Entry(Lesson.model_validate_json(text)) for id, text, _ in in_order}
