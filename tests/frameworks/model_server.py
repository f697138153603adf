"""A scripted model on loopback. It speaks OpenAI's chat completions and its Responses API."""

import json
from dataclasses import dataclass, field
from itertools import count

from reasoning_memory.backend.loopback import LoopbackServer

PROMPT_TOKENS, COMPLETION_TOKENS = 11, 7
CACHED_TOKENS, REASONING_TOKENS = 5, 3
_numbers = count()


@dataclass
class Reply:
    text: str | None = None
    #: Each call's tool and arguments.
    calls: list[tuple[str, dict]] = field(default_factory=list)
    thought: str | None = None
    #: For the Responses API: the encrypted content of the reasoning.
    signature: str | None = None
    #: The message of a 400, in place of a reply.
    refusal: str | None = None


def calling(tool, **arguments):
    return Reply(calls=[(tool, arguments)])


class ModelServer(LoopbackServer):
    def __init__(self):
        super().__init__(self._answer)
        self.url = f"http://{self.address}/v1"
        self.will_say()

    def will_say(self, *replies):
        """A reply may be a function of the request."""
        self.requests = []
        self._replies = [Reply(reply) if isinstance(reply, str) else reply for reply in replies]

    def _answer(self, exchange):
        self.requests.append(request := json.loads(exchange.body))
        reply = self._replies.pop(0)
        reply = reply(request) if callable(reply) else reply
        if reply.refusal:
            exchange.reply(400, {"error": {"message": reply.refusal, "type": "invalid_request_error"}})
            return
        is_response = exchange.path.endswith("/responses")
        body = _response(reply) if is_response else _completion(reply)
        if not request.get("stream"):
            exchange.reply(200, body)
            return
        events = _events(body) if is_response else [_chunk(body)]
        stream = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, events), "[DONE]"]).encode()
        exchange.begin(200, {"Content-Type": "text/event-stream", "Content-Length": str(len(stream))})
        exchange.wfile.write(stream)


def _id(prefix):
    return f"{prefix}_{next(_numbers):016}"


def _completion(reply):
    calls = [
        {"id": _id("call"), "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        for tool, arguments in reply.calls
    ]
    message = {"role": "assistant", "content": reply.text, "tool_calls": calls or None}
    return {
        "id": _id("chatcmpl"),
        "object": "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {
            "prompt_tokens": PROMPT_TOKENS,
            "completion_tokens": COMPLETION_TOKENS,
            "total_tokens": PROMPT_TOKENS + COMPLETION_TOKENS,
        },
    }


def _chunk(completion):
    """The whole reply as one piece of a stream."""
    (choice,) = completion["choices"]
    calls = [{"index": index, **call} for index, call in enumerate(choice["message"]["tool_calls"] or [])]
    delta = choice["message"] | {"tool_calls": calls or None}
    choices = [{"index": 0, "delta": delta, "finish_reason": choice["finish_reason"]}]
    return completion | {"object": "chat.completion.chunk", "choices": choices}


def _events(response):
    """A response as a stream, with each text in one piece."""
    events = [{"type": "response.created", "response": response | {"output": [], "status": "in_progress"}}]
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {name: type(item[name])() for name in ("summary", "content", "arguments") if name in item}
        opened = {name: value for name, value in (item | empty).items() if name != "encrypted_content"}
        events.append({"type": "response.output_item.added", "output_index": index, "item": opened})
        if item["type"] == "message":
            text = {"content_index": 0, "delta": item["content"][0]["text"], "logprobs": []}
            events.append({"type": "response.output_text.delta", **place, **text})
        elif item["type"] == "function_call":
            events.append({"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": response})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _response(reply):
    output = []
    if reply.thought:
        summary = [{"type": "summary_text", "text": reply.thought}]
        output.append({"type": "reasoning", "id": _id("rs"), "summary": summary})
        output[-1] |= {"encrypted_content": reply.signature} if reply.signature else {}
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append(
            {"type": "message", "id": _id("msg"), "role": "assistant", "status": "completed", "content": content}
        )
    for tool, arguments in reply.calls:
        ids = {"id": _id("fc"), "call_id": _id("call")}
        output.append({"type": "function_call", "name": tool, "arguments": json.dumps(arguments), **ids})
    return {
        "id": _id("resp"),
        "object": "response",
        "created_at": 1,
        "model": "scripted",
        "status": "completed",
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": PROMPT_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS, "cache_write_tokens": 0},
            "output_tokens": COMPLETION_TOKENS,
            "output_tokens_details": {"reasoning_tokens": REASONING_TOKENS},
            "total_tokens": PROMPT_TOKENS + COMPLETION_TOKENS,
        },
    }
