"""Has the user's judge grade a run."""

import inspect
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeAlias, TypeVar

from ..._model.errors import describe
from ..._model.records import TraceOutcome
from ..._runtime.user_code import Interrupted, call_user_code

#: A run as its agent shows it to a judge.
RunT = TypeVar("RunT")

Verdict = bool | TraceOutcome | None
Judge: TypeAlias = Callable[[RunT], Verdict | Awaitable[Verdict]]


async def judged(run: RunT, judge: Judge[RunT] | None, logger: logging.Logger) -> tuple[TraceOutcome | None, bool]:
    """The outcome of a run that gave an answer, and whether that is a judge's verdict.

    It is a success, unless the judge says otherwise.
    A judge that fails gives None, for unknown, so that the run is not recalled as a success.
    """
    verdict: Verdict = None
    if judge:
        try:
            verdict = await call_user_code(partial(judge, run), inspect.iscoroutinefunction(judge))
        except Interrupted:
            raise
        except Exception as error:
            logger.warning("The judge failed, so the run's outcome is unknown. %s", describe(error))
            return None, False
    if isinstance(verdict, TraceOutcome):
        return verdict, True
    accepted = verdict is None or bool(verdict)
    return TraceOutcome(success=accepted, error_kind=None if accepted else "rejected"), verdict is not None
