"""A framework's history, as its own objects or as it saves them, reads alike."""

import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict
from langgraph.graph.message import add_messages
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.models.test import TestModel

from reasoning_memory import formats
from tests.formats.support import calls, tokens


def test_langchain_messages_in_every_spelling_give_a_run_for_each_prompt():
    usage = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    history = [
        HumanMessage("Tides?"),
        AIMessage("", tool_calls=[{"id": "a", "name": "tide", "args": {"port": "Oban"}}], usage_metadata=usage),
        ToolMessage("closed", tool_call_id="a", status="error"),
        AIMessage("Unknown."),
        HumanMessage("And tomorrow?"),
        AIMessage("Low."),
    ]
    state = add_messages([], history)
    first, second = formats.read({"messages": state})
    assert [(run.task, run.outcome) for run in (first, second)] == [("Tides?", "Unknown."), ("And tomorrow?", "Low.")]
    assert (calls(first), tokens(first)) == ([("tide", {"port": "Oban"}, "closed", "error")], (5, 2))
    assert first.session_id == second.session_id != "imported"
    for dump in (messages_to_dict(state), dumpd(state)):
        assert [(run.id, calls(run)) for run in formats.read(json.dumps(dump))] == [
            (run.id, calls(run)) for run in (first, second)
        ]
    assert formats.read(state[4:])[0].id == second.id


@pytest.mark.parametrize("as_json", [False, True], ids=["objects", "json"])
async def test_a_pydantic_ai_history_gives_each_run_with_its_typed_answer(as_json):
    agent, tried = Agent(TestModel(), output_type=int, instructions="Be brief."), []

    @agent.tool_plain
    def tide(port: str) -> str:
        tried.append(port)
        if len(tried) == 1:
            raise ModelRetry("Try again.")
        return "high"

    earlier = await agent.run("Tides?")
    later = await agent.run("Again?", message_history=earlier.all_messages())
    first, second = formats.read(later.all_messages_json() if as_json else later.all_messages())
    assert [(run.task, run.metadata["system_prompt"]) for run in (first, second)] == [
        ("Tides?", "Be brief."),
        ("Again?", "Be brief."),
    ]
    assert [call[2:] for call in calls(first)[:2]] == [("Try again.", "error"), ("high", "success")]
    assert json.loads(first.outcome) == {"response": earlier.output}
    assert tokens(first) == (earlier.usage.input_tokens, earlier.usage.output_tokens)
    assert first.id == formats.read(earlier.all_messages_json())[0].id
