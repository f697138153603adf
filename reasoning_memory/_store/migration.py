"""Copies traces from one store to another."""

import os
import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from urllib.parse import unquote
from uuid import UUID

from .._embedding.embedders import Embedder
from .._model.errors import InvalidInputError
from .._model.lessons import Lesson
from .._model.records import Capability, ReasoningTrace
from .._redaction.lessons import whole_lesson
from .._runtime.progress import Progress
from .._runtime.threads import next_or_none, on_loop
from .._runtime.urls import missing_file
from ..backend import EmbedderId, Vector
from ..backend._rows import same_trace
from .batches import in_batches
from .connect import open_source, open_store
from .copying_lessons import every_lesson
from .engine import Engine
from .engine_access import engine_of
from .store import Store
from .sync import StoreOrUrl, store_behind


@dataclass
class MigrationReport:
    """What a migration did, or in a dry run would do."""

    #: Traces that were missing from the target or differed there.
    copied: int = 0
    unchanged: int = 0
    vectors_carried: int = 0
    #: Fields with a value in the source that the target cannot keep, and "lessons" if it can keep none of those.
    lost_fields: list[str] = field(default_factory=list)
    #: With `verify`, the traces and lessons that differ afterwards; otherwise None.
    mismatched: list[UUID] | None = None
    #: Taught lessons that were missing from the target or differed there.
    lessons_copied: int = 0


async def migrate(
    source: StoreOrUrl,
    target: StoreOrUrl,
    *,
    sessions: Iterable[str] | None = None,
    dry_run: bool = False,
    allow_loss: bool = False,
    verify: bool = False,
    embedder: Embedder | str | None = "local",
) -> MigrationReport:
    """Copies the traces that are missing from the target or differ there, so a second run resumes the first.

    NAMS with no ledger keeps no ids, so a second run recognises steps by their content. An edited step is sent again
    with those after it, a dry run cannot tell what is there, and a trace with no steps leaves nothing.

    Args:
        source: The store to read, open or as a URL.
        target: The store to write, open or as a URL.
        sessions: Only these sessions. Taught lessons belong to none, so they are copied only without this.
        dry_run: True only reports what would happen.
        allow_loss: True goes on although the target cannot keep some fields, or the taught lessons.
        verify: True compares both sides afterwards, trace by trace.
        embedder: Serves a target that is given by URL.

    Raises:
        InvalidInputError: The source or a session does not exist, both are one store, fields would be lost, or the
            target refused a trace.
    """
    async with AsyncExitStack() as stack:
        migration = await Migration.between(stack, source, target, embedder, sessions, dry_run)
        await migration.copy(allow_loss)
        await migration.embed()
        if verify:
            await migration.verify()
        return migration.report


