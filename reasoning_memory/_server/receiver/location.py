"""Where a store's waiting spans are kept, so that `serve` and `delete` find the same file."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path
from uuid import UUID

from ..._runtime.urls import full_url, sqlite_path
from ..._store import local
from ..._store.store import Store
from ...backend.sqlite_file import MEMORY
from .limits import Limits
from .span_file import SpanFile


def span_file_path(url: str | None, backend: local.StoreInfo) -> str:
    """Beside a SQLite store. For any other, in the user's state folder, under a name made from its address."""
    if path := sqlite_path(full_url(url)):
        return MEMORY if path == MEMORY else f"{os.path.realpath(path)}.spans"
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "reasoning-memory")
    return str(folder / f"{backend.name}-{hashlib.sha256(backend.location.encode()).hexdigest()[:16]}.spans")


def link_span_file(store: Store, url: str | None) -> None:
    """Lets `local.forget_spans` reach the spans that a server on this machine keeps. `url` opened the store."""
    path = span_file_path(url, local.info_of(store))

    async def erase(run_ids: Sequence[UUID], user: str | None) -> None:
        # A receiver notices a write by another connection, and drops what it has of those spans in memory.
        if path != MEMORY and os.path.exists(path):
            async with aclosing(await SpanFile.open(path, Limits())) as file:
                await file.forget(run_ids, user)

    local.erase_spans_with(store, erase)
