"""One store's receiver: its file of waiting spans, the lock on that file, and the task that records."""

import asyncio
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

from filelock import FileLock, Timeout

from ..._model.errors import ReasoningMemoryError
from ..._store import local
from ..._store.handle import StoreHandle
from ..._store.store import Store
from ...backend.sqlite_file import MEMORY
from .endpoint import Endpoint
from .limits import Limits
from .location import span_file_path
from .recorder import Recorder
from .span_file import SpanFile


class SpanFileInUseError(ReasoningMemoryError):
    """Another server on this machine takes the store's spans."""


class Receiver:
    """`url` is the one that opened the store. Each warning starts with `label`."""

    def __init__(self, store: Store, url: str | None, limits: Limits, label: str) -> None:
        self._handle, self._limits, self._label = StoreHandle(store, None, None), limits, label
        self._path = span_file_path(url, local.info_of(store))
        self._endpoint: Endpoint | None = None
        self._starting = asyncio.Lock()
        self._to_close = AsyncExitStack()

    @property
    def has_file(self) -> bool:
        """Whether it has taken the file, which it may still be opening."""
        return self._endpoint is not None or self._starting.locked()

    async def start(self) -> Endpoint:
        """Takes the file, unless it has it already. After a failure it can be tried again.

        Raises:
            SpanFileInUseError: Another server has the file.
            ReasoningMemoryError: The file cannot be used.
        """
        async with self._starting, AsyncExitStack() as stack:
            if self._endpoint is None:
                if self._path != MEMORY:
                    stack.callback(_lock(self._path).release)
                file = await stack.enter_async_context(aclosing(await SpanFile.open(self._path, self._limits)))
                recorder = Recorder(self._handle, file, self._limits, self._label)
                recording = asyncio.create_task(recorder.run())
                stack.push_async_callback(asyncio.wait, [recording])
                stack.callback(recording.cancel)
                self._endpoint = Endpoint(recorder, self._handle.intake, self._limits)
                self._to_close = stack.pop_all()
            return self._endpoint

    async def aclose(self) -> None:
        """Stops recording, and lets go of the file."""
        async with self._starting:
            self._endpoint = None
            await self._to_close.aclose()


def _lock(path: str) -> FileLock:
    """Two servers with one file would each take the other's replaced runs for deleted ones."""
    lock = FileLock(f"{path}.lock")
    try:
        Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise SpanFileInUseError(f"Another server takes this store's spans: it holds {path}.lock.") from None
    except OSError as error:
        raise ReasoningMemoryError(f"Waiting spans cannot be kept in {path}. {error}") from error
    return lock
