"""The command `ui`."""

from typing import Annotated

import typer

from .._model.errors import ReasoningMemoryError
from .._runtime.urls import full_url
from .._store.connect import open_store
from . import common as cli


async def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Serve the viewer on loopback."""
    try:
        from .._server.viewer.app import serve
    except ImportError as error:
        raise ReasoningMemoryError(f"The viewer needs the extra reasoning-memory[ui] ({error}).") from error
    async with await open_store(store, cli.embedder_spec(embedder)) as opened:
        await serve(opened, port, full_url(store))
