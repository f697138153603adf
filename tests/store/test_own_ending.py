"""A removable grade never costs a run its own ending, and a lesson is no grade: by the store, the command and MCP."""

import pytest
from mcp import Client

from reasoning_memory import InvalidInputError, NotFoundError, TraceOutcome, connect, connect_sync
from reasoning_memory._server.mcp.server import build_server
from reasoning_memory._store.merging import merge_runs
from reasoning_memory._store.views import RunView, Source
from tests.server.test_mcp import call
from tests.support.examples import command, made

from .test_merging import ID, see, view

TIMEOUT = TraceOutcome(success=False, error_kind="timeout")


@pytest.fixture
async def store():
    async with connect(":memory:", embedder=None) as opened:
        yield opened


def verdict(trace):
    return trace.success, trace.error_kind, trace.graded_at is not None


def timed_out():
    return made("s", "task", 0, steps=[], success=False, error_kind="timeout")


@pytest.mark.parametrize("own", [(True, None), (False, None), (False, "timeout"), (None, "cut_off"), (None, None)])
async def test_any_grades_can_be_removed_and_the_error_kind_comes_back(store, own):
    await store.put_traces([trace := made("s", "task", 0, steps=[], success=own[0], error_kind=own[1])])
    for grades in ([True], [False], [None], [True, False], [False, True, None]):
        for grade in grades:
            graded = await store.grade(trace.id, grade, removable=True)
        assert (graded.success, graded.error_kind) == (grades[-1], None if grades[-1] else own[1])
        assert await store.remove_grade(trace.id) == trace


async def test_a_verdict_that_nobody_gave_is_the_run_s_own_whatever_its_metadata_has_carried_over(store):
    carried = {"own_ending": {"success": False, "error_kind": "timeout"}}
    await store.put_traces([trace := made("s", "task", 0, metadata=carried)])
    await store.grade(trace.id, False, removable=True)
    assert verdict(await store.remove_grade(trace.id)) == (True, None, False)


async def test_a_plain_grade_adds_nothing_to_the_metadata_and_can_still_be_undone(store):
    await store.put_traces([trace := timed_out()])
    graded = await store.grade(trace.id, True)
    assert graded.metadata == {}
    assert await store.undo_grade(trace, graded) == trace


async def test_removing_a_grade_can_be_undone_and_done_again(store):
    await store.put_traces([trace := timed_out()])
    graded = await store.grade(trace.id, True, removable=True)
    assert await store.undo_grade(graded, await store.remove_grade(trace.id)) == graded
    assert await store.remove_grade(trace.id) == trace


async def test_a_lesson_alone_changes_nothing_else(store):
    await store.put_traces([trace := timed_out()])
    assert await store.set_lesson(trace.id, "Wait.") == trace.model_copy(update={"lesson": "Wait."})
    graded = await store.grade(trace.id, True)
    assert await store.set_lesson(trace.id, "") == graded.model_copy(update={"lesson": None})


@pytest.mark.parametrize("grade", [True, False])
async def test_undo_on_a_run_that_has_ended_meanwhile_gives_that_ending(store, grade):
    running = await store.start_trace("s", "task")
    graded = await store.grade(running.id, grade, lesson="Hurry.", removable=True)
    await store.complete_trace(running.id, outcome=TIMEOUT)
    for _ in range(2):
        undone = await store.undo_grade(running, graded)
        assert (*verdict(undone), undone.lesson, undone.metadata) == (False, "timeout", False, None, {})


async def test_undo_takes_back_only_its_own_change(store):
    await store.put_traces([trace := timed_out(), other := timed_out()])
    noted = await store.set_lesson(trace.id, "Wait.")
    graded = await store.grade(trace.id, True)
    assert await store.undo_grade(trace, noted) == graded.model_copy(update={"lesson": None})
    await store.grade(trace.id, False)
    with pytest.raises(InvalidInputError, match="graded again"):
        await store.undo_grade(noted, graded)
    with pytest.raises(InvalidInputError, match="the same run"):
        await store.undo_grade(other, graded)
    await store.delete_trace(trace.id)
    with pytest.raises(NotFoundError):
        await store.undo_grade(noted, graded)


@pytest.mark.parametrize("knows_its_last_write", [True, False])
async def test_the_ending_that_a_recorder_writes_under_a_grade_is_kept(store, knows_its_last_write):
    running = view("One.").model_copy(update={"completed_at": None})
    ended = view("One.").model_copy(
        update={"success": False, "error_kind": "timeout", "started_at": running.started_at}
    )
    await merge_runs(store, [RunView(running, Source.RECORDER)])
    await store.grade(ID, True, removable=True)
    await merge_runs(store, [RunView(ended, Source.RECORDER, earlier=running if knows_its_last_write else None)])
    assert verdict(await store.get_trace(ID)) == (True, None, True)
    assert verdict(await store.remove_grade(ID)) == (False, "timeout", False)


async def test_a_log_that_is_read_again_under_a_grade_gives_its_latest_verdict_back(store):
    await see(store, view("One.", reward=1))
    assert "own_ending" not in (await store.grade(ID, None)).metadata
    await see(store, view("One.", "Two.", reward=0))
    assert (await store.get_trace(ID)).success is None
    assert (await store.remove_grade(ID)).success is False


def test_the_command_saves_a_lesson_alone():
    with connect_sync(embedder=None) as store:
        store.put_traces([trace := timed_out()])
        command("grade", str(trace.id), "--lesson", "Wait.", "--metadata", "by=ann")
        noted = store.get_trace(trace.id)
        assert noted == trace.model_copy(update={"lesson": "Wait.", "metadata": {"by": "ann"}})


async def test_mcp_saves_a_lesson_alone(store):
    await store.put_traces([trace := timed_out()])
    id, noted = str(trace.id), trace.model_copy(update={"lesson": "Wait."})
    async with Client(build_server(store)) as client:
        await call(client, "grade_run", run_id=id, lesson="Wait.")
        assert await store.get_trace(id) == noted
        assert "Give success" in await call(client, "grade_run", is_error=True, run_id=id)
