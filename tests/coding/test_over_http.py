"""A team's hooks share a server."""

import asyncio

from reasoning_memory import connect_sync
from reasoning_memory.integrations._coding.programs import CLAUDE
from reasoning_memory.integrations._coding.status import status_of
from tests.remote.conftest import serve, servers  # noqa: F401
from tests.server.support import TOKEN

from .support import INSTALL, MIGRATE, MISSING, SCOPE, Claude, Codex, clone


def test_the_whole_loop_works_with_a_token_that_may_only_write(serve, home):  # noqa: F811
    url = serve(role="write")
    Codex(clone("ann's clone"), "--store", url).get_past_the_error(
        "Migrate with sk-proj-abcdefghijklmnopqrstuvwxyz123456"
    )
    with connect_sync(url) as store:
        store.teach("Never push to main.", scope=SCOPE, pinned=True)
    session = Claude(clone("bob's clone"), "--store", url)
    assert "Never push to main." in session.start()
    session.prompt("Add a column for gift notes")
    assert INSTALL in session.run(MIGRATE, MISSING)
    session.stop()
    session.run("ls")
    session.stop()
    with connect_sync(url) as store:
        first, second = store.iter_traces(scope=SCOPE)
    assert "sk-proj" not in first.task and (len(second.steps), second.metadata["recalled"]) == (4, [str(first.id)])
    status = dict(asyncio.run(status_of(CLAUDE, url)))
    assert status["runs"].startswith("1,") and status["last error"] == "none"
    assert not any(TOKEN in path.read_text() for path in home.rglob("*") if path.is_file())
