"""Which runs `recall` holds up as examples, and what it says of them."""

import json
from datetime import timedelta

import pytest

from reasoning_memory import InvalidInputError, ReasoningStep, ToolCall, connect
from reasoning_memory.formats import chat
from tests.support.examples import START, made

DAY = 24 * 60
TASK = "Upload the sales report"


@pytest.fixture
async def store():
    async with connect(":memory:", embedder=None) as opened:
        yield opened


def call(tool, error=None, result="ok", **arguments):
    ending = {"status": "error", "error": error} if error else {"result": result}
    return ToolCall(tool_name=tool, arguments=arguments, **ending)


def run(*calls, task=TASK, day=0, **fields):
    defaults = {
        "steps": [ReasoningStep(tool_calls=[each]) for each in calls],
        "completed_at": START + timedelta(days=day, seconds=1),
    }
    return made("s", task, day * DAY, **(defaults | fields))


async def recalled(store, runs, task=TASK, **options):
    await store.put_traces(runs)
    return await store.recall(task, **options)


def calls_in(text):
    return [json.loads(line.removeprefix("Call: ")) for line in text.splitlines() if line.startswith("Call: ")]


MODEL_TURNS = [
    ReasoningStep(tool_calls=[call("upload")], metadata={"duration_ms": 5}),
    ReasoningStep(metadata={"content": "Done.", "duration_ms": 5}),
]


@pytest.mark.parametrize(
    ("fields", "standing"),
    [
        ({}, "judged a success"),
        ({"metadata": {"model": "mine"}}, "judged a success"),
        ({"metadata": {"source_success": True}}, "judged a success"),
        ({"metadata": {"judged": True}, "steps": MODEL_TURNS}, "judged a success"),
        ({"metadata": {"judged": False}, "graded_at": START}, "judged a success"),
        ({"metrics": {"score": 1}, "steps": MODEL_TURNS}, "judged a success"),
        ({"metadata": {"judged": False}}, "answered, not judged"),
        ({"steps": MODEL_TURNS}, "answered, not judged"),
        ({"metadata": {"config": {"max_steps": 5}, "source_success": True}}, "answered, not judged"),
        ({"metadata": {"otel_trace_id": "ab", "source_success": True}}, "answered, not judged"),
        ({"metadata": {"source": "mcp"}}, "answered, not judged"),
        ({"success": None}, "outcome unknown"),
        ({"success": False}, None),
        ({"success": None, "completed_at": None}, None),
        ({"graded_at": START, "completed_at": None}, None),
        ({"success": None, "error_kind": "interrupted"}, None),
        ({"success": None, "steps": [ReasoningStep(tool_calls=[ToolCall(tool_name="ask", status="pending")])]}, None),
    ],
)
async def test_an_example_says_its_date_and_standing(store, fields, standing):
    text = (await recalled(store, [run(call("upload"), **fields)])).text
    assert f"(2026-01-01, {standing})" in text if standing else text == ""
    assert ("solved" in text) == (standing == "judged a success")


async def test_judged_runs_come_first_even_if_others_are_closer(store):
    unknown, answered = run(call("a"), success=None), run(call("b"), metadata={"judged": False})
    judged = run(call("c"), task=f"{TASK} for the board, please")
    found = await recalled(store, [unknown, answered, judged])
    assert found.trace_ids == [judged.id, answered.id, unknown.id]
    assert calls_in(found.text)[0]["name"] == "c"
    assert (await store.recall(TASK, examples=1)).trace_ids == [judged.id]


async def test_a_log_without_times_does_not_pass_its_import_for_its_date(store):
    messages = [{"role": "user", "content": TASK}, {"role": "assistant", "content": "It is on the server."}]
    assert "(imported 20" in (await recalled(store, chat.read(messages))).text


@pytest.mark.parametrize("answer", ["Sorry, I cannot do that.", "I'm unable to help.", "Das geht leider nicht."])
async def test_a_bare_refusal_is_an_example_only_once_it_is_graded_right(store, answer):
    refusal = run(outcome=answer)
    assert (await recalled(store, [refusal])).text == ""
    await store.grade(refusal.id, True)
    assert answer in (await store.recall(TASK)).text


@pytest.mark.parametrize("repeats", [1, 120])
async def test_of_two_ways_the_newer_wins(store, repeats):
    old = [run(call("upload", host="old"), day=day) for day in range(repeats)]
    new = run(call("upload", host="files.eu-west.new.example.com", note="moved here in the spring"), day=700)
    assert (await recalled(store, [*old, new])).trace_ids == [new.id]


async def test_a_newer_way_with_other_tools_stands_last(store):
    found = await recalled(store, [run(call("ftp")), run(call("s3"), task=f"{TASK} now", day=700)])
    assert [each["name"] for each in calls_in(found.text)] == ["ftp", "s3"]


async def test_a_newer_way_that_nobody_judged_is_shown_beside_the_judged_one(store):
    old, new = run(call("upload", host="old")), run(call("upload", host="new"), day=9, metadata={"judged": False})
    assert (await recalled(store, [old, new])).trace_ids == [old.id, new.id]


