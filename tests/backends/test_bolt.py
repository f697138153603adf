import asyncio
import socket
from functools import partialmethod
from uuid import uuid4

import neo4j
import pytest
from neo4j_agent_memory.schema.models import EntityRef as PeerEntity

from reasoning_backends.bolt import _server
from reasoning_memory import (
    AuthenticationError,
    EmbedderMismatchError,
    EntityRef,
    StorageError,
    StorageFormatError,
    UnavailableError,
    connect,
    migrate,
)
from reasoning_memory._model.records import calls_of
from tests.support.examples import AngleEmbedder, command, everything, fill, made, rich_trace
from tests.support.neo4j_server import connection, cypher, free_port, wipe
from tests.support.peer import peer_store


async def test_we_read_search_and_extend_the_peers_graph(bolt_url):
    wipe(bolt_url, schema=True)
    message = uuid4()
    cypher(bolt_url, "CREATE (:Message {id: $id, content: 'theirs'})", id=str(message))
    async with peer_store(bolt_url, AngleEmbedder()) as peer:
        trace = await peer.start_trace(
            "s", "@0", metadata={"k": "é"}, user_identifier="u", triggered_by_message_id=message
        )
        step = await peer.add_step(trace.id, thought="@5")
        await peer.record_tool_call(step.id, "tool", {"q": "中"}, result={"n": 1}, duration_ms=10)
        await peer.record_tool_call(step.id, "tool", {}, status="failure", touched_entities=[PeerEntity(name="Oslo")])
        await peer.complete_trace(trace.id, outcome="done", success=True)
        async with connect(bolt_url, embedder=AngleEmbedder()) as store:
            (found,) = await store.get_similar_traces("@0", user_identifier="u")
            assert (found.metadata, found.triggered_by_message_id) == ({"k": "é", "similarity": 1}, message)
            assert len(await store.list_traces(contains="中", since=found.started_at, until=found.started_at)) == 1
            await store.record_tool_call(step.id, "tool", {"by": "us"}, duration_ms=20)
            await peer.record_tool_call(step.id, "tool", {"by": "peer"})
            ((hit),) = await store.search_steps("@5")
            assert [call.arguments for call in hit.step.tool_calls] == [{"q": "中"}, {}, {"by": "us"}, {"by": "peer"}]
            assert [entity for call in hit.step.tool_calls for entity in call.touched_entities] == [
                EntityRef(id="Oslo", name="Oslo")
            ]
            numbers = [(await client.add_step(trace.id, thought="x")).step_number for client in (store, peer, store)]
            assert numbers == [2, 3, 4]
            for _ in range(2):
                (tool,) = await store.get_tool_stats()
                assert (tool.total_calls, tool.successful_calls, tool.failed_calls, tool.avg_duration_ms) == (
                    4,
                    3,
                    1,
                    15,
                )
                await store.migrate_tool_stats()
            assert cypher(bolt_url, "MATCH (t:Tool) RETURN t.failed_calls") == [[1]]
            assert (await migrate(store, "copy.db", embedder=AngleEmbedder(), verify=True)).mismatched == []
            await store.delete_trace(trace.id)
    assert cypher(bolt_url, "MATCH (n:Message|Entity|User) RETURN count(n)") == [[3]]


async def test_the_peer_reads_and_searches_our_graph(bolt_url):
    ours = rich_trace(0)
    cypher(bolt_url, "CREATE (:Message {id: 'message-1'}), (:Entity {id: 'e1'})")
    await fill(bolt_url, [ours], AngleEmbedder())
    async with peer_store(bolt_url, AngleEmbedder()) as peer:
        theirs = await peer.get_trace_with_steps(ours.id)
        assert (theirs.task, theirs.success, theirs.started_at, theirs.steps[0].thought) == (
            ours.task,
            True,
            ours.started_at,
            "@0 think",
        )
        assert {c.id: (c.arguments, c.result) for c in calls_of(theirs)} == {
            c.id: (c.arguments, c.result) for c in calls_of(ours)
        }
        assert [trace.id for trace in await peer.get_similar_traces("@1")] == [ours.id]
        assert [hit.step.id for hit in await peer.search_steps("@1")] == [ours.steps[0].id]
        assert {tool.name: tool.success_rate for tool in await peer.get_tool_stats()} == {"search": 1, "book": 0}
    edges = dict(cypher(bolt_url, "MATCH ()-[r]->() RETURN type(r), count(r)"))
    assert edges == {"HAS_STEP": 2, "USES_TOOL": 2, "INSTANCE_OF": 2, "HAS_TRACE": 1, "INITIATED_BY": 1, "TOUCHED": 2}


async def test_sixteen_clients_start_at_once_and_share_a_trace(bolt_url):
    wipe(bolt_url, schema=True)
    stores = await asyncio.gather(*(connect(bolt_url, embedder=AngleEmbedder()) for _ in range(16)))
    trace = await stores[0].start_trace("s", "task")

    async def write(store):
        async with store:
            for _ in range(10):
                step = await store.add_step(trace.id, thought="@0")
                await store.record_tool_call(step.id, "tool", {}, duration_ms=1)

    await asyncio.gather(*map(write, stores))
    assert [step.step_number for step in (await everything(bolt_url))[0].steps] == list(range(1, 161))
    assert cypher(bolt_url, "MATCH (t:Tool) RETURN t.total_calls, t.total_duration_ms") == [[160, 160]]
    assert cypher(bolt_url, "MATCH (s:ReasoningStep) RETURN count(s.embedding)") == [[160]]


