"""What becomes of spans: whatever their order and batches, they make the runs that a file of them would."""

import asyncio
import json
import random
import sqlite3
from contextlib import closing

import pytest

from reasoning_memory import NotSupportedError, ReasoningMemoryError, UnavailableError, connect
from reasoning_memory._server.receiver.span_file import SpanFile
from reasoning_memory._store.engine_access import engine_of
from reasoning_memory.formats import import_files, otlp
from tests.formats.spans.support import calls_by_step, model, openinference, tool
from tests.server.support import agent_run, batch, on_disk, served, span, until
from tests.support.examples import command

WHOLE = [[("search", {"q": "Oslo"}, "success", "seat 12A")], []]
KEY = "sk-" + "a1B2" * 8


async def imported(spans, **options):
    with open("spans.json", "w") as file:
        json.dump(batch(*spans), file)
    async with connect(":memory:", embedder=None, **options) as store:
        assert (await import_files(store, "spans.json")).problems == []
        return [trace async for trace in store.iter_traces()]


def in_file(query):
    with closing(sqlite3.connect("runs.db.spans")) as db:
        return db.execute(query).fetchone()[0]


async def nothing_waits():
    return not in_file("SELECT count(body) FROM spans")


def request_with_two_runs(trace):
    """The request names the user. One run has a sub-agent, which it reaches through a span that is no agent's."""
    return [
        span(11, 10, 2, 3, model(calls=[("c9", "ask", {"to": "expert"})], asked="Plan it."), trace),
        *agent_run(trace, first_id=20, parent=13),
        span(13, 12, 4, 75, {"http.url": "http://expert/"}, trace),
        span(12, 10, 4, 80, tool("ask", {"to": "expert"}, "Found.", "c9"), trace),
        span(14, 10, 81, 85, model("Planned.", asked="Plan it."), trace),
        span(10, 99, 1, 90, openinference("AGENT", "Plan it.", "Planned."), trace),
        *agent_run(trace, first_id=30, parent=99, at=100),
        span(99, None, 0, 200, {"user.id": "ann"}, trace),
    ]


@pytest.mark.parametrize("url", ["sqlite", "postgres", "bolt"], indirect=True)
async def test_any_order_and_any_resending_gives_what_a_file_gives(url):
    everything = []
    async with served(url) as server:
        for trace in range(1, 6):
            everything += (spans := request_with_two_runs(trace))
            if trace > 1:
                spans = random.Random(trace).sample(spans + spans[::3], len(spans + spans[::3]))
            for one in spans:
                assert await server.send(one) is None
        expected = await imported(everything)
        assert [(run.user_identifier, run.success) for run in expected] == [("ann", True)] * 10
        assert await server.runs() == expected


@pytest.mark.parametrize("name", ["otlp/rag_earnings_agent.json", "otlp/smol_deep_research_agent.json"])
async def test_public_traces_in_small_batches(sample_data, name):
    batches = json.loads((sample_data / name).read_bytes())
    spans = sorted((one for b in batches for one, _ in otlp.spans_in_batch(b)), key=lambda s: int(s["endTimeUnixNano"]))
    async with served() as server:
        for start in range(0, len(spans), 5):
            assert await server.send(*spans[start : start + 5]) is None
        assert await server.runs() == await imported(spans) != []


async def test_many_senders_at_once():
    runs = [agent_run(trace) for trace in range(1, 21)]
    async with served(store_time=60) as server:
        await asyncio.gather(*(server.send(one) for spans in runs for one in spans))
        assert await server.runs() == await imported([one for spans in runs for one in spans])


async def test_a_run_shows_while_it_runs_and_keeps_its_grade():
    spans = request_with_two_runs(1)
    async with served() as server:
        await server.send(*spans[1:3])
        [part] = await server.store.list_traces(status="running")
        await server.store.grade(part.id, False, lesson="Ask first.")
        await server.send(*spans[:9])
        [whole] = await server.runs()
    assert whole.id != part.id
    assert (whole.task, whole.success, whole.lesson) == ("Plan it.", False, "Ask first.")


async def test_a_run_that_proves_to_be_waiting_for_approval_ends_although_it_shrinks():
    asks, _, _, _ = agent_run()
    async with served() as server:
        await server.send(asks, span(3, 1, 30, 40, tool("search", {"q": "Oslo"}, None, "c1")))
        await server.send(span(1, None, 5, 70, openinference("AGENT", "Find it.")))
        [run] = await server.runs()
    assert run.completed_at and run.steps[0].tool_calls[0].status == "pending"


