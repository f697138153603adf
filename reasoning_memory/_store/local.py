"""What the command and the server need of a store, and users are not promised. Over HTTP its server does the work."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple
from uuid import UUID

from .._model.errors import EmbedderError
from .._model.records import Capability
from .._runtime.progress import Progress, ShowProgress
from .engine_access import engine_of
from .store import Store

SERVER_HAS_NO_EMBEDDER = (
    "The server was started with no embedder, so it makes no vectors. `find` and `recall` still go by words."
)


class StoreInfo(NamedTuple):
    """The `name` and `location` of a store's backend, and the name of its embedder."""

    name: str
    location: str
    has_embedder: bool
    embedder_name: str | None


def info_of(store: Store) -> StoreInfo:
    """Says what the store is. It holds no secret."""
    backend, embedder = engine_of(store).backend, engine_of(store).vectors.embedder
    if server := engine_of(store).server:
        return StoreInfo(backend.name, backend.location, server.embedder_name is not None, server.embedder_name)
    return StoreInfo(backend.name, backend.location, embedder is not None, embedder.id.name if embedder else None)


def is_remote(store: Store) -> bool:
    """True for a store that is reached over HTTP."""
    return engine_of(store).server is not None


def require(store: Store, capability: Capability, feature: str) -> None:
    """Raises `NotSupportedError` for the feature, if the store lacks the capability."""
    engine_of(store).require(capability, feature)


def require_embedder(store: Store) -> None:
    """Raises `EmbedderError` if the store has no embedder."""
    if (server := engine_of(store).server) is None:
        engine_of(store).vectors.require_embedder()
    elif server.embedder_name is None:
        raise EmbedderError(SERVER_HAS_NO_EMBEDDER)


def show_progress(store: Store, show: ShowProgress) -> None:
    """Has `show` display the indexing and embedding that a lookup waits for, which are otherwise logged."""
    engine = engine_of(store)
    engine.catalogue.show_progress = engine.vectors.show_progress = show


async def index_runs(store: Store) -> None:
    """Indexes every run that waits, so that the next lookup need not."""
    if server := engine_of(store).server:
        await server.call("index_runs")
    else:
        await engine_of(store).catalogue.current_index()


def embed_only_on_demand(store: Store) -> None:
    """Stops embedding in the background and on closing. A search or a flush still embeds."""
    engine_of(store).vectors.works_unasked = False


async def embed_what_is_quick(store: Store, progress: Progress) -> None:
    """Embeds the tasks that wait, and the other texts only if they are few."""
    engine = engine_of(store)
    if engine.server:
        engine.vectors.left_out = await engine.server.call("embed_tasks")
    else:
        await engine.vectors.flush_what_is_quick(progress)


def texts_left_out(store: Store) -> int:
    """How many texts had no vector after the last `embed_what_is_quick`, or the last search with `wait=False`."""
    return engine_of(store).vectors.left_out


def missing_model(store: Store) -> str:
    """The warning, if the last `find` or `recall` went by words alone for want of the embedder's model; or ""."""
    return engine_of(store).vectors.missing_model


def erase_spans_with(store: Store, erase: Callable[[Sequence[UUID], str | None], Awaitable[None]]) -> None:
    """Tells `forget_spans` how to reach the store's waiting spans, which a higher layer keeps."""
    engine_of(store).erase_spans = erase


async def forget_spans(store: Store, run_ids: list[UUID], user: str | None = None) -> None:
    """Erases the waiting spans of these runs and of this user, on the machine that has the store open."""
    engine = engine_of(store)
    if engine.server:
        await engine.server.call("forget_spans", run_ids=run_ids, user=user)
    elif engine.erase_spans:
        await engine.erase_spans(run_ids, user)


async def compact(store: Store) -> None:
    """Erases what deleted runs have left in the database's files."""
    await engine_of(store).require().compact()
