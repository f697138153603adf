"""In a large store, only the words that can change the best results are looked up."""

import pytest

from reasoning_memory import connect
from reasoning_memory._index.run_words import token_for
from tests.support.examples import AngleEmbedder, made

CROWD = 1100


@pytest.fixture
async def store():
    """Each run of the crowd is far in meaning, and has two common words."""
    async with connect(":memory:", embedder=AngleEmbedder()) as opened:
        await opened.put_traces([made("s", f"@170 parcel report {number}", success=True) for number in range(CROWD)])
        await opened.put_traces([made("s", f"@{60 + angle} lost parcel", success=True) for angle in range(12)])
        yield opened


def spy_on(index, name):
    """Lists the tokens that the index's method is given."""
    method, tokens = getattr(index, name), []

    async def spying(asked, *arguments):
        tokens.extend(asked)
        return await method(asked, *arguments)

    setattr(index, name, spying)
    return tokens


async def test_a_common_word_is_skipped_and_a_rare_one_still_finds_its_run(store):
    private = made("s", "lost parcel Zanzibar", success=True, steps=[], outcome="Found", generate_embedding=False)
    await store.put_traces([private, made("s", "parcel", user_identifier="ann")])
    looked_up = spy_on(store._engine.backend.run_index, "best_by_words")
    assert private.id in (await store.recall("@9 lost parcel Zanzibar", examples=10)).trace_ids
    assert private.id in [hit.trace.id for hit in await store.find("@9 Zanzibar parcel lost", limit=20)]
    looked_up.clear()
    assert (await store.find("@9 parcel lost"))[0].trace.task == "@60 lost parcel"
    assert token_for("lost") in looked_up and token_for("parcel") not in looked_up
    # Where nothing else matches, the common word is all that there is to go by.
    assert [hit.trace.task for hit in await store.find("@90 lost parcel", user_identifier="ann")] == ["parcel"]


async def test_a_common_word_is_counted_again_only_when_the_store_has_changed(store):
    counted = spy_on(store._engine.backend.run_index, "count_runs")
    for _ in range(2):
        await store.find("@9 parcel lost")
    assert (counted.count(token_for("parcel")), counted.count(token_for("lost"))) == (1, 2)
    await store.put_traces([made("s", "@170 another") for _ in range(CROWD // 10)])
    await store.find("@9 parcel lost")
    assert counted.count(token_for("parcel")) == 2