@pytest.mark.parametrize("ending", [agent_run()[3], span(1, None, 5, 70, {})], ids=["agent", "bare loop"])
async def test_a_run_that_never_ends_is_unknown_until_its_end_comes(ending):
    asks, searches, answers, _ = agent_run()
    async with served(run_timeout=0.1) as server:
        await server.send(asks, searches)
        await until(lambda: server.store.list_traces(status="unknown"))
        await until(nothing_waits)
        [unknown] = await server.runs()
        assert calls_by_step(unknown) == WHOLE[:1]
        for spans in ([searches], [answers], [ending], [asks, ending]):
            assert await server.send(*spans) is None
        [run] = await server.runs()
    assert (run.id, run.success, run.outcome, calls_by_step(run)) == (unknown.id, True, "Found.", WHOLE)


@pytest.mark.parametrize("id_lifetime", [3600, 0])
async def test_late_spans_join_a_run_whose_others_were_let_go(id_lifetime):
    asks, _, answers, agent = agent_run(parent=99)

    async def is_forgotten():
        return not in_file("SELECT count(*) FROM spans")

    async with served(run_timeout=0.1, id_lifetime=id_lifetime) as server:
        await server.send(asks, answers, agent)
        await until(nothing_waits if id_lifetime else is_forgotten)
        await server.send(span(8, 1, 80, 90, tool("notify", {"to": "ann"}, "sent")))
        await server.send(asks, answers, agent)
        await server.send(span(99, None, 0, 100, {"user.id": "ann"}))
        [run] = await server.runs()
    assert [call.tool_name for step in run.steps for call in step.tool_calls] == ["search", "notify"]
    assert (run.success, run.user_identifier) == (True, "ann")


async def test_spans_of_no_run_are_dropped():
    async def is_empty():
        return not in_file("SELECT count(*) FROM traces")

    async with served(run_timeout=0.5) as server:
        await server.send(span(1, None, 1, 2, {"db.statement": "SELECT salary"}, name="query"))
        assert b"salary" not in on_disk()
        await until(is_empty)
        assert await server.runs() == []


@pytest.mark.parametrize("limit", [{"trace_spans": 4}, {"trace_size": 3000}, {"file_size": 80_000}], ids=str)
async def test_a_run_past_a_limit_is_stored_whole_and_its_spans_are_let_go(limit):
    async with served(**limit) as server:
        for turn in range(1, 13):
            await server.send(
                span(100 + turn, 1, 10 * turn, 10 * turn + 1, model(calls=[(f"c{turn}", "read", {})])),
                span(200 + turn, 1, 10 * turn + 2, 10 * turn + 3, tool("read", {}, "x" * 9000, f"c{turn}")),
            )
            assert in_file("SELECT count(body) FROM spans") <= 8
        assert await server.store.list_traces(status="running")
        await server.send(span(1, None, 5, 500, openinference("AGENT", "Read it.", "Read.")))
        [run] = await server.runs()
    assert (run.task, run.success) == ("Read it.", True)
    assert calls_by_step(run) == [[("read", {}, "success", "x" * 9000)]] * 12


async def test_a_run_that_cannot_be_stored_does_not_stop_its_neighbours():
    async with served() as server:
        refused = await server.send(*agent_run(user="x" * 2000), *agent_run(first_id=10, at=100), *agent_run(trace=2))
        assert refused["rejectedSpans"] == "4" and "user_identifier is longer" in refused["errorMessage"]
        assert len(await server.runs()) == 2


@pytest.mark.parametrize("failing", ["merge_traces", "mark_unsure", "apply"])
async def test_a_failure_between_any_two_writes_is_mended_by_resending(failing, monkeypatch):
    async def fail(*arguments):
        raise UnavailableError("It is away.")

    spans = request_with_two_runs(1)
    async with served() as server:
        await server.send(*spans[:5])
        with monkeypatch.context() as patch:
            patch.setattr(engine_of(server.store).backend if failing == "merge_traces" else SpanFile, failing, fail)
            assert (await server.http.post("/v1/traces", json=batch(*spans[5:]))).status_code == 503
        assert await server.send(*spans[5:]) is None
        assert await server.runs() == await imported(spans)


