"""The Responses API, against the strict stand-in."""

import json
from contextlib import suppress
from itertools import chain, groupby, zip_longest
from pathlib import Path

import openai
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reasoning_agent import Agent, ProviderError, VisibleReasoningAgent, helpers
from reasoning_agent._llm import providers
from reasoning_agent._llm.responses_reader import ResponsesReader
from reasoning_agent.testing import Reply, ScriptedModel
from reasoning_agent.testing._responses import ResponseStream
from reasoning_memory import InvalidInputError, connect_sync
from reasoning_memory.formats import chat
from tests.support.examples import command
from tests.support.strategies import damaged

from .streams import add, sse

CALLS = Reply("On it.", "**Plan**\n\nAdd both.", [("add", {"a": 1, "b": 2}), ("add", {"a": 5})])
ANSWER = Reply("3 and 5.", "Done.")
NO_TOOLS_ON_CHAT = "Function tools with reasoning_effort are not supported for gpt-6 in /v1/chat/completions."


@pytest.fixture
def at_openai(monkeypatch, scripted):
    """Like `scripted`, with the stand-in taken for OpenAI's host."""
    monkeypatch.setitem(providers._PROFILES, "127.0.0.1", providers.OPENAI)
    return lambda *arguments, **options: scripted(*arguments, **{"model": "gpt-6", "api_key": "key"} | options)


def kinds(request):
    return [item.get("role") or item["type"] for item in request["input"]]


def events_of(reply):
    request = {"model": "m", "input": [], "reasoning": {"summary": "auto"}, "include": ["reasoning.encrypted_content"]}
    return [json.loads(event.partition(b"data: ")[2]) for event in ResponseStream(reply, request, 1, b"key")]


def read(events):
    reader = ResponsesReader()
    for event in events:
        reader.feed(event)
    return reader.turn()


def test_openais_host_gets_tools_where_it_takes_them(at_openai):
    replies = iter([CALLS, ANSWER])
    agent, model = at_openai(
        lambda request: next(replies) if "input" in request else Reply(NO_TOOLS_ON_CHAT, status=400),
        [add],
        system_prompt="Be brief.",
    )
    run = agent.run("Add.")
    first, second = model.requests
    assert (run.final_answer, [step.reasoning for step in run.steps]) == ("3 and 5.", [CALLS.reasoning, "Done."])
    assert run.steps[1].usage["completion_tokens"] == 4 and run.steps[1].usage["prompt_tokens"] > 0
    assert (first["store"], second["store"], first["tools"][0]["strict"]) == (False, False, False)
    assert kinds(second)[:4] == ["system", "user", "reasoning", "assistant"]
    assert kinds(second)[4:] == ["function_call"] * 2 + ["function_call_output"] * 2
    assert second["input"][3]["phase"] == "commentary"
    assert [item["output"] for item in second["input"][-2:]] == ["3", "5"]


def test_the_host_decides_unless_the_caller_does(scripted, at_openai, monkeypatch):
    def dialect(**options):
        agent, model = at_openai(["ok"], **options)
        agent.run("task")
        return "responses" if "input" in model.requests[0] else "chat"

    assert [dialect(), dialect(api="chat"), dialect(face=Agent)] == ["responses", "chat", "responses"]
    monkeypatch.delitem(providers._PROFILES, "127.0.0.1")
    assert [dialect(), dialect(api="responses")] == ["chat", "responses"]
    with pytest.raises(InvalidInputError, match="'responses' or 'chat'"):
        Agent(api="completions")


async def test_both_dialects_give_the_same_events_and_steps(scripted):
    async def seen(api):
        events = [event async for event in scripted([CALLS, ANSWER], [add], api=api)[0].astream("Add.")]
        steps = [(step.reasoning, step.content, step.tool_calls, step.tool_results) for step in events[-1].run.steps]
        streamed = "".join(getattr(event, "text", "") for event in events)
        return [kind for kind, _ in groupby(map(type, events))], streamed, steps

    assert await seen("responses") == await seen("chat")


