"""The commands `mcp` and `serve`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .._model import checks as check
from .._model.errors import InvalidInputError, ReasoningMemoryError
from .._runtime.urls import IN_MEMORY, TOKEN_VARIABLE, missing_file
from .._store.connect import open_store
from . import common as cli


async def mcp(
    user: Annotated[str | None, typer.Option(help="Read, grade and record only this user's runs.")] = None,
    scope: Annotated[str | None, typer.Option(help="Read, grade and record only this scope's runs.")] = None,
    shared: cli.SharedOption = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="Leave out the tools that write.")] = False,
    redact: cli.RedactOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Give an MCP client the store's tools, over standard input and output."""
    try:
        from .._server.mcp.server import build_server
    except ImportError as error:
        raise ReasoningMemoryError(f"This command needs the extra reasoning-memory[mcp] ({error}).") from error
    user = check.optional_name(user, "--user")
    scope = check.scope_filter(scope)
    cli.check_shared(shared, user)
    if read_only and (path := missing_file(store)):
        raise InvalidInputError(f"The store {path} does not exist. A client may start this command in any folder.")
    async with await open_store(store, cli.embedder_spec(embedder), "secrets" if redact else None) as opened:
        await build_server(opened, user, read_only, scope, shared=shared).run_stdio_async()


async def serve(
    host: Annotated[str, typer.Option(help="Off loopback it needs --tokens or REASONING_MEMORY_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 4318,
    run_timeout: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="A run with no new span for this long is stored as unknown.")
    ] = 1800,
    tokens: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Give each token in this file its own store and role.")
    ] = None,
    redact: cli.RedactOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Serve the viewer, the API at /api/v1, MCP at /mcp and an OpenTelemetry receiver at /v1/traces, on one port."""
    try:
        from .._server.app import run_server, team_app, tenants_app
        from .._server.gate import token_for
        from .._server.receiver.limits import Limits
        from .._server.tokens import TokenFile
    except ImportError as error:
        raise ReasoningMemoryError(f"This command needs the extra reasoning-memory[server] ({error}).") from error
    limits = Limits(run_timeout=run_timeout)
    connect = partial(open_store, embedder=cli.embedder_spec(embedder), redact="secrets" if redact else None)
    if tokens is None:
        token = token_for(host)
        access = f"Each needs the token in {TOKEN_VARIABLE}." if token else "They answer this machine alone."
        async with await connect(store) as opened:
            await run_server(team_app(opened, store, token, limits), host, port, access)
        return
    if store is not None:
        raise InvalidInputError("With --tokens, each token names its own store, so leave out --store.")
    await (await connect(IN_MEMORY)).close()  # So that a mistyped --embedder stops the command, and not each store.
    file = TokenFile(tokens)
    unused = f", and {TOKEN_VARIABLE} is not used" if TOKEN_VARIABLE in os.environ else ""
    await run_server(tenants_app(file, connect, limits), host, port, f"Each needs a token from {file.path}{unused}.")
