"""A run knows where it is: it reads its own scope, leaves out its own session, and can be found by its ids."""

import json
from uuid import uuid4

import pytest

from reasoning_memory import InvalidInputError
from reasoning_memory._model.marker import OPENING
from tests.frameworks.chats import LangChain, OpenAIAgents, OurAgent, PydanticAI
from tests.frameworks.model_server import calling
from tests.frameworks.test_harmless import ATLANTIS, OBAN, TIDE, additions, experience, on_all, runs_of, solved

pytestmark = pytest.mark.xdist_group("frameworks")

TRAVEL = ["Book the night train to Bergen", "Book the night train back from Bergen", "Book the night train to Oslo too"]
VPN = "Reset my VPN password"


@on_all
async def test_a_chat_is_shown_none_of_its_own_turns_and_the_new_topics_example(kind, open_chat, strict, store):
    chat = open_chat(kind)
    strict.will_say(*["Sorry, I cannot do that."] * 4)
    for task in TRAVEL:
        await chat.say(task)
    assert OPENING not in json.dumps(strict.requests)
    store.put_traces([solved(TRAVEL[0], outcome="Booked."), vpn := solved(VPN, outcome="Use the portal.")])
    await chat.say(VPN)
    assert runs_of(store)[-1].metadata["recalled"] == [str(vpn.id)]
    assert [run.metadata.get("earlier_turns") for run in runs_of(store)] == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", [LangChain, OpenAIAgents])
async def test_turns_that_name_no_session_are_one_all_the_same(kind, open_chat, strict, store):
    chat, history = open_chat(kind), []
    strict.will_say(*["Sorry, I cannot do that."] * 3)
    for task in TRAVEL:
        history = [*history, {"role": "user", "content": task}]
        if kind is LangChain:
            history = (await chat.agent(middleware=chat.line).ainvoke({"messages": history}))["messages"]
        else:
            history = (await chat.integration.run(chat.agent(), history)).to_input_list()
    assert OPENING not in json.dumps(strict.requests) and len({run.session_id for run in store.list_traces()}) == 1


@on_all
async def test_a_run_reads_only_its_own_scope(kind, open_chat, strict, store):
    store.put_traces(ours := experience(metadata={"scope": "harbour"}))
    settings = [({"scope": "harbour"}, True), ({"metadata": {"scope": "harbour"}}, True), ({}, False)]
    for keywords, is_told in [*settings, ({"scope": "airport", "metadata": {"scope": "harbour"}}, False)]:
        strict.will_say(ATLANTIS, "No.")
        await open_chat(kind, session := f"chat{uuid4()}", keywords).say(TIDE)
        (run,) = runs_of(store, session)
        assert additions(strict.requests[-1]) == (["user", "tool"] if is_told else [])
        assert run.metadata.get("scope") == keywords.get("scope", "harbour" if is_told else None)
        assert set(run.metadata.get("recalled", [])) <= {str(trace.id) for trace in ours}
        store.delete_trace(run.id)
    with pytest.raises(InvalidInputError, match="scope"):
        open_chat(kind, keywords={"scope": 7})


async def test_our_agent_has_only_its_scopes_turns_of_a_session(open_chat, strict):
    strict.will_say("High.", "Low.", "High again.")
    for scope, task in [("harbour", "One"), ("airport", "Two"), ("harbour", "Three")]:
        chat = open_chat(OurAgent, keywords={"scope": scope})
        await chat.say(task)
    assert [item["content"] for item in strict.requests[-1]["input"] if item.get("role") == "user"] == ["One", "Three"]


@on_all
async def test_a_run_says_whether_a_judge_gave_its_verdict(kind, open_chat, strict, store):
    theirs = {"judged": "by Ann", "message_ids": 7, "earlier_turns": "some", "otel_trace_id": 1}
    for number, keywords in enumerate([{}, {"judge": lambda run: None}, {"judge": lambda run: False}]):
        strict.will_say("High.")
        await open_chat(kind, f"chat{number}", keywords).say(TIDE)
    assert [run.metadata["judged"] for run in store.iter_traces()] == [False, False, True]
    strict.will_say("High.")
    await open_chat(kind, "chat0", {"metadata": theirs}).say(TIDE)
    assert theirs.items() <= runs_of(store, "chat0")[-1].metadata.items()


@pytest.mark.parametrize("kind", [LangChain, OpenAIAgents, PydanticAI])
async def test_a_late_grade_finds_the_run_by_the_applications_ids(kind, open_chat, strict, store):
    chat, metadata = open_chat(kind), {"prompt": "v2", "scope": "harbour", "model": "mine"}
    strict.will_say(OBAN, calling("tide", port="Wick"), "High.")
    asked = [{"role": "user", "content": TIDE, "id": "m1"}]
    if kind is LangChain:
        config = {"metadata": metadata, "configurable": {"thread_id": "chat", "db": "postgres://a:hunter2@db"}}
        reply_id = (await chat.agent(middleware=chat.line).ainvoke({"messages": asked}, config))["messages"][-1].id
    elif kind is OpenAIAgents:
        config = {"trace_metadata": metadata, "group_id": "chat"}
        reply_id = (await chat.integration.run(chat.agent(), asked, run_config=config)).last_response_id
    else:
        result = await chat.built().run(TIDE, run_id="m1", conversation_id="chat", metadata=metadata)
        reply_id = result.response.provider_response_id
    (run,) = store.list_traces(message_id=reply_id)
    assert run.triggered_by_message_id == "m1" == run.metadata["message_ids"][0]
    own = {"model", "agent", "system_prompt", "recall", "judged", "message_ids", "earlier_turns"}
    assert {key: run.metadata[key] for key in run.metadata.keys() - own} == {"prompt": "v2", "scope": "harbour"}
    assert run.metadata["model"] == "scripted" and [each.id for each in store.grade_session("chat", False)] == [run.id]
