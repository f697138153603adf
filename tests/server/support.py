"""The team's server, in this process or in its own, and spans to send it."""

import asyncio
import os
import re
import socket
import subprocess
from contextlib import asynccontextmanager, contextmanager, nullcontext
from pathlib import Path

import httpx

from reasoning_memory import connect
from reasoning_memory._server.app import http_server, team_app
from reasoning_memory._server.receiver.limits import Limits
from tests.formats.spans.support import model, openinference, tool
from tests.support.examples import program

TOKEN = "a-token-made-for-these-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
EPOCH = 1_790_000_000 * 10**9


class Served:
    def __init__(self, store, http):
        self.store, self.http, self.address = store, http, str(http.base_url)

    async def send(self, *spans):
        """Gives the partial success, if there was one."""
        response = await self.http.post("/v1/traces", json=batch(*spans))
        assert response.status_code == 200, response.text
        return response.json().get("partialSuccess")

    async def runs(self):
        return [trace async for trace in self.store.iter_traces()]


@asynccontextmanager
async def served(url="runs.db", token=None, redact=None, **limits):
    """On a real socket, with no embedder."""
    async with (
        connect(url, embedder=None, redact=redact) as store,
        team_app(store, url, token, Limits(**{"sweep_interval": 0.05} | limits)) as app,
        listening(app) as http,
    ):
        yield Served(store, http)


@asynccontextmanager
async def listening(app):
    """Puts the app on a real socket, and gives a client for it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        server = http_server(app)
        server.capture_signals = nullcontext
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with httpx.AsyncClient(base_url=address, timeout=60, trust_env=False, verify=False) as http:
                yield http
        finally:
            server.should_exit = True
            await serving


@contextmanager
def serve_command(*options, token=None, stores=("--store", "runs.db")):
    """Gives the process and its address. What it logs is in server.log."""
    arguments = [program("reasoning-memory"), "serve", *stores, "--port", "0", "--embedder", "none"]
    environment = os.environ | ({"REASONING_MEMORY_TOKEN": token} if token else {})
    with (
        open("server.log", "a") as log,
        subprocess.Popen(
            [*arguments, *options], stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        ) as process,
    ):
        try:
            yield process, re.search(r"http://[\d.:]+", process.stdout.readline())[0]
        finally:
            process.terminate()


async def until(condition):
    async with asyncio.timeout(30):
        while not await condition():
            await asyncio.sleep(0.02)


def on_disk(pattern="runs.db*"):
    """Every byte of these files. Another process reads them: closing a file here would drop SQLite's locks on it."""
    return subprocess.run(["cat", *Path().glob(pattern)], input=b"", capture_output=True).stdout


def span(id, parent, start, end, attributes, trace=1, name="span", **fields):
    """As OTLP JSON. Ids are small numbers, and times are in milliseconds."""
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{id:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(EPOCH + start * 10**6),
        "endTimeUnixNano": str(EPOCH + end * 10**6),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
        **fields,
    }


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def agent_run(trace=1, user=None, found="seat 12A", first_id=1, parent=None, at=0):
    """A model call, its tool, the answer, and last the agent's own span. Each names the user."""
    owner, id = {"user.id": user} if user else {}, first_id
    return [
        span(id + 1, id, at + 10, at + 20, model(calls=[("c1", "search", {"q": "Oslo"})]) | owner, trace),
        span(id + 2, id, at + 30, at + 40, tool("search", {"q": "Oslo"}, found, "c1") | owner, trace),
        span(id + 3, id, at + 50, at + 60, model("Found.", results=[("c1", found)]) | owner, trace),
        span(id, parent, at + 5, at + 70, openinference("AGENT", "Find it.", "Found.") | owner, trace),
    ]
