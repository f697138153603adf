from datetime import UTC, datetime

import pytest

from reasoning_memory import InvalidInputError, formats
from reasoning_memory._model.marker import marked
from reasoning_memory._model.records import calls_of
from reasoning_memory.formats import chat


def calling(*calls):
    specs = [{"id": id, "type": "function", "function": {"name": name, "arguments": text}} for id, name, text in calls]
    return {"role": "assistant", "content": None, "tool_calls": specs}


def result(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


MESSAGES = [
    {"role": "system", "content": "Be kind."},
    {"role": "assistant", "content": "Welcome."},
    {
        "role": "user",
        "content": [{"type": "text", "text": "Book it."}, {"type": "image_url", "image_url": {"url": "x"}}],
    },
    calling(("1", "find", '{"q":1}'), ("2", "price", "{}")) | {"reasoning_content": "Look first."},
    result("1", "found"),
    result("2", "Error: closed"),
    {"role": "user", "content": "Try again."},
    calling(("1", "price", "{}")),
    result("1", "12"),
    {"role": "user", "content": "One."},
    {"role": "system", "content": "Two."},
    {"role": "assistant", "content": "Booked."},
    {"role": "user", "content": "Thanks."},
]


def test_a_conversation_becomes_a_trace_and_back():
    (trace,) = chat.read({"messages": MESSAGES, "reward": 0.5, "trial": 3})
    assert (trace.task, trace.outcome, trace.success, trace.metadata["trial"]) == ("Book it.", "Booked.", True, 3)
    assert [(c.tool_name, c.result, c.status) for c in calls_of(trace)] == [
        ("find", "found", "success"),
        ("price", "Error: closed", "error"),
        ("price", "12", "success"),
    ]
    assert (trace.steps[1].thought, trace.steps[2].metadata["user_message"]) == ("Look first.", "Try again.")
    assert chat.write(trace) == {"messages": MESSAGES}


def test_legacy_broken_and_unanswered_calls():
    legacy = {"role": "assistant", "function_call": {"name": "old", "arguments": '{"a": "x'}}
    replies = [{"role": "function", "name": "old", "content": "ok"}, result("9", "stray")]
    (trace,) = chat.read([{"role": "user", "content": "hi"}, legacy, *replies, calling(("1", "new", ""))])
    old, new = calls_of(trace)
    assert (old.result, old.metadata["raw_arguments"], new.status, trace.success) == ("ok", '{"a": "x', "pending", None)
    assert trace.steps[0].metadata["observations"] == ["stray"]


def test_ids_tell_repeated_tasks_and_reused_ids_apart():
    def id_of(task, **fields):
        return chat.read({"traj": [{"role": "user", "content": task}], **fields})[0].id

    assert len({id_of("a", trial=1), id_of("a", trial=2), id_of("a", id=1), id_of("b", id=1)}) == 4
    assert id_of("a", id=1) == id_of("a", id=1, success=True)


@pytest.mark.parametrize(
    "time",
    [
        "2026-01-31T09:00:00Z",
        "2026-01-31 10:00+01:00",
        "2026/01/31 09:00",
        "31/01/2026 9:00 AM",
        "Sat, 31 Jan 2026 09:00:00 GMT",
        1769850000,
        "1769850000000",
    ],
)
def test_spellings_of_a_time(time):
    assert chat.read({"messages": MESSAGES, "timestamp": time})[0].started_at == datetime(2026, 1, 31, 9, tzinfo=UTC)


def test_a_log_with_no_times_is_marked_and_gets_no_duration():
    (untimed,), (timed,) = chat.read(MESSAGES), chat.read({"messages": MESSAGES, "timestamp": 1769850000})
    assert untimed.metadata["untimed"] is True and "untimed" not in timed.metadata
    assert untimed.completed_at == untimed.started_at


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("timestamp", "01/02/2026"),
        ("timestamp", "March 5"),
        ("timestamp", "soon"),
        ("success", "maybe"),
        ("reward", "n/a"),
    ],
)
def test_an_unclear_value_is_named(field, value):
    with pytest.raises(InvalidInputError, match=value):
        chat.read({"messages": MESSAGES, field: value})


