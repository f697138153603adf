"""Reaching a server: its URL, the token, TLS, outages, and whatever stands between."""

import asyncio
import logging
import ssl
import subprocess
import traceback

import pytest
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse

from reasoning_memory import (
    AuthenticationError,
    InvalidInputError,
    NotSupportedError,
    ReasoningStep,
    ReasoningTrace,
    StorageError,
    Store,
    UnavailableError,
    connect,
)
from reasoning_memory._server.api import build_api
from reasoning_memory._store.remote.connection import Connection
from reasoning_memory.testing._support import AngleEmbedder
from tests.remote.support import through
from tests.server.support import TOKEN
from tests.support.examples import output_of
from tests.support.proxy import Proxy


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("memory+http://ann:hunter2@127.0.0.1", {}, "token in REASONING_MEMORY_TOKEN"),
        ("memory+http://127.0.0.1?token=hunter2", {}, "takes only"),
        ("memory+http://127.0.0.1:port", {}, "host:port"),
        ("memory+http://", {}, "host:port"),
        ("memory+http://127.0.0.1?timeout=soon", {}, "number of seconds"),
        ("memory+http://127.0.0.1", {"token": "hunter2\nmore"}, "ASCII"),
        ("memory+http://127.0.0.1", {"password": "hunter2"}, "Bad option"),
        ("memory+http://127.0.0.1", {"ca_file": "ca.pem"}, "nothing is encrypted"),
        ("memory+https://127.0.0.1", {"ca_file": "absent.pem"}, "absent.pem cannot be read"),
    ],
)
async def test_a_bad_url_or_option_is_named_without_its_secret(url, options, cause):
    with pytest.raises(InvalidInputError, match=cause) as refusal:
        await connect(url, **options)
    assert "hunter2" not in str(refusal.value)