@pytest.mark.parametrize(
    ("extra_body", "sent"),
    [
        ({"max_completion_tokens": 99, "max_tokens": None}, {"max_output_tokens": 99}),
        ({"max_tokens": 99, "temperature": 0}, {"max_output_tokens": 99, "temperature": 0}),
        ({"max_completion_tokens": None, "stream_options": {"include_usage": True}}, {"max_output_tokens": None}),
        ({"reasoning_effort": "low"}, {"reasoning": {"summary": "auto", "effort": "low"}}),
        (
            {
                "verbosity": "low",
                "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {}}},
            },
            {"text": {"verbosity": "low", "format": {"type": "json_schema", "name": "n", "schema": {}}}},
        ),
        ({"response_format": {"type": "json_object"}}, {"text": {"format": {"type": "json_object"}}}),
        (
            {"tool_choice": {"type": "function", "function": {"name": "add"}}},
            {"tool_choice": {"type": "function", "name": "add"}},
        ),
        # These have no counterpart, so the request stays a chat completion.
        ({"seed": 1, "reasoning_effort": "none"}, {"seed": 1, "reasoning_effort": "none", "input": None}),
        ({"max_completion_tokens": 5}, {"max_completion_tokens": 5, "input": None}),
    ],
)
def test_fields_written_for_chat_completions_keep_working(at_openai, extra_body, sent):
    agent, model = at_openai(["ok"], [add], extra_body=extra_body)
    assert agent.run("task").success
    (request,) = model.requests
    assert {name: request.get(name) for name in sent} == sent


def test_the_helpers_still_give_chat_chunks_at_openais_host(at_openai):
    _, model = at_openai(["ok"])
    with helpers.get_client("key", model.base_url, "gpt-6") as client:
        chunks = list(helpers.create_stream(client, [{"role": "user", "content": "Hi."}]))
    assert chunks[1].choices[0].delta.content == "ok"


def test_a_model_that_does_not_reason_is_asked_without(at_openai, caplog):
    def plain_model(request):
        if "include" in request:
            return Reply("Encrypted content is not supported with this model.", status=400)
        if "reasoning" in request:
            return Reply("Unsupported parameter: 'reasoning.summary' is not supported with this model.", status=400)
        return "ok" if "function_call" in kinds(request) else Reply(tool_calls=[("add", {"a": 1})])

    for name, requests in (("gpt-4.1", 4), ("plain", 6)):
        agent, model = at_openai(plain_model, [add], model=name)
        assert agent.run("one").success and agent.run("two").success
        assert len(model.requests) == requests and all(request["store"] is False for request in model.requests)
    assert caplog.text.count("refuses") == 1


def test_refused_summaries_cost_neither_the_effort_nor_the_encrypted_reasoning(at_openai):
    replies = iter([CALLS, ANSWER])
    unverified = Reply("Your organization must be verified to generate reasoning summaries.", status=400)
    agent, model = at_openai(
        lambda request: unverified if "summary" in request["reasoning"] else next(replies),
        [add],
        extra_body={"reasoning_effort": "high"},
    )
    assert [step.reasoning for step in agent.run("task").steps] == ["", ""]
    assert model.requests[-1]["reasoning"] == {"effort": "high"} and "reasoning" in kinds(model.requests[-1])


def test_reasoning_that_is_only_an_id_is_not_sent_back(at_openai):
    agent, model = at_openai([CALLS, ANSWER], [add], extra_body={"include": None})
    assert agent.run("task").success
    assert len(model.requests) == 2 and not any("id" in item for item in model.requests[1]["input"])


@pytest.mark.parametrize(
    "refusal",
    [
        Reply("The requested model 'gpt-audio' is not supported with the Responses API.", status=400),
        Reply("Missing scopes: api.responses.write.", status=401),
    ],
)
def test_a_model_or_key_for_chat_alone_keeps_working(at_openai, refusal):
    def script(request):
        return refusal if "input" in request else "ok"

    agent, model = at_openai(script)
    assert agent.run("one").success and agent.run("two").success and len(model.requests) == 3
    with pytest.raises(ProviderError, match=refusal.content):
        at_openai(script, api="responses")[0].run("task")


