"""Which spans make a run, how it ended, and which call each result belongs to."""

import json
import random
import sys
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reasoning_memory import connect
from reasoning_memory._model.values import MAX_VALUE_SIZE
from reasoning_memory.formats._spans import Event, runs_from, traces_from
from tests.formats.spans.support import calls_by_step, model, openinference, span, tool

AGENT = openinference("AGENT", "Find it.", "Found.")
FIND = ("c1", "find", {"q": 1})


def only_trace(*spans):
    (trace,) = traces_from(spans)
    return trace


def test_ids_are_those_that_the_first_release_gave():
    call = model(calls=[FIND])
    assert only_trace(span("a", None, 0, 9, AGENT), span("m", "a", 1, 2, call)).id == UUID(
        "f979b761-24fd-551e-ad3f-41c16928c8c2"
    )
    assert only_trace(span("r", None, 0, 9, {}), span("m", "r", 1, 2, call)).id == UUID(
        "2231e8de-a2c7-565f-8794-a55809cc8399"
    )


def test_the_order_and_repetition_of_spans_change_nothing():
    spans = [
        span("a", None, 0, 9, AGENT),
        span("m1", "a", 1, 2, model(calls=[FIND])),
        span("t", "a", 3, 4, tool("find", {"q": 1}, "there")),
        span("m2", "a", 5, 6, model("Found.")),
    ]
    assert traces_from(random.Random(0).sample(spans * 2, 8)) == traces_from(spans)


def test_parents_that_go_in_a_circle_still_give_the_run():
    trace = only_trace(span("a", "m", 0, 9, AGENT), span("m", "a", 1, 2, model("Found.")))
    assert (trace.task, len(trace.steps)) == ("Find it.", 1)


def test_two_agents_under_one_parent_that_is_elsewhere_are_two_runs():
    spans = [span(user, "remote", 0, 9, AGENT | {"user.id": user}) for user in ("ann", "bob")]
    assert [(t.user_identifier, t.success) for t in traces_from(spans)] == [("ann", True), ("bob", True)]


def test_a_run_whose_own_span_has_not_come_is_unknown_and_has_the_id_that_it_will_keep():
    node = openinference("CHAIN", {"messages": [["user", "Find it."]]}, metadata='{"langgraph_node": "model"}')
    early = [span("n1", "a", 1, 3, node), span("m", "n1", 1, 2, model("Found.")), span("n2", "a", 4, 5, node)]
    partial, whole = only_trace(*early), only_trace(*early, span("a", None, 0, 9, AGENT))
    assert (partial.id, partial.success, partial.outcome, whole.success) == (whole.id, None, None, True)


def test_a_resumed_graph_whose_parent_is_elsewhere_has_ended():
    graph = span("g", "remote", 0, 9, openinference("CHAIN", {"resume": "yes"}))
    node = span("n", "g", 1, 3, openinference("CHAIN", metadata='{"langgraph_node": "model"}'))
    trace = only_trace(graph, node, span("m", "n", 1, 2, model("Found.")))
    assert (trace.task, trace.success) == ("Find it.", True)


def test_agents_directly_in_a_group_are_one_run_only_across_a_handoff():
    def agent(name, start, reply):
        own = span(name, "g", start, start + 5, openinference("AGENT", **{"graph.node.id": name}))
        return [own, span(f"{name}-call", name, start + 1, start + 2, reply)]

    spans = [
        span("g", None, 0, 99, openinference("AGENT")),
        *agent("desk", 10, model(calls=[("c1", "ask_the_pilot", {})])),
        span("h", "desk", 13, 14, openinference("TOOL", "desk", "pilot"), name="handoff to pilot"),
        *agent("pilot", 20, model("Sail.")),
        *agent("clerk", 30, model("Paid.", asked="Pay.")),
    ]
    first, second = traces_from(spans)
    assert [step.metadata["agent"] for step in first.steps] == ["desk", "pilot"]
    assert calls_by_step(first) == [[("ask_the_pilot", {}, "success", "pilot")], []]
    assert (first.outcome, second.task, second.outcome) == ("Sail.", "Pay.", "Paid.")


