"""An agent that works without us works with us. Each scenario runs bare and with the line added, on a strict model."""

import asyncio
import json
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from pydantic import BaseModel

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall, connect_sync
from reasoning_memory._model.marker import OPENING
from reasoning_memory._model.records import now
from reasoning_memory._runtime.threads import block, in_thread
from reasoning_memory._store.engine_access import engine_of
from tests.frameworks.chats import FRAMEWORKS, LangChain, OpenAIAgents, OurAgent, PydanticAI
from tests.frameworks.drivers import NO_SUCH_PORT
from tests.frameworks.model_server import CACHED_TOKENS, REASONING_TOKENS, Reply, calling
from tests.frameworks.strict_model import prompt_of

pytestmark = pytest.mark.xdist_group("frameworks")
on_all = pytest.mark.parametrize("kind", [*FRAMEWORKS, OurAgent])
on_frameworks = pytest.mark.parametrize("kind", FRAMEWORKS)
long = partial(pytest.param, marks=pytest.mark.long)

TIDE, DUES = "How is the tide in the harbour today?", "Settle my mooring dues for the winter"
OBAN, ATLANTIS = calling("tide", port="Oban"), calling("tide", port="Atlantis")
#: The first turn is shown recall and a pitfall's note, and the second other recall.
TURNS, SCRIPT = [TIDE, DUES, "Thanks"], [ATLANTIS, OBAN, "It is high.", OBAN, "Settled.", "Welcome."]


def solved(task, *calls, **fields):
    steps = [ReasoningStep(step_number=n, tool_calls=[call]) for n, call in enumerate(calls, 1)]
    return ReasoningTrace(session_id="old", task=task, steps=steps, success=True, completed_at=now(), **fields)


def experience(**fields):
    """Runs to recall. Each framework words the tool's error in its own way."""
    worked = ToolCall(tool_name="tide", arguments={"port": "Mallaig"}, result="high")
    errors = [NO_SUCH_PORT, f"ValueError: {NO_SUCH_PORT}"]
    failed = [ToolCall(tool_name="tide", arguments={"port": "Atlantis"}, status="error", error=each) for each in errors]
    paid = ToolCall(tool_name="pay", arguments={"payee": "Harbour trust"}, result="Paid.")
    tides = [solved(TIDE, call, worked.model_copy(update={"id": solved("").id}), **fields) for call in failed]
    return [*tides, solved(DUES, paid, **fields)]


def runs_of(store, session="chat"):
    return store.get_session_traces(session)[::-1]


def additions(request):
    """The kind of each message that has text of ours."""
    return [item.get("role", "tool") for item in prompt_of(request) if OPENING in json.dumps(item)]


@pytest.fixture
def store(store):
    store.put_traces(experience())
    return store


@pytest.fixture
def compare(open_chat, strict, caplog):
    """Plays a scenario bare and then with us, and gives the second chat. `options` is a function of the bare chat."""

    async def play(kind, script=SCRIPT, turns=TURNS, *, between=None, stream=False, refuses=True, keywords=(), **given):
        outcomes, make_options = [], given.pop("options", lambda chat: {})
        for session in ("bare", "chat"):
            options = given | make_options(open_chat(kind, "helper", None))
            chat = open_chat(kind, session, None if session == "bare" else keywords, **options)
            strict.will_say(*script, refuses=refuses)
            for number, task in enumerate(turns):
                if number and between and session == "chat":
                    between(chat)
                await chat.say(task, stream)
            assert strict.refusals == []
            outcomes.append((chat.shown(), strict.misses, strict.repeats, len(strict.requests)))
        assert outcomes[1] == outcomes[0]
        assert "may be missing" not in caplog.text
        return chat

    return play


