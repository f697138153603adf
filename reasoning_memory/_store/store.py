"""The store that `connect` gives: all that stores do alike, over any backend."""

from typing import Self

from .._model.records import Capability
from .bulk import BulkMethods
from .engine import Engine
from .finding import FindingMethods
from .grading import GradingMethods
from .lessons import LessonMethods
from .reading import ReadingMethods
from .recalling import RecallingMethods
from .recording import RecordingMethods
from .searching import SearchingMethods


class Store(
    RecordingMethods,
    GradingMethods,
    ReadingMethods,
    FindingMethods,
    RecallingMethods,
    LessonMethods,
    SearchingMethods,
    BulkMethods,
):
    """An open store of traces, steps and tool calls. Get one from `connect`, and use it on the loop that opened it.

    It is a `ReasoningStore`. Methods that later releases add are added here, and not to that protocol.

    Beside the errors that each method names, any of them raises `StorageError` if the database fails, and
    `ReasoningMemoryError` once the store is closed.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def __repr__(self) -> str:
        return f"<ReasoningStore {self._engine.backend.name} {self._engine.backend.location}>"

    @property
    def capabilities(self) -> frozenset[Capability]:
        """What this store can do. A method that needs anything else raises `NotSupportedError`."""
        return self._engine.backend.capabilities

    @property
    def reasoning(self) -> Self:
        """The store itself, so that code written as `client.reasoning.start_trace(...)` runs unchanged."""
        return self

    async def close(self) -> None:
        """Finishes this client's vectors if the embedder is loaded, and releases the store. It can be called twice."""
        await self._engine.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()
