import json

import pytest

from reasoning_agent._memory.reflection import question_about
from reasoning_agent.testing import Reply, ScriptedModel
from reasoning_memory import ReasoningStep, ToolCall, connect, connect_sync
from tests.support.examples import AngleEmbedder, command, made

LESSON = "Check the fare before paying."


def failed(task, minute=0, **fields):
    call = ToolCall(tool_name="pay", arguments={"fare": "saver"}, status="error", error="No such fare")
    return made("s", task, minute, **{"success": False, "steps": [ReasoningStep(tool_calls=[call])]} | fields)


def reflect(model, *flags, status=0):
    options = ("--base-url", model.base_url, "--model", "m", "--embedder", "none")
    return command("reflect", *options, *flags, name="reasoning-agent", status=status)


@pytest.fixture
def default_store():
    with connect_sync(embedder=None) as store:
        yield store


@pytest.mark.parametrize("url", ["sqlite", "bolt"], indirect=True)
def test_a_failed_run_gets_a_lesson_from_its_own_users_nearest_success(url, store):
    run = failed("Pay for the ferry to Kiel", user_identifier="ann", error_kind="rejected", metadata={"team": "a"})
    others = [
        made("s", "Pay for the ferry to Oslo", tools=["fares"], user_identifier="ann"),
        made("s", "Water the plants", user_identifier="ann"),
        made("s", run.task, tools=["bobs_tool"], user_identifier="bob"),
        failed("Taught already", user_identifier="ann", lesson="Mine."),
        failed("Filtered out", user_identifier="bob"),
    ]
    store.put_traces([run, *others])
    before = store.get_trace(run.id)
    with ScriptedModel([Reply(LESSON, reasoning="Hm.")]) as model:
        shown = reflect(model, "--store", url, "--user", "ann").stdout
    [request] = model.requests
    asked = json.loads(request["messages"][-1]["content"])
    assert "No such fare" in str(asked["failed_run"]) and "fares {}" in str(asked["nearest_success"])
    assert f"{str(run.id)[:8]}: {LESSON}" in shown and "Requests: 1. Tokens: " in shown and " 0 out" not in shown
    marked = {"lesson": LESSON, "metadata": {"team": "a", "lesson_model": "m"}}
    assert store.get_trace(run.id) == before.model_copy(update=marked)
    assert LESSON in store.recall(run.task, user_identifier="ann").text
    assert store.grade(run.id, False).metadata == marked["metadata"]
    assert store.grade(run.id, False, lesson="A person's words.").metadata == {"team": "a"}


@pytest.mark.slow
def test_a_dry_run_asks_nothing_and_a_limit_takes_the_newest(default_store):
    default_store.put_traces(runs := [failed("Old", 0), failed("New", 1)])
    with ScriptedModel([LESSON]) as model:
        assert "Requests: 2. Nothing was spent" in reflect(model, "--dry-run").stdout and model.requests == []
        done = reflect(model, "--limit", 1, "--api", "responses", "--json")
    report = json.loads(done.stdout)
    assert report["lessons"] == {str(runs[1].id): LESSON} and report["spent"]["completion_tokens"] > 0
    assert "input" in model.requests[0] and "--limit takes more" in done.stderr


@pytest.mark.slow
def test_what_a_person_does_while_the_model_answers_stands(default_store):
    default_store.put_traces(runs := [failed(f"Task {number}", -number) for number in range(4)])

    def meanwhile(request):
        if "Task 0" in str(request):
            default_store.grade(runs[0].id, False, lesson="Mine.")
            default_store.grade(runs[3].id, False, lesson="Mine too.")
        elif "Task 1" in str(request):
            default_store.grade(runs[1].id, True)
        else:
            default_store.delete_trace(runs[2].id)
        return LESSON

    with ScriptedModel(meanwhile) as model:
        assert "Lessons written by m: 0. Requests: 3." in reflect(model).stdout
    left = [(trace.success, trace.lesson, trace.metadata) for trace in default_store.list_traces()]
    assert left == [(False, "Mine.", {}), (True, None, {}), (False, "Mine too.", {})]


@pytest.mark.slow
def test_a_reply_that_is_no_lesson_is_not_stored_and_an_error_still_says_what_was_spent(default_store):
    default_store.put_traces([failed(f"Task {number}", -number) for number in range(5)])
    useless = [Reply("Check the", finish_reason="length"), Reply(refusal="No."), " ", "Word. " * 200]
    with ScriptedModel([*useless, LESSON, LESSON, Reply("Out of credit.", status=402)]) as model:
        done = reflect(model, status=1)
        assert all(cause in done.stderr for cause in ("cut off", "refused", "empty", "at most 600", "4 of 5 runs"))
        done = reflect(model, status=1)
    assert "Out of credit." in done.stderr and "Lessons written by m: 1. Requests: 2 (1 with no count" in done.stdout
    assert [trace.lesson for trace in default_store.list_traces()] == [LESSON, None, None, None, LESSON]


async def test_a_long_run_keeps_its_ends_and_a_private_one_reaches_no_embedder():
    steps = [ReasoningStep(metadata={"content": f"step {number}: " + "x" * 5000}) for number in range(200)]
    async with connect(":memory:", embedder=(embedder := AngleEmbedder())) as store:
        await store.put_traces([made("s", "@0 task")])
        question = await question_about(store, failed("@0 private", steps=steps, generate_embedding=False))
    asked = question[-1]["content"]
    assert all(part in asked for part in ("@0 private", "step 0:", "messages_left_out", "step 199:"))
    assert len(asked) < 13_000 and "private" not in str(embedder.texts)
