"""`recall` shows one of a task's many like runs, and does not read them all each time."""

import pytest

from reasoning_backends.sqlite._backend import SqliteBackend
from reasoning_memory import ReasoningStep, ToolCall, connect
from tests.support.examples import made

TASK = "Send the daily report"


@pytest.fixture
def read_whole(monkeypatch):
    """The ids of the runs that are read with their steps."""

    async def counting(backend, ids, with_steps):
        read.extend(ids if with_steps else [])
        return await get_traces(backend, ids, with_steps)

    read, get_traces = [], SqliteBackend.get_traces
    monkeypatch.setattr(SqliteBackend, "get_traces", counting)
    return read


async def test_like_runs_are_read_again_only_when_they_change(read_whole):
    runs = [made("s", TASK, day, steps=[ReasoningStep(tool_calls=[ToolCall(tool_name="send")])]) for day in range(20)]
    oldest, newest = runs[0], runs[-1]
    async with connect(":memory:", embedder=None) as store:
        await store.put_traces(runs)
        first = await store.recall(TASK)
        read_whole.clear()
        assert await store.recall(TASK) == first and first.trace_ids == [newest.id] and len(read_whole) == 3
        step = await store.add_step(oldest.id)
        await store.record_tool_call(step.id, "archive", {})
        assert set((await store.recall(TASK)).trace_ids) == {newest.id, oldest.id}


@pytest.mark.parametrize(
    ("tool", "arguments", "shown"),
    [("cancel_booking", {"id": "X7"}, 1), ("submit", {}, 2), ("Bash", {"command": "make release"}, 2)],
)
async def test_the_very_same_change_is_shown_once_if_it_tells_what_was_done(tool, arguments, shown):
    def run(task, *lookups):
        calls = [*(ToolCall(tool_name=name) for name in lookups), ToolCall(tool_name=tool, arguments=arguments)]
        return made("s", task, steps=[ReasoningStep(tool_calls=[call]) for call in calls])

    async with connect(":memory:", embedder=None) as store:
        await store.put_traces([run("Cancel my flight, I am ill"), run("Please cancel my flight to Oslo", "get_user")])
        assert len((await store.recall("Cancel my flight")).trace_ids) == shown


async def test_runs_with_the_very_same_change_are_not_all_read_again(read_whole):
    def run(number):
        calls = [ToolCall(tool_name=f"get_page_{number}"), ToolCall(tool_name="send", arguments={"to": "team"})]
        return made("s", TASK, number, steps=[ReasoningStep(tool_calls=[call]) for call in calls])

    async with connect(":memory:", embedder=None) as store:
        await store.put_traces(map(run, range(20)))
        first = await store.recall(TASK)
        read_whole.clear()
        assert await store.recall(TASK) == first and len(first.trace_ids) == 1 and len(read_whole) == 3
