"""Options, opening the store, and turning errors into one line."""

import asyncio
import functools
import gc
import io
import logging
import os
import shlex
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated, Any, ParamSpec

import typer

from .._model.errors import InvalidInputError, ReasoningMemoryError
from .._runtime.terminal import inert
from .._runtime.urls import DEFAULT_FILE, IN_MEMORY, URL_VARIABLE, full_url, missing_file, sqlite_path
from .._store import local
from .._store.connect import open_source, open_store
from .._store.store import Store
from .flag_names import for_terminal

P = ParamSpec("P")

StoreOption = Annotated[
    str | None, typer.Option("--store", metavar="URL", help="Default: REASONING_MEMORY_URL, else reasoning.db.")
]
EmbedderOption = Annotated[
    str, typer.Option("--embedder", metavar="SPEC", help="local, openai:MODEL, sentence-transformers:NAME or none.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LimitOption = Annotated[int, typer.Option("--limit", min=0, help="At most this many.")]
UserOption = Annotated[str | None, typer.Option("--user", help="Only this user.")]
ScopeOption = Annotated[str | None, typer.Option("--scope", help='Only this agent or project; "" is runs with none.')]
SharedOption = Annotated[
    bool, typer.Option("--shared", help="Also the pitfalls that three or more users have met, without their values.")
]
MessageOption = Annotated[
    str | None, typer.Option("--message-id", help="Only runs that hold this message id or OpenTelemetry trace id.")
]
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


def check_shared(shared: bool, user: str | None) -> None:
    """Whoever asks to share expects privacy, and with no user would get every user's values."""
    if shared and user is None:
        raise InvalidInputError("--shared needs --user. Without one, every user's runs are shown with their values.")


def embedder_spec(option: str) -> str | None:
    return None if option.lower() == "none" else option


@asynccontextmanager
async def open_existing(url: str | None, embedder: str, redact: bool = False) -> AsyncIterator[Store]:
    """A command that only looks creates no file, and says when there was none to look in."""
    if path := missing_file(url):
        note(f"{path} does not exist yet, so nothing is recorded there.")
        point_to_hooks_store(url)
    async with await open_store(
        IN_MEMORY if path else url, embedder_spec(embedder), "secrets" if redact else None
    ) as store:
        local.show_progress(store, progress)
        yield store


def point_to_hooks_store(url: str | None) -> None:
    """Whoever has installed the hooks and names no store may well mean theirs, which is not the default."""
    if url is not None or os.environ.get(URL_VARIABLE):
        return
    from ..integrations._coding.passwords import shown_url
    from ..integrations._coding.status import installed_store

    if (theirs := installed_store()) and sqlite_path(full_url(theirs)) != os.path.abspath(DEFAULT_FILE):
        note(f"Your coding agent's hooks have another store. To use it, add: --store {shlex.quote(shown_url(theirs))}")


async def open_to_copy(url: str | None) -> Store:
    """Opens a store without changing it. A missing file is an error, since its copy would look like an empty store."""
    if path := missing_file(url):
        raise InvalidInputError(f"The store {path} does not exist.")
    return await open_source(url)


def note(text: str) -> None:
    print(" ".join(inert(text).splitlines()), file=sys.stderr)


@contextmanager
def progress(label: str) -> Iterator[Callable[..., None]]:
    """Gives a function of the count done and, if known, the total. It writes to standard error."""
    if not sys.stderr.isatty():
        reported = time.monotonic() - 4  # Work that is over in a second says nothing.

        def now_and_then(done: int, total: int | None = None) -> None:
            nonlocal reported
            if done != total and time.monotonic() - reported > 5:
                reported = time.monotonic()
                note(f"{label}: {done:,}" + (f" of {total:,}" if total else ""))

        yield now_and_then
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn
    from rich.progress import Progress as Bar

    with Bar(*Bar.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total=None: bar.update(task, completed=done, total=total)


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
