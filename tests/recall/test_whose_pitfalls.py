"""Recall's filters hold for the pitfalls that it shows, and a lesson comes with the error that ended its run."""

from datetime import timedelta

import pytest

from reasoning_memory import ReasoningStep, ToolCall, connect_sync
from tests.support.examples import START, made

ERROR = "psql: error: connection to port 5432 failed"


def shell(command, **fields):
    return ReasoningStep(tool_calls=[ToolCall(tool_name="bash", arguments={"command": command}, **fields)])


def mended(session, remedy, minute, **fields):
    steps = [shell("make migrate", status="error", error=ERROR), shell(remedy), shell("make migrate")]
    return made(session, "Look after the database", minute, steps=steps, **fields)


@pytest.fixture
def store():
    with connect_sync(":memory:", embedder=None) as store:
        store.put_traces([made("example", "Seed the shop", 60, steps=[shell("make seed")], metadata={"env": "ci"})])
        yield store


def test_a_session_is_not_told_of_its_own_fix(store):
    store.put_traces([mended("own", "service postgresql start", 2)])
    assert store.get_pitfalls("bash", error=ERROR, exclude_session="own") == []
    store.put_traces([other := mended("other", "docker compose up -d db", 1)])
    (pitfall,) = store.get_pitfalls("bash", error=ERROR, exclude_session="own")
    assert "docker compose up" in pitfall.fix and pitfall.trace_ids == [other.id]


@pytest.mark.parametrize(
    "filters", [{"exclude_session": "old"}, {"since": START + timedelta(minutes=30)}, {"metadata": {"env": "ci"}}]
)
def test_a_run_that_recall_leaves_out_gives_it_no_pitfall(store, filters):
    store.put_traces([mended("old", "docker compose up -d db", 1)])
    assert "docker compose up" in store.recall("Seed the shop").text
    text = store.recall("Seed the shop", **filters).text
    assert "make seed" in text and "docker compose up" not in text


@pytest.mark.parametrize(("later_steps", "is_shown"), [([], True), ([shell("git status")], False)])
def test_a_lesson_comes_with_the_error_that_its_run_stopped_at(store, later_steps, is_shown):
    steps = [shell("make migrate", status="error", error=ERROR), *later_steps]
    store.put_traces([made("s", "Migrate the ledger", steps=steps, success=False, lesson="Start the database.")])
    text = store.recall("Migrate the ledger").text
    assert "Start the database." in text and ("connection to port <value> failed" in text) == is_shown