def test_a_sub_agent_with_no_name_goes_by_its_tools_and_does_not_answer_for_the_run():
    named = {"metadata": '{"lc_agent_name": "desk"}'}
    trace = only_trace(
        span("a", None, 0, 9, openinference("CHAIN", "Find it.", **named)),
        span("m1", "a", 1, 2, model(calls=[FIND]) | named),
        span("t", "a", 3, 8, tool("find", {"q": 1}, None) | named),
        span("c", "t", 4, 7, openinference("CHAIN", "Look.", **named)),
        span("m2", "c", 5, 6, model("Seen.", asked="Look.") | named),
    )
    assert [(s.metadata["agent"], s.metadata.get("called_by")) for s in trace.steps] == [
        ("desk", None),
        ("find", "find"),
    ]
    assert (trace.task, trace.success, trace.outcome) == ("Find it.", None, None)


def test_a_guardrails_model_call_is_neither_the_task_nor_the_answer():
    trace = only_trace(
        span("a", None, 0, 9, {"gen_ai.operation.name": "invoke_agent"}),
        span("g", "a", 1, 8, openinference("GUARDRAIL")),
        span("m1", "g", 1, 8, model("It is safe.", asked="Is this safe?")),
        span("m2", "a", 2, 3, model("Found.")),
    )
    assert (trace.task, trace.outcome) == ("Find it.", "Found.")


@pytest.mark.parametrize(("second_says", "steps"), [("Found.", [1]), ("A title", [1, 1])])
@pytest.mark.parametrize("trace_of_second", ["t", "another"])
def test_a_model_call_outside_the_agent_is_its_own_run_unless_it_repeats_one(second_says, steps, trace_of_second):
    second = openinference("LLM", output={"choices": [{"message": {"role": "assistant", "content": second_says}}]})
    spans = [
        span("r", None, 0, 20, {}),
        span("a", "r", 1, 9, AGENT),
        span("m", "a", 2, 8, model("Found.")),
        span("s", "r", 3, 7, second, trace=trace_of_second),
    ]
    assert [len(trace.steps) for trace in traces_from(spans)] == steps


def test_equal_calls_that_one_instrumentor_reports_at_once_are_all_kept():
    calls = [span(f"m{number}", "a", 1, 5, model("Found.")) for number in range(3)]
    assert len(only_trace(span("a", None, 0, 9, AGENT), *calls).steps) == 3


@pytest.mark.parametrize(
    ("reply", "more", "ending"),
    [
        (model("Found."), {}, (True, "Found.", None)),
        (model(calls=[FIND]), {}, (None, None, None)),
        (model(), {}, (None, None, None)),
        (model(calls=[("c", "final_result", {"n": 1})]), {}, (True, '{"n":1}', None)),
        (
            model("Fou"),
            {"gen_ai.response.finish_reasons": ["length"]},
            (False, "The model's reply was cut off: length.", "cut_off"),
        ),
    ],
)
def test_only_a_run_with_an_answer_is_a_success(reply, more, ending):
    trace = only_trace(span("a", None, 0, 9, openinference("AGENT", "Find it.")), span("m", "a", 1, 2, reply | more))
    assert (trace.success, trace.outcome, trace.error_kind) == ending


def test_an_error_that_the_run_got_over_is_no_failure():
    failed = span("m1", "a", 1, 2, model(), error="Overloaded")
    trace = only_trace(
        span("a", None, 0, 9, openinference("CHAIN", "Find it.")), failed, span("m2", "a", 3, 4, model("Found."))
    )
    assert (trace.success, trace.steps[0].observation) == (True, "Error: Overloaded")
    assert only_trace(span("a", None, 0, 9, AGENT), failed).success is True


TRACEBACK = (
    'KeyError("port")Traceback (most recent call last):\n\n  File "a.py", line 1\n    f()\n\napp.KeyError: \'port\''
)


