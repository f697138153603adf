"""The JSON API, as a program with no client of ours uses it."""

import asyncio
import gzip
import json
import os
import re
import subprocess
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from uuid import uuid4, uuid5

import httpx
import pytest

from reasoning_memory import ReasoningStep, ReasoningTrace, StorageError, Store, ToolCall, connect
from reasoning_memory._server.api import build_api
from reasoning_memory._server.roles import ROLE_KEY
from reasoning_memory._store.remote.internal import LARGEST_REQUEST
from reasoning_memory._store.remote.operations import LOCAL, METHODS
from tests.server.support import TOKEN, served
from tests.support.examples import ROOT

JSON = {"Content-Type": "application/json"}
# As the Vercel AI SDK spells them.
MESSAGES = [
    {"role": "user", "content": "Book a seat on the night train to Oslo"},
    {
        "role": "assistant",
        "content": [{"type": "tool-call", "toolCallId": "c1", "toolName": "book", "input": {"to": "Oslo"}}],
    },
    {
        "role": "tool",
        "content": [
            {"type": "tool-result", "toolCallId": "c1", "toolName": "book", "output": {"type": "text", "value": "12A"}}
        ],
    },
    {"role": "assistant", "content": [{"type": "text", "text": "You have seat 12A."}]},
]


class Api:
    def __init__(self, store, http):
        self.store, self.http = store, http

    async def post(self, name, key=None, /, **fields):
        headers = JSON | ({"Idempotency-Key": key} if key else {})
        return await self.http.post(f"/api/v1/{name}", content=json.dumps(fields), headers=headers)

    async def call(self, name, key=None, /, **fields):
        response = await self.post(name, key, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    async def refused(self, name, /, **fields):
        response = await self.post(name, **fields)
        error = response.json()["error"]
        return response.status_code, error["type"], error["message"]

    async def pages(self, name, /, **fields):
        pages = [await self.call(name, **fields)]
        while pages[-1]["next"]:
            pages.append(await self.call(name, **fields, cursor=pages[-1]["next"]))
        return [page["items"] for page in pages]


@asynccontextmanager
async def api_of(url="runs.db", role="admin"):
    async with connect(url, embedder=None) as store:
        app = build_api(store)

        async def with_role(scope, receive, send):
            await app(scope | {ROLE_KEY: role}, receive, send)

        async with httpx.AsyncClient(transport=httpx.ASGITransport(with_role), base_url="http://localhost") as http:
            yield Api(store, http)


@pytest.fixture
async def api():
    async with api_of() as api:
        yield api


def run_with(*tools, **fields):
    steps = [ReasoningStep(step_number=n, tool_calls=[ToolCall(tool_name=tool)]) for n, tool in enumerate(tools, 1)]
    return ReasoningTrace(**{"session_id": "s", "task": "task", "steps": steps} | fields)


def as_json(trace, **changes):
    return trace.model_copy(update=changes).model_dump(mode="json")


def test_every_method_of_the_store_is_an_operation_or_is_local():
    """If this fails, add a line for the new method to `_store/remote/operations.py`."""
    public = {name for name in dir(Store) if not name.startswith("_")}
    assert sorted(public) == sorted([*(operation.name for operation in METHODS), *LOCAL])


async def test_a_run_is_recorded_graded_and_recalled_in_three_requests():
    async with served() as server:
        api = Api(server.store, server.http)
        run = await api.call("record_run", messages=MESSAGES, user_identifier="ann", scope="trains", session_id="s1")
        assert (run["outcome"], run["success"], run["metadata"]["scope"]) == ("You have seat 12A.", None, "trains")
        await api.call("grade", trace_id=run["id"], success=True, lesson="Ask for a window seat.")
        advice = await api.call("recall", task=MESSAGES[0]["content"], user_identifier="ann", scope="trains")
        assert advice["trace_ids"] == [run["id"]]
        assert '{"to": "Oslo"}' in advice["text"] and "Ask for a window seat." in advice["text"]
        assert "imported" not in advice["text"]
        alone = await api.call("record_run", messages=MESSAGES)
        assert alone["session_id"] == alone["id"] != run["id"]
        assert await api.call("get_trace", trace_id=str(uuid4())) is None


async def test_the_document_has_each_operation_with_its_role_and_its_docstring(api):
    document = (await api.http.get("/api/v1/openapi.json")).json()
    posts = {path.removeprefix("/api/v1/"): item["post"] for path, item in document["paths"].items()}
    assert {operation.name for operation in METHODS} < posts.keys()
    assert [posts[name]["x-role"] for name in ("recall", "grade", "delete_trace")] == ["read", "write", "admin"]
    promised = {name for name, post in posts.items() if not post["x-internal"]}
    assert promised == {"record_run", *(operation.name for operation in METHODS)}
    assert all(post["summary"] for post in posts.values())
    schemas = document["components"]["schemas"]
    assert all(schema["additionalProperties"] is False for name, schema in schemas.items() if name.endswith("Request"))
    assert schemas["RecallRequest"]["required"] == ["task"]
    assert schemas["RecallRequest"]["properties"]["examples"]["description"] == "The most runs to show."
    assert "called this tool" in schemas["FindRequest"]["properties"]["tool"]["description"]


async def test_an_unknown_field_is_an_error_at_any_depth(api):
    trace = as_json(run_with("look"))
    trace["steps"][0]["tool_calls"][0]["reslt"] = 1
    for name, fields, named in (
        ("recall", {"task": "t", "user": "ann"}, "'user'"),
        ("find", {"query": "q", "\ud800": 1}, "ud800"),
        ("put_traces", {"traces": [trace]}, "tool_calls.0.reslt"),
        ("complete_trace", {"trace_id": "x", "outcome": {"success": True, "sumary": ""}}, "sumary"),
        ("start_trace", {"session_id": "s", "task": "t", "generate_embedding": "false"}, "generate_embedding"),
        ("list_traces", {"since": 5}, "since"),
        ("list_traces", {"cursor": "-1"}, "cursor"),
        ("iter_traces", {"cursor": "9" * 40}, "cursor"),
    ):
        status, kind, message = await api.refused(name, **fields)
        assert (status, kind) == (400, "InvalidInputError") and named in message
    assert await api.store.list_traces() == []


@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b"\xff", b"[" * 100_000, b'{"limit":%b}' % (b"9" * 5000), b'{"limit":NaN}', b'{"limit":1e999}'],
    ids=lambda body: repr(body[:12]),
)
async def test_a_body_that_is_not_a_json_object_gets_a_400(api, body):
    response = await api.http.post("/api/v1/list_traces", content=body, headers=JSON)
    assert (response.status_code, response.json()["error"]["type"]) == (400, "InvalidInputError")


