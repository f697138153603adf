"""The `Store` that a `memory+http` URL gives. Its methods are made from the description of the API."""

import functools
import inspect
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any
from uuid import UUID

from ..._embedding.queue import warn_of_left_out
from ..._model.errors import InvalidInputError, ReasoningMemoryError
from ..._model.records import ReasoningTrace
from ..._redaction.intake import Intake
from ...backend import Backend, Vector
from ..batches import without_repeats
from ..engine import Engine
from ..store import Store
from .arguments import as_sent, by_name
from .backend import NoBackend, RemoteBackend, with_privacy_noted
from .description import Operation
from .operations import METHODS

logger = logging.getLogger("reasoning_memory")

# These stay as `Store` has them: they check and cut their lists here, and hand each batch to the engine.
_IN_BATCHES = (Store.put_traces, Store.delete_traces)
_ENDING_A_CALL = (Store.record_tool_call, Store.complete_tool_call)


class RemoteEngine(Engine):
    """It has the loop, the intake and the hooks of any store, and no embedder."""

    def __init__(self, backend: RemoteBackend, intake: Intake, reopen: Callable[[], Awaitable[Backend]]) -> None:
        super().__init__(backend, None, intake, reopen)
        self.server = self._remote = backend
        backend.connection.on_search = self._note_search

    async def put_batch(self, traces: Sequence[ReasoningTrace], vectors: Mapping[UUID, Vector | None]) -> None:
        """No vector is sent, since the server makes its own."""
        self.require()
        await self._remote.put_whole([with_privacy_noted(trace, vectors) for trace in without_repeats(traces)])

    def _note_search(self, left_out: int, missing_model: str) -> None:
        if missing_model and not self.vectors.missing_model:
            logger.warning("On the server: %s", missing_model)
        if left_out and not self.vectors.left_out:
            warn_of_left_out(left_out)
        self.vectors.left_out, self.vectors.missing_model = left_out, missing_model


class RemoteStore(Store):
    """Each method checks and redacts its arguments here, and has the server do the rest in one request."""

    def __init__(self, backend: Backend, intake: Intake, reopen: Callable[[], Awaitable[Backend]]) -> None:
        assert isinstance(backend, RemoteBackend)
        super().__init__(RemoteEngine(backend, intake, reopen))
        self._connection = backend.connection
        self._checker = Store(Engine(NoBackend(), None, Intake(None), reopen))

    async def _fields(self, operation: Operation, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The request for a call.

        The method first runs on a store with no backend, which stops it at its first use of one. By then it has
        checked its arguments, so a wrong one raises just what it would on a local store.
        """
        self._engine.require()
        arguments = by_name(operation, args, kwargs)
        checking = operation.function(self._checker, **arguments)
        try:
            await (anext(checking, None) if inspect.isasyncgen(checking) else checking)
        except InvalidInputError:
            raise
        except ReasoningMemoryError:
            pass  # Only the server can tell.
        return as_sent(operation, arguments, self._engine.intake)


def _method(operation: Operation) -> Callable[..., Any]:
    async def call(self: RemoteStore, /, *args: Any, **kwargs: Any) -> Any:
        result = await self._connection.call(operation, await self._fields(operation, args, kwargs))
        if operation.function in _ENDING_A_CALL:
            await self._run_hooks(result)
        return result

    async def stream(self: RemoteStore, /, *args: Any, **kwargs: Any) -> AsyncGenerator[Any, None]:
        async with aclosing(self._connection.items(operation, await self._fields(operation, args, kwargs))) as items:
            async for item in items:
                yield item

    return functools.wraps(operation.function)(stream if inspect.isasyncgenfunction(operation.function) else call)


for _operation in METHODS:
    if _operation.function not in _IN_BATCHES:
        setattr(RemoteStore, _operation.name, _method(_operation))