@pytest.mark.parametrize(
    ("later_calls", "is_shown"),
    [
        ([call("upload", "upload() got an unexpected keyword argument 'dest'", dest="b")], False),
        ([call("upload", "dest\n  Extra inputs are not permitted", dest="b")], False),
        ([call("upload", "Bad request", dest="b"), call("upload", target="b")], False),
        ([call("upload", "'target' is required", dest="b"), call("upload", target="c")], False),
        ([call("upload", "410 Gone", dest="ftp.example", file="a")], False),
        (
            [call("upload", "No host ftp.example", dest="ftp.example", file="z"), call("upload", dest="s3", file="z")],
            False,
        ),
        ([call("upload", "503, try again", dest="ftp.example", file="a")], True),
        ([call("upload", "It is already there", dest="ftp.example", file="a")], True),
        ([call("upload", "No such file z", dest="ftp.example", file="z")], True),
        ([call("upload", "dest must be a host", dest="?"), call("upload", dest="b")], True),
        ([call("upload", "unknown parameter: dest", dest="b"), call("upload", dest="b")], True),
    ],
)
async def test_a_call_that_has_since_begun_to_fail_is_no_model(store, later_calls, is_shown):
    example = run(call("upload", dest="ftp.example", file="a"), day=5)
    later = run(*later_calls, task="Something else", day=9, success=False)
    assert (example.id in (await recalled(store, [example, later])).trace_ids) == is_shown
    for other in ({"started_at": START}, {"metadata": {"scope": "elsewhere"}}):
        assert (await recalled(store, [later.model_copy(update=other)], scope="")).trace_ids == [example.id]


@pytest.mark.parametrize("url", ["sqlite", "frozen", "indexed", "postgres", "bolt"], indirect=True)
async def test_the_latest_use_of_a_call_decides_whether_it_is_outdated(url):
    def later(day, *calls):
        return run(*calls, task="Something else", day=day, success=False)

    old, new = run(call("zip", level=1), day=1), run(call("upload", dest="a"), task=f"{TASK} now", day=5)
    gone, unrelated = call("upload", "410 Gone", dest="a"), call("upload", "Disk full", dest="b")
    async with connect(url, embedder=None) as store:
        runs = [old, new, later(6, unrelated, call("upload", dest="a")), later(7, call("look"), gone)]
        assert (await recalled(store, runs)).trace_ids == [old.id]
        runs = [later(8, call("upload", dest="a")), later(2, call("zip", "410 Gone", level=1))]
        assert (await recalled(store, runs, task=f"{TASK} now")).trace_ids == [new.id]


async def test_a_run_that_still_has_something_to_teach_loses_only_its_outdated_call(store):
    example = run(call("zip", level=9), call("upload", dest="a"))
    later = run(call("zip", "unknown option level", level=1), task="Something else", day=1, success=False)
    text = (await recalled(store, [example, later])).text
    assert [each["name"] for each in calls_in(text)] == ["upload"] and "1 would now fail" in text


async def test_one_call_is_shown_alone_and_a_long_query_whole(store):
    query = "SELECT " + ", ".join(f"column_{number}" for number in range(60)) + "\nFROM sales WHERE year = 2025"
    text = (await recalled(store, [run(call("run_sql", query=query, result=[[4711]]), outcome="It is 4711.")])).text
    assert calls_in(text) == [{"name": "run_sql", "arguments": {"query": query}}] and "4711" not in text


async def test_a_call_that_was_repeated_is_shown_once(store):
    text = (await recalled(store, [run(call("get_total", year=1), call("get_total", year=1))])).text
    assert len(calls_in(text)) == 1


async def test_the_room_goes_to_the_change_and_its_reason_before_repeated_lookups(store):
    lookups = [
        call("get_order", id=f"order-{n}", result={"state": f"state {n}", "pay": f"card-{n}"}) for n in range(40)
    ]
    change = call("refund", order="order-7", to="card-7")
    text = (await recalled(store, [run(*lookups, change)], max_chars=700)).text
    assert [each["arguments"] for each in calls_in(text)] == [{"id": "order-7"}, change.arguments]
    assert "Result: pay: card-7, state: state 7\n" in text and "(39 more calls)" in text


async def test_a_coding_run_is_its_files_its_commands_and_its_explanation(store):
    calls = [
        *(call("Read", file_path=f"/app/src/{number}.py") for number in range(30)),
        call("Bash", command="git status && ls | head"),
        call("Bash", "No rule to make tests", command="make tests"),
        call("Bash", command="go test ./... | tail -5", result="--- FAIL: TestPath (0.00s)\nFAIL\tapp 0.1s"),
        *(call("Edit", file_path=f"/app/src/{name}", new_string="x" * 900) for name in ("a.py", "b.py", "a.py")),
        call("apply_patch", input="*** Begin Patch\n*** Update File: /app/src/c.py\n+x"),
        *(call("Bash", command="make test") for _ in range(3)),
    ]
    text = (await recalled(store, [run(*calls, success=None, outcome="The path was relative.")])).text
    assert "Files changed in /app/src: a.py, b.py, c.py\n" in text and "Answer: The path was relative." in text
    assert [each["arguments"] for each in calls_in(text)] == [{"command": "make test"}]


async def test_any_budget_is_kept(store):
    long = [call(f"get_{n}", id=f"id-{n}", result={"code": f"code-{n}"}) for n in range(5)]
    await store.put_traces(
        [
            run(*long, call("send", code="code-2"), outcome="Sent. " * 90, lesson="Check first."),
            run(call("upload", text="é" * 1400), success=None),
            run(outcome="It is there.", metadata={"judged": False}),
        ]
    )
    for budget in range(0, 3000, 37):
        assert len((await store.recall(TASK, max_chars=budget)).text) <= budget


async def test_a_task_is_text_or_turns(store):
    assert (await recalled(store, [run(call("upload"))], task=[])).text == ""
    for wrong in (None, b"task", ["task", 7]):
        with pytest.raises(InvalidInputError, match="The task must be text"):
            await store.recall(wrong)