@on_all
@pytest.mark.parametrize(
    ("api", "stream"), [("responses", False), ("responses", True), ("chat", False), long("chat", True)]
)
async def test_each_request_extends_the_one_before(kind, api, stream, compare, strict, store):
    await compare(kind, api=api, stream=stream, between=kind.restart)
    assert strict.misses == 0
    assert [additions(request) for request in strict.requests[:2]] == [["user"], ["user", "tool"]]
    assert additions(strict.requests[-1]) == ["user", "tool", "user"]
    if api == "responses":
        assert json.dumps(strict.requests[-1]["input"]).count("encrypted_content") == 5
        usage = runs_of(store)[0].steps[0].metadata["usage"]
        assert (usage["cached_tokens"], usage["reasoning_tokens"]) == (CACHED_TOKENS, REASONING_TOKENS)
    assert [run.task for run in runs_of(store)] == TURNS
    assert ("Mallaig" in str(runs_of(store))) == (kind is OurAgent)
    assert [run.session_id for run in store.list_traces(contains="Mallaig")] == ["old"] * 2


@on_all
async def test_a_chat_outlasts_the_runs_that_it_was_shown(kind, compare, strict, store):
    def forget(chat):
        store.delete_traces([run.id for run in runs_of(store, "old")])
        chat.restart()

    await compare(kind, between=forget)
    assert additions(strict.requests[-1]) == ["user", "tool"]


@pytest.mark.parametrize("kind", [long(LangChain), long(OpenAIAgents), PydanticAI, long(OurAgent)])
@pytest.mark.slow
async def test_a_second_process_continues_a_chat(kind, open_chat, strict):
    with connect_sync("runs.db", embedder=None) as store:
        store.put_traces(experience())
    strict.will_say(*SCRIPT)
    await open_chat(kind, keywords={"store": "runs.db"}).say(TIDE)
    code = f"import runpy, sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r}); "
    code += "runpy.run_module('tests.frameworks.chats', run_name='__main__')"
    command = [sys.executable, "-c", code, kind.__name__, strict.url, "runs.db", DUES]
    await in_thread(partial(subprocess.run, command, check=True))
    assert (strict.refusals, strict.misses, additions(strict.requests[-1])) == ([], 0, ["user", "tool", "user"])


@on_all
@pytest.mark.parametrize("stream", [long(False), True])
async def test_a_chat_is_shown_nothing_twice(kind, stream, compare, strict):
    await compare(kind, ["High."] * 3, [TIDE] * 3, stream=stream, between=kind.restart)
    assert additions(strict.requests[-1]) == ["user"]


async def test_a_long_chat_is_shown_a_bounded_amount(compare, strict, store):
    tasks = [
        f"Chart {word}" for word in ("reefs", "shoals", "wrecks", "buoys", "lights", "banks", "rocks", "bays", "capes")
    ]
    for task in tasks:
        marks = [{"place": f"{task} {number} " * 8} for number in range(40)]
        calls = [ToolCall(tool_name=f"mark_{n}", arguments=mark, result="Marked.") for n, mark in enumerate(marks)]
        store.put_traces([solved(task, *calls)])
    await compare(PydanticAI, ["Done."] * len(tasks), tasks)
    sizes = [len(item["content"]) for item in strict.requests[-1]["input"] if OPENING in str(item)]
    assert len(sizes) < len(tasks) and 20_000 < sum(sizes) < 24_200


def pay(payee: str) -> str:
    """Pays the harbour dues."""
    return "Paid."


def approval(kind):
    from langchain.agents.middleware import HumanInTheLoopMiddleware

    return {"tools": [pay]} | ({"middleware": [HumanInTheLoopMiddleware({"pay": True})]} if kind is LangChain else {})


@on_frameworks
@pytest.mark.parametrize("stream", [False, True])
async def test_an_approval_that_comes_after_a_restart(kind, stream, compare, strict, store):
    script = [ATLANTIS, calling("pay", payee="Oban"), "Paid.", "Welcome."]
    await compare(kind, script, [TIDE, DUES], stream=stream, **approval(kind))
    assert [additions(request) for request in strict.requests[2:]] == [["user", "tool"], ["user", "tool", "user"]]
    assert [(run.task, len(run.steps), run.success) for run in runs_of(store)] == [(TIDE, 3, True), (DUES, 1, True)]


@pytest.mark.parametrize("nested", [False, True])
async def test_a_handoff(nested, compare, strict):
    from agents import handoff

    def options(chat):
        return {"handoffs": [handoff(chat.agent("pilot"), nest_handoff_history=nested)]}

    script = [ATLANTIS, calling("transfer_to_pilot"), OBAN, "High.", "Welcome."]
    await compare(OpenAIAgents, script, [TIDE, "Thanks"], options=options, refuses=False)
    assert nested or additions(strict.requests[3]) == ["user", "tool"]


