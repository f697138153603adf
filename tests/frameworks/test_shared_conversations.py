"""What one user or scope was shown does not follow a conversation to another."""

import pytest

from tests.frameworks.chats import LangChain
from tests.frameworks.model_server import calling
from tests.frameworks.test_harmless import ATLANTIS, TIDE, additions, approval, experience, on_frameworks

pytestmark = pytest.mark.xdist_group("frameworks")


@on_frameworks
async def test_a_user_who_joins_a_chat_is_not_sent_what_another_was_shown(kind, open_chat, strict, store):
    store.put_traces(experience(user_identifier="ann"))
    strict.will_say(ATLANTIS, "No.", "Welcome.", "Welcome.", "Welcome.", refuses=False)
    for user, task in [("ann", TIDE), ("bob", "Thanks"), (None, "Thanks"), ("ann", "Thanks")]:
        await open_chat(kind, keywords={"user_identifier": user}).say(task)
    anns, bobs, nobodys, anns_next = map(additions, strict.requests[1:])
    assert (bobs, nobodys) == ([], []) and anns == anns_next[:2] == ["user", "tool"]


@on_frameworks
async def test_a_turn_that_another_user_approves_keeps_its_text(kind, open_chat, strict, store):
    store.put_traces(experience(user_identifier="ann"))
    strict.will_say(calling("pay", payee="Oban"), "Paid.")
    chat = open_chat(kind, keywords={"user_identifier": "ann"}, **approval(kind))
    chat.keywords["user_identifier"] = "her manager"  # From the restart that comes before the approval.
    await chat.say(TIDE)
    assert strict.refusals == [] and [additions(request) for request in strict.requests] == [["user"]] * 2


async def test_a_replys_id_brings_its_text_back_only_in_its_own_scope(open_chat, strict, store):
    store.put_traces(experience(metadata={"scope": "harbour"}))
    chat = open_chat(LangChain)
    agent = chat.agent(middleware=chat.line)
    strict.will_say("High.", "Welcome.", "Welcome.", refuses=False)
    state = await agent.ainvoke({"messages": [("user", TIDE)]}, {"metadata": {"scope": "harbour"}})
    history = [("user", TIDE), {"role": "ai", "content": "High.", "id": state["messages"][-1].id}, ("user", "Thanks")]
    for scope in ("airport", "harbour"):
        await agent.ainvoke({"messages": history}, {"metadata": {"scope": scope}})
    assert [additions(request) for request in strict.requests] == [["user"], [], ["user"]]
