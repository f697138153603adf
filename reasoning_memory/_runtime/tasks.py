"""Awaits several things at once."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def together(*works: Coroutine[Any, Any, T]) -> list[T]:
    """Their results, in order. The first error is raised as it is, once the others have been stopped.

    `asyncio.gather` alone would leave them running, and a `TaskGroup` would wrap the error in a group.
    """
    if len(works) < 2:
        return [await work for work in works]
    tasks = [asyncio.create_task(work) for work in works]
    try:
        return await asyncio.gather(*tasks)
    finally:
        if unfinished := [task for task in tasks if task.cancel()]:
            await asyncio.wait(unfinished)
