"""SQLite sums figures that it keeps in memory. They must follow every write, whichever client made it."""

import pytest

from reasoning_memory import ReasoningTrace, connect
from tests.support.examples import START, made

GROUPINGS = (None, "day", "user", "error_kind", "metadata.prompt")


async def test_a_summary_follows_another_clients_writes(sqlite_url):
    async def assert_same_as_a_new_clients():
        async with connect(sqlite_url, embedder=None) as new:
            for by in GROUPINGS:
                expected = await new.summarize(by)  # So it is never the reader that indexes.
                assert await reader.summarize(by) == expected

    async with connect(sqlite_url, embedder=None) as reader, connect(sqlite_url, embedder=None) as writer:
        runs = [made("s", "task", minute, ["look"], metadata={"prompt": minute % 2}) for minute in range(8)]
        await writer.put_traces(runs)
        await assert_same_as_a_new_clients()
        step = await writer.add_step(runs[0].id, metadata={"usage": {"prompt_tokens": 70}})
        await assert_same_as_a_new_clients()
        await writer.record_tool_call(step.id, "pay", {})
        await writer.grade(runs[1].id, False)
        await assert_same_as_a_new_clients()
        await writer.delete_traces([run.id for run in runs[2:]])
        await writer.start_trace("s", "new")
        await assert_same_as_a_new_clients()
        (total,) = await reader.summarize()
        assert (total.runs, total.failed, total.tool_calls, total.mean_tokens) == (3, 1, 3, 70)


@pytest.mark.long
async def test_many_runs_are_grouped_by_metadata_within_a_filter():
    def one(number):
        metadata = {"prompt": number % 3} if number % 3 else {}
        return ReasoningTrace(session_id="s", task="t", started_at=START, success=number < 12_000, metadata=metadata)

    async with connect(":memory:", embedder=None) as store:
        await store.put_traces(map(one, range(12_300)))
        groups = await store.summarize("metadata.prompt", status="success")
        assert {group.key: group.runs for group in groups} == {None: 4000, 1: 4000, 2: 4000}
