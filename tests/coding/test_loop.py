"""What the hooks show and record, for both programs."""

import asyncio
import os
from pathlib import Path

import pytest

from reasoning_memory import connect_sync
from reasoning_memory._embedding.absence import hub_cache
from reasoning_memory._embedding.local import LocalEmbedder
from reasoning_memory.formats import import_files
from reasoning_memory.integrations._coding import state
from reasoning_memory.integrations._coding.options import default_store
from reasoning_memory.integrations._coding.state import SessionState

from .support import INSTALL, MIGRATE, MISSING, SCOPE, Claude, Codex, clone, runs

both = pytest.mark.parametrize("agent", [Claude, Codex])


@pytest.fixture
def shop():
    return clone("my shop")


@pytest.mark.parametrize(("first", "second"), [(Claude, Codex), (Codex, Claude)])
def test_a_fix_is_shown_once_beside_its_error_in_any_clone(first, second, shop):
    first(shop).get_past_the_error()
    session = second(clone("elsewhere", "https://ann:token@example.com/Team/shop"))
    assert session.start() == session.prompt("Add a column for gift notes") == ""
    assert session.run("ls") == session.run("make lint", "make: *** No rule to make target 'lint'.") == ""
    assert f"Ran `{INSTALL}`" in session.run(MIGRATE, MISSING)
    first(shop).get_past_the_error()  # A further confirmation does not make it news.
    assert session.run(MIGRATE, MISSING) == ""
    assert INSTALL in session.run(MIGRATE, MISSING, agent_id="a sub-agent")


def test_nothing_comes_from_another_repository_or_from_the_session_itself(shop):
    own = Claude(shop).get_past_the_error()
    for session in (own, Claude(clone("blog", "git@example.com:team/blog.git"))):
        assert session.prompt("Migrate the orders database") == session.run(MIGRATE, MISSING) == ""


def test_the_start_has_pinned_lessons_and_the_errors_that_keep_coming_up(shop):
    Claude(shop).get_past_the_error()
    assert Claude(shop).start() == ""
    Claude(shop).get_past_the_error("Add a column for gift notes")
    with connect_sync(default_store(), embedder=None) as store:
        store.teach("Never push to main.", scope=SCOPE, pinned=True)
        store.teach("Write posts in Markdown.", scope="example.com/team/blog", pinned=True)
    session = Claude(shop)
    shown = session.start()
    assert "Never push to main." in shown and INSTALL in shown and "Markdown" not in shown
    assert session.start("resume") == "" and "Never push" not in session.prompt("Migrate the orders database")
    assert INSTALL in session.run(MIGRATE, MISSING)
    assert session.start("compact") == shown


@pytest.mark.parametrize("agent", [Claude, pytest.param(Codex, marks=pytest.mark.long)])
def test_a_prompt_recalls_only_a_strong_match_and_only_once(agent, shop):
    for task in (
        "Migrate the orders database",
        "Fix the flaky checkout test",
        "done, continue",
        "Yes, please go ahead",
    ):
        agent(shop).get_past_the_error(task)
    session = agent(shop)
    notification = "<task-notification>Migrate the orders database</task-notification>"
    for prompt in ("done, continue", "Yes, please go ahead", "1", notification, "Fix the typo in the orders page"):
        assert session.prompt(prompt) == ""
    shown = session.prompt("Please migrate the orders database")
    assert "Task: Migrate the orders database" in shown and "flaky" not in shown and "What worked" not in shown
    assert session.prompt("Migrate the orders database once more") == ""


@pytest.fixture(scope="session")
def model_cache():
    """Before the environment is emptied, since a download may need it."""
    asyncio.run(LocalEmbedder().embed(["Download the model."]))
    return hub_cache()


@pytest.mark.slow
def test_with_the_model_a_task_is_recalled_in_other_words(model_cache, shop, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(model_cache))
    for task in ("Regenerate the protobuf stubs", "Let the tests run on the oldest libpq"):
        Claude(shop, "--embedder", "local").get_past_the_error(task)
    in_other_words = "regenerate the protobuf files after my change to the schema"
    assert Claude(shop).prompt(in_other_words) == ""
    session = Claude(shop, "--embedder", "local")
    assert "protobuf stubs" in session.prompt(in_other_words)
    assert session.prompt("Run the tests") == ""


@both
def test_turns_are_recorded_as_an_import_has_them_without_secrets_or_advice(agent, shop):
    agent(shop).get_past_the_error()
    session = agent(shop)
    session.prompt("Deploy with the key sk-proj-abcdefghijklmnopqrstuvwxyz123456")
    assert session.run(MIGRATE, MISSING)
    session.stop()
    session.prompt("Say hello")
    session.stop()
    first, second, third = runs()
    assert [trace.metadata["scope"] for trace in runs()] == [SCOPE] * 3
    assert (second.metadata["recalled"], third.metadata.get("recalled")) == ([str(first.id)], None)
    assert INSTALL not in second.model_dump_json() and "sk-proj" not in second.model_dump_json()
    state = "".join(path.read_text() for path in Path.home().glob(".local/state/**/*") if path.is_file())
    assert "Deploy" not in state and INSTALL not in state
    with connect_sync(default_store(), embedder=None) as store:
        report = asyncio.run(import_files(store, session.transcript.parent))
    assert (report.imported, report.updated, report.skipped) == (0, 0, 3)


@both
def test_a_turn_that_never_stopped_is_picked_up_by_the_next_start(agent, shop):
    killed = agent(shop)
    killed.start()
    killed.prompt("Rename the cart module")
    killed.run("git mv cart basket")
    with killed.transcript.open("a") as file:
        file.write('{"type": "assist')
    agent(shop).start()
    assert [(trace.task, len(trace.steps)) for trace in runs()] == [("Rename the cart module", 1)]