async def test_errors_keep_their_type_and_cause(api, monkeypatch):
    assert (await api.refused("grade", trace_id=str(uuid4()), success=True))[:2] == (404, "NotFoundError")
    assert (await api.refused("get_similar_traces", task="t"))[:2] == (422, "EmbedderError")
    assert (await api.refused("remember"))[:2] == (404, "NotSupportedError")
    assert (await api.http.get("/api/v1/recall")).status_code == 405
    assert (await api.http.post("/api/v1/recall", data={"task": "t"})).status_code == 415

    async def fail(*arguments):
        raise StorageError("The disk is full.") from OSError("no space left")

    monkeypatch.setattr(api.store._engine.backend, "add_trace", fail)
    response = await api.post("start_trace", session_id="s", task="t")
    error = {"type": "StorageError", "message": "The disk is full.", "cause": "OSError: no space left"}
    assert (response.status_code, response.json()) == (500, {"error": error})


async def test_a_body_that_is_too_large_gets_a_413_however_it_is_sent(api):
    sent = []

    async def chunks():
        while True:
            sent.append(2**20)
            yield b" " * 2**20

    async def post(content, headers):
        return (await api.http.post("/api/v1/recall", content=content, headers=JSON | headers)).status_code

    assert (await post(chunks(), {"Content-Length": str(LARGEST_REQUEST + 1)}), sent) == (413, [])
    assert await post(chunks(), {}) == 413 and sum(sent) == LARGEST_REQUEST + 2**20
    assert await post(gzip.compress(b" " * 2**20) * 70, {"Content-Encoding": "gzip"}) == 413
    assert await post(b'{"task":[%b]}' % (b"[]," * 2_000_000), {}) == 413
    assert await post(gzip.compress(b'{"task":"t"}'), {"Content-Encoding": "gzip"}) == 200


async def test_long_lists_come_in_pages(api):
    at = datetime(2026, 1, 1, tzinfo=UTC)
    await api.store.put_traces([run_with(started_at=at.replace(minute=n % 3)) for n in range(1010)])
    newest_first = [str(trace.id) for trace in await api.store.list_traces(limit=2000)]
    for name, fields, expected in (
        ("list_traces", {"limit": 1005, "offset": 2}, newest_first[2:1007]),
        ("get_session_traces", {"session_id": "s", "limit": 400}, newest_first[:400]),
        ("iter_traces", {}, newest_first[::-1]),
        ("iter_traces", {"order_dir": "desc", "with_steps": False, "until": "2026-01-02"}, newest_first),
    ):
        pages = await api.pages(name, **fields)
        assert len(pages) > 1 and [trace["id"] for page in pages for trace in page] == expected