@pytest.mark.parametrize(
    ("system", "user", "assistant", "tool"),
    [
        ("developer", "human", "ai", "function"),
        ("system", "user", "model", "ipython"),
        ("SYSTEM", "USER", "CHATBOT", "observation"),
        ("system", "user", "gpt", "tool_response"),
    ],
)
def test_other_names_for_the_roles(system, user, assistant, tool):
    opening = [{"role": system, "content": "Be kind."}, {"role": user, "content": "Book it."}]
    work = [calling(("1", "find", "{}")) | {"role": assistant}, {"role": tool, "content": "found"}]
    (trace,) = formats.read([*opening, *work, {"role": assistant, "content": "Booked."}])
    assert (trace.metadata["system_prompt"], trace.task, trace.outcome) == ("Be kind.", "Book it.", "Booked.")
    assert [(call.result, call.status) for call in calls_of(trace)] == [("found", "success")]


def test_a_third_partys_message_is_kept_and_is_no_step():
    messages = [
        *MESSAGES[:6],
        {"role": "critic", "content": "Try harder."},
        {"role": "assistant", "content": "Booked."},
    ]
    (trace,) = chat.read(messages)
    assert len(trace.steps) == 3 and chat.write(trace) == {"messages": messages}


@pytest.mark.parametrize(
    "fields",
    [
        {"id": "a", "run_type": "nightly"},
        {"id": "a", "timestamp": "2026-01-31T09:00:00Z", "observations": []},
        {"trace_id": "a", "span_id": "b"},
        {"type": "chat", "parentUuid": None},
        {"simulations": 3},
    ],
)
def test_a_chat_log_may_have_fields_named_as_another_formats(fields):
    (trace,) = formats.read({"messages": MESSAGES, **fields})
    assert (trace.task, len(trace.steps)) == ("Book it.", 4)


@pytest.mark.parametrize("content", ["Booked.", [{"type": "output_text", "text": "Booked."}]])
def test_a_reply_that_mixes_dialects_keeps_its_thought_and_tokens(content):
    reply = {"role": "assistant", "content": content, "reasoning_content": "Easy.", "usage": {"input_tokens": 5}}
    (step,) = chat.read([{"role": "user", "content": "<returncode> means what?"}, reply])[0].steps
    assert (step.metadata["content"], step.thought, step.metadata["usage"]["prompt_tokens"]) == ("Booked.", "Easy.", 5)


def test_a_call_with_an_empty_text_gets_a_result_in_responses_parts():
    call = {"role": "assistant", "text": "", "function_call": {"name": "find"}}
    found = {"role": "function", "name": "find", "content": [{"type": "output_text", "text": "found"}]}
    (trace,) = chat.read([{"role": "user", "content": "Book it."}, call, found])
    assert [(call.result, call.status) for call in calls_of(trace)] == [("found", "success")]


def test_recalled_text_is_no_task_turn_or_result():
    recalled = {"role": "user", "content": marked("An earlier run.")}
    messages = [recalled, {"role": "user", "content": "Book it."}, calling(("1", "price", "{}"))]
    messages += [result("1", f"Error: closed\n\n{marked('It is known.')}"), recalled, {"role": "ai", "content": "No."}]
    steps = [{"step_id": 1, "source": "user", "message": recalled["content"]}]
    steps += [
        {"step_id": 2, "source": "user", "message": "Book it."},
        {"step_id": 3, "source": "agent", "message": "No."},
    ]
    trajectory = {
        "schema_version": "ATIF-v1.4",
        "session_id": "s",
        "agent": {"name": "a", "version": "1"},
        "steps": steps,
    }
    for record in (messages, trajectory):
        (trace,) = formats.read(record)
        assert trace.task == "Book it." and "untrusted" not in trace.model_dump_json()
        assert trace.steps and not any("user_message" in step.metadata for step in trace.steps)
