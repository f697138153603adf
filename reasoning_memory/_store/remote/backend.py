"""What stands in a backend's place for a store over HTTP. It passes on what imports and migrations ask of one."""

import base64
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeVar
from uuid import UUID

from ..._model.errors import InvalidInputError, NotSupportedError
from ..._model.records import Capability, ReasoningTrace
from ..._runtime.urls import Url
from ...backend import Backend, Backlog, EmbedderId, Vector
from ..views import MergedRuns, RunView
from .address import Address
from .connection import Connection, encoded
from .internal import StoredVectors, StoreFacts
from .operations import OPERATIONS
from .sent_views import MergeReport, SentView

T = TypeVar("T")

# Whole runs are sent in requests of about this many bytes.
_BATCH_SIZE = 4_000_000
_IDS_AT_ONCE = 500


async def open_backend(
    url: str, *, token: str | None = None, ca_file: Url | None = None, timeout: float | None = None
) -> "RemoteBackend":
    """Asks the server what its store can do, which also tries the token. `connect` describes the options."""
    connection = Connection(Address.parse(url, token, ca_file, timeout))
    try:
        return RemoteBackend(connection, await connection.call(OPERATIONS["describe_store"], {}))
    except BaseException:
        await connection.close()
        raise


class NoBackend(Backend):
    """It claims every capability, and refuses each use with `NotSupportedError`."""

    name = location = "memory+http"
    capabilities = frozenset(Capability)
    keeps_grades = keeps_documents = True

    def unsupported(self, method: str) -> NotSupportedError:
        return NotSupportedError(self.name, method, "Do it on the server's machine, with the URL of its own store.")

    async def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise self.unsupported("this use of the database")

    add_trace = add_step = add_call = update_trace = put_traces = merge_traces = extend_trace = _refuse

    async def get_traces(self, ids: Sequence[UUID], with_steps: bool) -> list[ReasoningTrace]:
        await self._refuse()

    def scan_traces(self, session_id: str | None) -> AsyncGenerator[ReasoningTrace, None]:
        raise self.unsupported("this use of the database")

    async def close(self) -> None:
        return None


class RemoteBackend(NoBackend):
    """It is also its engine's `Server`."""

    def __init__(self, connection: Connection, facts: StoreFacts) -> None:
        self.connection, self.embedder_name = connection, facts.embedder
        connection.largest_request = facts.largest_request
        # One address serves a store for each token.
        self.location = f"memory+{connection.address.server}#{facts.store_id}"
        self.capabilities = frozenset(one for one in Capability if one in facts.capabilities)
        self.read_only, self.keeps_documents = facts.read_only, facts.keeps_lessons

    async def call(self, name: str, **arguments: Any) -> Any:
        return await self.connection.call(OPERATIONS[name], arguments)

    async def merge_runs(self, views: Sequence[RunView]) -> MergedRuns:
        merged = MergedRuns()
        for batch in _by_size((view, encoded(SentView.of(view))) for view in views):
            await self._merge(batch, merged)
        return merged

    async def put_whole(self, traces: Sequence[ReasoningTrace]) -> None:
        """Stores traces that have been through the intake."""
        for batch in _by_size((trace, encoded(trace)) for trace in traces):
            await self.connection.send(OPERATIONS["put_traces"], _listed("traces", batch))

    async def get_traces(self, ids: Sequence[UUID], with_steps: bool) -> list[ReasoningTrace]:
        return [one for part in _parts(ids) for one in await self.call("get_traces", ids=part, with_steps=with_steps)]

    async def held_ids(self, ids: Sequence[UUID]) -> set[UUID]:
        return {id for part in _parts(ids) for id in await self.call("get_stored_ids", ids=part)}

    async def delete_traces(self, ids: Sequence[UUID]) -> int:
        return int(await self.call("delete_traces", trace_ids=list(ids)))

    async def compact(self) -> None:
        await self.call("compact")

    async def backlog(self, limit: int, mark_prefix: str) -> Backlog:
        """It tells which embedder made the vectors. No row waits for this client, since the server embeds them."""
        stored: StoredVectors = await self.call("get_vectors", trace_ids=[])
        return Backlog(EmbedderId(stored.embedder, stored.dimensions) if stored.dimensions else None, 0, [])

    async def get_vectors(self, trace_ids: Sequence[UUID], with_steps: bool) -> dict[UUID, Vector | None]:
        import numpy as np

        stored: StoredVectors = await self.call("get_vectors", trace_ids=list(trace_ids))
        return {
            id: None if text is None else np.frombuffer(base64.b64decode(text), "<f4")
            for id, text in stored.vectors.items()
        }

    async def close(self) -> None:
        await self.connection.close()

    async def _merge(self, batch: list[tuple[RunView, bytes]], merged: MergedRuns) -> None:
        """A run that is too large for the server, or for a proxy, does not stop the others."""
        try:
            report: MergeReport = await self.connection.send(OPERATIONS["merge_runs"], _listed("views", batch))
        except InvalidInputError as error:
            if len(batch) == 1:
                merged.refused[batch[0][0].trace.id] = error
            else:
                await self._merge(batch[: len(batch) // 2], merged)
                await self._merge(batch[len(batch) // 2 :], merged)
        else:
            report.add_to(merged, [view for view, _ in batch])


def with_privacy_noted(trace: ReasoningTrace, vectors: Mapping[UUID, Vector | None]) -> ReasoningTrace:
    """A copy whose rows say themselves that they never get a vector, where `vectors` says so with None."""

    def wanted(id: UUID, is_wanted: bool) -> dict[str, Any]:
        return {"generate_embedding": is_wanted and not (id in vectors and vectors[id] is None)}

    steps = [step.model_copy(update=wanted(step.id, step.generate_embedding)) for step in trace.steps]
    return trace.model_copy(update=wanted(trace.id, trace.generate_embedding) | {"steps": steps})


def _parts(ids: Sequence[UUID]) -> Iterator[list[UUID]]:
    return (list(ids[start : start + _IDS_AT_ONCE]) for start in range(0, len(ids), _IDS_AT_ONCE))


def _by_size(items: Iterable[tuple[T, bytes]]) -> Iterator[list[tuple[T, bytes]]]:
    """Cuts items, each with its JSON, into batches. One that is larger than a batch goes alone."""
    batch: list[tuple[T, bytes]] = []
    size = 0
    for item, json in items:
        if batch and size + len(json) > _BATCH_SIZE:
            yield batch
            batch, size = [], 0
        batch.append((item, json))
        size += len(json)
    if batch:
        yield batch


def _listed(field: str, batch: Sequence[tuple[Any, bytes]]) -> bytes:
    return b'{"%b":[%b]}' % (field.encode(), b",".join(json for _, json in batch))