def test_a_refusal_of_store_or_of_the_users_own_field_is_an_error(at_openai):
    with pytest.raises(ProviderError, match="store"):
        at_openai(lambda request: Reply("Unknown parameter: 'store'.", status=400))[0].run("task")
    with pytest.raises(ProviderError, match="seed"):
        at_openai(["ok"], api="responses", extra_body={"seed": 1})[0].run("task")


@pytest.mark.parametrize(("finish_reason", "why"), [("length", "token limit"), ("content_filter", "content filter")])
def test_an_incomplete_response_runs_nothing_and_the_session_goes_on(at_openai, finish_reason, why):
    script = [Reply(reasoning="Hm.", tool_calls=[("add", {"a": 1})], finish_reason=finish_reason), "ok"]
    agent, model = at_openai(script, [add])
    run = agent.run("task", session_id="s")
    assert (run.error_kind, run.steps[0].tool_outcomes[0]["status"]) == ("cut_off", "cancelled") and why in run.error
    assert run.steps[0].usage and agent.run("again", session_id="s").success and len(model.requests) == 2


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_a_models_refusal_is_given_and_is_no_success(scripted, api):
    response, reasoning = scripted([Reply(refusal="I cannot help.")], face=Agent, api=api)[0].run("task")
    assert (response, reasoning.final_response) == ("I cannot help.", "I cannot help.")
    assert (reasoning.success, reasoning.error_kind) == (False, "refused")


def test_a_stream_that_stops_or_reports_an_error(scripted):
    start = events_of(ANSWER)[:-1]
    assert read(start).cut_off == "the stream stopped early"
    error = {"type": "error", "code": "server_error", "message": "overloaded", "param": None, "sequence_number": 99}
    for ending in (sse(error), b"event: error\n" + sse(error), sse(events_of(Reply(error="overloaded"))[-1])):
        with pytest.raises(ProviderError, match="overloaded"):
            scripted([Reply(raw=[sse(*start), ending])], api="responses")[0].run("task")


def test_a_server_that_sends_fewer_events_gives_the_same_turn():
    events = events_of(CALLS)
    whole = read(events)
    without_deltas = [event for event in events if not event["type"].endswith(".delta")]
    for fewer in (without_deltas, events[-1:], [events[-1]["response"]]):
        assert (read(fewer).reasoning, read(fewer).message(), read(fewer).usage) == (
            whole.reasoning,
            whole.message(),
            whole.usage,
        )


def test_a_stream_captured_from_llama_cpp(scripted):
    """It numbers no item, and calls the response complete though the limit cut its call short."""
    stream = Path(__file__).with_name("llama_cpp_truncated_response.sse").read_bytes()
    run = scripted([Reply(raw=[stream])], api="responses", extra_body={"max_tokens": 33})[0].run("task")
    (step,) = run.steps
    assert (run.error_kind, step.reasoning, step.content) == ("cut_off", "I need the calculator for 17 * 23.", "")
    assert [call["function"] for call in step.tool_calls] == [{"name": "calculator", "arguments": "{"}]


def test_calls_may_interleave_among_unknown_events():
    events = events_of(Reply(tool_calls=CALLS.tool_calls))
    first, second = ([event for event in events if event.get("output_index") == index] for index in (0, 1))
    mixed = filter(None, chain.from_iterable(zip_longest(first, second)))
    novel = {"type": "response.output_item.done", "output_index": 2, "item": {"type": "novel"}}
    turn = read([*mixed, {"type": "keepalive"}, novel, events[-1]])
    assert [call.arguments for call in turn.calls] == [{"a": 1, "b": 2}, {"a": 5}] and turn.cut_off is None


