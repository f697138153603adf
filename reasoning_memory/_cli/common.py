"""Options, opening the store, and turning errors into one line."""

import asyncio
import functools
import gc
import io
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Annotated, Any, ParamSpec

import typer

from .._model.errors import InvalidInputError, ReasoningMemoryError
from .._model.records import ReasoningTrace
from .._runtime.terminal import inert
from .._runtime.urls import IN_MEMORY, missing_file
from .._search.listing import trace_by_prefix
from .._store.connect import open_source, open_store
from .._store.store import Store
from .._store.sync import engine_of
from .flag_names import for_terminal

P = ParamSpec("P")

StoreOption = Annotated[
    str | None, typer.Option("--store", metavar="URL", help="Default: REASONING_MEMORY_URL, else reasoning.db.")
]
EmbedderOption = Annotated[str, typer.Option("--embedder", metavar="SPEC", help="local, openai:MODEL or none.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LimitOption = Annotated[int, typer.Option("--limit", min=0, help="At most this many.")]
UserOption = Annotated[str | None, typer.Option("--user", help="Only this user.")]
ContainsOption = Annotated[str | None, typer.Option("--contains", help="Literal text, anywhere in the trace.")]
RedactOption = Annotated[bool, typer.Option("--redact", help="Mask common key and token shapes before storing.")]
WaitOption = Annotated[bool, typer.Option("--wait", help="First embed every step that still waits for a vector.")]
TraceId = Annotated[str, typer.Argument(metavar="ID", help="A trace id, or a prefix that only it has.")]


def new_app(help: str, example: str) -> typer.Typer:
    return typer.Typer(
        help=help, epilog=epilog(example), add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
    )


def epilog(example: str) -> str:
    """The end of a `--help`."""
    return f"Example: {example}"


def blocking(command: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        asyncio.run(command(*args, **kwargs))

    return run


def embedder_spec(option: str) -> str | None:
    return None if option.lower() == "none" else option


@asynccontextmanager
async def open_existing(url: str | None, embedder: str) -> AsyncIterator[Store]:
    """A command that only looks creates no file, and says when there was none to look in."""
    if path := missing_file(url):
        note(f"{path} does not exist yet, so nothing is recorded there.")
    async with await open_store(IN_MEMORY if path else url, embedder_spec(embedder)) as store:
        yield store


async def open_to_copy(url: str | None) -> Store:
    """Opens a store without changing it. A missing file is an error, since its copy would look like an empty store."""
    if path := missing_file(url):
        raise InvalidInputError(f"The store {path} does not exist.")
    return await open_source(url)


async def trace_by_id(store: Store, id: str) -> ReasoningTrace:
    """The whole trace that an id, or a prefix of one, names."""
    return await trace_by_prefix(engine_of(store).backend, id)


def note(text: str) -> None:
    print(" ".join(inert(text).splitlines()), file=sys.stderr)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"warning: {for_terminal(record.getMessage())}")


def _take_over_process() -> None:
    gc.freeze()  # What was imported stays to the end; looking through it again is a tenth of a short command.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Piped output is data, and the same in every locale.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    for name in ("reasoning_memory", "reasoning_agent"):
        logging.getLogger(name).addHandler(_Notes())
    # What a driver or another library logs, our own error says again.
    logging.getLogger().addHandler(logging.NullHandler())


def run_app(app: typer.Typer) -> None:
    """Runs the command, prints any error as one line, and exits."""
    _take_over_process()
    try:
        status = app(standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    except (ReasoningMemoryError, OSError) as error:
        note(f"error: {for_terminal(str(error))}")
        status = 1
    except typer.Abort:
        note("error: Stopped.")
        status = 1
    except typer.TyperException as error:
        if message := error.format_message():
            note(f"error: {message}")
        status = 2
    sys.exit(status)
