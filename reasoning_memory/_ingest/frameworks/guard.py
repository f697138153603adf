"""The one guard between our code and the user's agent: nothing that we do raises into it."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from ..trouble import logger

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_reported: set[tuple[str, type[Exception]]] = set()


def harmless(function: FunctionT) -> FunctionT:
    """For all that an adapter does beside calling the framework. A function that raises gives None instead.

    So it must be one that gives nothing, or may give None. Cancellation and Ctrl-C pass.
    """

    @wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            _report(function.__qualname__, error)

    @wraps(function)
    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        try:
            return await function(*args, **kwargs)
        except Exception as error:
            _report(function.__qualname__, error)

    return cast(FunctionT, guarded_async if inspect.iscoroutinefunction(function) else guarded)


def _report(place: str, error: Exception) -> None:
    """Once for each place and kind. The error's text is left out, since it may quote a message that holds a secret."""
    if (place, type(error)) not in _reported:
        _reported.add((place, type(error)))
        logger.warning("A part of a run may be missing from its trace: %s raised %s.", place, type(error).__name__)
