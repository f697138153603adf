"""A released backend may have given its own things the names that the seam took later."""

from pathlib import Path
from uuid import UUID

from reasoning_memory import connect
from reasoning_memory.formats import import_files
from tests.support.examples import rich_trace
from tests.support.indexed_backend import IndexedBackend, MemoryRunIndex
from tests.support.ways_in import chat_log


async def test_an_older_backends_own_names_are_left_alone(indexed_url, monkeypatch):
    async def merge_traces(self, kept, dropped):
        raise AssertionError("This one is the backend's own.")

    monkeypatch.setattr(IndexedBackend, "merge_traces", merge_traces)
    monkeypatch.setattr(IndexedBackend, "extend_trace", True)
    monkeypatch.setattr(MemoryRunIndex, "failure_index", "failures_by_tool")
    monkeypatch.setattr(MemoryRunIndex, "large_runs", set())
    async with connect(indexed_url, embedder=None) as store:
        for is_whole in (False, True):
            Path("log.jsonl").write_text(chat_log(UUID(int=1), "s", is_whole))
            await import_files(store, "log.jsonl")
        assert len((await store.get_trace_with_steps(UUID(int=1))).steps) == 2
        await store.put_traces([rich_trace(0)])
        assert await store.get_pitfalls() and (await store.summarize())[0].runs == 2