class Migration:
    """The stages of `migrate`, apart so that the command can show each one's progress."""

    def __init__(self, reader: Store, writer: Store, sessions: Iterable[str] | None, dry_run: bool) -> None:
        source, target = engine_of(reader), engine_of(writer)
        if source.backend.location == target.backend.location:
            raise InvalidInputError(f"The source and the target are the same store ({source.backend.location}).")
        self.report = MigrationReport()
        self._reader, self._writer = reader, writer
        self._source, self._target = source, target
        names = [sessions] if isinstance(sessions, str) else sessions
        self._sessions: list[str | None] = [None] if names is None else list(dict.fromkeys(names))
        self._dry_run = dry_run
        self._same_vector_space = True

    @classmethod
    async def between(
        cls,
        stack: AsyncExitStack,
        source: StoreOrUrl,
        target: StoreOrUrl,
        embedder: Embedder | str | None,
        sessions: Iterable[str] | None,
        dry_run: bool,
    ) -> "Migration":
        if path := _missing(source) or _missing_ledger(source):
            raise InvalidInputError(f"The source {path} does not exist.")
        if dry_run and _missing(target):
            target = ":memory:"
        reader = store_behind(source) or await stack.enter_async_context(await open_source(source))
        writer = store_behind(target) or await stack.enter_async_context(await open_store(target, embedder))
        return cls(reader, writer, sessions, dry_run)

    async def copy(self, allow_loss: bool, progress: Callable[[int], None] | None = None) -> None:
        target = self._target
        if Capability.DURABLE_TRACES not in target.backend.capabilities:
            await self._find_losses(allow_loss or self._dry_run)
        await self._copy_lessons(allow_loss or self._dry_run)
        source_embedder = await _embedder_of(self._source)
        carry = source_embedder is not None and await self._accepts(source_embedder)
        refused: dict[UUID, InvalidInputError] = {}
        loads_vectors = carry and not self._dry_run
        if loads_vectors:
            await on_loop(target.loop, target.backend.begin_vector_load())
        async for batch in in_batches(self._traces()):
            if not self._dry_run:
                await on_loop(target.loop, target.backend.adopt_traces(batch))
            changed = await self._differing(batch)
            vectors = await self._vectors(changed, carry)
            if changed and not self._dry_run:
                refused |= await on_loop(target.loop, target.put_or_refuse(changed, vectors))
            self.report.copied += sum(trace.id not in refused for trace in changed)
            self.report.unchanged += len(batch) - len(changed)
            self.report.vectors_carried += sum(vector is not None for vector in vectors.values())
            if progress:
                progress(self.report.copied + self.report.unchanged)
        if loads_vectors:
            await on_loop(target.loop, target.backend.end_vector_load())
        for id, error in refused.items():
            counts = f"{self.report.copied:,} traces were copied and {len(refused):,} refused"
            raise InvalidInputError(f"{counts}, first {id}: {error}") from error

    async def embed(self, progress: Progress | None = None) -> None:
        """Rows stay marked for later where the vectors that came along are not this client's embedder's."""
        if not self._dry_run and self._target.server:
            await on_loop(self._target.loop, self._target.server.call("flush"))
        elif not self._dry_run and self._same_vector_space:
            await on_loop(self._target.loop, self._target.vectors.flush(progress))

    async def verify(self) -> None:
        self.report.mismatched = []
        async for batch in in_batches(self._traces()):
            self.report.mismatched += [trace.id for trace in await self._differing(batch)]
        self.report.mismatched += [lesson.id for lesson in await self._differing_lessons()]

    async def _copy_lessons(self, allow_loss: bool) -> None:
        """Their vectors stay behind. The first lookup or flush in the target makes them again."""
        target = self._target
        if not (lessons := await self._differing_lessons()):
            return
        if target.backend.keeps_documents:
            if not self._dry_run:
                await on_loop(target.loop, self._writer.put_lessons(lessons))
            self.report.lessons_copied = len(lessons)
        elif allow_loss:
            self.report.lost_fields = sorted([*self.report.lost_fields, "lessons"])
        else:
            raise InvalidInputError(
                f"The {target.backend.name} target would lose the {len(lessons):,} taught lessons, since it cannot "
                "keep any. Nothing was copied. Accept the loss with --allow-loss (allow_loss=True)."
            )

    async def _differing_lessons(self) -> list[Lesson]:
        """As the target would store them. Those that it was allowed to lose do not count."""
        if self._sessions != [None] or "lessons" in self.report.lost_fields:
            return []
        lessons = await on_loop(self._source.loop, every_lesson(self._reader))
        held = {lesson.id: lesson for lesson in await on_loop(self._target.loop, every_lesson(self._writer))}
        wanted = (whole_lesson(self._target.intake, lesson) for lesson in lessons)
        return [lesson for lesson in wanted if held.get(lesson.id) != lesson]

    async def _traces(self) -> AsyncIterator[ReasoningTrace]:
        """The source's traces as the target would store them."""
        for session in self._sessions:
            batches, found = in_batches(self._reader.iter_traces(session_id=session)), False
            while batch := await on_loop(self._source.loop, next_or_none(batches)):
                found = True
                for trace in batch:
                    yield self._target.intake.whole_trace(trace)
            if session is not None and not found:
                raise InvalidInputError(f"The source has no traces in the session {session!r}.")

    async def _find_losses(self, allowed: bool) -> None:
        lost: set[str] = set()
        async for trace in self._traces():
            lost |= self._target.backend.lost_fields(trace)
        self.report.lost_fields = sorted(lost)
        if lost and not allowed:
            raise InvalidInputError(
                f"The {self._target.backend.name} target would lose {', '.join(sorted(lost))}. Nothing was copied. "
                "Add ?ledger=FILE to its URL to keep them, or accept the loss with --allow-loss (allow_loss=True)."
            )

    async def _accepts(self, embedder: EmbedderId) -> bool:
        target = self._target
        if Capability.SEARCH not in target.backend.capabilities or target.server:  # A server makes its own vectors.
            return False
        stored = await _embedder_of(target)
        if stored in (None, EmbedderId(None, embedder.dimensions)):
            stored = embedder if self._dry_run else await on_loop(target.loop, target.backend.claim_embedder(embedder))
        if stored == embedder and target.vectors.embedder is not None:
            self._same_vector_space = target.vectors.embedder.fits(embedder)
        return stored == embedder

    async def _vectors(self, traces: Sequence[ReasoningTrace], carry: bool) -> Mapping[UUID, Vector | None]:
        source = self._source
        if not traces or Capability.SEARCH not in source.backend.capabilities:
            return {}
        vectors = await on_loop(source.loop, source.backend.get_vectors([trace.id for trace in traces], True))
        # A vector of text that the target redacts would keep what the text lost.
        carry = carry and not self._target.intake.redacts
        return {id: vector for id, vector in vectors.items() if carry or vector is None}

    async def _differing(self, traces: Sequence[ReasoningTrace]) -> list[ReasoningTrace]:
        backend, ids = self._target.backend, [trace.id for trace in traces]
        whole = list(await on_loop(self._target.loop, backend.held_ids(ids)))
        held = {trace.id: trace for trace in await on_loop(self._target.loop, backend.get_traces(whole, True))}
        return [trace for trace in traces if trace.id not in held or not same_trace(held[trace.id], trace)]


def _missing(store: StoreOrUrl) -> str | None:
    return None if store_behind(store) else missing_file(store)


def _missing_ledger(store: StoreOrUrl) -> str | None:
    """Opening would create an empty one, and the copy would then lack all that the real one holds."""
    named = re.match(r"\S+://.*[?&]ledger=([^&]+)", store) if isinstance(store, str) else None
    return path if named and not os.path.exists(path := os.path.expanduser(unquote(named[1]))) else None


async def _embedder_of(store: Engine) -> EmbedderId | None:
    if Capability.SEARCH not in store.backend.capabilities:
        return None
    return (await on_loop(store.loop, store.backend.backlog(1, ""))).embedder
