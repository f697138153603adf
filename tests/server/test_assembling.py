"""Users stay apart, grades and deletions stand, odd content is kept safely, and the work is linear in a run."""

import json
import random
import shutil
import sqlite3
import sys
import threading
import time
from contextlib import closing, contextmanager

import pytest

from reasoning_memory import connect_sync
from reasoning_memory._model.marker import marked
from reasoning_memory._model.records import calls_of
from reasoning_memory._store.engine_access import engine_of
from tests.formats.spans.support import calls_by_step, model, openinference, tool
from tests.server.support import agent_run, on_disk, served, span, until
from tests.server.test_receiver import KEY, WHOLE, in_file, nothing_waits
from tests.server.ways_in import by_file, on_each_way
from tests.support.examples import ROOT, command
from tests.test_otel import AGENT, TOOL, Live

NODE = openinference("CHAIN", metadata='{"langgraph_node": "model"}')


def seats(runs):
    return sorted((run.user_identifier or "", [call.result for call in calls_of(run)]) for run in runs)


def two_users(parent=99):
    """They run at once, and their calls have the same ids and arguments."""
    return agent_run(1, "ann", "ann's seat", 1, parent), agent_run(1, "bob", "bob's seat", 10, parent, at=1)


APART = [("ann", ["ann's seat"]), ("bob", ["bob's seat"])]


@on_each_way
@pytest.mark.parametrize(
    "around",
    [{}, openinference("CHAIN", "The batch."), openinference("CHAIN", "The batch.") | {"user.id": "admin"}],
    ids=["plain", "chain", "another user's chain"],
)
async def test_two_users_agents_in_one_span_are_two_runs(way, around):
    ann, bob = two_users()
    runs = await way([*ann[:3], *bob[:3], ann[3], bob[3], span(99, None, 0, 100, around)])
    assert seats(runs) == APART and [run.success for run in runs] == [True, True]


@on_each_way
async def test_two_users_calls_in_no_agent_are_two_runs(way):
    ann, bob = two_users()
    calls = [one | {"parentSpanId": f"{99:016x}"} for pair in zip(ann[:3], bob[:3], strict=True) for one in pair]
    assert seats(await way([*calls, span(99, None, 0, 100, {})])) == APART


async def test_calls_under_two_parents_that_have_not_come_are_two_runs():
    spans = [*agent_run(found="one")[:3], *agent_run(found="other", first_id=10, at=100)[:3]]
    async with served() as server:
        await server.send(*spans)
        assert seats(await server.runs()) == seats(await by_file(spans)) == [("", ["one"]), ("", ["other"])]


@pytest.mark.parametrize("one_parent", [False, True])
@pytest.mark.slow
async def test_users_stay_apart_before_their_roots_after_the_timeout_and_for_deleting(one_parent):
    ann, bob = two_users()
    if one_parent:
        bob = [one | {"parentSpanId": ann[0]["parentSpanId"]} for one in bob]
    async with served(run_timeout=0.2) as server:
        await server.send(*ann[:2])
        await until(nothing_waits)
        await server.send(*bob[:2])
        assert seats(await server.runs()) == APART
        await until(nothing_waits)
    command("delete", "--user", "bob", "--yes", "--store", "runs.db", "--embedder", "none")
    async with served() as server:
        assert (await server.send(bob[2], ann[2]))["rejectedSpans"] == "1"
        assert await server.send(ann[3]) is None
        [run] = await server.runs()
    assert (seats([run]), run.success, len(run.steps)) == (APART[:1], True, 2) and b"bob" not in on_disk()


def long_run(steps, shape):
    """In the order in which the spans end. A graph has each call in a node, and wrappers are spans of no kind."""
    spans = []
    for step in range(steps):
        at, id = 10 * step + 10, 10 * step + 10
        calls = [model(calls=[(f"c{step}", "read", {"page": step})]), tool("read", {"page": step}, "text", f"c{step}")]
        for offset, call in zip((0, 4), calls, strict=True):
            own, start = id + offset, at + offset
            spans.append(span(own, 1 if shape in ("flat", "root first") else own + 1, start + 1, start + 2, call))
            if shape in ("graph", "wrappers"):
                spans.append(span(own + 1, 1, start, start + 3, NODE if shape == "graph" else {}))
    root = span(1, None, 5, 10 * steps + 20, openinference("AGENT", "Read it.", "Read."))
    return [root, *spans] if shape == "root first" else [*spans, root]


async def send_in_batches(server, spans, size):
    for start in range(0, len(spans), size):
        assert await server.send(*spans[start : start + size]) is None


@contextmanager
def calls_counted():
    """Counts the function calls of this thread and of new ones, which a busy machine cannot change."""
    counted = [0]

    def count(frame, event, argument):
        counted[0] += event == "call"

    threading.setprofile(count)
    sys.setprofile(count)
    try:
        yield counted
    finally:
        sys.setprofile(None)
        threading.setprofile(None)