@both
def test_recording_goes_on_from_the_latest_turn(agent, shop):
    session = agent(shop)
    for task in ("First task", "Second task"):
        session.prompt(task)
        session.stop()
    with connect_sync(default_store(), embedder=None) as store:
        store.delete_traces([trace.id for trace in runs()])
    session.prompt("Third task")
    session.stop()
    assert [trace.task for trace in runs()] == ["Third task"]  # And what was deleted stays so.
    session.run("ls")  # As after a background command's notification.
    session.stop()
    assert [call.result for step in runs()[0].steps for call in step.tool_calls] == ["ok"]


def test_a_sub_agents_transcript_is_recorded_too(shop):
    session, helper = Claude(shop), Claude(shop)
    helper.transcript = session.transcript.with_suffix("") / "subagents/agent-a1.jsonl"
    helper.transcript.parent.mkdir(parents=True)
    helper.write(helper.line("user", "Look for the cart") | {"isSidechain": True, "agentId": "a1"})
    session.start()
    session.prompt("Rename the cart module")
    session.stop()
    assert [(trace.task, trace.metadata.get("is_subagent")) for trace in runs()] == [
        ("Look for the cart", True),
        ("Rename the cart module", None),
    ]


def test_a_holdout_draws_whole_sessions_for_effect_to_compare(shop):
    Claude(shop).get_past_the_error()
    with connect_sync(default_store(), embedder=None) as store:
        pinned, of_shell = store.teach("Never push to main.", pinned=True), store.teach("Use uv.", tool="Bash")
    arms = []
    while min(map(arms.count, ("shown", "withheld"))) < 2:
        session = Claude(shop, "--holdout", "0.5")
        at_start = session.start()
        session.prompt("One")
        shown = session.run(MIGRATE, MISSING)
        session.stop()
        session.prompt("Two")
        session.stop()
        first, second = (trace.metadata for trace in runs(session_id=session.id))
        (arm,) = {first["recall"], second["recall"]}
        assert bool(at_start) == (INSTALL in shown) == ("Use uv." in shown) == (arm == "shown")
        assert first["holdout_draw"] == second["holdout_draw"]
        assert second["taught_lessons"] == {"start": [str(pinned.id)]}
        assert first["taught_lessons"] == second["taught_lessons"] | {"errors": [str(of_shell.id)]}
        arms.append(arm)
    with connect_sync(default_store(), embedder=None) as store:
        measures = store.effect(scope=SCOPE).measures
    assert (measures["failed_calls"].shown, measures["failed_calls"].withheld) == (0.5, 0.5)
    assert measures["tokens"].shown == measures["tokens"].withheld == 18


def test_what_a_resumed_session_did_before_the_hooks_is_in_neither_group(shop):
    session = Claude(shop, "--holdout", "0.5")
    session.write(session.line("user", "Before"))
    session.start("resume")
    session.prompt("After")
    session.stop()
    assert [(trace.task, trace.metadata.get("holdout")) for trace in runs()] == [("Before", None), ("After", 0.5)]


def test_codex_tells_a_failure_by_its_transcript_and_not_by_the_output(shop):
    Codex(shop).get_past_the_error()
    session = Codex(shop)
    id = session.script(type="CommandExecution", command=["cat old.log"], exit_code=0, aggregated_output=MISSING)
    failed = session.script(type="CommandExecution", command=[MIGRATE], exit_code=1, aggregated_output=MISSING)
    session.script(type="CommandExecution", command=["cat big"], exit_code=0, aggregated_output="x" * 300_000)
    call = {"tool_name": "Bash", "tool_response": MISSING}
    assert session.send("PostToolUse", tool_use_id=id, **call) == ""
    assert session.send("PostToolUse", tool_use_id="not logged", **call) == ""
    assert INSTALL in session.send("PostToolUse", tool_use_id=failed, **call)


def test_a_session_that_cannot_be_recorded_keeps_no_other_out(shop):
    sessions = [Claude(shop) for _ in range(3)]
    for session in sessions:
        session.prompt("Hello")
    for session in sessions[:2]:
        SessionState.of(session.options, session.id).put(state.PROGRESS, str(session.transcript), ["damaged"] * 9)
    Path(state.sessions_folder(session.options), ".DS_Store").touch()
    Claude(shop).start()
    assert [trace.session_id for trace in runs()] == [sessions[2].id]
    assert "Recording" in state.latest(session.options.program, state.ERROR).text


def test_the_state_of_idle_sessions_goes_and_that_of_a_resumed_one_stays(shop):
    sessions = [Claude(shop), Claude(shop, "--store", "former.db"), Claude(shop)]
    folders = [SessionState.of(session.options, session.id).folder for session in sessions]
    for session, folder in zip(sessions, folders, strict=True):
        session.prompt("Hello")
        os.utime(folder, (0, 0))
    sessions[2].prompt("Hello")
    Claude(shop).start()
    assert list(map(os.path.exists, folders)) == [False, False, True]


def test_only_the_start_of_a_long_paste_is_read_and_its_run_still_has_the_advice(shop):
    Claude(shop).get_past_the_error()
    session = Claude(shop)
    assert session.prompt(f"{'ok ' * 10_000}Migrate the orders database") == ""
    assert session.prompt("Migrate the orders database. " * 1000)
    session.stop()
    assert runs()[-1].metadata["recalled"] == [str(runs()[0].id)]
