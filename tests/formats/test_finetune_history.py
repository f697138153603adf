import json
import tracemalloc
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import pytest

from reasoning_agent import Agent
from reasoning_agent.testing import ScriptedModel
from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall, connect, connect_sync, formats
from tests.support.examples import command, fill

_minutes = count()


def turn(task, earlier=None, port=None, result="high", session="chat", user=None, success=True, **metadata):
    """A run as an integration records it. With a `port` it makes one call before its answer."""
    steps = [ReasoningStep(metadata={"content": f"Re: {task}", "duration_ms": 5})]
    if port:
        call = ToolCall(tool_name="tide", arguments={"port": port}, result=result)
        steps.insert(0, ReasoningStep(tool_calls=[call], metadata={"duration_ms": 5}))
    at = datetime(2026, 1, 31, tzinfo=UTC) + timedelta(minutes=next(_minutes))
    metadata |= {} if earlier is None else {"earlier_turns": earlier}
    fields = {"session_id": session, "user_identifier": user, "started_at": at, "completed_at": at, "success": success}
    return ReasoningTrace(task=task, steps=steps, metadata=metadata, **fields)


def rows():
    return [json.loads(line) for line in Path("out").read_text().splitlines()]


def questions():
    return ["+".join(said["content"] for said in row["messages"] if said["role"] == "user") for row in rows()]


@pytest.fixture(params=["from the traces", "from the store"])
def export(request):
    async def export(*traces):
        async with connect(":memory:", embedder=None) as store:
            await store.put_traces(traces)
            source = store if request.param == "from the store" else None
            await formats.export_traces(store.iter_traces(), "out", format="finetune", store=source)
        return questions()

    return export


async def test_an_example_opens_with_the_earlier_turns_which_are_not_learned_again(export):
    await export(turn("Oban?", 0, "Oban", system_prompt="Old."), turn("And later?", 1, "Oban", system_prompt="New."))
    messages = rows()[1]["messages"]
    one_turn = ["user", "assistant", "tool", "assistant"]
    assert [message["role"] for message in messages] == ["system", *one_turn, *one_turn]
    assert messages[0]["content"] == "New."
    assert [message.get("weight") for message in messages if message["role"] == "assistant"] == [0, 0, None, None]
    assert [message["tool_call_id"] for message in messages if message["role"] == "tool"] == ["call_1", "call_2"]


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([("a", 0), ("b", 1), ("c", 2)], ["a", "a+b", "a+b+c"]),
        ([("a", 0), ("b", 0), ("c", 0)], ["a", "b", "c"]),
        ([("a", 0), ("b", 1), ("c", 1)], ["a", "a+b", "b+c"]),
        ([("a", 0), ("b", 1), ("b", 1), ("c", 2)], ["a", "a+b", "a+b", "a+b+c"]),
        ([("a", 0), ("b", 1), ("x", 0), ("c", 2)], ["a", "a+b", "x", "a+b+c"]),
        ([("a", None), ("b", 1)], ["a", "a+b"]),
    ],
    ids=["thread", "job", "window", "tried again", "another task between", "begun by an earlier release"],
)
async def test_it_has_as_many_turns_as_the_model_had(export, turns, expected):
    assert await export(*(turn(*given) for given in turns)) == expected


async def test_other_users_sessions_and_scopes_stay_out(export):
    others = [turn("x", 0, user="bob"), turn("y", 0), turn("z", 0, user="ann", session="other")]
    first, other_scope = turn("a", 0, user="ann"), turn("w", 0, user="ann", scope="billing")
    first.started_at -= timedelta(hours=1)
    assert (await export(first, *others, other_scope, turn("b", 1, user="ann")))[-1] == "a+b"


async def test_a_run_whose_history_is_gone_is_left_out_with_a_warning(export, caplog):
    assert await export(turn("b", 1), turn("c", 2), turn("d", 0)) == ["d"]
    assert "Left out 2 of the traces, since earlier turns" in caplog.text


async def test_runs_with_no_count_are_joined_only_where_a_call_shows_that_they_were(export, caplog):
    thread = [turn("Hello"), turn("Nearest port?", None, "nearest", "Oban"), turn("Fine"), turn("Tide?", None, "Oban")]
    job = [turn(task, None, "Wick", "Wick: high", session="job") for task in ("One", "Two")]
    imported = [turn("Oban?", session="imported"), turn("Again", None, "Oban", session="imported")]
    expected = ["Hello", "Nearest port?", "Fine", "Nearest port?+Fine+Tide?", "One", "Two", "Oban?", "Again"]
    assert await export(*thread, *job, *imported) == expected
    assert "4 of the traces do not say what history" in caplog.text


async def test_the_runs_of_an_imported_graph_state_have_their_history():
    state = [
        {"type": kind, "content": text, "id": text * 20} for kind, text in zip(["human", "ai"] * 2, "abcd", strict=True)
    ]
    await formats.export_traces(formats.read(state), "out", format="finetune")
    assert questions() == ["a", "a+c"]


async def test_a_filter_picks_the_examples_and_not_their_history():
    await fill("reasoning.db", [turn("a", 0, success=False), *(turn(str(n), n) for n in range(1, 25))])
    command("export", "--format", "finetune", "--success", "--limit", "1", "-o", "out")
    assert questions() == ["+".join(["a", *map(str, range(1, 25))])]


@pytest.mark.parametrize("has_count", [True, False])
async def test_our_agents_example_is_what_its_model_was_sent(export, has_count):
    with connect_sync(":memory:", embedder=None) as store, ScriptedModel(["One.", "Two.", "Three."]) as model:
        with Agent(base_url=model.base_url, store=store, show_reasoning=False) as agent:
            for task in "abc":
                await agent.arun(task, "chat")
        traces = list(store.iter_traces())
    for trace in [] if has_count else traces:
        trace.metadata.pop("earlier_turns", None)
    await export(*traces)
    exported = [(message["role"], message["content"]) for message in rows()[-1]["messages"]]
    assert exported[:-1] == [(message["role"], message["content"]) for message in model.requests[-1]["messages"]]


async def test_memory_stays_flat_however_many_threads_are_open():
    traces = (turn(f"{n}", n // 200, "Oban", "x" * 50_000, session=f"s{n % 200}") for n in range(400))
    tracemalloc.start()
    await formats.export_traces(traces, "out", format="finetune")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000 and questions()[-1] == "199+399"