@pytest.mark.parametrize("backend", ["sqlite_url", "postgres_url", pytest.param("bolt_url", marks=pytest.mark.long)])
async def test_a_write_that_is_sent_twice_is_stored_once_on_any_server(backend, request):
    url = request.getfixturevalue(backend)

    async def twice(name, **fields):
        """At once to two servers, and once more afterwards."""
        key = uuid4().hex
        await asyncio.gather(one.call(name, key, **fields), other.call(name, key, **fields))
        answer = await one.call(name, key, **fields)
        assert await other.call(name, key, **fields) == answer
        return answer

    async with api_of(url, "write") as one, api_of(url, "write") as other:
        trace = await twice("start_trace", session_id="s", task="by steps")
        step = await twice("add_step", trace_id=trace["id"], thought="t")
        call = await twice("record_tool_call", step_id=step["id"], tool_name="look", arguments={}, status="pending")
        await twice("complete_tool_call", call_id=call["id"], result=1)
        await twice("record_run", messages=MESSAGES)
        for server in (one, other):
            assert await server.call("put_traces", "k", traces=[{"session_id": "s", "task": "t", "steps": [{}]}]) == 1
        stored = [trace async for trace in one.store.iter_traces()]
        assert [[len(step.tool_calls) for step in trace.steps] for trace in stored] == [[1], [1, 0], [0]]
        assert await one.call("add_step", "k", trace_id=trace["id"]) != await one.call("add_step", trace_id=trace["id"])


async def test_a_lesson_that_is_sent_twice_is_taught_once(api):
    assert await api.call("teach", "k", text="Ask first.") == await api.call("teach", "k", text="Ask first.")
    await api.call("teach", "k", text="Another body is another write.")
    assert len(await api.store.list_lessons()) == 2


async def test_no_write_lets_the_role_write_erase_a_run():
    async with api_of(role="write") as api:
        run, other = run_with("look", "book", completed_at=datetime.now(UTC)), run_with("look")
        for _ in range(2):
            await api.call("put_traces", traces=[as_json(run), as_json(other)])
        before = await api.store.get_session_traces("s")
        assert (await api.refused("delete_trace", trace_id=str(run.id)))[:2] == (403, "AuthenticationError")
        assert (await api.refused("put_traces", traces=[as_json(run, steps=[])]))[:2] == (403, "AuthenticationError")
        emptied = run.steps[0].model_copy(update={"tool_calls": []})
        for view in (
            {"trace": as_json(run, steps=run.steps[:1]), "source": "SUCCESSOR"},
            {"trace": as_json(run, task="another"), "source": "RECORDER"},
            {"trace": as_json(run_with("look", "book")), "piece_ids": [str(run.id)]},
            {"trace": as_json(run, steps=[emptied]), "earlier": as_json(run), "extends": True},
            {"trace": as_json(other, steps=run.steps[:1]), "earlier": as_json(other), "extends": True},
        ):
            (refused,) = (await api.call("merge_runs", views=[view]))["refused"]
            assert "role admin" in refused["message"]
        assert await api.store.get_session_traces("s") == before


async def test_the_role_write_cannot_merge_a_run_away_as_a_piece_of_spans():
    async def is_refused(view):
        return ["role admin" in one["message"] for one in (await api.call("merge_runs", views=[view]))["refused"]]

    label = {"otel_trace_id": "1"}
    recorded, imported = run_with(metadata=label), run_with(id=uuid5(uuid4(), "a log"))
    async with api_of(role="write") as api:
        await api.store.put_traces([recorded, imported])
        before = await api.store.get_session_traces("s")
        for name, fields in (
            ("update_metadata", {}),
            ("grade", {"success": True}),
            ("explain_failure", {"lesson": "x"}),
        ):
            assert "role admin" in (await api.refused(name, trace_id=str(imported.id), metadata=label, **fields))[2]
        relabelled = {"trace": as_json(imported, metadata=label), "source": "SUCCESSOR"}
        assert await is_refused(relabelled) == [True]
        assert await is_refused(relabelled | {"earlier": as_json(imported), "extends": True}) == [True]
        for run in (recorded, imported):
            in_its_place = run_with(id=uuid5(uuid4(), "another span"), metadata=label)
            assert await is_refused({"trace": as_json(in_its_place), "piece_ids": [str(run.id)]}) == [True]
        assert await api.store.get_session_traces("s") == before
        await api.call("update_metadata", trace_id=str(recorded.id), metadata={"otel_trace_id": "2"})


@pytest.mark.node
async def test_the_manuals_example_runs_in_node():
    (code,) = re.findall(r"^```js\n(.*?)^```", (ROOT / "docs/http-api.md").read_text("utf-8"), re.S | re.M)
    async with served(token=TOKEN) as server:
        environment = os.environ | {"SERVER": server.address, "REASONING_MEMORY_TOKEN": TOKEN}
        command = ["node", "--input-type=module", "--eval", code]
        printed = await asyncio.to_thread(subprocess.check_output, command, env=environment, text=True)
    assert "Ask for the date first." in printed