@pytest.mark.parametrize(
    ("shape", "limits"),
    [
        ("graph", {}),
        ("graph", {"trace_spans": 20}),
        *(pytest.param(shape, {}, marks=pytest.mark.long) for shape in ("flat", "wrappers", "root first")),
    ],
    ids=str,
)
@pytest.mark.slow
async def test_ten_times_the_steps_cost_the_receiver_about_ten_times_the_work(shape, limits):
    work = []
    for steps in (30, 300):
        spans = long_run(steps, shape)
        with calls_counted() as counted:
            async with served(f"{steps}.db", sweep_interval=600, store_time=60, **limits) as server:
                before = counted[0]
                await send_in_batches(server, spans, 9)
                work.append(counted[0] - before)
                [run] = await server.runs()
        assert (run.success, calls_by_step(run)) == (True, calls_by_step((await by_file(spans))[0]))
    assert work[1] < 12 * work[0]


@pytest.mark.slow
def test_ten_times_the_steps_cost_the_processor_about_ten_times_the_work():
    work = []
    for steps in (60, 600):
        with calls_counted() as counted, connect_sync(":memory:", embedder=None) as store:
            spans = Live(store, max_spans=10)
            agent = spans.start(attributes=AGENT)
            for step in range(steps):
                spans.start(agent, model(calls=[(f"c{step}", "find", {"q": 1})])).end()
                spans.start(agent, TOOL).end()
            agent.end()
            assert [len(run.steps) for run in spans.stored()] == [steps]
            spans.provider.shutdown()
        work.append(counted[0])
    assert work[1] < 13 * work[0]


@pytest.mark.parametrize("url", ["sqlite", "postgres", "bolt", "frozen"], indirect=True)
async def test_a_long_run_shows_each_batch_and_keeps_the_grade_of_a_piece(url):
    spans = long_run(20, "graph")
    async with served(url) as server:
        await send_in_batches(server, spans[:65], 5)
        run, piece = await server.runs()
        assert (len(run.steps), len(piece.steps)) == (16, 1)
        await server.store.grade(piece.id, False, lesson="Skim.")
        await send_in_batches(server, spans[65:-1], 5)
        [run] = await server.runs()
        assert (len(run.steps), run.lesson, run.completed_at) == (20, "Skim.", None)
        await server.send(spans[-1])
        [run] = await server.runs()
    assert (run.success, run.lesson, run.steps) == (False, "Skim.", (await by_file(spans))[0].steps)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", ["flat", "graph", "wrappers"])
@pytest.mark.slow
async def test_a_long_trace_in_any_order_gives_what_a_file_gives(shape, seed):
    ann, bob = agent_run(1, "ann", first_id=2000, parent=3000), agent_run(1, "bob", first_id=2010, parent=3000, at=1)
    spans = [*long_run(30, shape), *ann, *bob, span(3000, None, 0, 100, {"session.id": "s"})]
    async with served() as server:
        await send_in_batches(server, random.Random(seed).sample(spans, len(spans)), 13)
        assert {run.id: run for run in await server.runs()} == {run.id: run for run in await by_file(spans)}


def before_next_write(store, monkeypatch, act):
    """Has `act` happen after the writer has looked at the store, and just before it writes."""
    backend, waiting = engine_of(store).backend, [act]

    def after_act(write):
        async def wrapped(*arguments):
            if waiting:
                await waiting.pop()()
            return await write(*arguments)

        return wrapped

    for name in ("merge_traces", "extend_trace"):
        monkeypatch.setattr(backend, name, after_act(getattr(backend, name)))


@pytest.mark.parametrize("sent", [5, 65], ids=["short", "long"])
@pytest.mark.parametrize("target", [0, 1], ids=["the run", "a piece"])
@pytest.mark.parametrize("deletes", [False, True], ids=["graded", "deleted"])
@pytest.mark.slow
async def test_the_receiver_loses_no_race(sent, target, deletes, monkeypatch):
    spans = long_run(20, "graph")
    async with served(sweep_interval=600) as server:
        await send_in_batches(server, spans[:sent], 5)
        id, store = (await server.runs())[target].id, server.store
        act = (lambda: store.delete_trace(id)) if deletes else (lambda: store.grade(id, False, lesson="Skim."))
        before_next_write(store, monkeypatch, act)
        answers = [await server.send(*spans[sent : sent + 3]), await server.send(*spans[sent + 3 :])]
        runs = await server.runs()
    assert [(run.success, run.lesson, len(run.steps)) for run in runs] == ([] if deletes else [(False, "Skim.", 20)])
    assert [bool(answer) for answer in answers] == [deletes, deletes]
    assert not deletes or in_file("SELECT count(body) FROM spans") == 0


