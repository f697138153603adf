import asyncio
import json
import random
from uuid import uuid4

import httpx
import pytest
from neo4j_agent_memory import MemoryClient, MemorySettings
from neo4j_agent_memory.config.settings import NamsConfig

from reasoning_backends.nams._http import Address
from reasoning_backends.nams.testing import FakeNams, Fault
from reasoning_memory import (
    AuthenticationError,
    InvalidInputError,
    NotFoundError,
    StorageError,
    StorageFormatError,
    TraceOutcome,
    UnavailableError,
    connect,
)
from reasoning_memory._model.records import calls_of
from reasoning_memory._store.engine_access import engine_of
from tests.support.examples import everything, fill, made, output_of

AGGREGATE = "Aggregated session reasoning"


@pytest.fixture
async def store(nams):
    async with connect(nams.url, backoff=0.001) as store:
        yield store


@pytest.fixture
def http(nams):
    with httpx.Client(base_url=nams.endpoint, headers={"Authorization": f"Bearer {nams.api_key}"}) as client:
        yield client


def posts(nams, path):
    return [body for method, at, body in nams.requests if (method, at) == ("POST", path)]


def once(nams, path, fault):
    waiting = [fault]
    nams.faults = lambda method, at: waiting.pop() if waiting and (method, at) == ("POST", path) else None


async def test_requests_have_exactly_the_contracts_shape(respx_mock):
    base, conversation, step_id = "https://nams.test/v1", str(uuid4()), str(uuid4())
    respx_mock.get(f"{base}/conversations", params={"limit": 1}).respond(json={"conversations": []})
    respx_mock.get(f"{base}/conversations/{conversation}").respond(json={"id": conversation})
    respx_mock.get(f"{base}/reasoning/trace/{conversation}").respond(json={"steps": None, "toolCalls": None})
    steps = respx_mock.post(f"{base}/reasoning/steps").respond(201, json={"id": step_id})
    calls = respx_mock.post(f"{base}/reasoning/tool-calls").respond(201, json={"id": str(uuid4())})
    async with connect("nams://nams.test/v1?workspace=w1", api_key="nams_key") as store:
        trace = await store.start_trace(conversation, "task")
        step = await store.add_step(trace.id, thought="t", metadata={"local": 1})
        local = {"error": "e", "message_id": "m", "auto_observation": True}
        await store.record_tool_call(
            step.id, "tool", {"a": 1}, result="123", status="failure", duration_ms=2.4, **local
        )
    assert json.loads(steps.calls.last.request.content) == {
        "conversationId": conversation,
        "reasoning": "t",
        "actionTaken": " ",
    }
    assert json.loads(calls.calls.last.request.content) == {
        "stepId": step_id,
        "toolName": "tool",
        "input": '{"a":1}',
        "output": '"123"',
        "status": "failure",
        "durationMs": 2,
    }
    for call in respx_mock.calls:
        assert (call.request.headers["Authorization"], call.request.headers["X-Workspace-Id"]) == (
            "Bearer nams_key",
            "w1",
        )


async def test_the_trace_lifecycle_is_local(nams, store):
    del nams.requests[:]
    trace = await store.start_trace("s", "task", metadata={"k": 1})
    await store.link_trace_to_message(trace.id, uuid4())
    ended = await store.complete_trace(trace.id, outcome=TraceOutcome(success=True, summary="done"))
    assert await store.get_trace(trace.id) == await store.get_trace_with_steps(trace.id) == ended
    assert (ended.outcome, await store.get_context("task"), nams.requests) == ("done", "", [])
    assert store.capabilities == {"update"} and engine_of(store).vectors.embedder is None
    async with connect(nams.url) as fresh:
        assert await fresh.get_trace(trace.id) is None
        with pytest.raises(NotFoundError):
            await fresh.add_step(trace.id)


async def test_known_traces_keep_their_steps_and_the_rest_is_aggregated(nams, store):
    first, second = [await store.start_trace("name", task) for task in ("first", "second")]
    for trace, thought in ((first, "a"), (second, "b"), (first, None)):
        await store.add_step(trace.id, thought=thought)
    await fill(nams.url, [made("name", "stranger")])

    def thoughts(traces):
        return {trace.task: [step.thought for step in trace.steps] for trace in traces}

    assert thoughts(await store.get_session_traces("name")) == {
        "first": ["a", None],
        "second": ["b"],
        AGGREGATE: ["stranger"],
    }
    assert thoughts(await everything(nams.url)) == {AGGREGATE: ["a", "b", None, "stranger"]}
    assert AGGREGATE not in thoughts(await store.get_session_traces("name", user_identifier=""))
    assert len(posts(nams, "/conversations")) == 1


async def test_clients_that_race_to_create_a_session_end_up_sharing_it(nams):
    await asyncio.gather(*(fill(nams.url, [made("shared", str(number))]) for number in range(8)))
    async with connect(nams.url) as store:
        assert sorted(
            step.thought for trace in await store.get_session_traces("shared") for step in trace.steps
        ) == list("01234567")


