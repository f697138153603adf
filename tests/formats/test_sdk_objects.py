"""The frameworks' own objects, and the files that they write, read alike."""

from reasoning_memory import formats

from .support import calls


def test_openai_objects_may_stand_among_plain_messages():
    from openai.types.chat import ChatCompletionMessage
    from openai.types.responses import ResponseFunctionToolCall

    ask, function = {"role": "user", "content": "Tides?"}, {"name": "tide", "arguments": "{}"}
    reply = ChatCompletionMessage(role="assistant", tool_calls=[{"id": "a", "type": "function", "function": function}])
    item = ResponseFunctionToolCall(type="function_call", call_id="a", **function)
    for messages in (
        [ask, reply, {"role": "tool", "tool_call_id": "a", "content": "high"}],
        [ask, item, {"type": "function_call_output", "call_id": "a", "output": "high"}],
    ):
        assert calls(formats.read(messages)[0]) == [("tide", {}, "high", "success")]
