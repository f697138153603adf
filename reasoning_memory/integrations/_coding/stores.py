"""Opens the hooks' store, and draws a session's group."""

import os
from typing import Any

from ..._ingest.loop import Loop, RunMemory
from ..._store.connect import open_store
from ..._store.store import Store
from . import state
from .options import Options
from .state import SessionState

# Long enough for another session to finish writing a turn.
_SECONDS_FOR_A_LOCK = 0.1


async def open_for_hooks(options: Options, embedder: str | None, *, waits: bool = True) -> Store:
    """Redaction is always on. A new file is for its owner alone, and SQLite gives its side files the same mode.

    Unless it `waits`, a file that another process has locked is an `UnavailableError`.
    """
    if options.store_file and not os.path.exists(options.store_file):
        os.close(state.open_private(options.store_file, os.O_WRONLY))
    spec = None if embedder is None or embedder.lower() == "none" else embedder
    backend_options: dict[str, Any] = {"timeout": _SECONDS_FOR_A_LOCK} if options.store_file and not waits else {}
    return await open_store(options.store, spec, "secrets", **backend_options)


def memory_of(loop: Loop[Any], session: SessionState, scope: str) -> RunMemory:
    """All of a session's turns share one draw, since what one of them is shown stays before the model in the next."""
    memory = loop.begin(None, scope)
    if not session.add(state.DRAW, value=memory.draw):
        memory.continue_from(session.get(state.DRAW) or memory.draw)
    return memory
