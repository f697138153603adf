"""The shared way to a store, with what only our own agent needs."""

from collections.abc import Coroutine
from typing import Any, TypeVar

from reasoning_memory import Embedder
from reasoning_memory._ingest import store_handle
from reasoning_memory._redaction.redactor import Redact
from reasoning_memory._runtime.threads import block
from reasoning_memory._store.sync import StoreOrUrl, store_behind

from .._blocking import block_on_agent_loop
from .redaction import Redaction

T = TypeVar("T")


class StoreHandle(store_handle.StoreHandle):
    """Adds the agent's redaction, and the waits behind its blocking methods."""

    def __init__(self, store: StoreOrUrl, embedder: Embedder | str | None, redact: Redact) -> None:
        super().__init__(store, embedder, redact)
        self.redaction = Redaction(redact, store_behind(store))

    def wait_for_read(self, work: Coroutine[Any, Any, T]) -> T:
        return block(work, self.callers_loop())

    def wait_for_run(self, work: Coroutine[Any, Any, T]) -> T:
        loop = self.callers_loop()
        return block(work, loop) if loop else block_on_agent_loop(work)
