"""Gives a long list a page at a time. A cursor says where to go on, so the server keeps nothing between pages."""

import re
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from datetime import datetime
from typing import Any
from uuid import UUID

from ..._model.errors import InvalidInputError
from ..._model.records import ReasoningTrace, from_micros, to_micros
from ..._model.values import to_json
from ..._store.remote.description import Operation
from ..._store.store import Store

# A page ends with the item that takes it past this many bytes.
_FULL_SIZE = 8_000_000
_BAD_CURSOR = "The cursor is not the `next` of a page of this operation."


class _Page:
    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        self._items: list[bytes] = []
        self._size = 0

    def add(self, item: Any) -> None:
        self._items.append(self._operation.result.dump_json(item))
        self._size += len(self._items[-1])

    @property
    def is_full(self) -> bool:
        return len(self._items) >= self._operation.page_size or self._size >= _FULL_SIZE

    def body(self, next: str | None) -> bytes:
        return b'{"items":[%b],"next":%b}' % (b",".join(self._items), to_json(next).encode())


def whole_list(operation: Operation, items: Iterable[Any]) -> bytes:
    """The body of a page that holds all the items."""
    page = _Page(operation)
    for item in items:
        page.add(item)
    return page.body(None)


async def read_page(store: Store, operation: Operation, arguments: dict[str, Any]) -> bytes:
    """The body of the page that `arguments["cursor"]` leads to, or of the first."""
    cursor = arguments.pop("cursor", None)
    if operation.function is Store.iter_traces:
        return await _page_of_stream(store, operation, arguments, cursor)
    return await _page_of_list(store, operation, arguments, cursor)


async def _page_of_list(store: Store, operation: Operation, arguments: dict[str, Any], cursor: str | None) -> bytes:
    """The cursor is the number of items before the page. The store is asked for no more than the page needs."""
    if cursor is not None and not re.fullmatch("[0-9]{1,9}", cursor):
        raise InvalidInputError(_BAD_CURSOR)
    start = skipped = int(cursor or 0)
    if "limit" in operation.parameters:
        limit = min(arguments.get("limit", operation.parameters["limit"].default), start + operation.page_size + 1)
        arguments["limit"] = limit
        if "offset" in operation.parameters and start and min(limit, arguments.get("offset", 0)) >= 0:
            arguments |= {"offset": arguments.get("offset", 0) + start, "limit": max(0, limit - start)}
            skipped = 0
    page = _Page(operation)
    for number, item in enumerate((await operation.function(store, **arguments))[skipped:], start):
        if page.is_full:
            return page.body(str(number))
        page.add(item)
    return page.body(None)


async def _page_of_stream(store: Store, operation: Operation, arguments: dict[str, Any], cursor: str | None) -> bytes:
    """The cursor is the last trace's start and id, so no trace is skipped if others are added or deleted meanwhile."""
    last = None if cursor is None else _position_in(cursor)
    descending = arguments.get("order_dir") == "desc"
    if last:
        bound, narrower = ("until", min) if descending else ("since", max)
        arguments[bound] = narrower(arguments.get(bound) or last[0], last[0])
    page = _Page(operation)
    traces: AsyncGenerator[ReasoningTrace, None] = store.iter_traces(**arguments)
    async with aclosing(traces):
        async for trace in traces:
            position = (trace.started_at, trace.id)
            if last is None or (position < last if descending else position > last):
                page.add(trace)
            if page.is_full:
                return page.body(f"{to_micros(trace.started_at)}_{trace.id}")
    return page.body(None)


def _position_in(cursor: str) -> tuple[datetime, UUID]:
    micros, _, id = cursor.partition("_")
    try:
        return from_micros(int(micros)), UUID(id)
    except (ValueError, OverflowError):
        raise InvalidInputError(_BAD_CURSOR) from None
