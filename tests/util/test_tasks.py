import asyncio

import pytest

from reasoning_memory import UnavailableError
from reasoning_memory._runtime.tasks import together


async def test_the_works_run_at_once_and_their_results_keep_their_order():
    both_began = asyncio.Barrier(2)

    async def work(name):
        await both_began.wait()
        return name

    assert await asyncio.wait_for(together(work("first"), work("second")), 30) == ["first", "second"]


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_no_work_outlives_a_failure_or_a_cancellation(is_cancelled):
    stopped, began = [], asyncio.Event()

    async def endless():
        try:
            began.set()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)  # As in giving a connection back.
            stopped.append(True)

    async def other():
        await began.wait()
        if not is_cancelled:
            raise UnavailableError("It is down.")
        caller.cancel()

    caller = asyncio.create_task(together(endless(), other()))
    with pytest.raises(asyncio.CancelledError if is_cancelled else UnavailableError):
        await caller
    assert stopped