@on_all
async def test_a_sub_agent(kind, compare, open_chat, strict, store):
    sessions = iter(["bare pilot", "pilot"])

    async def ask_pilot(input: str) -> str:
        """Asks the pilot."""
        session = next(sessions)
        await open_chat(kind, session, () if session == "pilot" else None).say(input)
        return "Safe."

    script = [calling("ask_pilot", input=DUES), OBAN, "Safe.", "Sail.", "Welcome."]
    await compare(kind, script, [TIDE, "Thanks"], tools=[ask_pilot])
    assert [additions(request) for request in strict.requests] == [["user"]] * 5
    assert "Harbour trust" in str(strict.requests[2]) and "Harbour trust" not in str(strict.requests[3])


class Level(BaseModel):
    metres: float


@on_frameworks
async def test_structured_output(kind, compare, strict, store):
    from langchain.agents.structured_output import ToolStrategy

    options, answer = {
        LangChain: ({"response_format": ToolStrategy(Level)}, calling("Level", metres=3.9)),
        OpenAIAgents: ({"output_type": Level}, '{"metres": 3.9}'),
        PydanticAI: ({"output_type": Level}, calling("final_result", metres=3.9)),
    }[kind]
    await compare(kind, [answer] * 3, **options)
    assert additions(strict.requests[-1]) == ["user", "user"]
    assert [run.outcome for run in runs_of(store)] == ['{"metres":3.9}'] * 3


def summarization(**keywords):
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.language_models import FakeListChatModel

    return SummarizationMiddleware(FakeListChatModel(responses=["They talked of tides."]), **keywords)


async def test_langchains_summary_is_not_the_task_of_a_run_that_is_resumed(compare, store):
    from reasoning_memory.formats import chat as chat_log

    options = approval(LangChain)
    options["middleware"].append(summarization(trigger=("messages", 4), keep=("messages", 2)))
    script = [OBAN, OBAN, calling("pay", payee="Oban"), "Paid."]
    chat = await compare(LangChain, script, [TIDE], refuses=False, **options)
    (run,) = runs_of(store)
    assert (run.task, run.success, [len(step.tool_calls) for step in run.steps]) == (TIDE, True, [1, 1, 1, 0])
    assert {call.status for step in run.steps for call in step.tool_calls} == {"success"}
    state = [message.model_dump() for message in chat.messages]
    (imported,) = chat_log.read(state)
    assert imported.task == "" and "They talked of tides." in imported.metadata["system_prompt"]
    later = [{"type": "human", "content": DUES, "id": "a" * 32}, {"type": "ai", "content": "Settled."}]
    assert [run.task for run in chat_log.read([*state, *later])] == [DUES]


async def test_compacting_pydantic_ais_history_is_no_run(open_chat, strict, store):
    from pydantic_ai.capabilities import AbstractCapability, CompactionResult
    from pydantic_ai.messages import CompactionPart, ModelRequest

    class Summary(AbstractCapability):
        async def compact_history(self, ctx, request):
            part = CompactionPart("They talked of tides.")
            return CompactionResult(messages=[ModelRequest([part]), request.messages[-1]], part=part, handler="test")

    chat = open_chat(PydanticAI, capabilities=[Summary()])
    strict.will_say(*SCRIPT, refuses=False)
    await chat.say(TIDE)
    compacted = await chat.built().compact_history(chat.history(), conversation_id="chat")
    chat.file.write_bytes(compacted.all_messages_json())
    await chat.say(DUES)
    assert [run.task for run in runs_of(store)] == [TIDE, DUES] and len(store.list_traces()) == 5
    assert "They talked of tides." in str(strict.requests[-1])


