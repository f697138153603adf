"""Stores a write once, however often it is sent. Its ids follow from its key, so the store itself knows a repeat."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import Any
from uuid import UUID, uuid5

from ..._model.errors import InvalidInputError
from ..._store.merging import stored_ids
from ..._store.remote.description import Operation
from ..._store.repeats import repeatable
from ..._store.store import Store


def id_of_write(key: str, operation: Operation, body: bytes) -> UUID:
    """The same on every server and after a restart. A key that is used again with another body names another write."""
    digest = hashlib.sha256(f"{operation.name}\n{key}\n".encode())
    digest.update(body)
    return UUID(bytes=digest.digest()[:16], version=4)


async def write_once(
    store: Store, operation: Operation, function: Callable[..., Awaitable[Any]], arguments: dict[str, Any], id: UUID
) -> Any:
    """Calls `function`, unless the write has been made before. It then gives what that added."""
    find_added = operation.find_added
    if find_added and (added := await find_added(store, id)):
        return added
    if operation.function is Store.put_lessons:
        _give_ids(arguments["lessons"], id)
    if operation.function is Store.put_traces:
        # Their steps and times are new each time, so a repeat would count as a replacement.
        held = await stored_ids(store, _give_ids(arguments["traces"], id))
        return len(held) + await function(store, [trace for trace in arguments["traces"] if trace.id not in held])
    try:
        with repeatable(id):
            return await function(store, **arguments)
    except InvalidInputError:
        # Both copies may have been under way at once. The database has then refused the second for its id.
        if find_added and (added := await find_added(store, id)):
            return added
        raise


def _give_ids(records: list[Any], id: UUID) -> list[UUID]:
    """Gives each record that came with no id one that a repeat gets too, and lists those."""
    unnamed = [record for record in records if "id" not in record.model_fields_set]
    for number, record in enumerate(unnamed):
        record.id = uuid5(id, str(number))
    return [record.id for record in unnamed]