async def test_the_token_is_needed_and_never_shown(serve, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    url = serve()
    async with connect(url + "/api/v1/") as store:
        assert isinstance(store, Store) and url in repr(store)
        shown = [repr(store), repr(vars(store._connection))]

    async def echo(scope, receive, send):
        await PlainTextResponse(repr(scope["headers"][::-1]), 418)(scope, receive, send)

    with pytest.raises(StorageError, match=r"418.*Bearer \*\*\*") as echoed:
        await connect(serve(app=echo))
    with pytest.raises(AuthenticationError, match="refused the token") as refused:
        await connect(url, token=TOKEN + "x")
    shown += [*traceback.format_exception(echoed.value), *traceback.format_exception(refused.value), caplog.text]
    assert TOKEN not in "".join(shown)
    monkeypatch.delenv("REASONING_MEMORY_TOKEN")
    with pytest.raises(AuthenticationError, match="needs a token"):
        await connect(url)


@pytest.mark.parametrize(
    ("answer", "kind", "cause"),
    [
        (HTMLResponse("<h1>Bad Gateway</h1>", 502), UnavailableError, "502 Bad Gateway. A proxy"),
        (
            RedirectResponse("https://127.0.0.1/login?state=1", 302),
            StorageError,
            "to https://127.0.0.1/login. A redirect",
        ),
        (HTMLResponse("<h1>Sign in</h1>"), StorageError, "Is the URL right"),
        (JSONResponse({"ok": True}), StorageError, "Is the URL right"),
        (JSONResponse({"error": "no"}, 404), StorageError, "404 Not Found.*Is the URL right"),
    ],
)
async def test_an_answer_that_is_not_ours_is_a_clear_error(serve, answer, kind, cause):
    with pytest.raises(kind, match=cause) as refusal:
        await connect(serve(app=answer), timeout=0)
    assert "<h1>" not in str(refusal.value)


async def test_a_write_whose_reply_is_lost_is_stored_once(serve):
    async def with_lost_reply(write):
        proxy.lose_reply = b"200 OK"
        result = await write
        assert proxy.lose_reply is None
        return result

    async with Proxy(serve()) as proxy, connect(through(proxy)) as store:
        trace = await with_lost_reply(store.start_trace("s", "task"))
        step = await with_lost_reply(store.add_step(trace.id))
        call = await with_lost_reply(store.record_tool_call(step.id, "look", {}, status="pending"))
        ended = await with_lost_reply(store.complete_tool_call(call.id, result=1))
        lesson = await with_lost_reply(store.teach("Look first."))
        (stored,) = await store.get_session_traces("s")
        assert ([step.tool_calls for step in stored.steps], await store.list_lessons()) == ([[ended]], [lesson])


async def test_an_outage_is_waited_out_and_a_long_one_is_an_error(serve):
    async with Proxy(serve()) as proxy, connect(through(proxy)) as patient:
        hasty = await connect(through(proxy) + "?timeout=0")
        proxy.go_away()
        writing = asyncio.create_task(patient.start_trace("s", "task"))
        with pytest.raises(UnavailableError, match="cannot be reached"):
            await hasty.list_traces()
        proxy.away = False
        assert [await writing] == await hasty.list_traces()
        proxy.kill_connections(None)
        with pytest.raises(UnavailableError, match="did not answer within 1 seconds"):
            await hasty.list_traces()
        await hasty.close()


async def test_an_error_on_the_server_keeps_its_type_and_cause(serve):
    async def fail(texts):
        raise RuntimeError("out of order")

    embedder = AngleEmbedder()
    embedder.fault = fail
    async with connect(serve(embedder=embedder)) as remote, connect(":memory:", embedder=embedder) as local:
        errors = [(await asyncio.gather(one.recall("task"), return_exceptions=True))[0] for one in (local, remote)]
    assert (type(errors[1]), str(errors[1])) == (type(errors[0]), str(errors[0]))
    assert str(errors[1].__cause__) == "RuntimeError: out of order"


async def test_what_needs_the_database_itself_is_not_supported(serve):
    async with connect(serve()) as store:
        with pytest.raises(NotSupportedError, match="server's machine"):
            await store._engine.backend.reset_vectors(None, "mark")
        with pytest.raises(NotSupportedError, match="does not support serve"):
            build_api(store)


async def test_recall_is_one_request_and_a_long_list_is_read_to_its_end(serve, monkeypatch):
    names, send = [], Connection.send

    async def counted(self, operation, body):
        names.append(operation.name)
        return await send(self, operation, body)

    async with connect(serve()) as store:
        await store.put_traces(ReasoningTrace(session_id="s", task=f"task {n}") for n in range(310))
        monkeypatch.setattr(Connection, "send", counted)
        await store.recall("task 1")
        assert len(await store.get_session_traces("s", limit=305)) == 305
        assert len([await store.delete_trace(trace.id) async for trace in store.iter_traces(contains="task 30")]) == 11
    assert names[:3] == ["recall", "get_session_traces", "get_session_traces"]


async def test_a_search_says_what_the_server_left_out(serve, caplog):
    steps = [ReasoningStep(step_number=number, thought=f"part {number}") for number in range(1, 261)]
    async with connect(serve()) as bare:
        await bare.put_traces([ReasoningTrace(session_id="s", task="chore", steps=steps)])
    async with connect(serve(embedder=AngleEmbedder())) as store:
        await store.find("chore", wait=False)
    here = [record.getMessage() for record in caplog.records if record.threadName == "MainThread"]
    assert len(here) == 1 and here[0].startswith("260 steps and later turns have no vector yet")


async def test_tls_is_verified_with_the_given_authority(serve):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key.pem"]
    subprocess.run(["openssl", "req", "-x509", *key, *subject, "-out", "ca.pem"], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("ca.pem", "key.pem")
    async with Proxy(url := serve(), tls) as proxy:
        encrypted = through(proxy).replace("+http:", "+https:")
        async with connect(encrypted, ca_file="ca.pem") as one, connect(f"{encrypted}?ca_file=ca.pem") as other:
            assert [await one.start_trace("s", "task")] == await other.list_traces()
        with pytest.raises(StorageError, match=r"certificate .* was refused.*ca_file"):
            await connect(encrypted)
    with pytest.raises(StorageError, match="does not speak TLS"):
        await connect(url.replace("+http:", "+https:"))


FORKING = """
import os, sys
from reasoning_agent import VisibleReasoningAgent
from reasoning_agent.testing import ScriptedModel
from reasoning_memory import connect_sync

url = sys.argv[1].replace("127.0.0.1", "localhost")
with ScriptedModel(["Done."] * 3) as model, connect_sync(url) as store:
    agent = VisibleReasoningAgent([], "m", "none", model.base_url, store=url, recall=1, show_reasoning=False)
    agent.run("before")
    if not (child := os.fork()):
        agent.run("in the child")
        connect_sync(url).start_trace("s", "directly")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    agent.run("after")
    print([trace.task for trace in store.iter_traces()], {"onnxruntime", "tokenizers", "numpy"} & set(sys.modules))
"""


@pytest.mark.long
def test_a_forked_child_records_and_no_process_loads_an_embedder(serve):
    assert output_of(FORKING, serve()).strip() == "['before', 'in the child', 'directly', 'after'] set()"
