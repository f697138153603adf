"""The viewer on a port of this process, and runs to show in it."""

import asyncio
import socket
from contextlib import contextmanager
from datetime import timedelta

import httpx
import uvicorn
from bs4 import BeautifulSoup

from reasoning_memory import ReasoningStep, ToolCall, connect_sync
from reasoning_memory._server.viewer.app import build_app
from reasoning_memory._store.engine_access import engine_of
from reasoning_memory._store.sync import store_behind
from tests.support.examples import START, made

# One transparent pixel.
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="


class Site:
    def __init__(self, store, url):
        self.store, self._app = store, build_app(store_behind(store), url=url)
        self._port = 0
        self.start()
        self.address = f"http://127.0.0.1:{self._port}"
        self.http = httpx.Client(base_url=self.address, follow_redirects=True, verify=False, timeout=60)

    def start(self):
        """After `stop`, on the same port."""
        listener = socket.create_server(("127.0.0.1", self._port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._port = listener.getsockname()[1]
        self._server = uvicorn.Server(uvicorn.Config(self._app, log_config=None, lifespan="off", ws="none"))
        self._serving = asyncio.run_coroutine_threadsafe(self._server.serve([listener]), engine_of(self.store).loop)

    def stop(self):
        self._server.should_exit = True
        self._serving.result()

    def get(self, path, status=200, **parameters):
        return parsed(self.http.get(path, params=parameters or None), status)

    def post(self, path, status=200, **fields):
        return parsed(self.http.post(path, data=fields), status)

    def follow(self, link):
        return self.get(link["href"])

    def submit(self, form, status=200, **fields):
        """Sends the form's hidden and ticked fields, and these."""
        given = {field["name"]: field["value"] for field in form.select("[type=hidden], [checked]")}
        return self.post(form["action"], status, **(given | fields))


@contextmanager
def serving(traces, url=":memory:", embedder=None):
    with connect_sync(url, embedder=embedder) as store:
        store.put_traces(traces)
        site = Site(store, url)
        try:
            with site.http:
                yield site
        finally:
            site.stop()


def parsed(response, status):
    assert response.status_code == status, response.text[-2000:]
    return BeautifulSoup(response.text, "html.parser")


def texts(page, selector):
    """Of each element, with its white space evened out."""
    return [" ".join(element.get_text().split()) for element in page.select(selector)]


def text(page, selector):
    (only,) = texts(page, selector)
    return only


def listed(page):
    return texts(page, ".runs .task > a")


def call(tool, result="ok", error=None, **arguments):
    ending = {"status": "error", "error": error} if error else {"result": result}
    return ToolCall(tool_name=tool, arguments=arguments, **ending)


def run(task, *calls, minute=0, session="s", **fields):
    """A success that took two seconds, with a step for each call."""
    defaults = {
        "steps": [ReasoningStep(tool_calls=[each]) for each in calls],
        "completed_at": START + timedelta(minutes=minute, seconds=2),
    }
    return made(session, task, minute, **(defaults | fields))
