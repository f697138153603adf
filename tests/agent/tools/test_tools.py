import asyncio
import json
import sys
import threading
from datetime import date
from typing import Annotated, Literal

import ddgs
import pytest
from pydantic import BaseModel, Field

from reasoning_agent import DEFAULT_TOOLS, Agent, Tool, VisibleReasoningAgent, tool
from reasoning_agent._tools.sandbox import SandboxError
from reasoning_agent.testing import Reply

from ..llm.streams import add

DEFAULTS = {tool.name: tool.func for tool in DEFAULT_TOOLS}


class Guest(BaseModel):
    name: str


@tool
async def book(
    day: date, guests: list[Guest], schema: Literal["a", "b"] = "a", nights: Annotated[int, Field(gt=0)] | None = None
):
    """Book a room.

    Args:
        day: The first night.
    """
    return [day.year, guests[0].name, schema, nights]


def results(scripted, tools, *calls, **options):
    agent, model = scripted([Reply(tool_calls=calls), "done"], tools, **options)
    return agent.run("task").steps[0], model.requests[1]["messages"]


def test_the_schema_and_the_checks_come_from_the_hints(scripted):
    spec = book.tool_spec
    assert (spec["description"], spec["required"]) == ("Book a room.", ["day", "guests"])
    assert spec["properties"]["day"] == {"type": "string", "format": "date", "description": "The first night."}
    assert spec["properties"]["schema"]["enum"] == ["a", "b"]
    good = {"day": "2026-01-02", "guests": [{"name": "x"}]}
    step, _ = results(scripted, [book], ("book", good), ("book", good | {"nights": 0, "typo": 1}))
    assert step.tool_outcomes[0]["result"] == [2026, "x", "a", None]
    assert all(word in step.tool_outcomes[1]["error"] for word in ("nights", "typo"))


def test_bad_definitions_fail_at_once():
    for build in (
        lambda: tool(lambda x: x),
        lambda: Agent([len]),
        lambda: Agent([add, add]),
        lambda: Agent(max_steps=0),
    ):
        with pytest.raises(ValueError):
            build()


def test_a_method_can_be_a_renamed_tool(scripted):
    class Counter:
        start = 10

        @tool(name="count", description="Count on.", param_descriptions={"by": "How far."})
        def step(self, by: int):
            return self.start + by

    assert results(scripted, [Counter().step], ("count", {"by": 1}))[0].tool_results[0]["content"] == "11"


def test_a_tool_object_takes_properties_or_a_whole_schema():
    properties = {"city": {"type": "string"}, "type": {"type": "string"}}
    spec = Tool("weather", "Forecast.", properties, lambda city, type="x": city).to_openai_spec()
    whole = {"type": "object", "properties": properties, "required": ["city"]}
    assert spec == {
        "type": "function",
        "function": {"name": "weather", "description": "Forecast.", "parameters": whole},
    }
    assert Tool("weather", "Forecast.", whole, dict).to_openai_spec() == spec


def test_every_mishap_goes_back_to_the_model(scripted):
    async def hang():
        await asyncio.sleep(60)

    tools = [
        add,
        Tool("raises", "", {}, lambda: 1 / 0),
        Tool("hangs", "", {}, hang),
        Tool("exits", "", {}, sys.exit),
        Tool("none", "", {}, lambda: 0),
    ]
    calls = [
        ("raises", {}),
        ("hangs", {}),
        ("exits", {}),
        ("missing", {}),
        ("add", '{"a": "x'),
        ("none", {"x": 1}),
        ("none", ""),
    ]
    step, messages = results(scripted, tools, *calls, tool_timeout=0.5)
    assert [outcome["status"] for outcome in step.tool_outcomes] == ["error", "timeout", *["error"] * 4, "success"]
    for message, cause in zip(
        messages[2:], ["ZeroDivision", "timed out", "exit", "Unknown tool", "JSON", "Invalid arg", "0"], strict=True
    ):
        assert cause in message["content"]
    assert [json.loads(call["function"]["arguments"]) for call in messages[1]["tool_calls"]][4::2] == [{}, {}]
    assert step.tool_calls[4]["function"]["arguments"] == '{"a": "x'


def test_a_turns_calls_run_together(scripted):
    meeting = Tool("meet", "", {}, threading.Barrier(3, timeout=20).wait)
    step, _ = results(scripted, [meeting], *[("meet", {})] * 3)
    assert sorted(outcome["result"] for outcome in step.tool_outcomes) == [0, 1, 2]


def test_a_huge_result_is_stored_whole_and_one_past_the_limit_is_marked(scripted):
    agent, model = scripted(
        [Reply(tool_calls=[("big", {"n": n}) for n in (10**6, 4 * 10**7)]), "done"],
        [Tool("big", "", {}, lambda n: "x" * n)],
        face=Agent,
    )
    whole, truncated = (call.result for call in agent.run("task")[1].steps[0].tools)
    assert len(whole) == 10**6 and "[truncated: The result is larger than the limit" in truncated
    sent = [message["content"] for message in model.requests[1]["messages"][2:]]
    assert [len(text) < 21_000 and "[truncated" in text for text in sent] == [True, True]


def test_the_default_tools(monkeypatch):
    assert [tool.name for tool in VisibleReasoningAgent().tools] == list(DEFAULTS) and len(DEFAULTS) == 4
    assert VisibleReasoningAgent([]).tools == Agent().tools == []
    assert DEFAULTS["get_math_answer"](" sqrt(16) + 2 ** 10") == 1028
    assert DEFAULTS["python_exec"]("print('a')\n[1] * 2") == "a\n[1, 1]"
    assert DEFAULTS["get_current_time"]().endswith("+00:00")
    with pytest.raises(ValueError, match="power"):
        DEFAULTS["get_math_answer"]("2 ^ 3")

    class StandIn:
        def text(self, query, max_results):
            return [{"title": query, "href": "url", "body": "text"}] * max_results

    monkeypatch.setattr(ddgs, "DDGS", StandIn)
    assert DEFAULTS["web_search"]("q", 2) == [{"title": "q", "url": "url", "snippet": "text"}] * 2


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "9 ** 9 ** 9",
        "'x' * 10 ** 10",
        "open('private').read()",
        "import subprocess",
        "import os\nos.environ['HOME']",
    ],
)
def test_the_sandbox_holds(code, tmp_path):
    (tmp_path / "private").write_text("private")
    with pytest.raises(SandboxError):
        DEFAULTS["python_exec"](code, timeout=0.3)