async def test_waiting_spans_are_redacted_as_the_store_would():
    arguments = {"password": 918273645, "token": {"value": "plain-words"}, "note": f"use {KEY}"}
    user = "ghp_" + "u5Er" * 6  # The store keeps a name as it is, even one that looks like a key.
    spans = [
        span(2, 1, 10, 20, model(calls=[("c1", "login", json.dumps(arguments))]) | {"user.id": user}),
        span(3, 1, 30, 40, tool("login", arguments, None, "c1"), name=KEY, status={"code": 2, "message": f"Bad {KEY}"}),
        span(1, None, 5, 70, openinference("AGENT", f"Log in with {KEY}", "Done.")),
    ]
    async with served(redact="secrets") as server:
        for one in spans:
            await server.send(one)
        files = on_disk()
        assert b"login" in on_disk("runs.db.spans*")
        assert [secret for secret in (KEY, "918273645", "plain-words") if secret.encode() in files] == []
        assert await server.runs() == await imported(spans, redact="secrets")


async def test_an_attribute_that_was_harmless_in_one_span_of_a_batch_is_judged_again_beside_a_label():
    repeated = model() | {"value": "other-words", "note.text": KEY}
    spans = [span(2, 1, 10, 20, repeated, trace=1), span(2, 1, 10, 20, repeated | {"name": "DB_PASSWORD"}, trace=2)]
    async with served(redact="secrets") as server:
        await server.send(*spans)
        waiting = on_disk("runs.db.spans*")
    assert KEY.encode() not in waiting
    assert b'"value":"other-words"' in waiting and b'"value":"[REDACTED]"' in waiting


async def test_the_delete_command_erases_a_users_waiting_spans_with_no_server_running():
    of_ann, of_bob = agent_run(1, "ann", "ann's seat"), agent_run(2, "bob", "bob's seat")
    in_no_run = span(2, 1, 1, 2, openinference("GUARDRAIL", "ann's question") | {"user.id": "ann"}, trace=3)
    async with served() as server:
        await server.send(*of_ann[:2], *of_bob[:2], in_no_run)
    assert b"ann's seat" in on_disk("runs.db.spans*") and b"ann's question" in on_disk("runs.db.spans*")
    command("delete", "--user", "ann", "--yes", "--store", "runs.db", "--embedder", "none")
    assert b"ann's" not in on_disk()
    async with served() as server:
        refused = await server.send(*of_ann, *of_bob)
        assert refused == {"rejectedSpans": "4", "errorMessage": "The span's run was deleted."}
        assert [(run.user_identifier, run.success) for run in await server.runs()] == [("bob", True)]
        assert b"ann's" not in on_disk()


async def test_the_delete_command_erases_a_users_waiting_spans_over_http():
    of_ann, of_bob = agent_run(1, "ann", "ann's seat"), agent_run(2, "bob", "bob's seat")
    in_no_run = span(2, 1, 1, 2, openinference("GUARDRAIL", "ann's question") | {"user.id": "ann"}, trace=3)
    async with served() as server:
        await server.send(*of_ann[:2], *of_bob[:2], in_no_run)
        assert b"ann's question" in on_disk("runs.db.spans*")
        await asyncio.to_thread(command, "delete", "--user", "ann", "--yes", "--store", f"memory+{server.address}")
        assert b"ann's" not in on_disk()
        assert (await server.send(*of_ann, *of_bob))["rejectedSpans"] == "4"
        assert [(run.user_identifier, run.success) for run in await server.runs()] == [("bob", True)]


@pytest.mark.parametrize("url", ["sqlite", "postgres", "bolt", "frozen"], indirect=True)
async def test_spans_go_when_any_client_deletes_their_run(url):
    def waiting():
        return on_disk("**/*.spans*")

    async def is_erased():
        return b"ann's seat" not in waiting()

    of_ann, of_bob = agent_run(1, "ann", "ann's seat", parent=99), agent_run(1, "bob", "bob's seat", 10, 99, at=100)
    async with served(url) as server, connect(url, embedder=None) as other:
        await server.send(*of_ann, *of_bob)
        assert not await is_erased()
        [run] = await other.list_traces(user_identifier="ann")
        await other.delete_trace(run.id)
        await until(is_erased)
        assert b"bob's seat" in waiting()
        await server.send(*of_ann, span(99, None, 0, 100, {"session.id": "s"}))
        assert [(run.user_identifier, run.session_id) for run in await server.runs()] == [("bob", "s")]


async def test_stores_that_cannot_be_served(nams_url):
    with pytest.raises(NotSupportedError, match="does not support serve"):
        await served(nams_url).__aenter__()
    async with served():
        with pytest.raises(ReasoningMemoryError, match="Another server"):
            await served().__aenter__()


async def test_a_place_for_waiting_spans_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "runs.db.spans.lock").mkdir()
    with pytest.raises(ReasoningMemoryError, match=r"cannot be kept in .*runs\.db\.spans"):
        await served().__aenter__()
