"""What the contract's tests share."""

import math
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

import pytest
import pytest_asyncio

from .._embedding.embedders import DEFAULT_TIMEOUT, CheckedEmbedder, Embedder
from .._model.errors import EmbedderError, NotSupportedError
from .._model.protocol import ReasoningStore
from .._model.records import Capability, ReasoningStep, ReasoningTrace, ToolCall
from .._redaction.intake import Intake
from .._redaction.redactor import Redact
from .._runtime.threads import background_loop, on_loop
from .._store import local
from .._store.connect import EMBEDDER_DECLINED, connect
from .._store.engine import Engine
from .._store.engine_access import engine_of
from .._store.remote.backend import RemoteBackend
from .._store.store import Store
from .._store.sync import SyncReasoningStore, connect_sync

START = datetime(2026, 1, 1, tzinfo=UTC)


class AngleEmbedder:
    """A text with `@60` in it lies 60 degrees from one with `@0`. Other texts are at right angles to both."""

    def __init__(self, name: str = "angles", dimensions: int = 8) -> None:
        self.name, self.dimensions = name, dimensions
        self.texts: list[str] = []
        self.fault: Callable[[Sequence[str]], Awaitable[Any]] | None = None

    async def embed(self, texts: Sequence[str]) -> Any:
        if self.fault and (answer := await self.fault(texts)) is not None:
            return answer
        self.texts += texts
        return [self._vector(text) for text in texts]

    def _vector(self, text: str) -> list[float]:
        if angle := re.search(r"@(\d+\.?\d*)", text):
            radians = math.radians(float(angle[1]))
            return [3 * math.cos(radians), 3 * math.sin(radians), *[0.0] * (self.dimensions - 2)]
        noise = random.Random(text)
        return [0.0, 0.0, *(noise.gauss() for _ in range(self.dimensions - 2))]


class Clients:
    """Opens more clients on the store under test."""

    def __init__(self, engine: Engine, stack: AsyncExitStack) -> None:
        self._engine, self._stack = engine, stack

    async def open(self, embedder: Embedder | None, redact: Redact = None, timeout: float = DEFAULT_TIMEOUT) -> Store:
        backend = await self._engine.reopen()
        if backend.location != self._engine.backend.location:  # It lives in memory, so there is only the one.
            await backend.close()
            backend = _Shared(self._engine.backend)  # type: ignore[assignment]
        checked = CheckedEmbedder(embedder, timeout) if embedder else None
        client = Store(Engine(backend, checked, Intake(redact), self._engine.reopen))
        return await self._stack.enter_async_context(client)

    async def open_blocking(self) -> SyncReasoningStore:
        """A client with no embedder, which the caller closes."""

        async def open_another() -> Store:
            return Store(Engine(await self._engine.reopen(), None, Intake(None), self._engine.reopen))

        return SyncReasoningStore(await on_loop(background_loop(), open_another()))


class _Shared:
    def __init__(self, backend: object) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    async def close(self) -> None:
        return None


class ServerClients(Clients):
    """Opens more clients on a server. It embeds with its own embedder, if it has one, and declines the suite's."""

    def __init__(self, engine: Engine, stack: AsyncExitStack, log: pytest.LogCaptureFixture) -> None:
        super().__init__(engine, stack)
        assert isinstance(engine.server, RemoteBackend)
        address, self._log = engine.server.connection.address, log
        self._url = f"memory+{address.server}"
        self._options: dict[str, Any] = {"token": address.token, "ca_file": address.ca_file, "timeout": address.timeout}

    async def open(self, embedder: Embedder | None, redact: Redact = None, timeout: float = DEFAULT_TIMEOUT) -> Store:
        warnings = self._log.text.count(EMBEDDER_DECLINED)
        opening = connect(self._url, embedder=embedder, redact=redact, **self._options)
        client = await self._stack.enter_async_context(opening)
        assert self._log.text.count(EMBEDDER_DECLINED) == warnings + (embedder is not None)
        return client

    async def open_blocking(self) -> SyncReasoningStore:
        return connect_sync(self._url, **self._options)


class Fixtures:
    @pytest_asyncio.fixture
    async def clients(self, store: ReasoningStore, caplog: pytest.LogCaptureFixture) -> AsyncIterator[Clients]:
        engine = engine_of(store)
        async with AsyncExitStack() as stack:
            yield ServerClients(engine, stack, caplog) if engine.server else Clients(engine, stack)

    @pytest.fixture
    def angles(self) -> AngleEmbedder:
        return AngleEmbedder()

    @pytest_asyncio.fixture
    async def client(self, clients: Clients, angles: AngleEmbedder) -> Store:
        return await clients.open(angles)

    @pytest.fixture
    def session(self) -> str:
        """New each time, for a service that cannot be emptied."""
        return f"contract-{uuid4().hex}"


async def refuses(store: ReasoningStore, capability: Capability, method: str, *arguments: Any) -> bool:
    """True, once the refusal has been asserted, if the store lacks the capability."""
    if capability in store.capabilities:
        return False
    with pytest.raises(NotSupportedError) as refusal:
        await getattr(store, method)(*arguments)
    assert refusal.value.method == method
    assert refusal.value.backend and refusal.value.workaround in str(refusal.value)
    return True


async def cannot_search(store: Store) -> bool:
    """True, once the refusals have been asserted, if the store lacks `search` or its server has no embedder."""
    methods = ("get_similar_traces", "search_steps")
    if Capability.SEARCH in store.capabilities and local.is_remote(store) and not embeds(store):
        for method in methods:
            with pytest.raises(EmbedderError, match="no embedder"):
                await getattr(store, method)("text")
        return True
    return all([await refuses(store, Capability.SEARCH, method, "text") for method in methods])


async def cannot_use_own_embedder(store: Store) -> bool:
    """For a test that needs an `AngleEmbedder`: True if the store cannot search, or declines that embedder."""
    return await cannot_search(store) or declines_embedder(store)


def embeds(store: Store) -> bool:
    """True if the store, or its server, has an embedder to search with."""
    return local.info_of(store).has_embedder


def declines_embedder(store: Store) -> bool:
    """True for a client of a server that does not run the suite's embedder. `ServerClients` asserts the refusal."""
    return local.is_remote(store) and local.info_of(store).embedder_name != AngleEmbedder().name


async def read(store: ReasoningStore, trace: ReasoningTrace) -> ReasoningTrace:
    whole = await store.get_trace_with_steps(trace.id)
    assert whole is not None
    return whole


def made(session: str, task: str, minute: int = 0, tools: Sequence[str] = (), **fields: Any) -> ReasoningTrace:
    """A successful trace with one step, which repeats the task."""
    at = START + timedelta(minutes=minute)
    calls = [ToolCall(tool_name=name, created_at=at) for name in tools]
    defaults: dict[str, Any] = {
        "success": True,
        "steps": [ReasoningStep(thought=task, tool_calls=calls, created_at=at)],
    }
    return ReasoningTrace(session_id=session, task=task, started_at=at, **(defaults | fields))


def tasks(traces: Sequence[ReasoningTrace]) -> list[str]:
    return [trace.task for trace in traces]
