"""With `shared`, users learn from each other's errors, and never get each other's values."""

import asyncio
import io
from contextlib import redirect_stdout
from tempfile import TemporaryDirectory

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from reasoning_memory import InvalidInputError, ReasoningStep, ToolCall, connect, connect_sync
from reasoning_memory._cli import recall_pitfalls
from reasoning_memory._ingest.loop import Loop
from reasoning_memory._server.mcp.tools import Tools
from tests.support.examples import command, made

TASK, ERROR = "Book a cabin on the night ferry", "The voucher cannot pay for a cabin"
USERS = ["user-ann", "user-bob", "user-cyd", "user-dov", "user-eli"]
NEW = {"user_identifier": "newcomer", "shared": True}


def call(tool="book", error=None, **arguments):
    return ToolCall(tool_name=tool, arguments=arguments, error=error, status="error" if error else "success")


def run_of(user, *calls, task=TASK, session="s", **fields):
    steps = [ReasoningStep(tool_calls=[each]) for each in calls]
    return made(session, task, steps=steps, user_identifier=user, **fields)


def mended(user, error=ERROR, **fields):
    return run_of(user, call(error=error, payment=f"voucher of {user}"), call(payment=f"card of {user}"), **fields)


def stuck(user):
    return run_of(user, call(error=ERROR, payment=f"voucher of {user}"))


@pytest.fixture
def store():
    with connect_sync("runs.db", embedder=None) as store:
        yield store


def shared_fixes(store):
    return [pitfall.fix for pitfall in store.get_pitfalls(**NEW)]


# No pattern masks the first five.
VALUES = ["marguerite", "Okonkwo Adeyemi", "Светлана", "山田太郎", "สมชาย", "ZX81QP", "kim@example.org"]
PLACES = ["task", "error", "value", "argument", "key", "tool", "remedy", "command", "result", "lesson", "session"]


def run_holding(user, value, places):
    """A run that gets past an error, with the value in each of these places."""

    def at(place, usual):
        return value if place in places else usual

    tool, error = at("tool", "book"), f"{ERROR} of {at('error', 'this kind')}"
    before, after = ({at("argument", "payment"): {at("key", "kind"): paid}} for paid in (at("value", "points"), "card"))
    remedies = [call(f"unlock {value} voucher")] * ("remedy" in places)
    remedies += [call("bash", command=f"{value} --unlock voucher")] * ("command" in places)
    worked = call(tool, **after).model_copy(update={"result": at("result", "Booked.")})
    fields = {"task": f"{TASK} {at('task', '')}", "session": at("session", "s"), "lesson": at("lesson", None)}
    return run_of(user, call(tool, error, **before), *remedies, worked, **fields)


async def all_that_is_told(store, url, user, runs):
    """By every way out, to a user who asks about the very task and errors of these runs."""
    whose = {"user_identifier": user, "shared": True}
    tools, flags = Tools(store, user, shared=True), {"user": user, "shared": True, "store": url, "embedder": "none"}
    memory = Loop(lambda work: work(store), recall=3, shared=True).begin(user)
    told = [await store.get_pitfalls(limit=100, **whose), await tools.get_pitfalls(limit=20)]
    for task in {run.task for run in runs}:
        told += [await store.recall(task, **whose), await tools.recall(task), await memory.recall([task])]
    for tool, error in {(run.steps[0].tool_calls[0].tool_name, run.steps[0].tool_calls[0].error) for run in runs}:
        told += [await store.get_pitfalls(tool, error=error, **whose), await tools.get_pitfalls(tool, error)]
        told.append(await memory.pitfall(tool, error))
    with redirect_stdout(io.StringIO()) as printed:
        await recall_pitfalls.pitfalls(**flags)
        await recall_pitfalls.recall(TASK, **flags)
    return f"{told} {memory.recalled} {printed.getvalue()}"


holdings = st.tuples(
    st.sampled_from([*USERS, None]), st.sampled_from(VALUES), st.sets(st.sampled_from(PLACES), max_size=3)
)


def stuck_on_the_usual_error(user):
    """Three of these make the kind a shared one, and have no fix that would outvote a rare one."""
    run = run_holding(user, "", set())
    return run.model_copy(update={"steps": run.steps[:1]})