@pytest.mark.parametrize(
    ("fields", "attributes", "ending"),
    [
        ({"error": TRACEBACK}, {}, ("KeyError: 'port'", "KeyError")),
        ({"error": "", "events": [Event("exception", {"exception.message": "No port"})]}, {}, ("No port", "error")),
        ({"error": "Too slow"}, {"error.type": "timeout"}, ("Too slow", "timeout")),
        ({"error": "CancelledError()"}, {}, ("CancelledError", "interrupted")),
    ],
)
def test_a_failure_has_its_errors_last_line_and_kind(fields, attributes, ending):
    trace = only_trace(span("a", None, 0, 9, openinference("AGENT", "Find it.", **attributes), **fields))
    assert (trace.success, trace.outcome, trace.error_kind) == (False, *ending)


def test_results_reach_their_calls_by_id_then_by_arguments_then_in_order():
    asked = [(f"c{number}", "find", {"q": query}) for number, query in enumerate("abcd")]
    trace = only_trace(
        span("a", None, 0, 20, AGENT),
        span("m", "a", 1, 2, model(calls=asked)),
        span("t1", "a", 3, 4, tool("find", None, "D", id="c3")),
        span("t2", "a", 5, 6, tool("find", {"q": "c"}, "C")),
        span("t3", "a", 7, 8, tool("find", "b", "B")),
        span("t4", "a", 9, 10, tool("find", None, "A")),
    )
    assert [result for *_, result in calls_by_step(trace)[0]] == list("ABCD")


def test_results_in_prompts_reach_their_calls_though_the_provider_repeats_its_ids():
    trace = only_trace(
        span("a", None, 0, 9, AGENT),
        span("m1", "a", 1, 2, model(calls=[FIND])),
        span("m2", "a", 3, 4, model(calls=[FIND], results=[("c1", "first")])),
        span("m3", "a", 5, 6, model("Found.", results=[("c1", "first"), ("c1", "second")])),
    )
    assert [call[3] for calls in calls_by_step(trace) for call in calls] == ["first", "second"]


def test_a_call_that_never_ran_does_not_take_an_earlier_turns_result_with_its_id():
    asking = {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "find", "arguments": "{}"}}]}
    state = {"messages": [asking, {"role": "tool", "tool_call_id": "c1", "content": "old"}, asking]}
    graph = span("a", None, 0, 9, openinference("CHAIN", "Find it.", state))
    trace = only_trace(graph, span("m", "a", 1, 2, model(calls=[FIND])))
    assert (trace.success, calls_by_step(trace)) == (None, [[("find", {"q": 1}, "pending", None)]])


def test_results_without_ids_follow_the_order_of_the_calls():
    calls = {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {"q": q}}} for q in (1, 2)]}
    results = [{"functionResponse": {"name": "find", "response": {"n": n}}} for n in (1, 2)]
    contents = [{"role": "user", "parts": [{"text": "Find it."}]}, calls, {"role": "user", "parts": results}]
    trace = only_trace(
        span("a", None, 0, 9, AGENT),
        span("m1", "a", 1, 2, openinference("LLM", {"contents": contents[:1]}, {"candidates": [{"content": calls}]})),
        span("m2", "a", 3, 4, openinference("LLM", {"contents": contents}, "Found.")),
    )
    assert calls_by_step(trace)[0] == [("find", {"q": n}, "success", {"n": n}) for n in (1, 2)]


def test_a_tool_whose_clock_is_ahead_is_still_one_call():
    early = span("t", "a", 1, 2, tool("find", {"q": 1}, "there", id="c1"))
    trace = only_trace(span("a", None, 0, 9, AGENT), early, span("m", "a", 3, 4, model(calls=[FIND])))
    assert calls_by_step(trace) == [[("find", {"q": 1}, "success", "there")]]


