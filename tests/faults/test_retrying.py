import random

from reasoning_memory.backend import retrying


async def test_a_retry_leaves_the_applications_random_sequence_alone():
    failures = [ConnectionError(), ConnectionError()]

    async def attempt():
        if failures:
            raise failures.pop()
        return "done"

    before = random.getstate()
    assert await retrying(attempt, lambda error: 60) == "done"
    assert random.getstate() == before