async def test_updates_and_pending_calls_stay_local_until_they_can_go(nams, store):
    step = await store.add_step((await store.start_trace("s", "task")).id, thought="sent")
    await store.update_step(step.id, thought="local")
    ends, _ = [await store.record_tool_call(step.id, name, {}, status="pending") for name in ("ends", "hangs")]
    assert posts(nams, "/reasoning/tool-calls") == []
    await store.complete_tool_call(ends.id, result=1)
    await store.close()
    ((remote,),) = [trace.steps for trace in await everything(nams.url)]
    assert (remote.thought, [(c.tool_name, c.status) for c in remote.tool_calls]) == (
        "sent",
        [("ends", "success"), ("hangs", "pending")],
    )


async def test_a_ledger_survives_a_crash(ledger_url):
    code = """import os, reasoning_memory as rm
store = rm.connect_sync(sys.argv[1])
step = store.add_step(store.start_trace("s", "task", metadata={"k": 1}).id, metadata={"m": 2})
store.record_tool_call(step.id, "broke", {}, status="error", error="why")
store.record_tool_call(step.id, "in flight", {}, status="pending")
os._exit(0)"""
    output_of(code, ledger_url)
    (trace,) = await everything(ledger_url)
    assert (trace.task, trace.metadata, trace.steps[0].metadata) == ("task", {"k": 1}, {"m": 2})
    assert [(call.status, call.error) for call in calls_of(trace)] == [("error", "why"), ("pending", None)]
    with pytest.raises(StorageFormatError):
        await connect("ledger.db")


@pytest.mark.slow
async def test_all_conversations_are_paged_through(nams):
    await fill(nams.url, [made(f"session {number}", "task") for number in range(200)])
    assert len({trace.session_id for trace in await everything(nams.url)}) == 200


async def test_the_peers_client_and_ours_read_each_other(nams, store, http):
    conversation = http.post("/conversations", json={}).json()["id"]
    config = NamsConfig(endpoint=nams.endpoint, api_key=nams.api_key)
    async with MemoryClient(MemorySettings(backend="nams", nams=config)) as peer:
        step = await peer.reasoning.add_step((await peer.reasoning.start_trace(conversation, "t")).id, thought="theirs")
        await peer.reasoning.record_tool_call(step.id, "tool", {"a": 1}, result="plain text", duration_ms=3)
        (found,) = await store.get_session_traces(conversation)
        assert (found.steps[0].thought, found.steps[0].action) == ("theirs", None)
        assert [(call.arguments, call.result, call.duration_ms) for call in calls_of(found)] == [
            ({"a": 1}, "plain text", 3)
        ]
        trace = await store.start_trace(conversation, "task")
        ours = await store.add_step(trace.id, thought="ours", observation="seen")
        await store.record_tool_call(ours.id, "tool", {"b": 2}, result={"c": []})
        last = (await peer.reasoning.get_session_traces(conversation))[0].steps[-1]
        assert (last.id, last.observation, last.tool_calls[0].arguments, last.tool_calls[0].result) == (
            ours.id,
            "seen",
            {"b": 2},
            {"c": []},
        )
        await peer.reasoning.record_tool_call(ours.id, "added", {})
        assert [call.tool_name for call in calls_of(await store.get_trace_with_steps(trace.id))] == ["tool", "added"]


@pytest.mark.slow
async def test_500_steps_arrive_exactly_once_through_faults(nams, store):
    choice = random.Random(0)
    faults = [
        Fault(status=429, headers={"Retry-After": "0"}),
        Fault(status=503),
        Fault(status=503, applied=True),
        Fault(applied=True),
    ]
    nams.faults = lambda method, path: choice.choice(faults) if choice.random() < 0.2 else None
    trace = await store.start_trace("s", "task")
    for number in range(500):
        step = await store.add_step(trace.id, thought=f"step {number // 5}")
        for _ in range(2):
            await store.record_tool_call(step.id, "tool", {}, result=number)
    nams.faults = lambda method, path: None
    (remote,) = await everything(nams.url)
    assert [(s.thought, [c.result for c in s.tool_calls]) for s in remote.steps] == [
        (f"step {n // 5}", [n, n]) for n in range(500)
    ]
    assert len(posts(nams, "/reasoning/steps")) > 500


@pytest.mark.slow
@pytest.mark.parametrize("applied", [False, True])
@pytest.mark.parametrize("path", ["/conversations", "/reasoning/steps"])
async def test_a_write_that_times_out_is_looked_for(nams, path, applied):
    async with connect(nams.url, timeout=1) as store:
        once(nams, path, Fault(applied=applied, delay=1.2))
        await store.add_step((await store.start_trace("s", "task")).id)
    assert len(posts(nams, path)) == 2 - applied
    assert [len(trace.steps) for trace in await everything(nams.url)] == [1]


async def test_an_older_identical_step_is_not_taken_for_ours(nams, store):
    await fill(nams.url, [made("s", "same")])
    once(nams, "/reasoning/steps", Fault(status=503))
    await store.add_step((await store.start_trace("s", "task")).id, thought="same")
    assert len((await everything(nams.url))[0].steps) == 2


