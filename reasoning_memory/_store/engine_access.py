"""The way from a store to its engine. Only `_store` and the contract suite may import it."""

from .._model.errors import InvalidInputError
from .engine import Engine
from .sync import store_behind


def engine_of(store: object) -> Engine:
    """The engine behind a `Store` or a `SyncReasoningStore`."""
    if (found := store_behind(store)) is None:
        raise InvalidInputError(f"Expected a store from connect or connect_sync, not {type(store).__name__}.")
    return found._engine
