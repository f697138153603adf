"""The operations that our own client needs beyond `Store`'s methods, for its commands, its viewer and migration."""

import base64
import hashlib
from uuid import UUID

from pydantic import Field

from ..._model.records import Capability, Model, ReasoningTrace
from .. import local
from ..store import Store

#: The size of a request's body, in bytes, after it is unzipped.
LARGEST_REQUEST = 64 * 1024 * 1024


class StoreFacts(Model):
    """What a client needs to know of the store that its token names."""

    backend: str = Field(description="Such as `sqlite`.")
    store_id: str = Field(description="Differs between the stores of one server.")
    capabilities: list[str]
    keeps_lessons: bool
    read_only: bool
    embedder: str | None = Field(description="The name of the server's embedder, if it has one.")
    largest_request: int = Field(description="In bytes.")


class StoredVectors(Model):
    """The vectors of some traces and their steps."""

    #: What made the store's vectors, and their size. Both are None if it has none yet.
    embedder: str | None
    dimensions: int | None
    #: By the row's id: little-endian 32-bit floats in base64, or None for a row that never gets one.
    vectors: dict[UUID, str | None]


async def describe_store(store: Store) -> StoreFacts:
    """Says what the store is and what it can do. It is a cheap way to try a token."""
    info = local.info_of(store)
    return StoreFacts(
        backend=info.name,
        store_id=hashlib.sha256(info.location.encode(errors="replace")).hexdigest()[:12],
        capabilities=sorted(store.capabilities),
        keeps_lessons=store._engine.backend.keeps_documents,
        read_only=store._engine.backend.read_only,
        embedder=info.embedder_name,
        largest_request=LARGEST_REQUEST,
    )


async def get_traces(store: Store, ids: list[UUID], with_steps: bool = True) -> list[ReasoningTrace]:
    """Gives those of the traces that exist."""
    traces = await store._engine.require().get_traces(list(set(ids)), with_steps) if ids else []
    return sorted(traces, key=lambda trace: trace.id)


async def get_stored_ids(store: Store, ids: list[UUID]) -> list[UUID]:
    """Gives those of the ids that name a stored trace."""
    return sorted(await store._engine.require().held_ids(list(set(ids)))) if ids else []


async def get_vectors(store: Store, trace_ids: list[UUID]) -> StoredVectors:
    """Gives the vectors of these traces and their steps, so that a copy of the store need not make them again."""
    backend = store._engine.require(Capability.SEARCH, "search")
    name, dimensions = (await backend.backlog(1, "")).embedder or (None, None)
    found = await backend.get_vectors(trace_ids, with_steps=True) if trace_ids else {}
    vectors = {
        id: None if vector is None else base64.b64encode(vector.astype("<f4").tobytes()).decode()
        for id, vector in found.items()
    }
    return StoredVectors(embedder=name, dimensions=dimensions, vectors=vectors)


async def embed_tasks(store: Store) -> int:
    """Embeds the tasks that wait, and gives how many other texts still wait for a vector."""
    await store._engine.vectors.flush_what_is_quick()
    return local.texts_left_out(store)
