"""Each integration, and our agent, with a server for its store."""

import socket

import pytest

from reasoning_memory import connect_sync
from tests.frameworks.test_harmless import SCRIPT, TURNS, additions, experience, on_all, runs_of
from tests.remote.support import Servers
from tests.server.support import TOKEN

pytestmark = pytest.mark.xdist_group("frameworks")


@on_all
async def test_the_role_write_is_enough_to_recall_and_record(kind, open_chat, strict, tmp_path, caplog):
    with Servers() as servers, servers.for_one_test() as start, connect_sync("runs.db", embedder=None) as store:
        store.put_traces(experience())
        store.teach("Give heights in metres.", pinned=True)
        chat = open_chat(kind, keywords={"store": start(str(tmp_path / "runs.db"), role="write").result()})
        strict.will_say(*SCRIPT)
        for task in TURNS:
            await chat.say(task)
        chat.close()
        assert additions(strict.requests[-1]) == ["user", "tool", "user"] and "in metres" in str(strict.requests[0])
        runs = [(run.task, run.outcome, len(run.steps)) for run in runs_of(store)]
        assert runs == list(zip(TURNS, ["It is high.", "Settled.", "Welcome."], [3, 2, 1], strict=True))
    assert [entry.message for entry in caplog.records if entry.name.startswith("reasoning_")] == []


@on_all
@pytest.mark.long
@pytest.mark.parametrize("is_listening", [False, True])
async def test_a_server_that_is_down_or_silent_breaks_no_agent(
    kind, is_listening, open_chat, strict, caplog, monkeypatch
):
    monkeypatch.setenv("REASONING_MEMORY_TOKEN", TOKEN)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_listening:
            port.listen()
        chat = open_chat(kind, keywords={"store": f"memory+http://127.0.0.1:{port.getsockname()[1]}?timeout=0.2"})
        strict.will_say(*SCRIPT)
        for task in TURNS:
            await chat.say(task)
        chat.close()
    assert (len(strict.requests), strict.refusals) == (len(SCRIPT), [])
    assert "down or slow" in caplog.text and TOKEN not in caplog.text
