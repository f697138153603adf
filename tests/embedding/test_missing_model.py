"""With no model and no way to download one, searches go by words, and say so."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from reasoning_memory import connect_sync
from tests.support.examples import ROOT, command, made, output_of

TASK = "Cancel my flight"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in for huggingface.co that refuses everything, and an empty cache. Gives the requests that it got."""
    asked = []

    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(403)

        do_GET = do_HEAD

    with connect_sync(embedder=None) as store:
        store.put_traces([made("s", TASK, tools=["cancel"])])
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield asked
        server.shutdown()


@pytest.mark.slow
def test_commands_go_by_words_and_only_the_first_tries_to_download(hub):
    found = command("find", "cancel flight")
    assert TASK in found.stdout and "words only" in found.stderr and "--embedder none" in found.stderr
    assert (tried := len(hub))
    recalled = command("recall", "cancel my flight")
    assert TASK in recalled.stdout and "could not be downloaded" in recalled.stderr and len(hub) == tried
    command("flush", status=1)
    assert len(hub) > tried


@pytest.mark.slow
def test_mcp_and_the_viewer_say_that_they_went_by_words(hub):
    code = """import asyncio
from mcp import Client
from reasoning_memory import connect
from reasoning_memory._server.mcp.server import build_server
from tests.server.viewer.support import listed, serving, text

async def ask():
    async with connect() as store, Client(build_server(store)) as client:
        print(repr((await client.call_tool("recall", {"task": "cancel my flight"})).content[0].text))

asyncio.run(ask())
with serving([], None, "local") as site:
    page = site.get("/", q="cancel flight")
    print(listed(page), text(page, ".left-out"))"""
    lines = output_of(code, env=os.environ | {"PYTHONPATH": str(ROOT)}).splitlines()
    assert [TASK in line and "`reasoning-memory flush`" in line for line in lines] == [True, True]