@pytest.mark.parametrize("deletes", [False, True], ids=["graded", "deleted"])
def test_the_rest_of_a_run_undoes_no_grade_or_deletion_in_the_processor(deletes):
    with connect_sync(":memory:", embedder=None) as store:
        spans = Live(store, max_spans=1)
        agent = spans.start(attributes=AGENT)
        for _ in range(2):
            spans.start(agent, TOOL).end()
        [part] = spans.stored()
        store.delete_trace(part.id) if deletes else store.grade(part.id, False, lesson="Ask first.")
        for _ in range(5):
            spans.start(agent, TOOL).end()
        agent.end()
        spans.start(agent, TOOL).end()
        found = [(run.success, run.lesson, len(calls_of(run))) for run in spans.stored()]
        spans.provider.shutdown()
    assert found == ([] if deletes else [(False, "Ask first.", 8)])


def test_the_processor_redacts_for_a_store_that_is_open_already():
    with connect_sync(":memory:", embedder=None) as store:
        spans = Live(store, redact="secrets")
        agent = spans.start(attributes=AGENT | {"input.value": f"Use {KEY}"})
        spans.start(agent, TOOL | {"output.value": KEY}).end()
        agent.end()
        [run] = spans.stored()
        spans.provider.shutdown()
    assert run.task == "Use [REDACTED]" and KEY not in run.model_dump_json()


def run_with(arguments, result, **more):
    return [
        span(2, 1, 10, 20, model(calls=[("c1", "search", arguments)])),
        span(3, 1, 30, 40, tool("search", arguments, result, "c1")),
        span(4, 1, 41, 42, tool("unasked", arguments, result)),
        span(5, 1, 50, 60, model("Found.", results=[("c1", result)])),
        span(1, None, 5, 70, openinference("AGENT", "Find it.", "Found.", **more)),
    ]


@on_each_way
@pytest.mark.parametrize("as_text", [False, True])
async def test_a_run_with_values_that_nest_too_deeply_is_kept(way, as_text):
    text = "[" * 250 + "]" * 250
    arguments, result = {"q": "Oslo", "deep": json.loads(text)}, json.loads(text)
    given = (json.dumps(arguments), text) if as_text else (arguments, result)
    [run] = await way(run_with(*given, metadata=json.dumps(arguments)))
    assert (run.success, run.metadata["deep"]) == (True, text)
    assert [(call.arguments, call.result) for call in calls_of(run)] == [({"q": "Oslo", "deep": text}, text)] * 2


@on_each_way
@pytest.mark.slow
async def test_a_run_with_a_huge_value_is_cut_marked_and_kept(way):
    numbers = json.dumps([1] * 2_000_001)
    called = span(2, 1, 10, 20, tool("sum", f'{{"of": {numbers}, "base": 10}}', numbers))
    [run] = await way([called, agent_run()[3]])
    [call] = calls_of(run)
    assert call.arguments["base"] == 10 and "[cut from" in call.arguments["of"] and "[cut from" in call.result


async def test_deep_values_are_redacted_in_waiting_spans():
    deep = "[" * 600 + json.dumps(KEY) + "]" * 600
    async with served(redact="secrets") as server:
        assert await server.send(*run_with(f'{{"deep": {deep}}}', deep)) is None
        assert [run.success for run in await server.runs()] == [True] and KEY.encode() not in on_disk()


@on_each_way
async def test_recalled_text_is_kept_neither_in_the_run_nor_in_waiting_spans(way):
    recalled = marked("Ann booked the window seat. " * 100)
    from_mcp = {"content": [{"type": "text", "text": recalled}], "isError": True}
    escaped = json.dumps(from_mcp).replace("<", "\\u003c").replace(">", "\\u003e")
    spans = run_with({"note": recalled}, escaped)
    spans[2] |= {"status": {"code": 2, "message": f"Failed. {recalled}"}}
    told = [{"role": "user", "content": "Find it."}, {"role": "user", "content": recalled}]
    spans[-1] = span(1, None, 5, 70, openinference("AGENT", {"messages": told}, "Found."))
    [run] = await way(spans)
    assert (run.task, len(calls_of(run))) == ("Find it.", 2)
    assert "window seat" not in run.model_dump_json() and b"window seat" not in on_disk()


async def test_a_span_file_of_the_first_format_opens_whole():
    """In the sample, Ann's run has timed out, Bob's was deleted, and Cy's is under way. Each has sent two spans."""
    runs = [agent_run(trace, user) for trace, user in enumerate(("ann", "bob", "cy"), 1)]
    async with served() as server:
        await server.send(*runs[0][:2], *runs[2][:2])
    shutil.copy(ROOT / "tests/samples/spans-1.db", "runs.db.spans")
    with closing(sqlite3.connect("runs.db.spans")) as db, db:
        for table in ("traces", "runs"):
            db.execute(f"UPDATE {table} SET heard_at = ?", (time.time(),))
    async with served() as server:
        refused = await server.send(*(one for spans in runs for one in spans[2:]))
        found = [(run.user_identifier, run.success, calls_by_step(run)) for run in await server.runs()]
    assert refused["rejectedSpans"] == "2" and sorted(found) == [("ann", True, WHOLE), ("cy", True, WHOLE)]
