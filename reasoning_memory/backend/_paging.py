"""Reads a whole store a page at a time."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TypeVar

from .._model.records import ReasoningTrace

Position = TypeVar("Position")


async def scan_pages(
    read_page: Callable[[Position | None], Awaitable[tuple[list[ReasoningTrace], Position | None]]],
) -> AsyncGenerator[ReasoningTrace, None]:
    """Serves `Backend.scan_traces`, with no transaction open while the caller works.

    Args:
        read_page: Gives the traces after a position, and the position of the last of them. It is first called with
            None. An empty page ends the scan.
    """
    page, position = await read_page(None)
    while page:
        for trace in page:
            yield trace
        page, position = await read_page(position)
