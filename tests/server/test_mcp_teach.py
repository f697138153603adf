"""What a model teaches over MCP stays untrusted, and with the server's user and scope."""

from mcp import Client

from reasoning_memory import connect
from reasoning_memory._model.marker import CLOSING
from reasoning_memory._server.mcp.server import build_server
from tests.server.test_mcp import call
from tests.support.examples import made

TASK, TEXT = "Book the night train to Bergen", "Ask which berth is wanted."


async def test_a_model_teaches_only_its_own_user_and_scope():
    async with connect(":memory:", embedder=None) as store:
        runs = [made("s", TASK, user_identifier=user, success=False, metadata={"scope": "rail"}) for user in "ab"]
        await store.put_traces(runs)
        async with Client(build_server(store, "a", scope="rail")) as client:
            for refused in ({"pinned": True}, {"accepted": True}, {"scope": ""}, {"source": str(runs[1].id)}):
                await call(client, "teach", is_error=True, text=TEXT, **refused)
            answer = await call(client, "teach", text=TEXT, source=str(runs[0].id)[:8], tool="")
            recalled = await call(client, "recall", task=TASK)
        (lesson,) = await store.list_lessons()
    assert (lesson.user_identifier, lesson.scope, lesson.when) == ("a", "rail", TASK)
    assert str(lesson.id) in answer and not (lesson.accepted or lesson.pinned)
    assert TEXT in recalled and recalled.endswith(CLOSING)


async def test_what_a_model_teaches_with_no_scope_reaches_no_scope_until_it_is_accepted():
    async with connect(":memory:", embedder=None) as store:
        async with Client(build_server(store, scope="")) as client:
            await call(client, "teach", text=TEXT, when=TASK, tool="book")
            assert TEXT in await call(client, "recall", task=TASK)
        assert (await store.recall(TASK, scope="bank")).text == ""
        assert (await store.recall_tool_lessons("book", scope="bank")).text == ""
        await store.update_lesson((await store.list_lessons())[0].id, accepted=True)
        assert TEXT in (await store.recall(TASK, scope="bank")).text
