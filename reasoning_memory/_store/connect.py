"""Opens the store that a URL names."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine, Generator
from importlib.metadata import entry_points
from typing import Any

from .._embedding.embedders import DEFAULT_TIMEOUT, CheckedEmbedder, Embedder
from .._model.errors import InvalidInputError, ReasoningMemoryError, describe
from .._redaction.intake import Intake
from .._redaction.redactor import Redact
from .._runtime.urls import SERVER_SCHEMES, Url, full_url
from ..backend import Backend
from .engine import Engine
from .store import Store

logger = logging.getLogger("reasoning_memory")

EMBEDDER_DECLINED = "The embedder that was given is not used: a server embeds with its own."


def _factory(scheme: str) -> Callable[..., Awaitable[Backend]]:
    if scheme in SERVER_SCHEMES:
        from .remote.backend import open_backend  # Loaded only for such a URL, as any backend is.

        return open_backend
    registered = entry_points(group="reasoning_memory.backends")
    matches = {point.value: point for point in registered.select(name=scheme)}
    if not matches:
        known = ", ".join(sorted([*registered.names, *SERVER_SCHEMES]))
        raise InvalidInputError(f"Unknown store scheme {scheme!r}. Known schemes: {known}.")
    if len(matches) > 1:
        raise ReasoningMemoryError(f"The scheme {scheme!r} is claimed by {' and '.join(matches)}. Uninstall one.")
    try:
        factory: Callable[..., Awaitable[Backend]] = matches.popitem()[1].load()
    except ImportError as error:
        raise ReasoningMemoryError(f"The backend for {scheme!r} cannot be loaded: {describe(error)}") from error
    return factory


def require_known_scheme(url: str) -> None:
    """Raises `ReasoningMemoryError` unless a backend for the URL is installed. Nothing is opened."""
    _factory(url.partition("://")[0])


async def open_store(
    url: object,
    embedder: Embedder | str | None,
    redact: Redact = None,
    *,
    embedder_timeout: float = DEFAULT_TIMEOUT,
    **options: Any,
) -> Store:
    """`connect` as a plain coroutine."""
    url = full_url(url)
    scheme = url.partition("://")[0]
    is_remote = scheme in SERVER_SCHEMES
    checked = None if embedder is None or is_remote else CheckedEmbedder(embedder, embedder_timeout)
    intake = Intake(redact)
    factory = _factory(scheme)
    try:
        inspect.signature(factory).bind(url, **options)
    except TypeError as error:
        raise InvalidInputError(f"Bad option for a {scheme} store: {error}.") from None

    def open_backend() -> Awaitable[Backend]:  # Not a partial, whose repr would show the password.
        return factory(url, **options)

    if is_remote:
        from .remote.store import RemoteStore

        if embedder not in (None, "local"):
            logger.warning(EMBEDDER_DECLINED)
        return RemoteStore(await open_backend(), intake, open_backend)
    return Store(Engine(await open_backend(), checked, intake, open_backend))


async def open_source(url: object) -> Store:
    """Opens a store that is only to be copied from. A backend that has the option `read_only` is given it."""
    factory = _factory(full_url(url).partition("://")[0])
    options: dict[str, Any] = {"read_only": True} if "read_only" in inspect.signature(factory).parameters else {}
    return await open_store(url, None, **options)


class _Opening(Coroutine[Any, Any, Store]):
    """A coroutine that is also an async context manager."""

    def __init__(self, opening: Coroutine[Any, Any, Store]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, Store]:
        return self._opening.__await__()

    def send(self, value: Any) -> Any:
        return self._opening.send(value)

    def throw(self, *error: Any) -> Any:
        return self._opening.throw(*error)

    def close(self) -> None:
        self._opening.close()

    async def __aenter__(self) -> Store:
        self._store = await self._opening
        return self._store

    async def __aexit__(self, *exc_info: object) -> None:
        await self._store.close()


def connect(
    url: Url | None = None,
    *,
    embedder: Embedder | str | None = "local",
    redact: Redact = None,
    embedder_timeout: float = DEFAULT_TIMEOUT,
    **backend_options: Any,
) -> _Opening:
    """Opens a store, with `await` or `async with`.

    Args:
        url: A store's URL, or the path of a SQLite file. With none it is `REASONING_MEMORY_URL`, else `reasoning.db`.
        embedder: "local", "openai:MODEL", "sentence-transformers:NAME", an `Embedder` of your own, or None for no
            search by meaning.
        redact: "secrets" masks common keys and passwords before they are stored. A function from text to text is
            applied to every stored text.
        embedder_timeout: The seconds that an embedder other than "local" gets for a batch of texts.
        backend_options: Passed on to the backend, such as `timeout` or `password`. A server, named by
            `memory+http://HOST:PORT` or `memory+https://`, takes `token` (default: `REASONING_MEMORY_TOKEN`), `ca_file`
            (the authority that signed its certificate) and `timeout` (the seconds to wait for an answer, and then to
            try again; default 30). The last two may also stand in the URL. The server embeds, so `embedder` is unused.

    Raises:
        InvalidInputError: The URL, the embedder or an option cannot be used.
        StorageError: The store cannot be reached, refuses the password, or has a format that this release cannot read.
    """
    return _Opening(open_store(url, embedder, redact, embedder_timeout=embedder_timeout, **backend_options))