async def test_retry_after_is_honoured(nams, store, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    once(nams, "/reasoning/steps", Fault(status=429, headers={"Retry-After": "7"}))
    await store.add_step((await store.start_trace("s", "task")).id)
    assert pauses == [7]


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (400, InvalidInputError),
        (403, AuthenticationError),
        (404, NotFoundError),
        (409, UnavailableError),
        (413, InvalidInputError),
        (429, UnavailableError),
        (500, UnavailableError),
    ],
)
async def test_statuses_are_typed_errors_never_empty_results(nams, store, status, kind):
    nams.faults = lambda method, path: Fault(status=status)
    with pytest.raises(kind, match=str(status)):
        await store.get_session_traces("s")


async def test_the_key_goes_nowhere_else(nams, monkeypatch):
    with pytest.raises(InvalidInputError, match="unencrypted"):
        # Checked on the URL alone, so that a fault here could not reach a host.
        Address.parse("nams+http://nams.test/v1")
    with pytest.raises(AuthenticationError) as refusal:
        await connect(nams.url, api_key="nams_wrong")
    assert "nams_wrong" not in str(refusal.value)
    with FakeNams() as elsewhere:
        monkeypatch.setenv("HTTP_PROXY", elsewhere.endpoint)
        nams.faults = lambda method, path: Fault(
            status=307, headers={"Location": f"{elsewhere.endpoint}/conversations"}
        )
        with pytest.raises(StorageError, match="redirect"):
            await connect(nams.url)
        assert elsewhere.requests == []
    monkeypatch.delenv("MEMORY_API_KEY")
    with pytest.raises(AuthenticationError, match="MEMORY_API_KEY"):
        await connect(nams.url)


def test_the_stand_in_is_strict(http):
    step = {"conversationId": http.post("/conversations", json={}).json()["id"], "reasoning": "r", "actionTaken": "a"}
    for path, body, status in (
        ("/conversations", {"user_id": "u"}, 400),
        ("/conversations", {"metadata": {"n": 1}}, 400),
        ("/reasoning/steps", step, 201),
        ("/reasoning/steps", step | {"reasoning": ""}, 400),
        ("/reasoning/steps", step | {"traceId": "t"}, 400),
        ("/reasoning/steps", step | {"conversationId": "gone"}, 404),
        ("/reasoning/tool-calls", {"toolName": "t", "input": {}}, 400),
        ("/reasoning/tool-calls", {"toolName": "t", "input": "{}", "status": "done"}, 400),
        ("/reasoning/tool-calls", {"toolName": "t", "input": "{}", "stepId": "unknown"}, 201),
        ("/reasoning/traces", {}, 404),
    ):
        assert http.post(path, json=body).status_code == status, body
    assert http.get("/conversations?limit=201").status_code == 400
    assert http.get("/conversations", headers={"X-Workspace-Id": "other"}).status_code == 403


async def test_a_refusal_blocks_nothing_after_it(nams, store, http):
    once(nams, "/reasoning/steps", Fault(status=413))
    with pytest.raises(InvalidInputError, match="too large"):
        await store.put_traces([trace := made("s", "long")])
    await store.put_traces([made("s", "short", id=trace.id)])
    http.delete(f"/conversations/{http.get('/conversations').json()['conversations'][0]['id']}")
    with pytest.raises(NotFoundError):
        await store.add_step(trace.id)
    step = await store.add_step((await store.start_trace("s", "task")).id)
    for name in "abc":
        await store.record_tool_call(step.id, name, {}, status="pending")
    once(nams, "/reasoning/tool-calls", Fault(status=413))
    with pytest.raises(InvalidInputError):
        await store.close()
    assert [call.tool_name for call in calls_of((await everything(nams.url))[0])] == ["b", "c"]


class UnfilteredNams(FakeNams):
    def _list_conversations(self, query):
        return super()._list_conversations({name: value for name, value in query.items() if name != "userId"})


async def test_sessions_stay_apart_on_a_service_that_ignores_the_filter():
    with UnfilteredNams() as service:
        async with connect(service.url, api_key=service.api_key) as writer:
            for session in ("first", "second"):
                await writer.add_step((await writer.start_trace(session, "task")).id, thought=session)
        async with connect(service.url, api_key=service.api_key) as reader:
            for session in ("first", "second"):
                (trace,) = await reader.get_session_traces(session)
                assert [step.thought for step in trace.steps] == [session]
            assert await reader.get_session_traces("third") == []


async def test_steps_of_another_conversation_than_was_asked_for_are_refused(nams, store, monkeypatch):
    await store.add_step((await store.start_trace("s", "task")).id, thought="ours")
    route = nams._route

    def misrouted(method, path, query, body):
        return route(method, [*path[:-1], str(uuid4())] if "trace" in path else path, query, body)

    monkeypatch.setattr(nams, "_route", misrouted)
    with pytest.raises(StorageError, match="another's steps"):
        await store.get_session_traces("s")
