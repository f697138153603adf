"""A model that follows a script, and speaks enough of Anthropic's Messages and OpenAI's Responses for the two programs.

A script has the steps for each prompt. A step is a shell command, or a tool's name with its arguments.
"""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import ThreadingMixIn
from uuid import uuid4

THOUGHT, ANSWER = "I should take the next step.", "That is all."


class Model(ThreadingMixIn, HTTPServer):
    daemon_threads = True

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        #: The messages of each request.
        self.conversations = []

    def next_step(self, messages):
        """The latest prompt that the script knows chooses the steps, and the results since then the place in them."""
        steps, done = [], 0
        for message in messages:
            content = message.get("content") or []
            for part in [{"text": content}] if isinstance(content, str) else [message, *content]:
                text = str(part.get("text") or part.get("encrypted_content")).strip()
                if text in self.script and message.get("role") != "assistant":
                    steps, done = self.script[text], 0
                done += str(part.get("type")).endswith(("tool_result", "call_output"))
        return steps[done] if done < len(steps) else None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = self.path.partition("?")[0].rpartition("/")[2]
        if route not in ("messages", "responses"):
            return self.send_error(404)
        messages = request.get("messages") or request["input"]
        self.server.conversations.append(messages)
        events = (_messages if route == "messages" else _responses)(request, self.server.next_step(messages))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, fields in events:
            self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def log_message(self, *arguments):
        pass


def _messages(request, step):
    usage = {"input_tokens": 50, "output_tokens": 5}
    opening = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "content": [], "usage": usage}
    yield "message_start", {"message": opening | {"model": request["model"]}}
    yield from _block(
        0,
        {"type": "thinking", "thinking": ""},
        {"type": "thinking_delta", "thinking": THOUGHT},
        {"type": "signature_delta", "signature": "bm9uZQ=="},
    )
    if step is None:
        yield from _block(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER})
    else:
        name, arguments = ("Bash", {"command": step}) if isinstance(step, str) else step
        call = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": name, "input": {}}
        yield from _block(1, call, {"type": "input_json_delta", "partial_json": json.dumps(arguments)})
    yield "message_delta", {"delta": {"stop_reason": "end_turn" if step is None else "tool_use"}, "usage": usage}
    yield "message_stop", {}


def _block(index, block, *deltas):
    yield "content_block_start", {"index": index, "content_block": block}
    for delta in deltas:
        yield "content_block_delta", {"index": index, "delta": delta}
    yield "content_block_stop", {"index": index}


def _responses(request, step):
    response = {"id": f"resp_{uuid4().hex}"}
    thought = {"type": "reasoning", "id": f"rs_{uuid4().hex}", "summary": [{"type": "summary_text", "text": THOUGHT}]}
    yield "response.created", {"response": response}
    for item in (thought, _item(step, writes_scripts="tools" not in request or not request["tools"])):
        yield "response.output_item.done", {"item": item}
    usage = {"input_tokens": 50, "output_tokens": 5, "total_tokens": 55}
    yield "response.completed", {"response": response | {"usage": usage}}


def _item(step, writes_scripts):
    """Codex gives its current models one tool that takes JavaScript, and other models the tools themselves."""
    if step is None:
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    name, arguments = ("exec_command", {"cmd": step, "login": False}) if isinstance(step, str) else step
    call = {"call_id": f"call_{uuid4().hex}"}
    if writes_scripts and isinstance(step, str):
        code = f"text((await tools.{name}({json.dumps(arguments)})).output)"
        return call | {"type": "custom_tool_call", "name": "exec", "input": code}
    namespace, _, name = name.rpartition(".")
    call |= {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
    return call | ({"namespace": namespace} if namespace else {})
