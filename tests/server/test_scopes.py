"""Scopes, sessions and message ids in the commands, MCP and the viewer."""

import json

import pytest
from mcp import Client

from reasoning_memory import connect, connect_sync
from reasoning_memory._server.mcp.server import build_server
from tests.recall import test_fixes as fixes
from tests.support.examples import command

from .test_mcp import call as ask
from .viewer.support import call, listed, run, serving, text

TASK = "Run the tests"


@pytest.fixture
def runs():
    return [
        run(TASK, call("go", "No module"), call("go"), session="chat", metadata={"scope": "api"}),
        run("Thanks", minute=1, session="chat", metadata={"scope": "api", "message_ids": ["m2"]}),
        run(TASK, call("npm", "No package"), call("npm"), minute=2, session="other", metadata={"scope": "web"}),
        run(TASK, call("make"), minute=3, session="plain"),
    ]


@pytest.mark.slow
def test_the_commands(runs):
    def answer(*arguments):
        return json.loads(command(*arguments, "--json", "--embedder", "none").stdout)

    with connect_sync(embedder=None) as store:
        store.put_traces(runs)
    ids = [str(trace.id) for trace in runs]
    assert [trace["id"] for trace in answer("list", "--scope", "")] == ids[3:]
    assert answer("recall", TASK, "--scope", "web")["trace_ids"] == [ids[2]]
    assert answer("recall", TASK, "--metadata", "scope=api", "--exclude-session", "chat")["trace_ids"] == []
    graded = answer("grade", "--session", "chat", "--failed", "--lesson", "Ask.")
    assert [(trace["success"], trace["lesson"]) for trace in graded] == [(False, "Ask."), (False, None)]
    assert [trace["id"] for trace in answer("grade", "--message-id", "m2", "--success")] == [ids[1]]
    assert "nothing was graded" in command("grade", "--message-id", "m9", "--success", status=1).stderr
    assert "Give either" in command("grade", "--scope", "api", "--success", status=1).stderr
    assert "--scope must be" in command("delete", "--scope", "", "--yes", status=1).stderr
    assert answer("delete", "--scope", "api", "--yes") == {"deleted": 2}


@pytest.mark.slow
def test_import_puts_runs_in_a_scope():
    log = json.dumps([{"role": "user", "content": TASK}, {"role": "assistant", "content": "They pass."}])
    with connect_sync(embedder=None) as store:
        for flags, scope in (([], ""), (["--scope", "api"], "api"), ([], "api")):
            command("import", "-", "--embedder", "none", *flags, input=log)
            assert len(store.list_traces(scope=scope)) == len(store.list_traces()) == 1


async def test_a_scoped_mcp_server_reads_and_records_only_its_scope(runs):
    async with connect(":memory:", embedder=None) as store, Client(build_server(store, scope="web")) as client:
        await store.put_traces(runs)
        for answer in (await ask(client, "recall", task=TASK), await ask(client, "find_runs")):
            assert [str(trace.id) in answer for trace in runs] == [False, False, True, False]
        for run_id in (str(runs[0].id), str(runs[0].id)[:8]):
            assert "There is no run" in await ask(client, "get_run", is_error=True, run_id=run_id)
            assert "There is no run" in await ask(client, "grade_run", is_error=True, run_id=run_id, success=False)
        await ask(client, "record_run", task="Build", calls=[], success=True)
        assert [trace.task for trace in await store.list_traces(scope="web")] == ["Build", TASK]


async def test_a_scoped_mcp_server_gives_only_its_scopes_pitfalls():
    async with connect(":memory:", embedder=None) as store, Client(build_server(store, scope="web")) as client:
        for name in ("web", "api"):
            await store.put_traces([fixes.run(fixes.sh("make", f"{name} broke"), metadata={"scope": name})])
        answer = await ask(client, "get_pitfalls")
        assert "web broke" in answer and "api broke" not in answer


def test_the_viewer_filters_and_previews_by_scope(runs):
    with serving(runs) as site:
        assert listed(site.get("/", scope="api")) == ["Thanks", TASK]
        assert listed(site.get("/", message_id="m2")) == ["Thanks"]
        for scope, tool in (("web", "npm"), ("", "make")):
            shown = text(site.get("/recall", task=TASK, scope=scope), "#recalled-text")
            assert shown.count("Call:") == 1 and f'"{tool}"' in shown
        assert not site.get("/recall", task=TASK, exclude_session="plain").select("#recalled-text")


def test_the_viewer_grades_a_session_and_undoes_it(runs):
    def grades():
        return [(trace.success, trace.lesson) for trace in site.store.iter_traces()]

    with serving(runs) as site:
        form = site.get(f"/runs/{runs[1].id}").select_one("#grade")
        page = site.submit(form, verdict="failed", lesson="Ask.", whole=form.select_one("[name=whole]")["value"])
        assert grades() == [(False, "Ask."), (False, None), (True, None), (True, None)]
        assert "all 2 runs" in text(page, ".notice.done")
        site.submit(page.select_one(".notice form"), notice=page.select_one(".notice button")["value"])
        assert grades() == [(True, None)] * 4
