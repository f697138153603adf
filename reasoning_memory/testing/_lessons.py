"""The contract for taught lessons, and so for a backend's documents."""

import asyncio
from uuid import uuid4

import pytest

from .._model.errors import NotFoundError, NotSupportedError
from .._model.records import Capability, Recall
from .._store.engine_access import engine_of
from .._store.store import Store
from ._support import AngleEmbedder, Clients, Fixtures, cannot_use_own_embedder, made


async def _refuses_lessons(store: Store) -> bool:
    """True, once the refusals have been asserted, if the store cannot keep lessons."""
    if engine_of(store).backend.keeps_documents:
        return False
    calls: dict[str, list[object]] = {
        "teach": ["Ask."],
        "list_lessons": [],
        "update_lesson": [uuid4()],
        "delete_lesson": [uuid4()],
    }
    for method, arguments in calls.items():
        with pytest.raises(NotSupportedError) as refusal:
            await getattr(store, method)(*arguments)
        assert refusal.value.method == method
    assert await store.recall_tool_lessons("pay") == Recall()
    return True


class LessonsContract(Fixtures):
    async def test_a_lesson_is_kept_as_it_was_taught_and_is_no_run(self, clients: Clients, session: str) -> None:
        client, other = await clients.open(None), await clients.open(None)
        if await _refuses_lessons(client):
            return
        await client.put_traces([run := made(session, "refund my ticket")])
        text = "Quote ' \" \\u0000 \0 \u2400 \uffff %s $store 🙂\nas it is."
        old = await client.teach(text, tool="pay", scope="shop", user_identifier="ann", pinned=True, source=run.id)
        assert (old.text, old.when) == (text, run.task) and await other.list_lessons() == [old]
        new = await client.teach("Ask first.", replaces=old.id)
        assert await other.list_lessons() == await other.list_lessons(scope="", user_identifier="") == [new]
        assert [lesson.id for lesson in await other.list_lessons(retired=True, user_identifier="ann")] == [old.id]
        assert [trace.id for trace in await other.get_session_traces(session)] == [run.id]
        if Capability.DELETE in client.capabilities:
            await client.delete_trace(run.id)
            assert [trace async for trace in other.iter_traces()] == []
        assert [await client.delete_lesson(old.id), await client.delete_lesson(old.id)] == [True, False]
        assert await other.list_lessons(retired=None) == [new]
        with pytest.raises(NotFoundError):
            await other.update_lesson(old.id, retired=False)

    async def test_the_next_recall_sees_another_clients_change(self, clients: Clients) -> None:
        client, other = await clients.open(None), await clients.open(None)
        if await _refuses_lessons(client):
            return
        await other.teach("Someone else's.", user_identifier="ann", pinned=True)
        assert await client.recall("refund my ticket") == Recall()
        lesson = await other.teach("Ask why.", when="refund a ticket")
        assert (await client.recall("refund my ticket")).lesson_ids == [lesson.id]
        await other.update_lesson(lesson.id, text="Ask when.")
        assert "Ask when." in (await client.recall("refund my ticket")).text
        await other.update_lesson(lesson.id, retired=True)
        assert await client.recall("refund my ticket") == Recall()

    async def test_lessons_that_are_changed_at_once_lose_nothing(self, clients: Clients) -> None:
        client, other = await clients.open(None), await clients.open(None)
        if await _refuses_lessons(client):
            return
        lessons = await asyncio.gather(*(each.teach("Ask why.") for each in (client, other) * 3))
        await asyncio.gather(
            *(client.update_lesson(lesson.id, pinned=True) for lesson in lessons),
            *(other.update_lesson(lesson.id, tool="pay") for lesson in lessons),
            *(client.list_lessons() for _ in lessons),
        )
        assert [(lesson.pinned, lesson.tool) for lesson in await client.list_lessons()] == [(True, "pay")] * 6

    async def test_a_lessons_vector_is_made_once_and_anew_for_another_text_or_embedder(
        self, clients: Clients, client: Store
    ) -> None:
        if await _refuses_lessons(client) or await cannot_use_own_embedder(client):
            return
        near, far = await client.teach("near @10"), await client.teach("far @90")
        assert (await client.recall("@0")).lesson_ids == [near.id]
        later = await clients.open(angles := AngleEmbedder())
        assert (await later.recall("@0")).lesson_ids == [near.id] and angles.texts == ["@0"]
        await client.update_lesson(near.id, text="moved @170")
        assert await later.recall("@0") == Recall()
        another = await clients.open(AngleEmbedder("another"))
        await another.reindex()
        renamed = await clients.open(angles := AngleEmbedder("another"))
        assert (await renamed.recall("@90")).lesson_ids == [far.id] and angles.texts == ["@90"]

    async def test_contains_finds_a_runs_lesson(self, client: Store, session: str) -> None:
        await client.put_traces([run := made(session, "task", lesson="Mind the gap."), made(session, "another")])
        assert [trace.id async for trace in client.iter_traces(session_id=session, contains="the gap")] == [run.id]