def built_in(name, chat):
    import langchain.agents.middleware as middleware

    return {
        "summarization": lambda: summarization(trigger=("messages", 7), keep=("messages", 3)),
        "context editing": lambda: middleware.ContextEditingMiddleware(
            edits=[middleware.ClearToolUsesEdit(trigger=1, keep=1)]
        ),
        "to-do list": middleware.TodoListMiddleware,
        "model retry": middleware.ModelRetryMiddleware,
        "model fallback": lambda: middleware.ModelFallbackMiddleware(chat.model()),
        "model refusal": middleware.ModelRefusalMiddleware,
        "tool retry": middleware.ToolRetryMiddleware,
        "model limit": lambda: middleware.ModelCallLimitMiddleware(run_limit=9),
        "tool limit": lambda: middleware.ToolCallLimitMiddleware(run_limit=9),
        "redaction": lambda: middleware.PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True),
    }[name]()


REWRITING = ["summarization", "context editing"]
OTHERS = ["to-do list", "model retry", "model fallback", "model refusal", "tool retry", "model limit", "tool limit"]


@pytest.mark.parametrize("ours", ["first", "last"])
@pytest.mark.parametrize("names", [REWRITING[:1], long(REWRITING[1:]), [*OTHERS, "redaction"]], ids=lambda n: n[0])
async def test_langchains_own_middleware(names, ours, compare, store):
    def options(chat):
        others = [built_in(name, chat) for name in names]
        return {"middleware": [..., *others] if ours == "first" else [*others, ...]}

    await compare(LangChain, options=options, refuses=names[0] not in REWRITING)
    found = [(run.task, run.success, [c.status for s in run.steps for c in s.tool_calls]) for run in runs_of(store)]
    assert found == [(TIDE, True, ["error", "success"]), (DUES, True, ["success"]), ("Thanks", True, [])]


ADDRESS = "ann@example.com"


@pytest.mark.parametrize("ours", ["first", "last"])
async def test_what_langchain_redacts_is_never_written(ours, compare, store, monkeypatch):
    from langchain.agents.middleware import ToolRetryMiddleware

    from reasoning_backends.sqlite._backend import SqliteBackend

    async def owner(fails: bool) -> str:
        """Who owns the boat."""
        await asyncio.sleep(0.1)  # Long enough for what has happened so far to be written.
        if fails:
            raise LookupError(f"{ADDRESS} has moved.")
        return f"It is {ADDRESS}."

    async def extend_trace(self, id, change, steps, mark):
        written.extend(steps)
        return await original(self, id, change, steps, mark)

    def options(chat):
        others = [built_in("redaction", chat), ToolRetryMiddleware(max_retries=0)]
        return {"middleware": [..., *others] if ours == "first" else [*others, ...]}

    written, original = [], SqliteBackend.extend_trace
    monkeypatch.setattr(SqliteBackend, "extend_trace", extend_trace)
    script = [Reply(f"Is it {ADDRESS}?", [("owner", {"fails": False})]), calling("owner", fails=True), f"{ADDRESS}."]
    await compare(LangChain, script, [f"Find {ADDRESS}"], options=options, tools=[owner], refuses=False)
    (run,) = runs_of(store)
    assert written and ADDRESS not in str([run, written])
    first, second = (step.tool_calls[0] for step in run.steps[:2])
    assert (first.result, second.status) == ("It is [REDACTED_EMAIL].", "error") and "has moved" in second.error


async def test_what_another_capability_redacts_is_not_stored(compare, store):
    from pydantic_ai.capabilities import AbstractCapability

    class Redaction(AbstractCapability):
        async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
            return str(await handler(args)).replace("high", "[hidden]")

    await compare(PydanticAI, [OBAN, "Done."], [TIDE], capabilities=[Redaction()])
    assert runs_of(store)[0].steps[0].tool_calls[0].result == "{'port': 'Oban', 'tide': '[hidden]'}"


@pytest.mark.parametrize("tool_name", [None, "tide"])
async def test_langchains_limit_on_calls_is_no_success(tool_name, compare, store):
    from langchain.agents.middleware import ToolCallLimitMiddleware

    limit = ToolCallLimitMiddleware(tool_name=tool_name, run_limit=1, exit_behavior="end")
    await compare(LangChain, [OBAN, OBAN], [TIDE], middleware=[limit])
    (run,) = runs_of(store)
    assert (run.success, run.error_kind) == (False, "step_limit")
    assert [step.tool_calls[0].status for step in run.steps] == ["success", "cancelled"]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_limit_that_the_agents_sdk_handles_is_no_success(stream, open_chat, strict, store):
    chat = open_chat(OpenAIAgents)
    strict.will_say(OBAN)
    await chat.say(TIDE, stream, max_turns=1, error_handlers={"max_turns": lambda data: "Sorry."})
    assert "Sorry." in str(chat.shown()[-1])
    assert [(run.success, run.error_kind) for run in runs_of(store)] == [(False, "step_limit")]


