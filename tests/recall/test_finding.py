"""`find` with the real embedder, and beside writers. The contract suite has the rest."""

import asyncio
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reasoning_memory import ReasoningStep, ToolCall, connect, connect_sync
from reasoning_memory.backend import RunEntry
from tests.conftest import LONG
from tests.support.examples import AngleEmbedder, made


@pytest.mark.parametrize("url", ["sqlite", "bolt", "postgres", "frozen"], indirect=True)
async def test_a_chat_that_opens_with_a_greeting_is_found_by_what_came_later(url):
    def chat(request, **fields):
        return made("s", "Hi there!", steps=[ReasoningStep(metadata={"user_message": request})], **fields)

    trip, chart = chat("Please cancel my flight and refund the ticket"), chat("Plot last quarter's revenue")
    taught = chat("Hm", lesson="Passwords expire after ninety days")
    async with connect(url) as store:
        await store.put_traces([trip, chart, taught])
        for query, expected in (("calling off a plane trip", trip), ("login credentials stop working", taught)):
            assert [hit.trace.id for hit in await store.find(query)] == [expected.id]
        (strong,), (weak,) = await store.find("cancel flight, refund"), await store.find("the moons of Jupiter")
        assert strong.score > 0.5 and weak.score < 0.3


@pytest.mark.parametrize("url", ["sqlite", "bolt", "postgres"], indirect=True)
async def test_the_index_misses_no_write_that_races_with_it(url):
    async def write(name):
        async with connect(url, embedder=None) as store:
            for number in range(60 if LONG else 12):
                await store.add_step(trace.id, thought=f"{name}-{number}00")
                assert len(await store.find(f"{name}-{number}00")) == 1

    async with connect(url, embedder=AngleEmbedder()) as store:
        trace = await store.start_trace("s", "task")
        await asyncio.gather(*map(write, "abc"))


@given(st.text(max_size=12), st.text(max_size=12), st.from_regex(r"[^\W_]{2,5}[-_./][0-9]{2}", fullmatch=True))
@pytest.mark.slow
def test_an_identifier_is_found_in_any_text(before, after, identifier):
    with connect_sync(":memory:", embedder=None) as store:
        store.start_trace("s", f"{before} {identifier} {after}")
        assert len(store.find(identifier)) == len(store.find(f"{before} {identifier}")) == 1
        store.find(after)


def test_the_tokens_of_a_run_stay_what_stored_indexes_hold():
    entry = RunEntry.of(made("s", "Café sup-48207 航班", steps=[]))
    tokens = set(entry.words.tokens().split())
    assert sorted(token for token in tokens if entry.words.occurrences(token)[0]) == [
        "0179cd5d",
        "479044e6",
        "4fbd7f10",
        "5044a78a",
        "9de900bf",
        "abbbf394",
        "e7089b17",
    ]
    tagged = RunEntry.of(
        made(
            "s", "Cancelled", steps=[ReasoningStep(tool_calls=[ToolCall(tool_name="bookIt", arguments={"to": "Oslo"})])]
        )
    )
    tags = ("<said>cancel", "<tool>book", "<call>bookIt oslo")
    assert {f"{zlib.crc32(tag.encode()):08x}" for tag in tags} < set(tagged.words.tokens().split())
    assert entry.facets == {(9157530023984571681, 1639310301302388096), (8544002793359038888, 9071773411182589476)}