def test_commentary_is_no_part_of_the_final_answer():
    response = events_of(Reply('{"sum": 3}'))[-1]["response"]
    remark = events_of(Reply("Let me see.", tool_calls=[("add", {})]))[-1]["response"]["output"][0]
    turn = read([response | {"output": [remark, *response["output"]]}])
    assert (turn.reasoning, turn.content) == ("Let me see.", '{"sum": 3}')


@example([{"type": "response.output_item.added", "item": {}}], False)
@given(damaged(events_of(Reply("a", "b", [("add", "{}")]))), st.booleans())
def test_a_damaged_stream_raises_only_our_error_and_leaves_a_turn(events, last_only):
    reader, events = ResponsesReader(), events if isinstance(events, list) else [events]
    with suppress(ProviderError):
        for event in events[-1:] if last_only else events:
            reader.feed(event)
    assert isinstance(json.dumps(reader.turn().message()) + reader.turn().reasoning, str)


def test_an_imported_session_with_a_picture_goes_on(scripted):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "What is this?"}, picture]},
        {"role": "assistant", "content": "A dot."},
    ]
    with connect_sync(":memory:", embedder=None) as store:
        store.put_traces(chat.read({"messages": messages, "session_id": "s"}))
        agent, model = scripted(["ok"], store=store, api="responses")
        assert agent.run("Sure?", session_id="s").success
    assert [part["type"] for part in model.requests[0]["input"][0]["content"]] == ["input_text", "input_image"]


def test_the_openai_package_reads_the_stand_ins_stream():
    with (
        ScriptedModel([CALLS]) as model,
        openai.OpenAI(base_url=model.base_url, api_key="none") as client,
        client.responses.stream(model="m", input="Add.", reasoning={"summary": "auto"}) as stream,
    ):
        response = stream.get_final_response()
    assert [item.type for item in response.output] == ["reasoning", "message", "function_call", "function_call"]
    assert response.output_text == "On it."


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"max_completion_tokens": 99}, "Unknown parameter: 'max_completion_tokens'"),
        ({"stream_options": {"include_usage": True}}, "stream_options.include_usage"),
        ({"tools": [{"type": "function", "function": {"name": "add"}}]}, "Missing required parameter"),
        ({"input": [{"role": "tool", "content": "3"}]}, "Invalid value: 'tool'"),
        ({"input": [{"role": "assistant", "content": "", "tool_calls": []}]}, "tool_calls"),
        ({"input": [{"type": "function_call", "call_id": "c", "name": "f", "arguments": ""}]}, "No tool output"),
        ({"input": [{"type": "function_call_output", "call_id": "c", "output": ""}]}, "No tool call"),
        ({"input": [{"type": "reasoning", "id": "rs_1", "summary": []}]}, "not found"),
        ({"input": [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}]}, "not be verified"),
    ],
)
def test_the_stand_in_refuses_what_the_service_does(fields, complaint):
    with ScriptedModel(["ok"]) as model, openai.OpenAI(base_url=model.base_url, api_key="none") as client:
        with pytest.raises(openai.APIStatusError, match=complaint):
            client.responses.create(model="m", input="task", stream=True, extra_body=fields)
        assert VisibleReasoningAgent([], base_url=model.base_url, api="responses").run("task").final_answer == "ok"


@pytest.mark.slow
def test_the_command_takes_the_dialect_and_metadata():
    with ScriptedModel([ANSWER]) as model:
        run = ["run", "task", "--base-url", model.base_url, "--embedder", "none", "--api", "responses"]
        shown = command(*run, "--metadata", "prompt=v=2", "--metadata", "team=", name="reasoning-agent").stdout
        assert "KEY=VALUE" in command(*run, "--metadata", "prompt", name="reasoning-agent", status=1).stderr
    assert "Done." in shown and "input" in model.requests[0]
    with connect_sync(embedder=None) as store:
        assert store.list_traces()[0].metadata.items() >= {"prompt": "v=2", "team": ""}.items()
