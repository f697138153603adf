"""What the server does for a client that is not careful itself."""

import pytest

from reasoning_memory import EmbedderError, connect


async def test_a_server_redacts_every_write_of_a_client_that_does_not(serve):
    secret = "use hunter2"
    noted = {"metadata": {"key": secret}}
    async with connect(serve(redact=lambda text: text.replace("hunter2", "***"))) as store:
        run = await store.start_trace("s", secret, **noted)
        failed = await store.grade(run.id, False, lesson=secret, **noted)
        passed = await store.grade(run.id, True, lesson="Another.")
        undone = await store.undo_grade(failed.model_copy(update={"error_kind": secret, "lesson": secret}), passed)
        assert (undone.error_kind, undone.lesson) == ("use ***", "use ***")
        lesson = await store.teach(secret, when=secret)
        await store.put_lessons([(await store.teach("Ask.")).model_copy(update={"text": secret, "when": secret})])
        await store.update_lesson(lesson.id, text=f"Never {secret}")
        assert "hunter2" not in repr([await store.get_session_traces("s"), await store.list_lessons()])


async def test_a_client_is_not_told_to_open_the_servers_store_with_an_embedder(serve):
    async with connect(serve()) as store:
        with pytest.raises(EmbedderError, match="The server was started with no embedder"):
            await store.get_similar_traces("task")
