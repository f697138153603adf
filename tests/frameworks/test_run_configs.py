"""What an application sets for one run works as it does without us."""

import pytest

from tests.frameworks.chats import OpenAIAgents, PydanticAI
from tests.frameworks.drivers import INSTRUCTIONS
from tests.frameworks.test_harmless import OBAN, TIDE, additions, experience, runs_of

pytestmark = pytest.mark.xdist_group("frameworks")


@pytest.mark.parametrize("way", [{"auto_previous_response_id": True}, {"conversation_id": "chat"}], ids=str)
async def test_guarded_handoffs_in_a_history_that_the_provider_keeps(way, open_chat, strict, store):
    import agents

    store.put_traces(experience())
    chat, config = open_chat(OpenAIAgents), agents.RunConfig(run_handoff_input_guardrails=True, group_id="chat")
    for runner in (agents.Runner, chat.integration):
        strict.will_say(OBAN, "High.")
        assert (await runner.run(chat.agent(), TIDE, run_config=config, **way)).final_output == "High."
    (run,) = runs_of(store)
    assert [additions(request) for request in strict.requests] == [[], []] and "recall" not in run.metadata
    assert (run.success, len(run.steps), run.metadata["system_prompt"]) == (True, 2, INSTRUCTIONS)


async def test_the_keywords_metadata_goes_before_the_runs_except_for_its_scope(open_chat, strict, store):
    chat = open_chat(PydanticAI, keywords={"metadata": {"version": "v2", "scope": "harbour"}})
    strict.will_say("High.")
    await chat.built().run(TIDE, conversation_id="chat", metadata={"version": "1.0", "scope": "airport", "trial": 1})
    assert runs_of(store)[0].metadata.items() >= {"version": "v2", "scope": "airport", "trial": 1}.items()
