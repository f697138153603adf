"""The loop on its own, as a framework's adapter uses it. The agent's tests cover what a model is told."""

import asyncio
import random

import pytest

from reasoning_memory import EmbedderError, InvalidInputError, UnavailableError, connect
from reasoning_memory._ingest.loop import Loop
from tests.support.examples import made, output_of


async def no_store(work):
    raise AssertionError("The store was asked.")


def arms(loop, runs):
    return [loop.begin(None).draw["recall"] for _ in range(runs)]


def test_the_share_withheld_is_the_holdout():
    assert 850 < arms(Loop(no_store, recall=1, holdout=0.2), 5000).count("withheld") < 1150  # Five deviations.
    assert set(arms(Loop(no_store, recall=1), 100)) == {"shown"}
    assert set(arms(Loop(no_store, recall=1, holdout=1), 100)) == {"withheld"}


def test_the_draw_neither_follows_nor_disturbs_a_users_seed():
    loop = Loop(no_store, recall=1, holdout=0.5)
    random.seed(0)
    state, first = random.getstate(), arms(loop, 64)
    assert random.getstate() == state and arms(loop, 64) != first


def test_forked_workers_do_not_draw_alike():
    code = """import os
from reasoning_memory._ingest.loop import Loop
loop = Loop(None, recall=1, holdout=0.5)
for _ in range(2):
    if not os.fork():
        print([loop.begin(None).draw["recall"] for _ in range(64)], flush=True)
        os._exit(0)
    os.wait()"""
    one, other = output_of(code).splitlines()
    assert one != other


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        *(({"holdout": share}, "share from 0 to 1") for share in (-0.1, 20, float("nan"), "0.2", True, None)),
        ({"recall": 0, "holdout": 0.2}, "Set recall"),
        ({"recall": -1}, "recall must be"),
        ({"judge": "strict"}, "judge must be a function"),
    ],
)
def test_a_keyword_that_cannot_be_used_is_named(keywords, cause):
    with pytest.raises(InvalidInputError, match=cause):
        Loop(no_store, **{"recall": 1} | keywords)


@pytest.mark.parametrize(
    ("error", "cause", "asked_in_a_run"),
    [
        (None, "did not answer", 1),
        (UnavailableError("It is away."), "It is away.", 1),
        (EmbedderError("No."), "No.", 2),
    ],
)
@pytest.mark.slow
async def test_an_outage_costs_one_warning_and_one_wait_in_a_run(caplog, error, cause, asked_in_a_run):
    asked, down = [], False

    async def use_store(work):
        asked.append(work)
        if down and len(asked) == 1:
            if error:
                raise error
            await asyncio.Event().wait()
        return await work(store)

    async def run():
        asked.clear()
        memory = loop.begin(None)
        text = await memory.recall(["Book a train"])
        assert await memory.pitfall("book", "Sold out") == ""
        return text

    async with connect(":memory:", embedder=None) as store:
        await store.put_traces([made("s", "Book a train")])
        loop = Loop(use_store, recall=1, store_timeout=0.5)
        for outages in (1, 2):
            down = True
            assert (await run(), await run()) == ("", "") and len(asked) == asked_in_a_run
            assert len(caplog.records) == caplog.text.count(cause) == outages
            down = False
            assert "Book a train" in await run()
