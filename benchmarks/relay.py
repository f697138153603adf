"""Stands between the agent and a model's server, and saves each reply under a hash of the request that it answers."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx


class Relay(HTTPServer):
    """Serves one request at a time. A request that was answered before never reaches the model."""

    def __init__(self, model_url, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        #: If not empty, this opens the task's message, where the agent puts what it recalls.
        self.extra_text = ""
        self._model_url, self._folder = model_url.rstrip("/"), folder

    def answer(self, request):
        """The status and the body of the model's reply."""
        if self.extra_text:
            task = request["messages"][-1]
            task["content"] = f"{self.extra_text}\n\n{task['content']}"
        body = json.dumps(request).encode()
        saved = self._folder / f"{hashlib.sha256(body).hexdigest()}.json"
        if saved.exists():
            return 200, json.loads(saved.read_bytes())["reply"]
        response = httpx.post(
            f"{self._model_url}/chat/completions",
            content=body,
            headers={"Content-Type": "application/json"},
            timeout=None,
        )
        if response.is_success and "data: [DONE]" in response.text:
            unfinished = saved.with_suffix(f".{self.server_port}")
            unfinished.write_text(json.dumps({"request": request, "reply": response.text}))
            unfinished.replace(saved)
        return response.status_code, response.text


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, reply = self.server.answer(request)
        except httpx.HTTPError as error:
            status, reply = 502, f"The model's server did not answer: {error}"
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if status == 200 else "text/plain")
        self.end_headers()
        self.wfile.write(reply.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def relay_to(model_url, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with Relay(model_url, folder) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