@pytest.mark.long
async def test_an_index_that_cannot_be_made_yet_lets_writers_past(bolt_url):
    address, auth, database = connection(bolt_url)
    async with (
        connect(bolt_url, embedder=AngleEmbedder()) as store,
        neo4j.AsyncGraphDatabase.driver(address, auth=auth, telemetry_disabled=True) as driver,
        driver.session(database=database) as session,
    ):
        async with await session.begin_transaction() as stuck:
            await (await stuck.run("CREATE (:ReasoningStep)")).consume()
            trace = await store.start_trace("s", "@0")
            indexing = asyncio.create_task(store.flush())
            # A waiting schema change is not listed as such, so the writes go on until one must have met it.
            for _ in range(20):
                await asyncio.sleep(0.1)
                await asyncio.wait_for(store.add_step(trace.id, thought="@0"), 60)
            assert not indexing.done()
            await stuck.rollback()
        await indexing
        assert len(await store.search_steps("@0", limit=50, success_only=False)) == 20


@pytest.mark.parametrize("server", ["bolt_url", "bolt_current_url"])
async def test_a_schema_that_outlasts_the_time_limit_is_made_all_the_same(request, server, monkeypatch):
    url = request.getfixturevalue(server)
    wipe(url, schema=True)
    cypher(url, "UNWIND range(1, 30000) AS n CREATE (:User {identifier: toString(n)})")
    monkeypatch.setattr(_server.Server, "change_index", partialmethod(_server.Server.change_index, seconds=0.02))
    async with connect(url, embedder=None):
        assert ["user_identifier"] in cypher(url, "SHOW CONSTRAINTS YIELD name")
        assert cypher(url, "SHOW INDEXES YIELD state RETURN DISTINCT state") == [["ONLINE"]]


async def test_a_write_whose_reply_is_lost_is_not_made_twice(bolt_url, monkeypatch):
    retrying = _server.Server._retrying

    async def losing_the_first_reply(server, attempt):
        lost = []

        async def unlucky(session):
            answer = await attempt(session)
            if lost:
                return answer
            lost.append(answer)
            raise neo4j.exceptions.SessionExpired("the reply was lost")

        return await retrying(server, unlucky)

    async with connect(bolt_url, embedder=None) as store:
        monkeypatch.setattr(_server.Server, "_retrying", losing_the_first_reply)
        step = await store.add_step((await store.start_trace("s", "task")).id)
        call = await store.record_tool_call(step.id, "tool", {}, status="pending")
        await store.complete_tool_call(call.id, duration_ms=5)
        await store.put_traces([made("s", "bulk", tools=["tool"])])
        assert [len(calls_of(trace)) for trace in await store.get_session_traces("s")] == [1, 1]
    assert step.step_number == 1
    assert cypher(bolt_url, "MATCH (t:Tool) RETURN t.total_calls, t.successful_calls, t.total_duration_ms") == [
        [2, 2, 5]
    ]


async def test_credentials_come_from_the_environment_and_never_show(bolt_url, monkeypatch):
    address, (user, password), _ = connection(bolt_url)
    wrong = address.replace("://", f"://{user}:wr@ng/p#ss@")
    with pytest.raises(AuthenticationError, match="password") as refusal:
        await connect(wrong)
    assert "p#ss" not in str(refusal.value)
    monkeypatch.setenv("NEO4J_USERNAME", user)
    monkeypatch.setenv("NEO4J_PASSWORD", password)
    async with connect(address) as store:
        assert password not in repr(vars(store))
    with pytest.raises(StorageError, match="nowhere"):
        await connect(f"{address}/nowhere")


@pytest.mark.parametrize("scheme", ["bolt+s", "neo4j+ssc"])
async def test_a_tls_scheme_never_falls_back_to_plain_text(bolt_url, scheme):
    with pytest.raises(UnavailableError):
        await connect(bolt_url.replace("bolt://", f"{scheme}://"), timeout=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("silent", [False, True])
def test_a_server_that_is_down_gives_one_line(silent):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1] if silent else free_port()
        error = command("list", "--store", f"bolt://neo4j:hunter2@127.0.0.1:{port}", status=1, timeout=60).stderr
    assert (
        error.count("\n") == 1 and f"Cannot reach Neo4j at bolt://127.0.0.1:{port}" in error and "hunter2" not in error
    )


async def test_a_vector_index_of_another_size_is_named_and_reindex_mends_it(bolt_url):
    async with peer_store(bolt_url, AngleEmbedder(dimensions=16)), connect(bolt_url, embedder=AngleEmbedder()) as store:
        await store.put_traces([made("s", "@0")])
        with pytest.raises(EmbedderMismatchError, match=r"vector index has 16 dimensions.* 8 dimensions.*reindex"):
            await store.get_similar_traces("@0")
        await store.reindex()
        assert len(await store.get_similar_traces("@0")) == 1


async def test_a_newer_graph_is_refused_untouched(bolt_url):
    wipe(bolt_url, schema=True)
    cypher(bolt_url, "CREATE (:ReasoningMemoryStore {key: 'store', format: 99})")
    try:
        with pytest.raises(StorageFormatError, match="version 99"):
            await connect(bolt_url)
        assert cypher(bolt_url, "SHOW CONSTRAINTS") == []
    finally:
        wipe(bolt_url, schema=True)


@pytest.mark.long
def test_the_demo_runs_on_neo4j(bolt_url):
    assert "The reworded task recalled" in (
        shown := command("demo", "--store", bolt_url, name="reasoning-agent").stdout
    )
    assert "recalled nothing" not in shown and "python_exec" in shown.partition("Tool statistics")[2]
