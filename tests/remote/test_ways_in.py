"""The agent, an integration, the span processor, import, migration, the viewer and the commands, through a server."""

import json
from contextlib import AsyncExitStack

import httpx
import pytest

from reasoning_memory import AuthenticationError, InvalidInputError, connect, connect_sync, migrate
from reasoning_memory._server.viewer.app import build_app
from reasoning_memory._store.backup import back_up
from reasoning_memory._store.merging import merge_runs
from reasoning_memory._store.remote.connection import Connection
from reasoning_memory._store.views import RunView, Source, ViewOfSpans
from reasoning_memory.formats._spans.traces import trace_id_for
from reasoning_memory.testing._support import AngleEmbedder
from tests.remote.support import through
from tests.server.support import TOKEN, serve_command
from tests.support import ways_in
from tests.support.examples import command, made, rich_trace
from tests.support.proxy import Proxy


@pytest.mark.parametrize("deletes", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize("way_in", [way for way in ways_in.WAYS_IN if way is not ways_in.receiver])
def test_a_writer_needs_only_the_role_write_and_loses_no_grade_or_deletion(serve, way_in, deletes):
    with connect_sync(url := serve(role="write")) as store, connect_sync(serve()) as admin:
        ways_in.race(way_in, store, admin, url, deletes, head_start=None)


async def test_a_growing_run_sends_only_what_is_new(serve, monkeypatch):
    sizes, send = [], Connection.send

    async def measured(self, operation, body):
        sizes.append(len(body))
        return await send(self, operation, body)

    async with connect(serve(role="write")) as store:
        monkeypatch.setattr(Connection, "send", measured)
        steps = [step for _ in range(30) for step in made("s", "task", tools=["look"]).steps]
        whole, earlier = store._engine.intake.whole_trace(made("s", "task", steps=steps)), None
        for count in range(1, 31):
            trace = whole.model_copy(update={"steps": whole.steps[:count]})
            merged = await merge_runs(store, [RunView(trace, Source.RECORDER, earlier=earlier)])
            assert merged.added + merged.replaced == [trace]
            earlier = trace
        assert max(sizes) < 1.1 * sizes[1]
        assert await store.get_trace_with_steps(whole.id) == whole


async def test_a_run_that_is_too_large_to_send_does_not_stop_the_others(serve):
    async with connect(serve()) as store:
        store._connection.largest_request = 10_000
        runs = [store._engine.intake.whole_trace(made("s", task)) for task in ("a", "b" * 10_000, "c")]
        merged = await merge_runs(store, [RunView(run) for run in runs])
        assert [run.task for run in merged.added] == ["a", "c"]
        assert "the server's limit is 10,000" in str(merged.refused[runs[1].id])


async def test_a_server_redacts_what_its_clients_did_not(serve):
    async with connect(serve(redact=lambda text: text.replace("hunter2", "***"))) as store:
        await merge_runs(store, [RunView(store._engine.intake.whole_trace(made("s", "use hunter2")))])
        assert "hunter2" not in repr(await store.get_session_traces("s"))


async def test_migration_and_backup_go_both_ways_with_lessons(serve, tmp_path):
    async def contents(store):
        return [trace async for trace in store.iter_traces()], await store.list_lessons(retired=None)

    async with AsyncExitStack() as stack:
        source = await stack.enter_async_context(connect("source.db", embedder=AngleEmbedder()))
        await source.put_traces([rich_trace(number) for number in range(4)])
        await source.start_trace("s", "private", generate_embedding=False)
        await source.teach("Look twice.", replaces=(await source.teach("Look once.")).id)
        await source.flush()
        url = serve(embedder=(on_server := AngleEmbedder()))
        report = await migrate(source, url, verify=True)
        assert (report.copied, report.mismatched) == (5, [])
        assert on_server.texts and "private" not in on_server.texts
        assert (await migrate(source, url)).unchanged == 5
        with pytest.raises(InvalidInputError, match="same store"):
            await migrate(url, url)

        assert (await migrate(url, "copy.db", embedder=None, verify=True)).vectors_carried > 4
        await back_up(await stack.enter_async_context(connect(serve(role="read"))), tmp_path / "backup.db", False)
        for file in ("served.db", "copy.db", "backup.db"):
            copy = await stack.enter_async_context(connect(file, embedder=(angles := AngleEmbedder())))
            assert await contents(copy) == await contents(source)
            assert await copy.get_similar_traces("@0") and angles.texts == ["@0"]

        await source.grade((await source.list_traces())[0].id, False)
        with pytest.raises(AuthenticationError, match="role admin"):
            await migrate(source, serve(role="write"))


@pytest.mark.long
async def test_every_page_of_the_viewer_is_the_same(serve):
    async with connect(serve()) as remote, connect("served.db", embedder=None) as local:
        await remote.put_traces(runs := [rich_trace(number) for number in range(4)])
        await remote.teach("Look twice.")
        pages = []
        for store in (local, remote):
            app = build_app(store)
            paths = [route.path for route in app.routes if "GET" in (getattr(route, "methods", None) or ())]
            async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http:
                query = {"q": "book", "task": runs[0].task, "a": str(runs[0].id), "b": str(runs[1].id)}
                answers = [await http.get(path.format(id=runs[0].id), params=query) for path in paths]
            pages.append(
                [
                    (path, one.status_code, one.text.partition("<main")[2])
                    for path, one in zip(paths, answers, strict=True)
                ]
            )
        assert pages[0] == pages[1] and sum(status == 200 for _, status, _ in pages[1]) > 8


@pytest.mark.long
def test_the_commands_work_through_the_serve_command(monkeypatch):
    def run(*arguments, **options):
        return json.loads(command(*arguments, "--json", **options).stdout)

    with serve_command(token=TOKEN) as (_, address):
        monkeypatch.setenv("REASONING_MEMORY_URL", f"memory+{address}")
        monkeypatch.setenv("REASONING_MEMORY_TOKEN", TOKEN)
        assert run("import", "-", input=ways_in.chat_log("1", "s", is_whole=True))["imported"] == 1
        (id,) = [trace["id"] for trace in run("list")]
        assert run("grade", id[:8], "--success")["success"] is True
        assert run("recall", ways_in.TASK)["trace_ids"] == [id]
        assert id in command("export").stdout
        assert "no embedder" in command("flush", status=1).stderr
        assert run("backup", "backup.db")["bytes"]
        assert run("delete", id, "--yes")["deleted"] == 1
        assert run("migrate", "backup.db", f"memory+{address}")["copied"] == 1


async def test_pieces_of_a_run_are_joined_with_the_role_write_also_if_the_reply_is_lost(serve):
    async with Proxy(serve(role="write")) as proxy, connect(through(proxy)) as store:
        of_spans = [
            made("s", "task", tools=tools, id=trace_id_for("1", span_id), metadata={"otel_trace_id": "1"})
            for span_id, tools in (("2", ["a"]), ("1", ["a", "b"]))
        ]
        piece, whole = map(store._engine.intake.whole_trace, of_spans)
        joining = ViewOfSpans(whole, Source.SUCCESSOR, [piece.id], stored_ids={piece.id})
        assert (await merge_runs(store, [joining])).refused[whole.id].ids == {piece.id}
        await store.put_traces([piece])
        proxy.lose_reply = b"200 OK"
        assert (await merge_runs(store, [joining])).refused == {}
        assert [trace.id for trace in await store.list_traces()] == [whole.id]