def test_a_reply_that_its_span_lacks_is_taken_from_the_next_prompt():
    told = [
        {"role": "user", "content": "Find it."},
        {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "find", "arguments": '{"q": 1}'}}]},
        {"role": "tool", "tool_call_id": "c1", "content": "there"},
    ]
    trace = only_trace(
        span("a", None, 0, 9, AGENT),
        span("m1", "a", 1, 2, openinference("LLM")),
        span("m2", "a", 3, 4, openinference("LLM", told, "Found.")),
    )
    assert calls_by_step(trace) == [[("find", {"q": 1}, "success", "there")], []]


def test_an_image_in_a_result_is_a_mark_in_the_observation():
    parts = [{"type": "image", "data": "A" * 5000}, {"type": "text", "text": "A harbour."}]
    trace = only_trace(span("a", None, 0, 9, AGENT), span("t", "a", 1, 2, tool("look", {}, parts)))
    assert trace.steps[0].observation == "[image]\nA harbour."


async def test_a_result_past_the_size_limit_is_cut_and_the_run_is_kept():
    result = "x" * (MAX_VALUE_SIZE + 1)
    told = {"llm.input_messages.0.message.role": "tool", "llm.input_messages.0.message.content": result}
    trace = only_trace(
        span("a", None, 0, 9, AGENT),
        span("t", "a", 1, 2, tool("read", {}, result)),
        span("m", "a", 3, 4, openinference("LLM", output="Found.", **told)),
    )
    async with connect(":memory:", embedder=None) as store:
        assert await store.put_traces([trace]) == 1
    assert trace.steps[0].tool_calls[0].result.endswith("x… [cut from 32,000,001 characters]")


def lines_run_for(steps, shape):
    """A count of the work, which a busy machine cannot change."""
    spans = [span("a", None, 0, 10 * steps + 10, AGENT)]
    for number in range(steps):
        parent, start = (f"s{number - 1}" if number and shape == "nested" else "a"), 10 * number
        spans.append(span(f"s{number}", parent, start, 10 * steps, openinference("CHAIN")))
        spans.append(span(f"m{number}", f"s{number}", start + 1, start + 2, model(calls=[(f"c{number}", "find", {})])))
        if shape != "calls with no results":
            spans.append(span(f"t{number}", f"s{number}", start + 3, start + 4, tool("find", {}, "there")))
    count = 0

    def trace_line(frame, event, argument):
        nonlocal count
        count += 1
        return trace_line

    before = sys.gettrace()
    sys.settrace(trace_line)
    try:
        assert len(only_trace(*spans).steps) == steps
    finally:
        sys.settrace(before)
    return count


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["flat", "nested", "calls with no results"])
def test_the_work_grows_with_the_number_of_steps_and_no_faster(shape):
    assert lines_run_for(300, shape) < 10.5 * lines_run_for(30, shape)


_KEYS = ["role", "content", "parts", "type", "text", "messages", "choices", "message", "tool_calls", "id", "name"]
_KEYS += ["args", "kwargs", "input", "output"]
_WORDS = ["user", "assistant", "tool", "tool_call", "text", "ai", "function_call", "x", ""]
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(_WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=4),
    max_leaves=12,
)


@given(_VALUES, _VALUES, st.integers(0, 40))
def test_no_content_makes_a_run_unreadable(given, gave, cut):
    for content in (json.dumps(gave), json.dumps(gave)[:cut]):
        kinds = ("AGENT", "LLM", "TOOL", "LLM")
        spans = [
            span(str(number), "0" if number else None, number, 9 - number, openinference(kind, given, content))
            for number, kind in enumerate(kinds)
        ]
        assert len(runs_from(spans)) == 1


def test_tokens_and_a_cut_off_reply_are_read_from_the_providers_response():
    choice = {"message": {"role": "assistant", "content": "It is in the"}, "finish_reason": "length"}
    response = {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 4}}
    call = openinference("LLM", {"messages": [{"role": "user", "content": "Find it."}]}, response)
    trace = only_trace(span("a", None, 0, 9, openinference("AGENT", "Find it.")), span("m", "a", 1, 2, call))
    assert (trace.success, trace.error_kind) == (False, "cut_off")
    assert trace.steps[0].metadata["usage"] == {"prompt_tokens": 7, "completion_tokens": 4}