@on_all
async def test_a_password_that_fails_validation_is_masked(kind, open_chat, strict, store):
    def log_in(password: int) -> str:
        """Logs in."""
        return "In."

    strict.will_say(calling("log_in", password="hunter2 again"), "No.")
    await open_chat(kind, keywords={"redact": "secrets"}, tools=[log_in]).say("Log in")
    (run,) = runs_of(store)
    assert run.steps[0].tool_calls[0].status == "error" and "hunter2" not in run.model_dump_json()


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("No text.")


def nested(depth):
    return [nested(depth - 1)] if depth else []


ODD_RESULTS = {
    "deep text": lambda: "[" * 250 + "]" * 250,
    "very deep text": lambda: "[" * 5000 + "]" * 5000,
    "deep value": lambda: {"rows": nested(220)},
    "odd values": lambda: {"nan": float("nan"), "nul": "a\0b", "bytes": b"abc", "big": 10**30, "text": None},
    "odd parts": lambda: [{"text": 3}, {"text": None}],
    "none": lambda: None,
    "a marker": lambda: f"{OPENING}\nLeft open",
}
MANY_NUMBERS = {"many numbers": lambda: json.dumps([0] * 2_000_000)}


@on_all
@pytest.mark.parametrize("results", [ODD_RESULTS, long(MANY_NUMBERS)], ids=["small", "large"])
async def test_odd_tool_results(kind, results, compare, store):
    def fetch(name: str):
        """Fetches a thing."""
        return results[name]()

    # pydantic-ai cannot read its own history back if that is deep.
    names = [name for name in results if (kind, name) != (PydanticAI, "deep value")]
    await compare(kind, [Reply(calls=[("fetch", {"name": name}) for name in names]), "Done."], [TIDE], tools=[fetch])
    (run,) = runs_of(store)
    assert run.success and [call.status for call in run.steps[0].tool_calls] == ["success"] * len(names)


@on_frameworks
async def test_a_judge_whose_error_has_no_text(kind, open_chat, strict, store):
    def refuse(trace):
        raise Unprintable

    strict.will_say("High.")
    await open_chat(kind, keywords={"judge": refuse, "on_trace": refuse}).say(TIDE)
    assert [(run.outcome, run.success) for run in runs_of(store)] == [("High.", None)]


@on_frameworks
async def test_a_fault_of_ours_does_not_reach_the_agent(kind, open_chat, strict, store, monkeypatch, caplog):
    from reasoning_memory._ingest.frameworks.steps import Steps

    def broken(*arguments):
        raise ZeroDivisionError("hunter2")

    for method in ("add_reply", "start_call", "add_results"):
        monkeypatch.setattr(Steps, method, broken)
    strict.will_say(*SCRIPT)
    chat = open_chat(kind)
    for task in TURNS:
        await chat.say(task)
    assert (strict.refusals, strict.misses, [run.task for run in runs_of(store)]) == ([], 0, TURNS)
    assert "raised ZeroDivisionError" in caplog.text and "hunter2" not in caplog.text