@settings(max_examples=settings().max_examples // 10)
@given(st.lists(holdings, max_size=8), st.sets(st.sampled_from(USERS[3:])), st.sampled_from(["newcomer", USERS[0]]))
@example([(USERS[3], VALUES[0], set(PLACES))], set(), "newcomer")
@example([(USERS[3], VALUES[3], {"argument", "value", "task", "lesson"})], set(), "newcomer")
@example([(USERS[3], VALUES[1], {"remedy"})], set(), USERS[0])
@example([(user, VALUES[0], {"error", "argument"}) for user in USERS[2:]], set(USERS[3:]), "newcomer")
@example([(user, VALUES[2], {"error"}) for user in (None, USERS[1], USERS[1], USERS[1], USERS[2])], set(), USERS[0])
@example([(user, value, {"key"}) for user, value in zip(USERS, VALUES, strict=False)], set(), "newcomer")
def test_no_value_of_fewer_than_three_users_reaches_another(held, deleted, asker):
    async def ask(url):
        async with connect(url, embedder=None) as store:
            await store.put_traces(runs)
            await store.get_pitfalls(**NEW)  # So that they are indexed and counted before they are deleted.
            await store.delete_traces([run.id for run in runs if run.user_identifier in deleted])
            return await all_that_is_told(store, url, asker, runs)

    runs = [*(run_holding(*each) for each in held), *map(stuck_on_the_usual_error, USERS[:3])]
    with TemporaryDirectory() as folder:
        told = asyncio.run(ask(f"{folder}/runs.db"))
    assert ERROR in told
    for value in VALUES:
        holders = {user for user, its, places in held if its == value and places and user not in deleted}
        assert value.lower() not in told.lower() or asker in holders or len(holders - {None}) >= 3
    for run in runs:
        if run.user_identifier != asker:
            assert str(run.id)[:8] not in told and (run.user_identifier or "user-none") not in told


def test_a_newcomer_is_told_before_a_similar_task_and_only_if_it_is_asked_for(store):
    store.put_traces(map(mended, USERS[:3]))
    recalled = store.recall(TASK, **NEW)
    assert f'book failed with "{ERROR}". What worked: Changed payment. Confirmed by 3 users.' in recalled.text
    assert recalled.trace_ids == []
    assert store.recall("Reset my password", **NEW).text == store.recall(TASK, scope="bank", **NEW).text == ""
    assert store.recall(TASK, user_identifier="newcomer").text == ""
    assert store.get_pitfalls(user_identifier="newcomer") == []
    with pytest.raises(InvalidInputError, match="shared"):
        store.recall(TASK, user_identifier="newcomer", shared="false")


def test_what_is_shown_does_not_betray_what_one_user_asked(store):
    store.put_traces([*map(mended, USERS[:3]), mended(USERS[3], task="Divorce papers for Marguerite")])
    assert store.recall("Divorce papers for Marguerite", **NEW).text == ""


def test_a_user_keeps_their_own_fix_and_runs_beside_the_scopes_counts(store):
    rare = [mended(USERS[0], "The ferry is full") for _ in range(2)]
    store.put_traces([own := mended(USERS[0]), *rare, mended(USERS[1]), unmended := stuck(USERS[2])])
    (pitfall,) = store.get_pitfalls(user_identifier=USERS[0], shared=True, limit=1)
    assert (pitfall.count, pitfall.trace_ids) == (3, [own.id]) and f"card of {USERS[0]}" in pitfall.fix
    (pitfall,) = store.get_pitfalls(user_identifier=USERS[2], shared=True)
    assert (pitfall.fix, pitfall.fix_calls) == ("Changed payment. Confirmed by 2 users.", [])
    assert pitfall.trace_ids == [unmended.id]


@pytest.mark.parametrize(
    ("calls", "fix"),
    [
        ([call(payment="card")], "Changed payment. Confirmed by 1 user."),
        ([call(payment="points", marguerite=True)], None),
        ([call("refund_voucher"), call(payment="points")], None),
    ],
)
def test_one_users_fix_is_shared_only_in_names_that_three_users_have(store, calls, fix):
    store.put_traces([run_of(USERS[0], call(error=ERROR, payment="points"), *calls), *map(stuck, USERS[1:3])])
    assert shared_fixes(store) == [fix]


def test_a_tool_that_three_users_called_is_named_and_a_rare_key_is_not(store):
    def shares(user, paid):
        return {"shares": [{"paid": {user: paid}}]}

    store.put_traces(
        run_of(user, call(error=ERROR, **shares(user, 1)), call("split_voucher", of=user), call(**shares(user, 2)))
        for user in USERS[:3]
    )
    assert shared_fixes(store) == ["Called split_voucher, then changed shares.paid. Confirmed by 3 users."]


def test_a_fix_that_says_nothing_without_its_values_stays_out_of_prompts(store):
    migrate = {"tool": "bash", "command": "make migrate"}
    for user in USERS[:3]:
        started = call(error="db: connection refused", **migrate), call("bash", command="db up"), call(**migrate)
        store.put_traces([run_of(user, *started), mended(user, "The payment was not found")])
    assert shared_fixes(store) == [
        "Called bash, then tried again. Confirmed by 3 users.",
        "Changed payment. Confirmed by 3 users.",
    ]
    assert store.recall(TASK, **NEW).text == ""


@pytest.mark.parametrize("arguments", [["pitfalls"], ["recall", TASK], ["mcp"]])
@pytest.mark.slow
def test_a_command_refuses_to_share_with_nobody(arguments):
    assert "--shared needs --user" in command(*arguments, "--shared", status=1).stderr