@on_all
@pytest.mark.parametrize("trouble", ["full", long("locked"), "slow"])
@pytest.mark.slow
async def test_a_store_that_gets_into_trouble_in_mid_chat(kind, trouble, compare, strict, monkeypatch):
    def begin_trouble(chat):
        if trouble == "full":
            block(engine_of(store).backend._writer.outside_transaction("PRAGMA max_page_count = 1"))
        elif trouble == "locked" and not other_program.in_transaction:
            other_program.execute("BEGIN IMMEDIATE")
        elif trouble == "slow":
            monkeypatch.setattr(engine_of(store).catalogue, "page", never)
            monkeypatch.setattr(type(engine_of(store).backend), "get_traces", never)

    async def never(*arguments, **keywords):
        await asyncio.Event().wait()

    with connect_sync("runs.db", embedder=None) as store, closing(sqlite3.connect("runs.db")) as other_program:
        store.put_traces(experience())
        keywords = {"store": store, "store_timeout": 0.5, "metadata": {"padding": "x" * 20_000}}
        chat = await compare(kind, between=begin_trouble, keywords=keywords)
        other_program.rollback()
        monkeypatch.undo()
        block(engine_of(store).backend._writer.outside_transaction("PRAGMA max_page_count = 1000000"))
        chat.close()
        assert strict.misses == 0 and [run.task for run in runs_of(store)] == TURNS


@pytest.mark.parametrize("kind", [long(LangChain), long(OpenAIAgents), PydanticAI, OurAgent])
@pytest.mark.slow
async def test_a_store_that_never_answers(kind, compare):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        await compare(kind, keywords={"store": f"bolt://a:b@127.0.0.1:{silent.getsockname()[1]}", "store_timeout": 0.1})


@on_frameworks
@pytest.mark.slow
async def test_a_chat_goes_on_in_a_process_that_has_no_store(kind, compare, strict):
    def restart_without_store(chat):
        Path("notes.db").write_text("These are my notes. " * 100)
        chat.keywords["store"] = "notes.db"
        chat.restart()

    await compare(kind, between=restart_without_store)
    assert additions(strict.requests[-1]) == ["user", "tool"]


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_langchain_history_that_has_lost_its_metadata(restarts, open_chat, strict):
    chat, history = open_chat(LangChain), []
    strict.will_say("High.", OBAN, "Settled.")
    for task in (TIDE, DUES):
        state = await chat.agent(middleware=chat.line).ainvoke({"messages": [*history, ("user", task)]})
        history = [{"role": message.type, "content": message.content} for message in state["messages"]]
        if restarts:
            chat.restart()
    assert state["messages"][-1].text == "Settled." and bool(strict.refusals) == restarts


async def test_items_that_may_go_straight_to_openai_gain_no_field(open_chat, strict):
    chat, history = open_chat(OpenAIAgents), []
    agent = chat.agent()
    agent.model.model = "gpt-5"
    strict.will_say(*SCRIPT)
    for task in TURNS:
        history = (await chat.integration.run(agent, [*history, {"role": "user", "content": task}])).to_input_list()
    assert (strict.refusals, strict.misses) == ([], 0) and "provider_data" not in str(history)


@pytest.mark.parametrize("way", [{"auto_previous_response_id": True}, {"conversation_id": "conv_1"}], ids=str)
async def test_a_history_that_the_provider_keeps(way, open_chat, strict, store):
    chat = open_chat(OpenAIAgents)
    strict.will_say(*SCRIPT)
    result = await chat.integration.run(chat.agent(), TIDE, **way)
    is_shown = "conversation_id" not in way
    assert [len(request["input"]) for request in strict.requests] == [1, 1, 1]
    assert [additions(each) for each in strict.requests] == ([["user"], ["tool"], []] if is_shown else [[]] * 3)
    assert OPENING not in str(result.to_input_list()) and ("recall" in store.list_traces()[0].metadata) == is_shown


@pytest.mark.parametrize("change", ["a long result", "the system prompt", "old turns"])
@pytest.mark.slow
async def test_our_agent_sends_no_signed_reasoning_whose_prefix_has_changed(change, compare, open_chat, strict):
    def almanac() -> str:
        """The year's tides."""
        return "high, low, " * 400

    if change == "the system prompt":
        strict.will_say(*SCRIPT)
        await open_chat(OurAgent).say(TIDE)
        await open_chat(OurAgent, system_prompt="Be brief.").say(DUES)
        assert strict.refusals == []
    elif change == "old turns":
        await compare(OurAgent, ["High. " * 1500] * 5, [TIDE, DUES, "A", "B", "C"])
    else:
        await compare(OurAgent, [calling("almanac"), *SCRIPT], tools=[almanac])
        assert strict.misses == 1 and json.dumps(strict.requests[-1]["input"]).count("encrypted_content") == 3
